"""Treat outliers as missing cells. A model fitted without the suspects says which they are."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.ndimage import median_filter

from polytangle import constants
from polytangle.base import Array, Indices, Mask
from polytangle.data.holes import blanked, interpolated, runs_of
from polytangle.data.sampling import stretches
from polytangle.data.series import Series
from polytangle.identification.problem import Problem
from polytangle.models.dynamics import Dynamics
from polytangle.models.fitted import Fitted
from polytangle.models.outliers import Outliers
from polytangle.models.settings import Settings
from polytangle.models.tracking import Tracks, disturbed, settled_after
from polytangle.selection.suspects import suspects, without_signal
from polytangle.selection.task import Task
from polytangle.selection.uncertainty import noise_work
from polytangle.solvers.blas import one_blas_thread

STRETCH = 2048  # rows that are smoothed together, where not all are affordable


class Fit(NamedTuple):
    fitted: Fitted
    task: Task
    problem: Problem
    model: Dynamics  # of the problem's series


class Review(NamedTuple):
    """What a model makes of some rows. Cells are numbered as by `suspects`."""

    rejected: Indices  # further cells, if they are enough to matter
    restored: Indices  # cells that were left out, and that it predicts
    rows: Indices
    expected: Array  # (rows, outputs), in the data's units


def fit_robustly(fit: Callable[[Series], Fit], series: Series, warmup: int | None) -> Fitted:
    """Fit without the suspects, and again while the model rejects other cells or restores some."""
    cells = suspects(series, warmup)
    for fits in range(1, constants.MOST_FITS + 1):
        found = fit(blanked(series, cells))
        if found.fitted.uncertainty is None:
            return with_outliers(found.fitted, _listed(series, cells, cells[:0], series.y[:0]))
        review = _reviewed(found, series, cells)
        # A model that outliers have spoilt has such wide errors that it would restore them all.
        changed = review.rejected if len(review.rejected) else review.restored
        if not len(changed) or fits == constants.MOST_FITS:
            break
        cells = np.setxor1d(cells, changed)
    return with_outliers(found.fitted, _listed(series, cells, review.rows, review.expected))


def screened(series: Series, settings: Settings) -> tuple[Series, Outliers]:
    """Blank the suspects of rows that no search will judge, and list them."""
    cells = suspects(series, settings.warmup) if settings.noise == "robust" else np.empty(0, int)
    return blanked(series, cells), _listed(series, cells, np.empty(0, int), series.y[:0])


def with_outliers(fitted: Fitted, outliers: Outliers) -> Fitted:
    summary = replace(fitted.summary, outliers=len(outliers))
    return replace(fitted, summary=summary, outliers=outliers)


def limit_of(errors: Array) -> float:
    """The size from which an error is no part of the others' distribution.

    It is 6 deviations of Gaussian errors, and far more where their tails are heavy, as those of
    shocks are, and those of a polynomial at the kinks of a plant with no noise.
    """
    if not len(sizes := np.abs(errors[np.isfinite(errors)])):
        return np.inf
    middle, large = np.quantile(sizes, [0.5, 0.95])
    heaviness = np.clip(large / (2.9 * middle + 1e-300), 1, 3)
    return float(constants.OUTLYING * large * heaviness**2)


@one_blas_thread()
@np.errstate(all="ignore")
def _reviewed(found: Fit, series: Series, cells: Indices) -> Review:
    task, outputs, width = found.task, series.y.shape[1], series.y.shape[1] + series.u.shape[1]
    chosen, (smoothed, predictions, variances) = _smoothed(found)
    rows, encoding = np.flatnonzero(task.sampled)[chosen], task.transforms.outputs
    y = task.y_scaling(encoding.encode(series.y[rows]))
    numbers = rows[:, None] * width + np.arange(outputs)
    left_out, used = np.isin(numbers, cells), found.problem.weights[chosen] > 0
    age = found.problem.series.select(chosen).age
    settled = age >= settled_after(found.model)
    owners = np.searchsorted(encoding.firsts, np.arange(y.shape[1]), "right") - 1
    rejected, doubted = np.zeros((2, len(rows), outputs), bool)
    for k, owner in enumerate(owners):
        counted, deviations = used[:, k] & settled, np.sqrt(variances[:, k])
        innovations = np.where(counted, (y[:, k] - predictions[:, k]) / deviations, np.nan)
        limit, errors = limit_of(innovations), np.abs(y[:, k] - smoothed[:, k])
        rejected[:, owner] |= _isolated(innovations, errors, deviations, limit)
        usual = np.quantile(deviations[counted], 0.9) if counted.any() else 0.0
        deviations = np.minimum(deviations, usual)  # far into a hole, anything would pass
        heights = np.abs(y[:, k] - found.problem.series.y[chosen, k])
        for run in runs_of(np.flatnonzero(left_out[:, owner])):
            allowed = max(limit / len(run), min(limit / 3, 2))  # heavy tails excuse no long run
            bounds = np.maximum(allowed * deviations[run], heights[run] / 2)
            doubted[run, owner] |= not np.mean((errors[run] / bounds) ** 2) < 1
    expected = encoding.decode(task.y_scaling.undo(smoothed))
    if rejected.any():  # a model may miss what is real; but a plant's inputs must explain a season
        own = Series(series.y[rows], found.problem.series.u[chosen], age)
        rejected = without_signal(own, rejected, expected, 1 if found.problem.driven else None)
    return Review(numbers[rejected], numbers[left_out & ~doubted], rows, expected)


def _smoothed(found: Fit) -> tuple[Mask, Array]:
    """Return the rows that can be afforded, and their smoothed values, predictions, variances."""
    problem, noise = found.problem, found.fitted.require_uncertainty("fit").noise
    cost = 3 * sum(member.filter().cost for member, _ in disturbed(found.model))
    affordable = constants.REVIEW_WORK * noise_work(problem) / cost
    length = int(np.clip(affordable, 1, STRETCH))
    chosen = stretches(len(problem.series), length, int(affordable / length))
    series, parts = problem.measured(found.model).select(chosen), []
    for record in series.records():
        rows = Series.of(series.y[record], series.u[record])
        smoothed, cells = Tracks.of(found.model, noise, rows).smooth(rows.y, rows.u)
        parts.append([smoothed, cells.predictions, cells.variances])
    return chosen, np.concatenate(parts, axis=1)


def _isolated(innovations: Array, errors: Array, deviations: Array, limit: float) -> Mask:
    """Mark the cells that neither earlier nor later rows explain, unlike the cells around them."""
    counted = np.isfinite(innovations)
    sizes, around = np.fmin(np.abs(innovations), errors / deviations), np.zeros(len(errors))
    around[counted] = median_filter(np.abs(innovations[counted]), 7, mode="mirror")
    marked = counted & (sizes > np.maximum(limit, 6 * around)) & (errors > constants.LEAST_OUTLIER)
    matters = (sizes[marked] ** 2).sum() > constants.MATERIAL * np.nansum(innovations**2)
    return marked if matters else np.zeros_like(marked)


def _listed(series: Series, cells: Indices, rows: Indices, smoothed: Array) -> Outliers:
    """Where no model has smoothed a cell, it is expected on the line between its neighbours."""
    if not len(cells):
        return Outliers.none()
    both, outputs = np.hstack([series.y, series.u]), series.y.shape[1]
    values, both.flat[cells] = both.flat[cells], np.nan
    both[rows, :outputs] = smoothed
    expected = interpolated(np.where(np.isfinite(both), both, np.nan), series.age).flat[cells]
    return Outliers(*np.divmod(cells, both.shape[1]), values, expected)
