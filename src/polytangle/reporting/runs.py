"""The sections on how well a model does: its runs beside the truth."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from polytangle.base import Array
from polytangle.data.holes import held
from polytangle.data.sampling import spread, timescale
from polytangle.data.series import Series
from polytangle.reporting import canvas
from polytangle.reporting.canvas import BLUE, GREY, INK, ORANGE, PALE, Section, label, legend, plot
from polytangle.reporting.evaluation import Evaluation

TABLE_OUTPUTS = 6  # as in a summary
POINTS = 1500  # the most in a figure
COLOURS, DASHES = {"model": BLUE, "linear": ORANGE}, {"last value": "--", "mean": ":"}


def error_by_horizon(evaluation: Evaluation) -> Section:
    (figure, axes), steps = plot(), np.arange(1, evaluation.steps + 1)
    for name, error in evaluation.so_far.items():
        colour, layer = COLOURS.get(name, GREY), 3 if name == "model" else 2
        style = DASHES.get(name, "-")
        axes.plot(steps[1:], error[1:], style, label=name, color=colour, zorder=layer)
        axes.plot(1, error[0], "o", color=colour, ms=4, zorder=layer, clip_on=False)
    errors = np.array([*evaluation.so_far.values()])
    is_steep = errors.max() > 20 * errors[:, evaluation.steps // 10].min()
    scale = {"yscale": "log"} if is_steep else {"ylim": 0}
    axes.set(ylabel="RMS error / standard deviation", **scale)
    axes.set(xlabel="steps ahead", xmargin=0.01)
    axes.xaxis.set_major_locator(canvas.whole_ticks())
    caption = "The error of a run so far, beside that of the baselines. Dots are for one step."
    if (count := len(evaluation.truth)) < 10:
        caption += f" The lines rest on {'one run' if count == 1 else f'{count} runs'}."
    return Section("horizon", "Error by horizon", caption, legend(figure))


def predictions(evaluation: Evaluation) -> Section:
    (figure, axes), (name, truth, model) = plot(), _points(evaluation)
    _dots(axes, truth, model, BLUE, 6, alpha=0.6)
    axes.axline((truth[0], truth[0]), slope=1, color=INK, linewidth=0.7)
    axes.set(xlabel=f"measured {name}", ylabel=f"predicted {name}")
    caption = "A perfect model would put every point on the line."
    return Section("predictions", "Predictions", caption, figure)


def residuals(evaluation: Evaluation) -> Section:
    figure = canvas.blank()
    axes, side = figure.subplots(ncols=2, sharey=True, width_ratios=[5, 1])
    name, truth, model = _points(evaluation)
    _dots(axes, model, truth - model, BLUE, 5, alpha=0.5)
    axes.axhline(0, color=INK, linewidth=0.7)
    axes.set(xlabel=f"predicted {name}", ylabel="measured - predicted")
    counts, edges = np.histogram(truth - model, 31, axes.get_ylim())
    side.stairs(counts, edges, orientation="horizontal", fill=True, color=PALE)
    side.set_axis_off()
    caption = "A shapeless band around zero is good. A curve or a fan is unexplained structure."
    return Section("residuals", "Residuals", caption, figure)


def phase_portrait(evaluation: Evaluation) -> Section:
    """Two outputs against each other, or one against its own past."""
    (figure, axes), (first, second) = plot(), evaluation.varying[:2][[0, -1]]
    shown = spread(np.arange(len(evaluation.truth)), POINTS // evaluation.steps)
    y, names = (
        evaluation.truth[shown, :, first],
        [label(evaluation.names[k]) for k in (first, second)],
    )
    y = np.nan_to_num(held(y.T).T)
    smooth = (np.diff(y) ** 2).mean() < 0.2 * y.var()
    delay = max(timescale(Series.of(y[0, :, None], y[0, :, None])) // 2, 1)
    lag = delay if first == second else 0
    for name, runs, colour, size in [
        ("measured", evaluation.truth, PALE, 2.4),
        ("model", evaluation.runs["model"], BLUE, 0.8),
    ]:
        points = runs[shown, : evaluation.steps - lag, first], runs[shown, lag:, second]
        xs, ys = (np.pad(x, ((0, 0), (0, 1)), constant_values=np.nan).ravel() for x in points)
        if smooth:
            axes.plot(xs, ys, color=colour, label=name, linewidth=size)
        else:
            _dots(axes, xs, ys, colour, 2 + 2.5 * size).set_label(name)
    names = [f"{names[0]}[t-{lag}]", f"{names[1]}[t]"] if lag else names
    axes.set(xlabel=names[0], ylabel=names[1])
    driven = bool(evaluation.fitted.summary.inputs)  # then the shape is that of the inputs
    caption = "A faithful model traces the same shape as the data, even once their timing drifts."
    return Section("phase", "Phase portrait", caption, legend(figure), shown=not driven)


def error_table(evaluation: Evaluation) -> Section:
    spans = {1: "1 step", evaluation.steps: f"{evaluation.steps:,} steps"}
    errors = {steps: [evaluation.rmse(name, steps) for name in evaluation.runs] for steps in spans}
    table = [["", *evaluation.runs]]
    for k, name in enumerate(evaluation.names[:TABLE_OUTPUTS]):
        rows = [[spans[n], *(f"{error[k]:.3g}" for error in errors[n])] for n in spans]
        table += [[name], *rows] if len(rows) > 1 else [[name, *rows[0][1:]]]
    caption = "In the data's units. " + (
        "On new rows. The model holds no linear baseline to run on them; backtest fits one."
        if evaluation.is_new
        else "On held-out rows, which also chose the model's form: new ones may show more."
    )
    if (outputs := len(evaluation.names)) > TABLE_OUTPUTS:
        caption += f" These are the first {TABLE_OUTPUTS} of {outputs:,} outputs."
    return Section("errors", "RMS error", caption, table=table)


def _points(evaluation: Evaluation) -> tuple[str, Array, Array]:
    """The first output's name, and its measured and predicted values from all along the runs."""
    k = evaluation.varying[0]
    truth, model = evaluation.truth[..., k].ravel(), evaluation.runs["model"][..., k].ravel()
    shown = spread(np.arange(len(truth)), POINTS)
    return label(evaluation.names[k]), truth[shown], model[shown]


def _dots(axes: Axes, x: Array, y: Array, colour: str, size: float, alpha: float = 1) -> Line2D:
    return axes.plot(x, y, ".", color=colour, ms=size, mew=0, alpha=alpha, rasterized=True)[0]
