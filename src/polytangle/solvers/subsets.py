"""Best-subset regression under an information criterion, by beam search."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from polytangle.base import Array

Subset = tuple[int, ...]  # of the columns, in order
DEPENDENT = 1e-15  # a column adds nothing if this share of its square lies outside the others
PATIENCE = 3  # the sizes in a row that may bring no better subset


@dataclass(eq=False)
class SubsetSearch:
    """A subset scores `count * log(floor + squared error)`, plus the costs of its columns."""

    r_factor: Array  # of the columns, scaled to length 1, and then the target
    costs: Array
    count: float
    floor: float
    scores: dict[Subset, float] = field(default_factory=dict)

    @classmethod
    def of(cls, columns: Array, target: Array, costs: Array, count: float, floor: float) -> Self:
        """A column whose cost is infinite is never chosen."""
        lengths = np.linalg.norm(columns, axis=0) + 1e-300
        r_factor = np.linalg.qr(np.column_stack([columns / lengths, target]), "r")
        return cls(np.asarray(r_factor), costs, count, floor + 1e-300)

    def ranked(self, width: int, most: int, start: Subset = ()) -> list[Subset]:
        """Return good subsets of up to `most` columns, the best first.

        A beam of `width` subsets grows by a column at a time. Then the best of them, and `start`,
        drop or exchange a column for as long as that gains.
        """
        beam: list[Subset] = [()]
        unexplained = (self.r_factor[len(self.costs) :, -1] ** 2).sum()
        bound = self.count * np.log(self.floor + unexplained)  # no subset has a smaller error
        for size in range(1, min(most, len(self.r_factor) - 1) + 1):
            beam = self._grown(beam, width)
            best, cheapest = self._best(), np.sort(self.costs)[: size + 1].sum()
            if not beam or bound + cheapest > self.scores[best] or size >= len(best) + PATIENCE:
                break
        self._score([start])
        seen: set[Subset] = {()}
        while unseen := {start, self._best()} - seen:
            for subset in sorted(unseen):
                self._grown([subset[:k] + subset[k + 1 :] for k in range(len(subset))], width)
            seen |= unseen
        return sorted(self.scores, key=self.scores.__getitem__)

    def _best(self) -> Subset:
        return min(self.scores, key=self.scores.__getitem__)

    def _score(self, subsets: list[Subset]) -> tuple[Array, Array]:
        """Score subsets of one size. Return what each leaves of the R factor, and its cost."""
        members = np.array(subsets, dtype=int)
        basis = np.linalg.qr(self.r_factor.T[members].swapaxes(1, 2))[0]
        left = self.r_factor - basis @ (basis.swapaxes(1, 2) @ self.r_factor)
        costs = self.costs[members].sum(axis=1)
        self._record(subsets, self._criterion((left[..., -1] ** 2).sum(axis=1), costs))
        return left, costs

    def _grown(self, subsets: list[Subset], width: int) -> list[Subset]:
        """Return the best `width` ways to add a column to one of these subsets."""
        left, costs = self._score(subsets)
        squares = np.einsum("sij,sij->sj", left, left)
        dots = (left[:, None, :, -1] @ left[..., :-1])[:, 0]
        errors = squares[:, -1:] - dots**2 / np.maximum(squares[:, :-1], DEPENDENT)
        scores = self._criterion(np.abs(errors), costs[:, None] + self.costs)
        scores[squares[:, :-1] < DEPENDENT] = np.inf
        found: dict[Subset, float] = {}
        for place in np.argsort(scores, axis=None).tolist():
            parent, column = divmod(place, len(self.costs))
            if len(found) == width or scores.item(place) == np.inf:
                break
            found.setdefault(tuple(sorted((*subsets[parent], column))), scores.item(place))
        self._record(found, np.array(list(found.values())))
        return list(found)

    def _criterion(self, squared_errors: Array, costs: Array) -> Array:
        return self.count * np.log(self.floor + squared_errors) + costs

    def _record(self, subsets: Iterable[Subset], scores: Array) -> None:
        self.scores.update(zip(subsets, scores.tolist(), strict=True))
