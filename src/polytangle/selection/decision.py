"""The rule of choice: the smallest model that is about as good as the best, and is not wild."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise

import numpy as np

from polytangle import constants
from polytangle.base import Array
from polytangle.identification.protocol import Estimate, TrainingSet
from polytangle.models.dynamics import Dynamics
from polytangle.models.ensembles import joinable, median_of
from polytangle.models.support import Support
from polytangle.selection.admissibility import honours
from polytangle.selection.probes import Consensus, probe_runs, stays
from polytangle.selection.trials import Trial, leaders
from polytangle.selection.validation import Validation, standard_error
from polytangle.solvers.workers import Workers

Check = Callable[[Dynamics], bool]


@dataclass(frozen=True, eq=False)
class Finalist:
    """One trial, or the median of several."""

    members: tuple[Trial, ...]
    models: Sequence[Dynamics]  # one for each fold
    scores: Array
    charge: float  # for its size
    doubt: float  # what its distance from the consensus on the probes adds to its score

    @property
    def size(self) -> int:
        return sum(member.size for member in self.members)

    @property
    def rank(self) -> float:
        return float(self.scores.mean()) + self.charge + self.doubt

    def trails(self, other: "Finalist") -> float:
        """By how many standard errors this is worse."""
        return (self.rank - other.rank) / (standard_error(self.scores - other.scores) + 1e-9)


def decide(
    trials: Sequence[Trial],
    validation: Validation,
    everything: TrainingSet,
    attractor: Support | None,
    workers: Workers,
) -> tuple[Finalist, Estimate]:
    """Choose among the trials and their medians. Return that, and its checked fit to all rows."""
    ranked = sorted(trials, key=lambda trial: trial.rank)
    ranked = [trial for trial in ranked if trial.settles(ranked[0], np.inf)] or ranked
    best = leaders(ranked)[: constants.FINALISTS]
    reach = constants.NEAR * (1 + constants.THIN_CHARGE * validation.thinness)
    near = [trial for trial in best if trial.rank < best[0].rank + reach]
    comparable = validation.problem.is_plant and len(near) >= 3
    witnesses = near if near[2:] else best[:3]
    entrants = list(dict.fromkeys([*witnesses, *ranked[:3], *_frontier(ranked)]))
    probed = partial(probe_runs, validation.problem)
    runs = workers.map("probes", probed, [trial.models[0] for trial in entrants])
    tame = constants.TAME if comparable else constants.TAME_APART
    if validation.problem.is_plant:  # a model may lie further from those that are worse than it
        tame *= np.exp(2 * (np.median([trial.rank for trial in witnesses]) - best[0].rank))
    consensus, finalists = Consensus.of(runs[: len(witnesses)], tame), []
    for trial, distance in zip(entrants, map(consensus.distance, runs), strict=True):
        if distance <= consensus.limit:
            doubt = _doubt(best[0], distance, validation) if comparable else 0.0
            finalists.append(Finalist((trial,), trial.models, trial.scores, trial.charge, doubt))
    finalists.sort(key=lambda one: one.rank)
    known = partial(honours, validation.problem)  # a median may lack what its members have
    if not validation.problem.settings.single:
        groups = _best_members(finalists, near)
        medians = workers.map("ensembles", partial(_ensemble, validation), groups)
        finalists += [one for one in medians if known(one.models[0])]
    lasts = partial(stays, validation.problem, attractor)
    winner = _lasting(finalists, lasts)
    alone = partial(stays, validation.problem, None) if winner.members[1:] else lasts
    refit = partial(_refitted, validation, everything, consensus, alone)
    estimate = _combined(workers.map("the winner, on all rows", refit, winner.members))
    if winner.members[1:] and not known(estimate.model):
        estimate = _combined([member.estimates[0] for member in winner.members])
    return winner, estimate


def choose(finalists: Sequence[Finalist]) -> Finalist:
    """Take the smallest model within a standard error of the best.

    A median whose members disagree on the probes cancels errors that no score shows, so it
    need only beat that choice.
    """
    best = min(finalists, key=lambda one: one.rank)
    if len(best.members) > 1 and best.doubt:
        return best
    slack = best.rank + constants.MOST_SLACK
    near = (one for one in finalists if one.trails(best) <= 1 and one.rank <= slack)
    return min(near, key=lambda one: (one.size, one.rank))


def _frontier(ranked: list[Trial]) -> list[Trial]:
    """The trials near the best that are smaller than every better one."""
    sizes = pairwise(np.minimum.accumulate([trial.size for trial in ranked]))
    smaller = (t for t, (before, size) in zip(ranked[1:], sizes, strict=True) if size < before)
    return [trial for trial in smaller if trial.rank <= ranked[0].rank + constants.MOST_SLACK]


def _best_members(finalists: list[Finalist], apart: list[Trial]) -> list[tuple[Finalist, ...]]:
    """The members of the medians to try: the best of separate lineages, and the best of all."""
    able = [one for one in finalists if joinable(one.models[0])]
    pools = [one for one in able if one.members[0] in apart], able
    groups = dict.fromkeys(tuple(pool[: constants.MEMBERS]) for pool in pools)
    return [group for group in groups if len(group) == constants.MEMBERS]


@np.errstate(all="ignore")
def _ensemble(validation: Validation, singles: Sequence[Finalist]) -> Finalist:
    models = [median_of(fold) for fold in zip(*(one.models for one in singles), strict=True)]
    members, doubts = tuple(one.members[0] for one in singles), [one.doubt for one in singles]
    # Any one member may fail on new inputs, and on thin evidence the best leads by chance.
    apart = np.log(len({member.lineage for member in members}))
    doubt = doubts[0] - (constants.CANCELLED + 2 * validation.thinness * apart) * np.median(doubts)
    size, tuned = sum(member.size for member in members), np.median([m.tuned for m in members])
    errors = validation.errors(models)
    charge = validation.charge(size, int(tuned), len(members))
    charge += validation.long_run_charge(models[0], errors)
    return Finalist(members, models, validation.scores(errors), charge, doubt)


def _doubt(best: Trial, distance: float, validation: Validation) -> float:
    """On new inputs, a model errs by about the best held-out error and its own distance."""
    error = np.exp(max(best.score, constants.AS_GOOD_AS_THE_DATA))
    weight = min(constants.DOUBT, constants.LEAST_DOUBT + 2 * validation.thinness**0.5)
    return weight * float(np.log(np.hypot(1, distance / error)))


def _lasting(finalists: list[Finalist], lasts: Check) -> Finalist:
    """Choose, and choose again while that costs little and the long run leaves the attractor."""
    first = choose(finalists)
    rest = [one for one in finalists if one.trails(first) <= constants.ATTRACTOR_WORTH]
    rest = [one for one in rest if one.rank < first.rank + constants.NEAR / 2]
    while rest:
        if lasts((chosen := choose(rest)).models[0]):
            return chosen
        rest.remove(chosen)
    return first


@np.errstate(all="ignore")
def _refitted(
    validation: Validation,
    everything: TrainingSet,
    consensus: Consensus,
    lasts: Check,
    trial: Trial,
) -> Estimate:
    """Fit to all rows, and run the result. If it does worse than its fold's fit, keep that one."""
    before, straying = trial.estimates[0], None

    def distance(estimate: Estimate) -> float:
        return consensus.distance(probe_runs(validation.problem, estimate.model))

    def score(models: Sequence[Dynamics]) -> float:
        errors = validation.errors(models)
        drift = validation.drift_charge(models[0]) + validation.long_run_charge(models[0], errors)
        return validation.scores(errors).mean() + drift

    limit = max(consensus.limit, 2 * distance(before))
    worst = score(trial.models) + constants.REFIT_SLACK
    if not validation.prefilter:  # whose magnified scores can be that low with large errors
        worst = max(worst, constants.AS_GOOD_AS_THE_DATA)
    for estimate in before.candidate.refits(everything, trial.budget):
        if not honours(validation.problem, estimate.model):
            continue
        if score([estimate.model] * len(validation.folds)) < worst and distance(estimate) <= limit:
            if lasts(estimate.model):
                return estimate
            straying = estimate
    return straying if straying and not lasts(before.model) else before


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
