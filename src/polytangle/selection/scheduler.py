"""Successive halving: fit many candidates on a small budget, then fewer on larger ones."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from math import ceil

import numpy as np

from polytangle import constants
from polytangle.identification.problem import Problem
from polytangle.identification.protocol import Budget, Identifier
from polytangle.selection.disturbances import for_disturbances, rescored
from polytangle.selection.trials import Entry, Trial, leaders, try_out
from polytangle.selection.validation import EXACT, Validation, standard_error
from polytangle.solvers.workers import Workers

Job = tuple[Hashable, Entry]  # a lineage, and the next of its candidates


def search(
    identifiers: Sequence[Identifier], validation: Validation, workers: Workers
) -> tuple[dict[Identifier, list[Trial]], Validation]:
    """Return the trials of each kind of model, the best first, and what scored them.

    Each round's work is shared among the kinds that may still win, and what one leaves goes to the
    next. A kind spends it on its best candidates so far, and then on the neighbours of those.
    """
    problem, left = validation.problem, 0.0
    pools = [Pool(one, validation, workers) for one in identifiers if one.suits(problem)]
    winners: list[Trial | None] = []  # of each round, while their scores can be compared
    for k, (budget, work) in enumerate(_rounds(problem)):
        left += work * len(validation.folds) ** 0.25
        short = problem.is_plant and len(problem.series) <= constants.STALL_ROWS
        resolves = short and validation.thinness < constants.TOO_THIN
        left *= constants.STALLED if resolves and _stalled(*winners[-2:]) else 1
        waiting = sorted(
            pools, key=lambda p: (not p.identifier.baseline, p.share(_leader(pools), budget))
        )
        while waiting:
            shares = [pool.share(_leader(pools), budget) for pool in waiting]
            pool, leader = waiting.pop(0), _leader(pools)
            settled = leader and any(t.settles(leader) for own in pools for t in own.trials)
            if settled and (pool.trials or not pool.identifier.baseline):
                continue
            if shares[0]:
                left = max(left - pool.advance(budget, left * shares[0] / sum(shares)), 0)
        trials = [trial for pool in pools for trial in pool.trials]
        if (revised := for_disturbances(validation, trials, scouting=not k)) is not validation:
            validation, winners = revised, []
            for pool in pools:
                pool.score_by(validation)
        winners.append(_leader(pools))
    return {pool.identifier: pool.trials for pool in pools}, validation


def _rounds(problem: Problem) -> Iterator[tuple[Budget, float]]:
    """Yield the budget of a fit, and the work of the round. The first rung has two rounds."""
    rows, effort = len(problem.series), problem.settings.work
    telling = min(rows / problem.oversampling**0.5, constants.MOST_ROWS) / constants.USUAL_ROWS
    rungs = constants.RUNGS[: 2 if effort < 1 else None]
    for k, rung in enumerate(rungs):
        taken = int(np.clip(rung.rows[0] * rows, *rung.rows[1:]) * max(effort, 0.7))
        size, last = int(rung.weights * effort**0.25), k == len(rungs) - 1
        budget = Budget(taken, size, rung.steps, rung.effort * effort, k, last)
        for share in rung.shares:
            yield budget, share * constants.WORK * effort * telling**rung.growth


def _stalled(before: Trial | None = None, after: Trial | None = None) -> bool:
    """Whether a round's gain may be chance, or leaves nothing to gain."""
    if not (before and after):
        return False
    gains, exact = before.scores - after.scores, after.score < constants.AS_GOOD_AS_THE_DATA
    return bool(exact or gains.mean() <= 2 * standard_error(gains))


def _outlook(trial: Trial) -> float:
    """The order in which to go on with trials. The same work takes a small model further."""
    return trial.rank + constants.WORK_CHARGE * np.log1p(trial.size)


def _leader(pools: Iterable["Pool"]) -> Trial | None:
    trials = (trial for pool in pools for trial in pool.trials if trial.admissible)
    return min(trials, key=lambda trial: trial.rank, default=None)


