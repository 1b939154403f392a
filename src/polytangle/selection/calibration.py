"""Compare the errors of held-out runs with the spread that the noise model gives them."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from polytangle.base import Array, Indices
from polytangle.constants import FILTER_GAIN, PRIOR_RUNS, SPREAD_PATHS, SPREAD_STARTS
from polytangle.models.dynamics import Dynamics, free_runs
from polytangle.models.intervals import LEVELS, Calibration
from polytangle.models.tracking import disturbed
from polytangle.models.uncertainty import Uncertainty
from polytangle.program.trace import trace
from polytangle.selection.uncertainty import noise_work
from polytangle.selection.validation import Validation


@np.errstate(all="ignore")
def calibrated(
    model: Dynamics,
    uncertainty: Uncertainty,
    runs: Validation,
    models: Sequence[Dynamics],
    errors: Array,
) -> tuple[Uncertainty, Calibration, Array]:
    """Decide whether runs start from the filter, and find the widths relative to the spread.

    The fold `models` made these `errors` from their own starts. Also return the errors of the runs
    as they will be started.
    """
    starts, ignored = runs.rows[:, 0], np.where(runs.weights > 0, 0, np.nan)
    rows = np.diff(np.sort(starts), prepend=-np.inf).clip(max=uncertainty.memory).sum()
    if rows * _filter_cost(model) < 8 * noise_work(runs.problem):
        filtered = _filtered_errors(uncertainty, runs, models)
        ratios = np.log(_mean_squares(filtered + ignored) / _mean_squares(errors + ignored))
        if ratios[0].mean() < np.log(FILTER_GAIN) and np.nanmean(ratios) < 0:
            uncertainty, errors = replace(uncertainty, filtered=True), filtered
    ratios = np.abs(errors + ignored) / _spreads(model, uncertainty, runs)
    return uncertainty, _calibration(ratios, starts), errors


def _filter_cost(model: Dynamics) -> float:
    return sum(member.filter().cost for member, _ in disturbed(model))


def _mean_squares(errors: Array) -> Array:
    """Return one for each step and output, in which a spike counts as a large error."""
    squares, counts = errors**2, np.isfinite(errors).sum(axis=0)
    rank = (0.9 * np.maximum(counts - 1, 0)).round().astype(int)
    usual = np.take_along_axis(np.sort(squares, axis=0), rank[None], axis=0)
    return np.nansum(np.minimum(squares, 6 * usual), axis=0) / counts + 1e-26


def _filtered_errors(
    uncertainty: Uncertainty, runs: Validation, models: Sequence[Dynamics]
) -> Array:
    results = []
    for model, fold in zip(models, runs.folds, strict=True):
        series = runs.problem.measured(model)
        states = np.array([own.state for own in uncertainty.along(model, series, fold.starts)])
        results.append(free_runs(model, series, fold.starts, runs.steps, states))
    return np.concatenate(results) - runs.truth


def _spreads(model: Dynamics, uncertainty: Uncertainty, runs: Validation) -> Array:
    """Return the spread of each run, or of the nearest one if not all are affordable."""
    series, starts, members = runs.problem.measured(model), runs.rows[:, 0], len(disturbed(model))
    cost = 1000 * members + _filter_cost(model) * uncertainty.memory / 2
    cost += 1e-3 * SPREAD_PATHS * runs.steps * (len(trace(model).memory) + 20 * members)
    count = int(min(np.clip(noise_work(runs.problem) / 2 / cost, 3, SPREAD_STARTS), len(starts)))
    chosen = np.argsort(starts)[((np.arange(count) + 0.5) * len(starts) / count).astype(int)]
    filters = uncertainty.along(model, series, starts[chosen])
    spreads = [
        uncertainty.spread(tracks, tracks.state, u, tracks.forecast(u), SPREAD_PATHS)
        for tracks, u in zip(filters, series.u[runs.rows[chosen]], strict=True)
    ]
    return np.array(spreads)[np.abs(starts[:, None] - starts[chosen]).argmin(axis=1)]


def _calibration(ratios: Array, starts: Indices) -> Calibration:
    """Summarise the ratios of absolute errors to spreads, as a scale for each step and one shape.

    Few runs are independent at a late step, so its scale leans on that of the steps before.
    """
    from scipy.special import stdtrit

    counts = np.isfinite(ratios).any(axis=2).sum(axis=0)
    last = int(np.flatnonzero(counts).max(initial=0)) + 1
    edges = np.unique(np.minimum(4 ** np.arange(12), last))
    pools = [ratios[:, a:b].reshape(-1, 1, ratios.shape[2]) for a, b in pairwise([0, *edges])]
    steps = np.ceil(np.sqrt(edges * np.append(1, edges[:-1] + 1))).astype(int)
    independent = np.array([len(np.unique(starts // step)) for step in steps])
    counts = np.maximum.accumulate(counts[::-1])[::-1]
    independent = np.minimum(independent, counts[steps - 1]).clip(1)
    scale, scales, shapes = np.zeros(ratios.shape[2]), [], []
    for pool, runs in zip(pools, independent, strict=True):
        own = np.log(_mean_squares(pool)[0]) / 2
        scale = np.where(np.isnan(own), scale, scale + (own - scale) * runs / (runs + PRIOR_RUNS))
        scales.append(np.exp(scale))
        shapes.append(pool.ravel() / np.resize(np.exp(own), pool.size))
    seen = np.nanquantile(np.concatenate(shapes[:2]), LEVELS)
    trust = independent[0] / (independent[0] + 20 / (1 - LEVELS))
    normal = stdtrit(np.inf, (1 + LEVELS) / 2)
    shape = np.maximum.accumulate(
        np.where(np.isnan(seen), normal, normal + trust * (seen - normal))
    )
    # A scale that rests on few runs has an error of its own, as in Student's t.
    freedom = np.sqrt(independent * independent[0]) / 2 + PRIOR_RUNS
    doubt = stdtrit(freedom, 0.95) / stdtrit(np.inf, 0.95)
    return Calibration(steps, shape[:, None, None] * doubt[:, None] * scales, counts[steps - 1])
