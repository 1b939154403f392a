"""From independent rows to a function of them: each output's own choice, and its error bars."""

from collections.abc import Sequence
from dataclasses import replace
from math import isqrt
from statistics import NormalDist

import numpy as np

from polytangle import constants
from polytangle.base import Array, Indices, Lazy, Mask
from polytangle.data.series import Scaling, Series
from polytangle.identification.problem import Problem
from polytangle.identification.product_prior import prior_box
from polytangle.models.dynamics import Dynamics
from polytangle.models.fitted import Fitted, Names
from polytangle.models.narx import Narx
from polytangle.models.outliers import Outliers
from polytangle.models.posterior import Posterior
from polytangle.models.settings import Settings
from polytangle.networks.bounded import stacked
from polytangle.networks.kernel import ProductKernel
from polytangle.program.trace import trace
from polytangle.program.weights import parts_of
from polytangle.selection.fitting import Selected, marginals_of, select
from polytangle.selection.outliers import limit_of, with_outliers
from polytangle.selection.suspects import LEAST_CELLS
from polytangle.selection.task import Task
from polytangle.selection.validation import Validation
from polytangle.solvers.device import check_device
from polytangle.solvers.evidence import ProductPrior
from polytangle.solvers.workers import Progress, start_workers

LEVEL = 0.9  # the share of held-out errors that the intervals of this level are scaled to hold
JUDGED_ROWS = 1000  # of each fold, for that scale


def fit_rows(
    settings: Settings, rows: Series, weights: Array, names: Names, progress: Progress | None = None
) -> tuple[Fitted, tuple[Posterior, ...]]:
    """Fit shuffled rows, whose noise has a variance inversely as their `weights`."""
    check_device(settings.device)
    first = found = _fit(settings, rows, weights, names, progress)
    if settings.noise != "robust":
        return first
    left_out = np.zeros(rows.y.shape, bool)
    for _ in range(constants.MOST_ROW_FITS - 1):
        cells = _rejected(found[0], rows, weights, left_out)
        if not cells.any():
            return first
        if np.array_equal(cells, left_out):
            break
        left_out, kept = cells, ~cells.any(axis=1)
        own = weights[kept] / weights[kept].mean()
        found = _fit(settings, Series.of(rows.y[kept], rows.u[kept]), own, names, progress)
    fitted, posteriors = found
    expected = fitted.program(rows.u)[left_out]
    places, outputs = np.nonzero(left_out)
    outliers = Outliers(places, outputs, rows.y[left_out], expected)
    return with_outliers(fitted, outliers), posteriors


def _rejected(fitted: Fitted, rows: Series, weights: Array, left_out: Mask) -> Mask:
    """Mark the cells that a function rejects, given those that it was fitted without.

    It may pass through an extreme value. That is suspect if new rows are then predicted badly.
    """
    errors = rows.y - fitted.program(rows.u)
    low, middle, high = np.quantile(rows.y, [0.16, 0.5, 0.84], axis=0)
    deviation, heights = (high - low) / 2, np.abs(rows.y - middle)
    weighted = np.abs(errors) * np.sqrt(weights)[:, None]
    rejected = weighted > [limit_of(own) for own in np.where(left_out, np.nan, weighted).T]
    rejected &= np.abs(errors) > constants.LEAST_OUTLIER * deviation
    if not left_out.any():
        failed = fitted.summary.free_run[0] > deviation / 2
        rejected |= failed & (heights > [limit_of(own) for own in heights.T])
    rejected &= (deviation > 0) & (len(rows) >= LEAST_CELLS)
    return rejected if (~rejected.any(axis=1)).mean() > 0.5 else np.zeros_like(rejected)


def _fit(
    settings: Settings, rows: Series, weights: Array, names: Names, progress: Progress | None
) -> tuple[Fitted, tuple[Posterior, ...]]:
    task, count = Task.of(rows, names, settings), len(names[0])
    apart = 1 < count <= constants.SEPARATE_OUTPUTS
    task = _weighted(task, weights)
    tasks = [_one_output(task, output) for output in range(count)] if apart else [task]
    validation = Validation.of(task.problem(settings))
    parts = [Validation.of(own.problem(settings)) for own in tasks] if apart else [validation]
    with start_workers(settings.n_jobs, progress) as workers:
        chosen = [
            select(part, own.everything(part.problem), workers)
            for part, own in zip(parts, tasks, strict=True)
        ]
        estimate, models, baseline, _ = _joined(chosen)
        final = estimate.model, estimate.choice, estimate.rows
        fitted = task.fitted(*final, validation, models, baseline)
        posteriors = tuple(map(_posterior, chosen, parts))
    choices = tuple(own.estimate.choice for own in chosen) if apart else ()
    summary = replace(fitted.summary, horizon=0, choices=choices, one_step=fitted.summary.free_run)
    marginals = marginals_of(estimate, validation.problem)
    return replace(fitted, summary=summary, marginals=marginals), posteriors


