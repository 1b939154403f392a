"""One self-contained HTML page for a fitted model or a diagnosis."""

from base64 import b64encode
from dataclasses import dataclass, field, replace
from html import escape
from os import PathLike
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure

from polytangle.diagnosis.result import Diagnosis
from polytangle.io.atomic import write_atomically
from polytangle.models.summary import listed
from polytangle.reporting import diagnosis, runs, structure
from polytangle.reporting.canvas import Plot, Section, styled
from polytangle.reporting.evidence import Evidence, gather
from polytangle.reporting.verdict import Verdict, judge

TEMPLATES = Environment(
    loader=PackageLoader("polytangle.reporting", ""), autoescape=True, undefined=StrictUndefined,
    trim_blocks=True, lstrip_blocks=True,
)  # fmt: skip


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
    evidence = gather(subject.model if is_diagnosis else subject, y, u)
    with styled():
        verdict, parts = (_of_diagnosis if is_diagnosis else _of_model)(subject, evidence)
    summary, sections = evidence.fitted.summary, [part for part in parts if part]
    title = f"{'Diagnosis' if is_diagnosis else 'Model'} of {listed(summary.outputs)}"
    title += f" from {listed(summary.inputs)}" if summary.inputs else ""
    html = TEMPLATES.get_template("page.html").render(
        title=title, verdict=verdict, sections=sections, source=_source
    )
    return Report(str(verdict), html, {s.name: s.figure for s in sections if s.figure})


def _of_model(model: Any, evidence: Evidence) -> tuple[Verdict, list[Section | None]]:
    """First how well it does, then what it is."""
    fitted, figures = evidence.fitted, [runs.predictions, runs.residuals]
    if evidence.steps > 1:
        figures = [runs.free_run, runs.error_by_horizon, runs.residuals, runs.phase_portrait]
    return judge(evidence), [
        *(draw(evidence) for draw in figures),
        structure.network(model, fitted),
        runs.error_table(evidence),
        structure.form(fitted, independent=hasattr(model, "fitted_")),
        structure.equations(model, fitted),
        *structure.entangled(model, fitted, int(evidence.varying[0])),
    ]


def _of_diagnosis(found: Diagnosis, evidence: Evidence) -> tuple[Verdict, list[Section | None]]:
    """First the findings, then the model that they recommend."""
    run = (runs.free_run if evidence.steps > 1 else runs.predictions)(evidence)
    return Verdict(*diagnosis.HEADLINES[found.kind], found.verdict), [
        *diagnosis.sections(found),
        structure.network(found.model, evidence.fitted),
        replace(run, title=f"{run.title} of the recommended model", caption=str(judge(evidence))),
        structure.equations(found.model, evidence.fitted),
    ]


def _source(figure: Plot, narrow: bool = False) -> str:
    """As an image, an SVG shares no ids or styles with the page."""
    return "data:image/svg+xml;base64," + b64encode(figure.svg(narrow).encode()).decode()
