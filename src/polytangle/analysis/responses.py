"""The static curve and step responses of the nonlinear model. Each comes with a note to warn of."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from polytangle.analysis import running
from polytangle.analysis.confidence import Confidence
from polytangle.analysis.equilibria import Equilibria, usual_start
from polytangle.base import Array, InputError, require_memory, whole_number
from polytangle.data.frames import Data
from polytangle.data.instants import read_sample
from polytangle.data.series import Series
from polytangle.data.transforms import codes_of
from polytangle.models.fitted import Start
from polytangle.models.saved import Saved

CURVE_POINTS, MOST_POINTS = 25, 10_000


def static_curve(saved: Saved, u: Data, level: float | None) -> tuple[pd.DataFrame, str]:
    """See `Forecaster.static_curve`."""
    _require_inputs(saved, "static_curve")
    sweeps = (sweep(saved, k, np.linspace(0, 1, CURVE_POINTS)) for k in range(saved.inputs.count))
    return curve(saved, np.vstack([*sweeps]) if u is None else _samples(saved, u), level)


def curve(saved: Saved, rows: Array, level: float | None) -> tuple[pd.DataFrame, str]:
    confidence, notes = None if level is None else Confidence.of(saved.fitted, level), []
    y, widths = np.full((2, len(rows), saved.outputs.count), np.nan)
    start = usual_start(saved)
    for k, row in enumerate(rows):
        equilibria = Equilibria(saved.fitted, start, row)
        notes += [equilibria.note] if equilibria.note else []
        if point := equilibria.chosen:
            y[k] = point.y
        if point and confidence:
            [widths[k]] = confidence.of_run(point, row[None])
    index = pd.MultiIndex.from_arrays(rows.T, names=saved.fitted.summary.inputs)
    index = index if index.nlevels > 1 else index.get_level_values(0)
    note = f"{notes[0]} Points that call for care: {len(notes)} of {len(rows)}." if notes else ""
    return _table(saved, y, widths if confidence else None, index), note


def step_response(
    saved: Saved, u_from: Data, u_to: Data, steps: int, level: float | None
) -> tuple[pd.DataFrame, str]:
    """See `Forecaster.step_response`."""
    _require_inputs(saved, "step_response")
    fitted, steps = saved.fitted, whole_number("steps", steps, 1, 2**62)
    confidence = None if level is None else Confidence.of(fitted, level)
    width = saved.inputs.count + saved.outputs.count
    require_memory(4 * steps * width, f"A response of {steps:,} steps", "Ask for fewer.")
    u = np.tile(read_sample(saved.inputs, u_to), (steps, 1))
    equilibria = Equilibria.of(saved, read_sample(saved.inputs, u_from))
    point = equilibria.required("Choose another u_from, or use forecast.")
    past = Series.of(point.y[None], point.u[None])
    y, note = running.noted_run(saved, Start(point.state, past), u, 0)
    widths = confidence.of_run(point, u) if confidence else None
    index = pd.Index(saved.span * np.arange(steps), name="time")
    return _table(saved, y, widths, index), equilibria.note or note


def _require_inputs(saved: Saved, what: str) -> None:
    if not saved.inputs.count:
        raise InputError(f"{what} needs a model with inputs, and this has none. Use linearize.")


def sweep(saved: Saved, k: int, shares: Array) -> Array:
    """Take one input to these shares of its range, with the others at their means."""
    low, high = saved.fitted.support.range[:, saved.outputs.count + k]
    labels = dict(saved.inputs.categories).get(k)
    values = codes_of(labels) if labels else low * (1 - shares) + high * shares
    rows = np.tile(saved.fitted.model.u_scaling.mean, (len(values), 1))
    rows[:, k] = values
    return rows


def _samples(saved: Saved, u: Data) -> Array:
    """Read steady inputs: a table, columns by name, a sequence of samples, or one sample."""
    try:
        if isinstance(u, Mapping):
            u = pd.DataFrame(
                dict(zip(u, np.broadcast_arrays(*map(np.ravel, u.values())), strict=True))
            )
        single = np.ndim(u) < min(saved.inputs.count, 2)
    except ValueError:
        raise InputError("The inputs in u differ in length. Give rows of equal length.") from None
    rows = read_sample(saved.inputs, u)[None] if single else saved.inputs.read(u, "u").values
    running.require_inputs(saved.inputs, rows)
    if len(rows) > MOST_POINTS:
        raise InputError(f"u has {len(rows):,} rows; the limit is {MOST_POINTS:,}. Give fewer.")
    return rows


def _table(saved: Saved, y: Array, widths: Array | None, index: pd.Index) -> pd.DataFrame:
    names = saved.fitted.summary.outputs
    parts = {"": y} if widths is None else {"": y, " lower": y - widths, " upper": y + widths}
    columns = [name + suffix for suffix in parts for name in names]
    return pd.DataFrame(np.hstack(list(parts.values())), index, columns)
