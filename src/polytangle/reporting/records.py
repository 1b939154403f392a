"""A free run through a record, above its inputs and on its own time axis."""

from contextlib import suppress
from math import prod

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

from polytangle.analysis.replay import Replay
from polytangle.base import Array, Indices, InputError
from polytangle.data.transforms import codes_of
from polytangle.reporting import canvas
from polytangle.reporting.canvas import BLUE, GREY, INK, LEVEL, MANY, PANELS, RED, Section, label

ROWS, RUNS = 2000, (4, 50)  # the most rows shown; runs: as many as fill 200 rows, within these


def free_run(replay: Replay, outputs: Indices) -> Section:
    """Draw the start of the longest record. Very many outputs of like size are drawn as images."""
    saved, series, horizon = replay.saved, replay.measured, replay.horizon
    record = max(series.records(), key=lambda rows: rows.stop - rows.start)
    length = replay.warmup + min(horizon * np.clip(200 // horizon, *RUNS), ROWS)
    rows = np.arange(record.start, record.stop)[:length]
    time, unit = _times(replay.stamps(rows), rows)
    field, sizes = saved.fitted.field, saved.fitted.model.y_scaling.deviation
    is_field = len(outputs) > MANY and (field or sizes[outputs].max() < 10 * sizes[outputs].min())
    inputs, panels = range(min(saved.inputs.count, PANELS)), min(len(outputs), PANELS)
    heights = [1.9 if panels == 1 else 1.2] * panels + [0.8] * len(inputs)
    figure = canvas.blank(canvas.WIDE, 0.8 + sum(heights))
    axes = figure.subplots(len(heights), sharex=True, height_ratios=heights, squeeze=False)[:, 0]
    for own, k in zip(axes[panels:], inputs, strict=True):
        own.plot(time, series.u[rows, k], color=INK, linewidth=0.8, drawstyle="steps-post")
        own.set_ylabel(label(saved.inputs.names[k], 10))
        if labels := dict(saved.inputs.categories).get(k):
            own.set_yticks(codes_of(labels), [label(str(name), 10) for name in labels])
    source = "new rows" if replay.is_new else "rows that it was fitted to"
    caption = f"On {source}. The model is fed its own outputs, and sees no measured ones after "
    runs = np.split(rows, range(replay.warmup, len(rows), horizon))[1:]
    caption += f"the start of each run of {horizon:,} steps." if len(runs) > 1 else "the start."
    if is_field:
        grid = np.array(field.stencil.shape if field else sizes.shape)
        caption += _images(axes, time, replay, rows, grid)
    else:
        _lines(axes, time, replay, rows, runs, outputs[:PANELS])
        canvas.legend(figure)
        caption += f" It shows {PANELS} of {len(outputs)} outputs." * (len(outputs) > PANELS)
    axes[-1].set(xlabel=label(unit), xlim=time[[0, -1]])
    if time.dtype.kind == "M":
        axes[-1].xaxis.set_major_locator(ticks := AutoDateLocator(minticks=3, maxticks=7))
        axes[-1].xaxis.set_major_formatter(ConciseDateFormatter(ticks))
    figure.align_ylabels(axes)
    return Section("run", "Free run", caption, figure)


def _lines(
    panels: np.ndarray,
    time: pd.Index,
    replay: Replay,
    rows: Indices,
    runs: list[Indices],
    outputs: Indices,
) -> None:
    measured, truth, run = replay.measured.y[rows], replay.truth[rows], replay.free[rows]
    bounds, bad = np.full((2, *run.shape), np.nan), np.isfinite(measured) & np.isnan(truth)
    with suppress(InputError):  # a fit to few rows has no intervals
        bounds[:, replay.warmup :] = np.concatenate([replay.interval(x, LEVEL) for x in runs], 1)
    axes: Axes
    for axes, k in zip(panels, outputs, strict=False):
        dots = "." if np.isnan(truth[:, k]).mean() > 0.1 else ""  # or lone cells would not show
        axes.plot(time, truth[:, k], marker=dots, ms=2, color=GREY, lw=1.6, label="measured")
        axes.plot(time, run[:, k], color=BLUE, linewidth=1, label="model")
        both = np.append(truth[:, k], replay.saved.fitted.support.range[:, k])
        ends = np.nanmin(both) - np.nanstd(both), np.nanmax(both) + np.nanstd(both)
        if np.isfinite(bounds).any():
            lower, upper = bounds[..., k].clip(*ends)
            canvas.band(axes, time, lower, upper, label=f"{LEVEL:.0%} interval")
        low, high = np.clip(axes.get_ylim(), *ends) if ends[0] < ends[1] else axes.get_ylim()
        if bad[:, outputs].any():
            marks = time[bad[:, k]], measured[bad[:, k], k].clip(low, high)
            axes.plot(*marks, "x", color=RED, ms=4, clip_on=False, label="discounted")
        axes.set(ylabel=label(replay.saved.outputs.names[k], 16), ylim=(low, high))


def _images(
    panels: np.ndarray, time: pd.Index, replay: Replay, rows: Indices, grid: Indices
) -> str:
    """Draw space against time, and return a sentence on which points those are."""
    columns = np.arange(prod(grid)).reshape(grid)[tuple(grid[:-1] // 2)]
    truth, run = replay.truth[rows][:, columns], replay.free[rows][:, columns]
    low, high = np.nanmin(truth), np.nanmax(truth)
    reach = np.fmin(np.fmax.reduce(np.abs(run - truth), axis=None), high - low)
    images: dict[str, Array] = {"measured": truth, "model": run, "error": run - truth}
    for axes, (name, values) in zip(panels, images.items(), strict=False):
        colours, limits = ("RdBu_r", (-reach, reach)) if name == "error" else (None, (low, high))
        mesh = axes.pcolormesh(time, columns, values.T, cmap=colours, rasterized=True)
        mesh.set_clim(limits)
        axes.figure.colorbar(mesh, label=name, aspect=8, pad=0.01)
        axes.set_ylabel("column")
    is_cut = len(columns) < replay.saved.outputs.count
    return " It shows one line of the grid, for the first variable." if is_cut else ""


def _times(stamps: pd.Index, rows: Indices) -> tuple[pd.Index, str]:
    """Return what Matplotlib can put on an axis, and its name."""
    name = str(stamps.name or "time")
    if isinstance(stamps, pd.PeriodIndex):
        return stamps.to_timestamp(), name
    if isinstance(stamps, pd.TimedeltaIndex):
        return stamps.total_seconds(), f"{name} (s)"
    if stamps.dtype.kind == "M":
        return stamps.tz_localize(None), name
    if stamps.dtype.kind in "iuf":
        return stamps, str(stamps.name or ("time" if stamps.dtype.kind == "f" else "row"))
    return pd.Index(rows - rows[0]), "row"