def _one_output(task: Task, output: int) -> Task:
    own, scaling = slice(output, output + 1), task.y_scaling
    return replace(
        task,
        series=replace(task.series, y=task.series.y[:, own]),
        names=(task.names[0][own], task.names[1]),
        y_scaling=Scaling(scaling.mean[own], scaling.deviation[own]),
        weights=Lazy(len(task.series), lambda rows: task.weights[rows][:, own]),
        targets=task.targets[:, own],
    )


def _weighted(task: Task, weights: Array) -> Task:
    cells = Lazy(len(weights), lambda rows: task.weights[rows] * np.sqrt(weights[rows])[:, None])
    return replace(task, weights=cells)


def _joined(chosen: Sequence[Selected]) -> Selected:
    """Put the outputs' models side by side."""
    if len(chosen) == 1:
        return chosen[0]
    estimates, models, baselines, _ = zip(*chosen, strict=True)
    choice = replace(
        max((own.choice for own in estimates), key=lambda choice: choice.order),
        network=" and ".join(dict.fromkeys(own.choice.network for own in estimates)),
    )
    estimate = estimates[0]._replace(model=_stack([own.model for own in estimates]), choice=choice)
    folds = ([*map(_stack, zip(*each, strict=True))] for each in (models, baselines))
    return Selected(estimate, next(folds), next(folds), 0)


def _stack(models: Sequence[Dynamics]) -> Narx:
    own = [model for model in models if isinstance(model, Narx)]
    function, bounds = stacked([m.function for m in own]), np.hstack([m.bounds for m in own])
    return replace(own[0], function=function, bounds=bounds)


def _posterior(chosen: Selected, validation: Validation) -> Posterior:
    """Scale a posterior so that, given each fold's training rows, it covers its held-out errors."""
    problem = validation.problem
    x, y, weights = problem.series.u, problem.series.y, problem.weights[:, 0] ** 2
    held = [np.flatnonzero(fold.training.held)[:JUDGED_ROWS] for fold in validation.folds]
    errors = [trace(f)(x[rows]) - y[rows] for f, rows in zip(chosen.models, held, strict=True)]
    box, kernel = prior_box(x), _kernel(chosen.estimate.model, problem, np.concatenate(errors))
    most = min(constants.POSTERIOR_ROWS, isqrt(2**24 // x.shape[1]))

    def given(rows: Indices) -> Posterior:
        kept = rows[:most]  # they stand for the others too
        precision = weights[kept] * len(rows) / len(kept)
        return Posterior(box, replace(kernel, centres=box(x[kept])), precision, np.ones(1))

    ratios = []
    for fold, rows, own in zip(validation.folds, held, errors, strict=True):
        variance = given(np.flatnonzero(~fold.training.held)).variance(x[rows])
        variance += kernel.noise * (1 / weights[rows] - 1)
        ratios.append(np.abs(own) / np.sqrt(np.maximum(variance, 1e-300))[:, None])
    scale = np.quantile(np.concatenate(ratios), LEVEL, axis=0, method="weibull")
    return replace(given(np.arange(len(x))), scale=scale / NormalDist().inv_cdf((1 + LEVEL) / 2))


def _kernel(model: Dynamics, problem: Problem, errors: Array) -> ProductKernel:
    """The model's own prior if it has one, or else a smooth one with the model's noise.

    The noise's variance is about the RMS error on held-out rows times that on training rows.
    """
    own = [part for part in parts_of(model) if isinstance(part, ProductKernel)]
    if len(own) == 1:
        return replace(own[0], weights=())
    x, y = problem.series.u[:JUDGED_ROWS], problem.series.y[:JUDGED_ROWS]
    noise = np.sqrt((errors**2).mean() * ((trace(model)(x) - y) ** 2).mean())
    variances = ProductPrior.initial(x.shape[1], constants.SMOOTH_ORDER).variances
    return ProductKernel(variances, x[:0], noise=float(np.clip(noise, 1e-8, 1)))
