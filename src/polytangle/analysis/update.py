"""Fold new rows into a fitted model, keeping its form and staying near its weights."""

from dataclasses import replace

import numpy as np

from polytangle.base import Indices
from polytangle.data.sampling import spread
from polytangle.data.series import Series
from polytangle.identification.refinement import (
    followed,
    mean_squares,
    penalised_steps,
    run_error,
    steady_steps,
    tiles,
)
from polytangle.models.dynamics import Dynamics, each_member
from polytangle.models.fitted import Fitted
from polytangle.program.weights import weights_of, with_weights

MIN_RUNS, MAX_ROWS = 8, 20_000


def updated(fitted: Fitted, series: Series) -> Fitted:
    """Return `fitted` itself if the new rows are too few or show no clear gain."""
    model, summary, series = fitted.model, fitted.summary, fitted.model.standardised(series)
    longest = series.age.max(initial=0) + 1 - model.warmup
    steps = int(max(min(steady_steps(model), summary.horizon, longest // 16), 1))
    starts = spread(tiles(series, model.warmup, steps), MAX_ROWS // steps)
    if len(starts) < MIN_RUNS:
        return fitted
    dynamics = each_member(model.dynamics, series, lambda m, own: _moved(m, own, starts, steps))
    if np.array_equal(weights_of(dynamics), weights_of(model)):
        return fitted
    summary = replace(summary, windows=summary.windows + int((series.age >= model.warmup).sum()))
    return replace(fitted, model=replace(model, dynamics=dynamics), summary=summary)


def _moved(dynamics: Dynamics, series: Series, starts: Indices, steps: int) -> Dynamics:
    """Choose the penalty on the last quarter of the runs, then fit all of them with it."""
    parts = *np.split(starts, [len(starts) * 3 // 4]), starts
    early, late, everything = (run_error(dynamics, series, part, steps) for part in parts)
    origin, (weights, place) = late.program.weights, followed(early.r_factor, late)
    gains = late(origin) ** 2 - late(weights) ** 2
    gains = gains.reshape(-1, series.y.shape[1]).mean(axis=1)
    if not gains.mean() > 2.5 * gains.std() / np.sqrt(len(gains)):  # within its standard error
        return dynamics
    both = np.stack(
        [weights, penalised_steps(everything.r_factor(weights), weights, origin)[place]]
    )
    return with_weights(dynamics, both[mean_squares(everything, both).argmin()])
