"""From a series to a fitted model: scale it, search, decide, and report the winner."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from polytangle.base import Array, InputError
from polytangle.constants import DETERMINISTIC, PREDICTABLE
from polytangle.data.sampling import spread
from polytangle.data.series import Series
from polytangle.entropy.marginals import Marginals
from polytangle.identification.problem import Problem
from polytangle.identification.protocol import Estimate, TrainingSet
from polytangle.identification.registry import IDENTIFIERS
from polytangle.models.dynamics import Dynamics
from polytangle.models.field import Field
from polytangle.models.fitted import Fitted, Names
from polytangle.models.narx import Narx
from polytangle.models.settings import Settings
from polytangle.models.support import Support
from polytangle.networks.bounded import MedianEnsemble
from polytangle.selection.admissibility import refusal
from polytangle.selection.decision import decide
from polytangle.selection.knowledge import of_variables
from polytangle.selection.outliers import Fit, fit_robustly
from polytangle.selection.scheduler import search
from polytangle.selection.task import Task, attractor_window
from polytangle.selection.uncertainty import affords_filter, estimate_uncertainty
from polytangle.selection.validation import Validation
from polytangle.solvers.device import check_device
from polytangle.solvers.workers import Progress, Workers, start_workers


class Selected(NamedTuple):
    estimate: Estimate  # the winner, fitted to all rows
    models: Sequence[Dynamics]  # its fit on each fold
    baseline: Sequence[Dynamics]  # the linear model's
    window: int  # see `attractor_window`


def fit_series(
    settings: Settings,
    series: Series,
    names: Names,
    progress: Progress | None = None,
    gaps: Array | None = None,
    client: object = None,
    span: float = 1.0,
) -> Fitted:
    """Fit checked settings to a series whose outputs and inputs have the given names.

    For uneven times, `gaps` holds the time from each row to the next, in usual steps of `span`.
    """
    check_device(settings.device)
    settings = settings if gaps is None else replace(settings, dynamics="flow").checked()
    robust = settings.noise == "robust"

    def fit(series: Series) -> Fit:
        task = Task.of(series, names, settings)
        problem = task.problem(of_variables(settings, task.transforms), gaps, span)
        validation, everything = Validation.of(problem), task.everything(problem)
        with start_workers(settings.n_jobs, progress, client) as workers:
            estimate, models, baseline, window = select(validation, everything, workers)
            final = estimate.model, estimate.choice, estimate.rows
            uncertainty = None
            if affords_filter(estimate.model, problem):
                uncertainty = estimate_uncertainty(estimate.model, problem, robust)
            fitted = task.fitted(*final, validation, models, baseline, window, uncertainty)
        fitted = replace(fitted, marginals=marginals_of(estimate, problem))
        return Fit(fitted, task, problem, estimate.model)

    return fit_robustly(fit, series, settings.warmup) if robust else fit(series).fitted


def select(validation: Validation, everything: TrainingSet, workers: Workers) -> Selected:
    """Search among every kind of model that suits the problem, and decide."""
    found, validation = search(IDENTIFIERS, validation, workers)
    problem, everything = validation.problem, replace(everything, prefilter=validation.prefilter)
    trials = [trial for own in found.values() for trial in own if trial.admissible]
    if not trials:
        raise InputError(refusal(problem.settings))
    best = min(trials, key=lambda trial: trial.rank).models
    window = attractor_window(validation, best, DETERMINISTIC)
    attractor = Support.of(problem.series, window) if window else None
    winner, estimate = decide(trials, validation, everything, attractor, workers)
    [baseline] = (own[0] for identifier, own in found.items() if identifier.baseline)
    watched = window or attractor_window(validation, best, PREDICTABLE)
    return Selected(estimate, winner.models, baseline.models, watched)


def marginals_of(estimate: Estimate, problem: Problem) -> Marginals | None:
    """The distribution of the variables of a plain NARX polynomial, for its entanglement."""
    model, series = estimate.model, problem.series
    if not isinstance(model, Narx) or isinstance(model.function, MedianEnsemble | Field):
        return None
    times = spread(series.times_after(model.warmup), 2**22 // model.function.n_variables)
    return Marginals.of(model.window.variables(series, times), min(estimate.choice.order, 64))
