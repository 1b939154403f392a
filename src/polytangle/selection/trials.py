"""Fit one candidate on every fold, and tune it on the held-out runs."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, replace
from functools import cache, cached_property
from math import prod

import numpy as np

from polytangle.base import Array
from polytangle.constants import BEYOND_DOUBT, MOST_SLACK, REACH
from polytangle.identification.protocol import Budget, Candidate, Estimate, Point
from polytangle.models.dynamics import Dynamics
from polytangle.selection.admissibility import admitted
from polytangle.selection.validation import Validation, standard_error

Entry = tuple[Candidate, ...]  # one for each fold, which knows nothing of that fold's held-out rows


@dataclass(frozen=True, eq=False)
class Trial:
    """A candidate's estimate on each fold, and their scores."""

    estimates: tuple[Estimate, ...]
    scores: Array
    budget: Budget
    tuned: int  # the points of the grid that it was picked from
    charge: float  # see `Validation.charge`
    lineage: Hashable = None  # the key of the proposal that it descends from

    @property
    def models(self) -> list[Dynamics]:
        return [estimate.model for estimate in self.estimates]

    @property
    def entry(self) -> Entry:
        return tuple(estimate.candidate for estimate in self.estimates)

    @property
    def size(self) -> int:
        return self.estimates[0].size

    @property
    def admissible(self) -> bool:
        return all(estimate.admissible for estimate in self.estimates)

    def settles(self, best: "Trial", worst: float = -1.0) -> bool:
        """Whether it is conclusive, and the held-out runs of the best trial do not refute that.

        It needs a score below `worst` to end a search: at 0, the mean would do as well.
        """
        margin = min(REACH * standard_error(self.scores - best.scores), 2 * MOST_SLACK) + MOST_SLACK
        limit = np.clip(best.score + margin, BEYOND_DOUBT, worst)
        return bool(self.estimates[0].conclusive and self.score < limit)

    @property
    def complete(self) -> bool:
        return self.estimates[0].complete

    @cached_property
    def score(self) -> float:
        return float(self.scores.mean())

    @property
    def rank(self) -> float:
        """The score, with a charge for size."""
        return self.score + self.charge


def leaders(ranked: Iterable[Trial]) -> list[Trial]:
    """Keep the first trial of each lineage. Those of one lineage share their errors."""
    first: dict[Hashable, Trial] = {}
    for trial in ranked:
        first.setdefault(trial.lineage, trial)
    return list(first.values())


@np.errstate(all="ignore")  # a candidate may diverge; it then loses
def try_out(validation: Validation, budget: Budget, entry: Entry) -> Trial | None:
    """Return the best point of the candidate's grid, or None if a fit diverges."""
    fits = [
        own.fit(fold.training, budget) for own, fold in zip(entry, validation.folds, strict=True)
    ]
    grids = [grid for grid in fits if grid]
    if len(grids) < len(fits):
        return None

    runs: dict[Point, Array] = {}  # their errors

    @cache
    def trial(point: Point) -> Trial:
        estimates = tuple(grid.at(point) for grid in grids)
        errors = runs[point] = validation.errors([estimate.model for estimate in estimates])
        tuned = prod(grids[0].shape)
        charge = validation.charge(estimates[0].size, tuned)
        charge += validation.drift_charge(estimates[0].model)
        return Trial(estimates, validation.scores(errors), budget, tuned, charge)

    def rank(point: Point) -> float:
        return trial(point).rank

    shape = grids[0].shape
    found = _descend(rank, grids[0].start, shape)
    smallest = (*found[:-1], 0)[: len(shape)]  # chance may have stopped the walk on its way there
    found = _descend(rank, min(found, smallest, key=rank), shape)

    def checked(point: Point) -> Trial:
        own = trial(point)
        estimates = tuple(admitted(validation.problem, one) for one in own.estimates)
        charge = own.charge + validation.long_run_charge(own.models[0], runs[point])
        return replace(own, estimates=estimates, charge=charge)

    best = checked(found)
    if shape and validation.problem.settings.stable and trial(found).admissible > best.admissible:
        damped = (checked((k, *found[1:])) for k in range(found[0] + 1, shape[0], 2))  # by a ridge
        return next((own for own in damped if own.admissible), best)
    return best


def _descend(cost: Callable[[Point], float], point: Point, shape: Point) -> Point:
    """Walk downhill along one axis after another, until no neighbour is lower."""
    while True:
        start = point
        for axis in reversed(range(len(shape))):
            for step in (-1, 1):
                while 0 <= point[axis] + step < shape[axis]:
                    ahead = (*point[:axis], point[axis] + step, *point[axis + 1 :])
                    if not cost(ahead) < cost(point):
                        break
                    point = ahead
        if point == start:
            return point
