"""How far the measurements may lie from a forecast: as bounds, and as random futures."""

from collections.abc import Mapping

import numpy as np

from polytangle.analysis.running import Run
from polytangle.base import Array, require_memory, require_time, whole_number
from polytangle.data.groups import Key
from polytangle.models.fitted import Fitted
from polytangle.models.uncertainty import Normal

PATHS = (256, 128, 64, 32)  # behind an interval: the most that `OPERATIONS` affords
OPERATIONS = 3e8


def bounds(run: Run, level: float) -> tuple[Array, Array]:
    """Return the lower and the upper bounds. See `Estimator.interval`."""
    if run.even is None or run.steps is None:
        return _bounds(run.fitted, run, level)
    # Noise is known per usual step, so the widths are found at whole steps and interpolated.
    even, steps = run.even(), run.steps
    sides, whole = _bounds(even.fitted, even, level), np.arange(1, len(even.y) + 1)
    lower, upper = (
        run.y + np.column_stack([np.interp(steps, whole, own) for own in (side - even.y).T])
        for side in sides
    )
    return np.maximum(lower, np.minimum(sides[0].min(axis=0), run.y)), upper


def _bounds(fitted: Fitted, run: Run, level: float) -> tuple[Array, Array]:
    steps, model, tracks = len(run.y), fitted.model, run.start.tracks
    if fitted.uncertainty is None or tracks is None:
        return model.y_scaling.around(run.y, fitted.calibration.half_widths(steps, level))
    factors, cost = fitted.calibration.factors(steps, level), _cost(fitted, steps)
    size = next((size for size in PATHS if size * cost <= OPERATIONS), PATHS[-1])
    require_time(1e-9 * size * cost, "This interval", "Use fewer steps.")
    y, u = model.y_scaling(run.y), model.u_scaling(run.u)
    widths = factors * fitted.uncertainty.spread(tracks, run.start.state, u, y, size)
    lower, upper = model.y_scaling.around(run.y, widths * model.y_scaling.of_variables.deviation)
    return np.minimum(lower, run.y), np.maximum(upper, run.y)


def samples(runs: Mapping[Key, Run], paths: int, seed: int | None) -> dict[Key, Array]:
    """See `Forecaster.sample`."""
    paths = whole_number("paths", paths, 1)
    rng = np.random.default_rng(None if seed is None else whole_number("random_state", seed, 0))
    return {key: _sample(run.fitted, run, paths, rng) for key, run in runs.items()}


def _sample(fitted: Fitted, run: Run, size: int, rng: np.random.Generator) -> Array:
    uncertainty, model, tracks = (
        fitted.require_uncertainty("sample"),
        fitted.model,
        run.start.tracks,
    )
    assert tracks is not None
    if run.even is not None and run.steps is not None:  # noise is known per usual step
        even = run.even()
        errors = _sample(even.fitted, even, size, rng).reshape(size, *even.y.shape) - even.y
        nearest = np.clip(run.steps.round().astype(int), 1, len(even.y)) - 1
        drawn = np.maximum(
            run.y + errors[:, nearest], np.minimum((even.y + errors).min((0, 1)), run.y)
        )
        return drawn.reshape(size, *run.wrap(run.y).shape)
    what, remedy = f"Drawing {size:,} paths", "Draw fewer or shorter ones."
    require_memory(size * (run.y.size + 4 * model.n_state), what, remedy)
    require_time(1e-9 * size * _cost(fitted, len(run.y)), what, remedy)
    seed = rng.integers(2**63)

    def source() -> Normal:
        own = np.random.default_rng(seed)
        return lambda columns: own.standard_normal((size, columns))

    y, scales = model.y_scaling(run.y), fitted.calibration.scales(len(run.y))
    drawn = np.empty((size, *run.y.shape))
    blocks = uncertainty.paths(tracks, run.start.state, model.u_scaling(run.u), size, source)
    for rows, paths in blocks:
        paths += np.sqrt(uncertainty.measurement(paths)) * rng.standard_normal(paths.shape)
        drawn[:, rows] = model.y_scaling.undo(y[rows] + scales[rows] * (paths - y[rows]))
    return drawn.reshape(size, *run.wrap(run.y).shape)


def _cost(fitted: Fitted, steps: int) -> float:
    """Count the operations of one path."""
    return steps * (len(fitted.program.memory) + 100 * fitted.program.n_outputs)
