"""One self-contained HTML page for a fitted model or a diagnosis."""

from base64 import b64encode
from dataclasses import dataclass, field
from html import escape
from os import PathLike
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure

from polytangle.base import InputError
from polytangle.diagnosis.result import Diagnosis
from polytangle.files.atomic import write_atomically
from polytangle.reporting import diagnosis, model
from polytangle.reporting.canvas import Plot, styled
from polytangle.reporting.evidence import is_regressor


@dataclass(frozen=True, eq=False)
class Report:
    """A page and its figures. A notebook shows it as it is."""

    verdict: str
    html: str = field(repr=False)
    figures: dict[str, Figure] = field(repr=False)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the page to one file, which needs no network and runs no script."""
        write_atomically(path, self.html.encode(errors="replace"))

    def _repr_html_(self) -> str:
        """A frame keeps the page's styles and the notebook's apart."""
        style = "width: 100%; height: 720px; border: 1px solid #dde1e8; resize: vertical"
        return (
            f'<iframe sandbox title="Report" style="{style}" srcdoc="{escape(self.html)}"></iframe>'
        )


def report(subject: Any, y: Any = None, u: Any = None) -> Report:
    """Show a fitted model or a diagnosis on one page, which opens with a plain verdict.

    A model is judged on the rows that its fit held out, or else on new rows `y` and `u`. A loaded
    model needs new rows. For a `PolynomialRegressor`, `u` holds the features.
    """
    is_diagnosis = isinstance(subject, Diagnosis)
    if not (is_diagnosis or is_regressor(subject) or hasattr(subject, "saved_")):
        raise InputError(
            f"This {type(subject).__name__} is no fitted model and no diagnosis, so there is "
            "nothing to report. Call fit or diagnose first."
        )
    with styled():
        content = (diagnosis.content if is_diagnosis else model.content)(subject, y, u)
    loader = PackageLoader("polytangle.reporting", "")
    templates = Environment(
        loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True,
        lstrip_blocks=True,
    )  # fmt: skip
    html = templates.get_template("page.html").render(**content._asdict(), source=_source)
    figures: dict[str, Figure] = {s.name: s.figure for s in content.sections if s.figure}
    return Report(f"{content.verdict.headline} {content.verdict.reasons}", html, figures)


def _source(figure: Plot, narrow: bool = False) -> str:
    """As an image, an SVG shares no ids or styles with the page."""
    return "data:image/svg+xml;base64," + b64encode(figure.svg(narrow).encode()).decode()
