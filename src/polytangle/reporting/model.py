"""The page for a fitted model: first how well it does, then what it is."""

from typing import Any

from polytangle.reporting import runs, structure
from polytangle.reporting.content import Content, Section, listed
from polytangle.reporting.evidence import Evidence, gather, is_regressor
from polytangle.reporting.verdict import judge
from polytangle.search.summary import Summary

TABLE_OUTPUTS = 4


def content(model: Any, y: Any, u: Any) -> Content:
    evidence = gather(model, y, u)
    fitted = evidence.fitted
    sections = [
        *figures(evidence),
        *structure.network(fitted),
        _errors(evidence),
        structure.form(fitted, is_regressor(model)),
        *structure.equations(model, fitted),
        *structure.entangled(model, fitted, int(evidence.varying[0])),
    ]
    return Content(f"Model of {channels(fitted.summary)}", judge(evidence), sections)


def channels(summary: Summary) -> str:
    return listed(summary.outputs) + f" from {listed(summary.inputs)}" * bool(summary.inputs)


def figures(evidence: Evidence) -> list[Section]:
    caption = (
        "A shapeless band around zero is good. A curve or a fan is structure left unexplained."
    )
    residuals = Section("residuals", "Residuals", caption, runs.residuals(evidence))
    if evidence.steps == 1:
        caption = "A perfect model would put every point on the line."
        return [
            Section("predictions", "Predictions", caption, runs.predictions(evidence)),
            residuals,
        ]
    count, outputs = len(evidence.truth), len(evidence.names)
    run = "The model is fed its own outputs, and sees no measured ones after the start."
    run += f" Of {count:,} runs, this one has the median error." * (count > 1)
    run += f" It shows {runs.PANELS} of {outputs:,} outputs." * (
        len(evidence.varying) > runs.PANELS
    )
    horizon = "The error of a run so far, beside that of the baselines. Lower is better."
    phase = (
        "A faithful model traces the same shape as the data, even once their timing drifts apart."
    )
    return [
        Section("run", "Free run", run, runs.free_run(evidence)),
        Section("horizon", "Error by horizon", horizon, runs.error_by_horizon(evidence)),
        residuals,
        Section("phase", "Phase portrait", phase, runs.phase_portrait(evidence)),
    ]


def _errors(evidence: Evidence) -> Section:
    spans = {1: "1 step", evidence.steps: f"{evidence.steps:,} steps"}
    errors = {steps: [evidence.rmse(name, steps) for name in evidence.runs] for steps in spans}
    table = [["", *evidence.runs]]
    for k, name in enumerate(evidence.names[:TABLE_OUTPUTS]):
        rows = [[spans[n], *(f"{error[k]:.3g}" for error in errors[n])] for n in spans]
        table += [[name], *rows] if len(rows) > 1 else [[name, *rows[0][1:]]]
    caption = "In the data's units. " + (
        "The model holds no linear baseline to run on new rows; backtest fits one."
        if evidence.is_new
        else "These rows also chose the model's form, so new data may show larger errors."
    )
    if (outputs := len(evidence.names)) > TABLE_OUTPUTS:
        caption += f" These are the first {TABLE_OUTPUTS} of {outputs:,} outputs."
    return Section("errors", "RMS error", caption, table=table)