@dataclass(eq=False)
class Pool:
    """The trials of one kind of model."""

    identifier: Identifier
    validation: Validation
    workers: Workers
    trials: list[Trial] = field(default_factory=list)  # the best first
    tried: dict[int, set[Hashable]] = field(default_factory=dict)  # the keys on each rung
    entered: int = 0  # how many trials the last rung took on

    @property
    def exact(self) -> bool:
        return any(trial.score == EXACT and trial.admissible for trial in self.trials)

    def share(self, leader: Trial | None, budget: Budget) -> float:
        """1 for the leading kind, falling to 0 for one that trails by more than it may yet gain."""
        if self.identifier.baseline and not budget.rung:
            return 1.0 if self.validation.problem.open else constants.BASELINE_SHARE
        if leader is None:
            return 1.0
        if not self.trials:
            needed = leader.score > constants.AS_GOOD_AS_THE_DATA or self.identifier.decisive
            return float(needed and not self.tried)
        best = min(self.trials, key=lambda trial: trial.rank)
        if leader.score == EXACT or best.score > constants.AS_GOOD_AS_THE_DATA > leader.score:
            return 0.0
        reach = constants.REACH * standard_error(best.scores - leader.scores) + 1e-9
        promise = self.identifier.promise * self.validation.magnification
        reach += promise * max(1 - budget.rung / 2, 0)
        reach = max(reach, -best.score / 2 if best.score < constants.CLEAN else 0)
        return float(np.clip(1 - (best.rank - leader.rank) / reach, 0, 1))

    def advance(self, budget: Budget, allowance: float) -> float:
        """Take part in a round, and return the work that was spent."""
        if budget.rung:
            self.entered = max(ceil(constants.PROMOTED * self.entered), constants.PARENTS)
            promoted = (t for t in leaders(self.trials)[: self.entered] if not t.complete)
            spent = self._run(
                ((t.lineage, t.entry) for t in promoted), budget, constants.ENTRY * allowance
            )
        else:
            spent = self._run(self._proposals, budget, constants.FIRST_ENTRY * allowance)
            self.entered = len(self.trials)
        while spent < allowance and (batch := self._neighbours(budget)):
            spent += self._run(batch, budget, allowance - spent)
        if spent < allowance and not self.exact:
            spent += self._run(self._proposals, budget, allowance - spent)
        return spent

    def score_by(self, validation: Validation) -> None:
        trials = self.workers.map("disturbances", partial(rescored, validation), self.trials)
        self.validation, self.trials = validation, sorted(trials, key=_outlook)

    @cached_property
    def _proposals(self) -> Iterator[Job]:
        propose, folds = self.identifier.propose, self.validation.folds
        entries = zip(*(propose(fold.training, self.workers) for fold in folds), strict=False)
        return ((entry[0].key, entry) for entry in entries)

    def _run(self, jobs: Iterable[Job], budget: Budget, limit: float) -> float:
        """Fit entries until their work reaches the limit, and return that work."""
        tried, lineages, entries, spent = self.tried.setdefault(budget.rung, set()), [], [], 0.0
        for lineage, entry in jobs:
            lineages.append(lineage)
            entries.append(entry)
            tried.add(entry[0].key)
            spent += len(entry) * entry[0].cost(self.validation.problem, budget)
            if spent >= limit:
                break
        task = partial(try_out, self.validation, budget)
        fits = zip(self.workers.map(self.identifier.name, task, entries), lineages, strict=True)
        trials = [*self.trials, *(replace(t, lineage=lineage) for t, lineage in fits if t)]
        best: dict[Hashable, Trial] = {}
        for t in sorted(trials, key=lambda t: (budget.last and not t.admissible, _outlook(t))):
            best.setdefault(t.entry[0].key, t)
        self.trials = list(best.values())
        return spent

    def _neighbours(self, budget: Budget) -> list[Job]:
        """The next few untried neighbours of the best trial that has any."""
        done = self.tried[budget.rung] | {t.entry[0].key for t in self.trials if t.complete}
        for parent in leaders(self.trials)[: constants.PARENTS]:
            near = (own.neighbours(self.validation.problem, budget) for own in parent.entry)
            jobs = [(parent.lineage, e) for e in zip(*near, strict=False) if e[0].key not in done]
            if jobs and not self.exact:
                return jobs[: constants.BATCH]
        return []
