"""What a page is made of. The template escapes all of its text."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from polytangle.reporting.canvas import Plot


class Verdict(NamedTuple):
    tone: Literal["good", "mixed", "poor"]
    headline: str
    reasons: str


@dataclass(frozen=True)
class Section:
    """A heading and a caption, above any of: a figure, named facts, a table and code."""

    name: str  # the figure's key in `Report.figures`
    title: str
    caption: str = ""
    figure: Plot | None = None
    facts: dict[str, str] = field(default_factory=dict)
    table: list[list[str]] = field(default_factory=list)  # a header, then rows; one cell is a title
    code: str = ""


class Content(NamedTuple):
    title: str
    verdict: Verdict
    sections: list[Section]


def listed(items: Sequence[object]) -> str:
    shown = items if len(items) <= 6 else [*items[:3], "…", items[-1]]
    return ", ".join(map(str, shown))
