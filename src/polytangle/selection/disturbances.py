"""Tell a plant's disturbances from the misfit of its models, while the search goes on.

Both leave coloured errors. But drift outlasts anything that the input could cause, and an
unmeasured input leaves large errors on which the best models agree.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

import numpy as np

from polytangle import constants
from polytangle.base import Array, Mask
from polytangle.identification.problem import Problem
from polytangle.selection.trials import Trial, leaders
from polytangle.selection.validation import Validation
from polytangle.solvers.prefilter import SPANS, Prefilter


@np.errstate(all="ignore")  # an output may have no cell, and a model no finite run
def for_disturbances(validation: Validation, trials: Sequence[Trial], scouting: bool) -> Validation:
    """Return the validation with the filter that the leader's errors call for, or with none.

    It is the same object unless that has clearly changed. While `scouting`, all models are poor.
    """
    if not (trials and validation.problem.is_plant and validation.steps >= 2 * SPANS[-1]):
        return validation
    best, before = _witnesses(validation, trials), validation.prefilter
    errors = np.where(validation.settled, validation.errors(best[0].models), np.nan)
    rms = np.sqrt(_mean(errors**2))
    coloured = (
        Prefilter(errors, (rms > constants.LEAST_DRIFT) & (rms < 10)).gains > constants.COLOUR
    )
    large = coloured & (rms > constants.LEAST_DISTURBANCE)
    drifting = coloured & _drifts(errors, validation.problem)
    shared = np.full(len(large), before is not None or drifting.any())
    if not scouting and validation.thinness < constants.TOO_THIN and (large & ~shared).any():
        for other in best[1:]:
            own = np.sqrt(_mean((validation.errors(other.models) - errors) ** 2) / 2)
            shared = shared | (rms > constants.SHARED * own)
    found = Prefilter(errors, large & shared | drifting)
    if np.abs(found.gains - (before.gains if before else 0)).max() < constants.RECOLOURED:
        return validation
    return validation.with_prefilter(found if found.disturbed.any() else None)


@np.errstate(all="ignore")
def rescored(validation: Validation, trial: Trial) -> Trial:
    """Score a trial anew. Under another filter, more work may change its fit again."""
    estimates = tuple(estimate._replace(complete=False) for estimate in trial.estimates)
    model, errors = trial.models[0], validation.errors(trial.models)
    charge = validation.charge(trial.size, trial.tuned) + validation.drift_charge(model)
    charge += validation.long_run_charge(model, errors)
    return replace(trial, estimates=estimates, scores=validation.scores(errors), charge=charge)


def _witnesses(validation: Validation, trials: Sequence[Trial]) -> list[Trial]:
    """The best trials. If the leader may have learned the drift, the best that cannot have."""
    ranked, (least, most) = leaders(sorted(trials, key=lambda t: t.rank)), constants.CLOCK
    if not least < validation.lasting_offset(ranked[0].models[0]) < most:
        return ranked[:3]
    forgetful = (one for one in ranked if validation.lasting_offset(one.models[0]) < least)
    return list(islice(forgetful, 3)) or ranked[:3]


def _drifts(errors: Array, problem: Problem) -> Mask:
    """Which outputs' errors stay correlated over several timescales. A resonance averages out."""
    lags = np.linspace(0.5, 2, 16) * min(3 * problem.timescale + 10, errors.shape[1] // 3)
    products = [_mean(errors[:, lag:] * errors[:, :-lag]) for lag in lags.astype(int)]
    least, deviations = constants.DRIFT_CORRELATION
    chance = deviations * np.sqrt(2 * problem.timescale / len(problem.series))
    return np.asarray(np.mean(products, axis=0) > max(least, chance) * _mean(errors**2))


def _mean(cells: Array) -> Array:
    return np.nansum(cells, axis=(0, 1)) / (~np.isnan(cells)).sum(axis=(0, 1))
