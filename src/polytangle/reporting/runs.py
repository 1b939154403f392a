"""The sections on how well a model does: its runs beside the truth."""

from typing import Any

import numpy as np

from polytangle.base import Array
from polytangle.data.series import Series
from polytangle.reporting import canvas
from polytangle.reporting.canvas import BLUE, GREY, INK, ORANGE, PALE, Section, label, legend, plot
from polytangle.reporting.evidence import Evidence
from polytangle.search.sampling import spread, timescale

PANELS, TABLE_OUTPUTS = 3, 4  # the most outputs that a figure, and the table, show
POINTS = 1500  # the most in a figure
COLOURS, DASHES = {"model": BLUE, "linear": ORANGE}, {"last value": "--", "mean": ":"}
DOTS: dict[str, Any] = {"linestyle": "", "marker": ".", "markeredgewidth": 0, "rasterized": True}


def free_run(evidence: Evidence) -> Section:
    shown, errors = evidence.varying[:PANELS], evidence.squares["model"].mean(axis=(1, 2))
    run, steps = np.argsort(errors)[len(errors) // 2], np.arange(1, evidence.steps + 1)
    truth, model = evidence.truth[run], evidence.runs["model"][run]
    figure, _ = plot(canvas.WIDE, 1.5 + 1.1 * len(shown), nrows=len(shown), sharex=True)
    for axes, k in zip(figure.axes, shown, strict=True):
        axes.plot(steps, truth[:, k], color=PALE, linewidth=3, label="measured")
        axes.plot(steps, model[:, k], color=BLUE, linewidth=1.2, label="model")
        axes.set_ylabel(label(evidence.names[k], 22 if len(shown) == 1 else 14))
    _count_steps(axes)
    figure.align_ylabels()
    caption = "The model is fed its own outputs, and sees no measured ones after the start."
    if len(errors) > 1:
        caption += f" Of {len(errors):,} runs, this one has the median error."
    if len(evidence.varying) > PANELS:
        caption += f" It shows {PANELS} of {len(evidence.names):,} outputs."
    return Section("run", "Free run", caption, legend(figure))


def error_by_horizon(evidence: Evidence) -> Section:
    (figure, axes), steps = plot(), np.arange(1, evidence.steps + 1)
    for name, error in evidence.so_far.items():
        look = {"color": COLOURS.get(name, GREY), "zorder": 2 + (name == "model")}
        axes.plot(steps, error, DASHES.get(name, "-"), label=name, **look)
    errors = np.array([*evidence.so_far.values()])
    is_steep = errors.max() > 20 * errors[:, evidence.steps // 10].min()
    scale = {"yscale": "log"} if is_steep else {"ylim": 0}
    axes.set(ylabel="RMS error / standard deviation", **scale)
    _count_steps(axes)
    caption = "The error of a run so far, beside that of the baselines. Lower is better."
    return Section("horizon", "Error by horizon", caption, legend(figure))


def predictions(evidence: Evidence) -> Section:
    (figure, axes), (name, truth, model) = plot(), _points(evidence)
    axes.plot(truth, model, color=BLUE, alpha=0.6, **DOTS)
    axes.axline((truth[0], truth[0]), slope=1, color=INK, linewidth=0.7)
    axes.set(xlabel=f"measured {name}", ylabel=f"predicted {name}")
    caption = "A perfect model would put every point on the line."
    return Section("predictions", "Predictions", caption, figure)


def residuals(evidence: Evidence) -> Section:
    figure, (axes, side) = plot(ncols=2, sharey=True, width_ratios=[5, 1])
    name, truth, model = _points(evidence)
    axes.plot(model, truth - model, color=BLUE, alpha=0.5, markersize=5, **DOTS)
    axes.axhline(0, color=INK, linewidth=0.7)
    axes.set(xlabel=f"predicted {name}", ylabel="measured - predicted")
    counts, edges = np.histogram(truth - model, 31, axes.get_ylim())
    side.stairs(counts, edges, orientation="horizontal", fill=True, color=PALE)
    side.set_axis_off()
    caption = "A shapeless band around zero is good. A curve or a fan is unexplained structure."
    return Section("residuals", "Residuals", caption, figure)


def phase_portrait(evidence: Evidence) -> Section:
    """Two outputs against each other, or one against its own past."""
    (figure, axes), (first, second) = plot(), evidence.varying[:2][[0, -1]]
    shown = spread(np.arange(len(evidence.truth)), POINTS // evidence.steps)
    y, names = evidence.truth[shown, :, first], [label(evidence.names[k]) for k in (first, second)]
    smooth = (np.diff(y) ** 2).mean() < 0.2 * y.var()
    lag = (first == second) * max(timescale(Series.of(y[0, :, None], y[0, :, None])) // 2, 1)
    for name, runs, colour, size in [
        ("measured", evidence.truth, PALE, 2.4), ("model", evidence.runs["model"], BLUE, 0.8),
    ]:  # fmt: skip
        points = runs[shown, : evidence.steps - lag, first], runs[shown, lag:, second]
        broken = [np.pad(x, ((0, 0), (0, 1)), constant_values=np.nan).ravel() for x in points]
        marks = {"linewidth": size} if smooth else DOTS | {"markersize": 2 + 2.5 * size}
        axes.plot(*broken, color=colour, label=name, **marks)
    names = [f"{names[0]}[t-{lag}]", f"{names[1]}[t]"] if lag else names
    axes.set(xlabel=names[0], ylabel=names[1])
    caption = "A faithful model traces the same shape as the data, even once their timing drifts."
    return Section("phase", "Phase portrait", caption, legend(figure))


def error_table(evidence: Evidence) -> Section:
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


def _points(evidence: Evidence) -> tuple[str, Array, Array]:
    """The first output's name, and its measured and predicted values from all along the runs."""
    k = evidence.varying[0]
    truth, model = evidence.truth[..., k].ravel(), evidence.runs["model"][..., k].ravel()
    shown = spread(np.arange(len(truth)), POINTS)
    return label(evidence.names[k]), truth[shown], model[shown]


def _count_steps(axes: Any) -> None:
    axes.set(xlabel="steps ahead", xmargin=0.01)
    axes.xaxis.set_major_locator(canvas.whole_ticks())
