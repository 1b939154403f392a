"""The rule of choice: the smallest model that is about as good as the best, and is not wild."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise

import numpy as np

from polytangle import constants
from polytangle.base import Array
from polytangle.identification.protocol import Estimate, TrainingSet
from polytangle.models.dynamics import Dynamics
from polytangle.models.ensembles import joinable, median_of
from polytangle.selection.probes import Consensus, Probes
from polytangle.selection.trials import Trial
from polytangle.selection.validation import Validation, standard_error
from polytangle.solvers.workers import Workers


@dataclass(frozen=True, eq=False)
class Finalist:
    """One trial, or the median of several."""

    members: tuple[Trial, ...]
    models: Sequence[Dynamics]  # one for each fold
    scores: Array

    @property
    def size(self) -> int:
        return sum(member.size for member in self.members)

    @property
    def score(self) -> float:
        return float(self.scores.mean())


def choose(finalists: Sequence[Finalist]) -> Finalist:
    """Return the smallest of those that trail the best by no more than chance would explain."""
    best = min(finalists, key=lambda finalist: finalist.score)

    def near(finalist: Finalist) -> bool:
        differences = finalist.scores - best.scores
        error = standard_error(differences)
        charge = constants.SIZE_CHARGE * np.log((1 + best.size) / (1 + finalist.size))
        return (
            differences.mean()
            <= min(constants.STANDARD_ERRORS * error, constants.MOST_SLACK) + charge
        )

    return min(filter(near, finalists), key=lambda finalist: (finalist.size, finalist.score))


def decide(
    trials: Sequence[Trial], validation: Validation, probes: Probes, workers: Workers
) -> tuple[Finalist, Estimate]:
    """Choose among the trials and their medians. Return that, and its checked fit to all rows."""
    ranked = sorted(trials, key=lambda trial: trial.rank)
    ranked = [trial for trial in ranked if trial.settles(ranked[0])] or ranked
    best = ranked[: constants.FINALISTS]
    best = [trial for trial in best if trial.score < best[0].score + constants.FINAL_RANGE]
    entrants = list(dict.fromkeys([*best, *_frontier(ranked)]))
    runs = workers.map("probes", probes.runs, [trial.models[0] for trial in entrants])
    consensus = Consensus.of(runs[: len(best)])
    sound = [
        t
        for t, own in zip(entrants, runs, strict=True)
        if consensus.distance(own) <= consensus.limit
    ]
    finalists = [Finalist((trial,), trial.models, trial.scores) for trial in sound]
    settings = validation.problem.settings
    if not (settings.fixes_polynomial or settings.of_rows):  # those are to stay one polynomial
        members = [trial for trial in sound if trial in best and joinable(trial.models[0])]
        groups = [members[:count] for count in constants.ENSEMBLES if count <= len(members)]
        finalists += workers.map("ensembles", partial(_ensemble, validation), groups)
    winner = _lasting(finalists, probes)
    refit = partial(_refitted, validation, probes, consensus)
    return winner, _combined(workers.map("the winner, on all rows", refit, winner.members))


def _frontier(ranked: list[Trial]) -> list[Trial]:
    """The trials near the best that are smaller than every better one."""
    sizes = np.minimum.accumulate([trial.size for trial in ranked])
    smaller = (
        t for t, (before, size) in zip(ranked[1:], pairwise(sizes), strict=True) if size < before
    )
    return [trial for trial in smaller if trial.score < ranked[0].score + 2 * constants.MOST_SLACK]


@np.errstate(all="ignore")
def _ensemble(validation: Validation, members: list[Trial]) -> Finalist:
    models = [median_of(fold) for fold in zip(*(trial.models for trial in members), strict=True)]
    return Finalist(tuple(members), models, validation.scores(validation.errors(models)))


def _lasting(finalists: list[Finalist], probes: Probes) -> Finalist:
    """Choose, and choose again while that costs little and the long run leaves the attractor."""
    first = choose(finalists)
    rest = [one for one in finalists if one.score < first.score + constants.ATTRACTOR_WORTH]
    while rest:
        if probes.stays((chosen := choose(rest)).models[0]):
            return chosen
        rest.remove(chosen)
    return first


@np.errstate(all="ignore")
def _refitted(
    validation: Validation, probes: Probes, consensus: Consensus, trial: Trial
) -> Estimate:
    """Fit to all rows, and run the result. If it does worse than its fold's fit, keep that one."""
    problem, before = validation.problem, trial.estimates[0]
    training = TrainingSet(problem, np.zeros(len(problem.series), bool))
    limit = max(consensus.limit, 2 * consensus.distance(probes.runs(before.model)))
    straying = None
    for estimate in before.candidate.refits(training, trial.budget):
        errors = validation.errors([estimate.model] * len(validation.folds))
        accurate = validation.scores(errors).mean() < max(
            trial.score + constants.REFIT_SLACK, constants.AS_GOOD_AS_THE_DATA
        )
        if accurate and consensus.distance(probes.runs(estimate.model)) <= limit:
            if probes.stays(estimate.model):
                return estimate
            straying = estimate
    return straying if straying and not probes.stays(before.model) else before


def _combined(members: list[Estimate]) -> Estimate:
    first, kinds = members[0], dict.fromkeys(member.choice.dynamics for member in members)
    if len(members) == 1:
        return first
    return first._replace(
        model=median_of([member.model for member in members]),
        choice=replace(first.choice, dynamics=" and ".join(kinds), members=len(members)),
        size=sum(member.size for member in members),
        rows=max(member.rows for member in members),
    )
