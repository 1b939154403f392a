"""What a page is made of: sections, and figures in one style whatever the caller's settings."""

import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from io import StringIO

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

BLUE, ORANGE, GREY, PALE, INK = "#1f63c6", "#d9730d", "#7b8494", "#b9c0cc", "#1c2330"
RED = "#c93a32"
PANELS, MANY = 3, 16  # the most outputs that get a panel each; more than MANY get images
LEVEL = 0.9  # of intervals and bands
NARROW, WIDE = 4.0, 8.6  # inches: a phone or half the page, and the whole page
LABELS = 16  # the most sites that are named along an axis
STYLE = {
    "font.size": 9,
    "font.sans-serif": ["DejaVu Sans"],
    "axes.edgecolor": PALE,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.limits": (-3, 5),
    "axes.formatter.useoffset": False,
    "xtick.color": "#566070",
    "ytick.color": "#566070",
    "lines.linewidth": 1.4,
    "legend.frameon": False,
    "legend.handlelength": 1.4,
    "legend.columnspacing": 1.1,
    "legend.handletextpad": 0.5,
    "svg.fonttype": "none",  # the browser sets the text, so it can be in any script
    "svg.hashsalt": "polytangle",
}


@contextmanager
def styled() -> Iterator[None]:
    with matplotlib.style.context(["default", STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


class Plot(Figure):
    """A figure that needs no pyplot, and that a notebook shows."""

    @property
    def is_wide(self) -> bool:
        return self.get_figwidth() > NARROW

    def svg(self, narrow: bool = False) -> str:
        """Render the figure. `narrow` lays it out afresh for a phone, so text keeps its size."""
        text, width = StringIO(), self.get_figwidth()
        metadata = dict.fromkeys(["Creator", "Date", "Format", "Type"])
        self.set_figwidth(NARROW if narrow else width)
        with styled():
            self.savefig(text, format="svg", dpi=200, metadata=metadata)
        self.set_figwidth(width)
        svg = text.getvalue()
        svg = re.sub(r"(?m)^[ML] [-\d. ]+$", _rounded, svg[svg.index("<svg") :])
        return re.sub(r"\s+", " ", svg).replace("'DejaVu Sans'", "system-ui")

    def _repr_svg_(self) -> str:
        return self.svg()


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
    shown: bool = True  # a figure that says little is only among the `figures`


def blank(width: float = NARROW, height: float = 2.9) -> Plot:
    return Plot((width, height), layout="constrained")


def plot(width: float = NARROW, height: float = 2.9) -> tuple[Plot, Axes]:
    figure = blank(width, height)
    return figure, figure.add_subplot()


def legend(figure: Plot, columns: int = 4) -> Plot:
    entries = figure.axes[0].get_legend_handles_labels()
    figure.legend(*entries, loc="outside upper right", ncols=columns)
    return figure


def band(
    axes: Axes,
    x: ArrayLike,
    lower: ArrayLike,
    upper: ArrayLike,
    colour: str = BLUE,
    label: str = "",
) -> None:
    axes.fill_between(x, lower, upper, color=colour, alpha=0.25, linewidth=0, label=label)


def shades(count: int) -> np.ndarray:
    return matplotlib.colormaps["viridis"](np.linspace(0.2, 0.85, count))


def whole_ticks() -> MaxNLocator:
    return MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10], min_n_ticks=1)


def label(name: str, length: int = 22) -> str:
    """Make a column's name fit an axis, and keep Matplotlib from reading it as mathematics."""
    name = "".join(letter if letter.isprintable() else " " for letter in name)
    name = name if len(name) <= length else f"{name[: length - 8]}…{name[-7:]}"
    return name.replace("$", r"\$")


def name_sites(axes: Axes, sites: Sequence[str]) -> None:
    """Put site k at k, so that cut k lies at k + 0.5."""
    every = -(-len(sites) // LABELS)
    names = [label(site, 16) for site in sites[::every]]
    crowded = len(names) * max(map(len, names)) > 40
    axes.set_xticks(range(0, len(sites), every), names, rotation=90 if crowded else 0)
    axes.set_xlim(-0.5, len(sites) - 0.5)


def _rounded(point: re.Match[str]) -> str:
    return re.sub(r"(\.\d\d)\d+", r"\1", point[0])
