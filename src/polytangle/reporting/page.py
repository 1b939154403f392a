"""One self-contained HTML page for a fitted model or a diagnosis."""

from base64 import b64encode
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from html import escape
from os import PathLike

from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure

from polytangle.diagnosis.result import Diagnosis
from polytangle.io.atomic import write_atomically
from polytangle.models.settings import Settings
from polytangle.models.summary import listed
from polytangle.reporting import diagnosis, plant, records, runs, structure
from polytangle.reporting.canvas import MANY, PANELS, Plot, Section, styled
from polytangle.reporting.evaluation import Evaluation, evaluate
from polytangle.reporting.verdict import Verdict, judge

TEMPLATES = Environment(
    loader=PackageLoader("polytangle.reporting", ""),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


@dataclass(frozen=True, eq=False)
class Report:
    """A page and its figures. A notebook shows it as it is.

    Example:
        >>> model = pt.Forecaster(order=1, lags=2).fit(np.sin(0.3 * np.arange(60)))
        >>> "<html" in pt.report(model).html
        True
    """

    verdict: str
    html: str = field(repr=False)
    figures: dict[str, Figure] = field(repr=False)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the page to one file, which needs no network and runs no script.

        Args:
            path: The file, whose name usually ends in .html.

        Example:
            >>> model = pt.Forecaster(order=1, lags=2).fit(np.sin(0.3 * np.arange(60)))
            >>> pt.report(model).save("wave.html")
        """
        write_atomically(path, self.html.encode(errors="replace"))

    def _repr_html_(self) -> str:
        """An iframe keeps the page's styles and the notebook's apart."""
        style = "width: 100%; height: 720px; border: 1px solid #dde1e8; resize: vertical"
        return (
            f'<iframe sandbox title="Report" style="{style}" srcdoc="{escape(self.html)}"></iframe>'
        )


def report(subject: object, y: object = None, u: object = None) -> Report:
    """Show a fitted model or a diagnosis on one page, which opens with a plain verdict.

    Args:
        subject: A fitted forecaster or regressor, or the result of `diagnose`.
        y: New outputs to judge the model on. By default it is judged on the rows that its fit held
            out, and drawn on its last rows. A loaded model has none, and so needs new rows.
        u: The inputs of those rows or, for a `PolynomialRegressor`, their features.

    Returns:
        The page, with its `verdict`, `html` and `figures`. A notebook shows it; `save` writes it.

    Example:
        >>> wave = np.sin(0.3 * np.arange(200))
        >>> page = pt.report(pt.Forecaster(order=1, lags=2, n_jobs=1).fit(wave))
        >>> print(page.verdict)
        A linear model beats the simple baselines. ...
        >>> page.save("wave.html")
    """
    evaluation = evaluate(subject.model if isinstance(subject, Diagnosis) else subject, y, u)
    with styled():
        if isinstance(subject, Diagnosis):
            kind, (verdict, parts) = "Diagnosis", _of_diagnosis(subject, evaluation)
        else:
            kind, verdict, parts = "Model", judge(evaluation), [*_of_model(subject, evaluation)]
    summary, sections = evaluation.fitted.summary, [part for part in parts if part]
    title = f"{kind} of {listed(summary.outputs)}"
    title += f" from {listed(summary.inputs)}" if summary.inputs else ""
    html = TEMPLATES.get_template("page.html").render(
        title=title, verdict=verdict, sections=[s for s in sections if s.shown], source=_source
    )
    return Report(str(verdict), html, {s.name: s.figure for s in sections if s.figure})


def _of_model(model: object, evaluation: Evaluation) -> Iterator[Section | None]:
    """First how well it does, then how it responds, then what it is."""
    fitted, replay, found = evaluation.fitted, evaluation.replay, evaluation.validation
    if replay:
        fits = plant.fits(found) if found and evaluation.is_new else []
        yield replace(records.free_run(replay, evaluation.varying), table=fits)
    yield runs.error_table(evaluation)
    yield (runs.error_by_horizon if evaluation.steps > 1 else runs.predictions)(evaluation)
    if found and len(found.tests):
        yield from plant.tests(found, evaluation.is_new)
    yield runs.residuals(evaluation)
    yield runs.phase_portrait(evaluation) if evaluation.steps > 1 else None
    if replay and isinstance(replay.saved.settings, Settings) and len(evaluation.names) <= MANY:
        outputs = [evaluation.names[k] for k in evaluation.varying[:PANELS]]
        yield from plant.Responses(replay.saved, outputs).sections()
    yield structure.form(fitted, independent=hasattr(model, "fitted_"))
    yield structure.network(model, fitted)
    yield structure.equations(model, fitted)
    yield from structure.entangled(model, fitted, int(evaluation.varying[0]))


def _of_diagnosis(found: Diagnosis, evaluation: Evaluation) -> tuple[Verdict, list[Section | None]]:
    """First the findings, then the model that they recommend."""
    replay = evaluation.replay
    run = records.free_run(replay, evaluation.varying) if replay else runs.predictions(evaluation)
    return Verdict(*diagnosis.HEADLINES[found.kind], found.verdict), [
        *diagnosis.sections(found),
        structure.network(found.model, evaluation.fitted),
        replace(run, title=f"{run.title} of the recommended model", caption=str(judge(evaluation))),
        structure.equations(found.model, evaluation.fitted),
    ]


def _source(figure: Plot, narrow: bool = False) -> str:
    """As an image, an SVG shares no ids or styles with the page."""
    return "data:image/svg+xml;base64," + b64encode(figure.svg(narrow).encode()).decode()
