"""Figures of a model's runs beside the truth."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from polytangle.base import Array
from polytangle.dynamics.series import Series
from polytangle.reporting.canvas import BLUE, GREY, INK, ORANGE, PALE, WIDE, Plot, label
from polytangle.reporting.evidence import Evidence
from polytangle.search.holdout import spread, timescale

PANELS, POINTS = 3, 1500  # the most outputs, and the most points, that a figure shows
LINES = {
    "model": (BLUE, "-"),
    "linear": (ORANGE, "-"),
    "last value": (GREY, "--"),
    "mean": (GREY, ":"),
}
DOTS: dict[str, Any] = {"linestyle": "", "marker": ".", "markeredgewidth": 0, "rasterized": True}


def free_run(evidence: Evidence) -> Plot:
    shown, run = evidence.varying[:PANELS], evidence.typical
    figure, steps = Plot.of(WIDE, 1.5 + 1.1 * len(shown)), np.arange(1, evidence.steps + 1)
    panels = figure.subplots(len(shown), sharex=True, squeeze=False)[:, 0]
    for axes, k in zip(panels, shown, strict=True):
        axes.plot(steps, evidence.truth[run, :, k], color=PALE, linewidth=3, label="measured")
        axes.plot(
            steps, evidence.runs["model"][run, :, k], color=BLUE, linewidth=1.2, label="model"
        )
        axes.set_ylabel(label(evidence.names[k], 22 if len(shown) == 1 else 14))
    _count_steps(panels[-1])
    figure.align_ylabels()
    return _with_legend(figure)


def error_by_horizon(evidence: Evidence) -> Plot:
    figure, steps = Plot.of(), np.arange(1, evidence.steps + 1)
    axes, errors = figure.subplots(), np.array([*evidence.so_far.values()])
    for name, error in zip(evidence.so_far, errors, strict=True):
        colour, dashes = LINES[name]
        axes.plot(steps, error, dashes, color=colour, label=name, zorder=2 + (name == "model"))
    if errors.max() > 20 * errors[:, errors.shape[1] // 10].min():
        axes.set_yscale("log")
    else:
        axes.set_ylim(0)
    axes.set_ylabel("RMS error / standard deviation")
    _count_steps(axes)
    return _with_legend(figure)


def predictions(evidence: Evidence) -> Plot:
    figure, k = Plot.of(), evidence.varying[0]
    axes, (truth, model) = figure.subplots(), _points(evidence)
    axes.plot(truth, model, color=BLUE, alpha=0.6, **DOTS)
    axes.axline((truth[0], truth[0]), slope=1, color=INK, linewidth=0.7)
    name = label(evidence.names[k])
    axes.set(xlabel=f"measured {name}", ylabel=f"predicted {name}")
    return figure


def residuals(evidence: Evidence) -> Plot:
    figure, (truth, model) = Plot.of(), _points(evidence)
    axes, side = figure.subplots(1, 2, sharey=True, width_ratios=[5, 1])
    axes.plot(model, truth - model, color=BLUE, alpha=0.5, markersize=5, **DOTS)
    axes.axhline(0, color=INK, linewidth=0.7)
    axes.set_xlabel(f"predicted {label(evidence.names[evidence.varying[0]])}")
    axes.set_ylabel("measured - predicted")
    counts, edges = np.histogram(truth - model, 31, axes.get_ylim())
    side.stairs(counts, edges, orientation="horizontal", fill=True, color=PALE)
    side.set_axis_off()
    return figure


def phase_portrait(evidence: Evidence) -> Plot:
    """Two outputs against each other, or one against its own past."""
    figure, shown = Plot.of(), spread(np.arange(len(evidence.truth)), POINTS // evidence.steps)
    axes, (first, second) = figure.subplots(), evidence.varying[:2][[0, -1]]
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
    return _with_legend(figure)


def _points(evidence: Evidence) -> Array:
    """Measured and predicted values of the first output, from all along the runs."""
    both = [x[..., evidence.varying[0]].ravel() for x in (evidence.truth, evidence.runs["model"])]
    return np.array(both)[:, spread(np.arange(len(both[0])), POINTS)]


def _count_steps(axes: Axes) -> None:
    axes.set_xlabel("steps ahead")
    axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    axes.margins(x=0.01)


def _with_legend(figure: Plot) -> Plot:
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside upper right", ncols=4)
    return figure
