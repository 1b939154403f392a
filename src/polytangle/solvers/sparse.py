"""The sparse solver: best-subset regression under an information criterion, by beam search."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np
from scipy.linalg.lapack import dtrtri

from polytangle.base import Array, Indices

Subset = tuple[int, ...]  # of the columns, in order
DEPENDENT = 1e-12  # a column adds nothing if this share of its square lies outside the others
NEGLIGIBLE = 1e-17  # of the target's sum of squares
PATIENCE = 3  # the sizes in a row that may bring no better subset


@dataclass(eq=False)
class SubsetSearch:
    """A subset scores `count * log(floor + squared error)`, plus the costs of its columns."""

    columns: Array
    target: Array
    costs: Array  # a column whose cost is infinite is never chosen
    count: float
    floor: float
    scores: dict[Subset, float] = field(default_factory=dict)

    @classmethod
    def of(cls, columns: Array, target: Array, costs: Array, count: float, floor: float) -> Self:
        """Keep only the R factor of the problem, with columns of length 1."""
        r_factor = np.asarray(np.linalg.qr(np.column_stack([_unit(columns), target]), "r"))
        return cls(r_factor[:, :-1], r_factor[:, -1], costs, count, floor + 1e-300)

    @property
    def best(self) -> Subset:
        return min(self.scores, key=self.scores.__getitem__)

    @property
    def least_error(self) -> float:
        """The squared error with every column, or a lower bound on it."""
        rest = len(self.costs)
        return 0.0 if self.columns[rest:].any() else float((self.target[rest:] ** 2).sum())

    def ranked(self, width: int, most: int, start: Subset = ()) -> list[Subset]:
        """Return good subsets of up to `most` columns, the best first."""
        self.grow(width, most)
        self.improve(start)
        return sorted(self.scores, key=self.scores.__getitem__)

    def grow(self, width: int, most: int, given: int = 0) -> Subset:
        """Grow a beam of subsets by a column at a time, and return the leader of the last beam.

        The first `given` columns are added first.
        """
        beam: list[Subset] = [()]
        basis, residuals = np.empty((1, most, len(self.target))), self.target[None]
        left = self._squares[None]  # what each column has outside each subset
        squares, spent = (residuals**2).sum(axis=1), np.zeros(1)
        best = last = self.scores[()] = float(self._fit(squares)[0])
        bounds, stale = self._fit(np.array(self.least_error)) + np.sort(self.costs).cumsum(), 0
        for size, bound in enumerate(bounds[: min(most, len(self.target) - 1)]):
            scores = self._added(squares, residuals @ self.columns, left) + spent[:, None]
            if forced := given and np.isfinite(scores[:, :given]).any():
                scores[:, given:] = np.inf
            if not (found := _lowest(beam, scores, width)) or (bound > best and not forced):
                break
            beam, (parents, added) = list(found), np.array(list(found.values())).T
            basis, new = basis[parents] if width > 1 else basis, self.columns.T[added, None]
            known = basis[:, :size]
            for _ in range(2):  # once is not orthogonal enough
                new = new - (new @ known.swapaxes(1, 2)) @ known
            basis[:, size] = new = _unit(new[:, 0].T).T
            left = left[parents] - (new @ self.columns) ** 2
            residuals = residuals[parents] - new * (residuals[parents] * new).sum(axis=1)[:, None]
            squares, spent = (residuals**2).sum(axis=1), spent[parents] + self.costs[added]
            exact = (self._fit(squares) + spent).tolist()
            self.scores.update(zip(beam, exact, strict=True))
            # A column that gains a quarter of its cost may yet make way for better ones.
            hopeful = forced or exact[0] - last < 0.75 * self.costs[added[0]]
            stale, best, last = 0 if exact[0] < best else stale + 1, min(best, *exact), exact[0]
            if stale >= min(width, PATIENCE) and not hopeful:
                break
        return beam[0]

    def improve(self, start: Subset) -> Subset:
        """Drop or exchange a column of `start`, and of the best subset, while that gains."""
        seen, subset = set[Subset](), start
        while subset not in seen:
            seen.add(subset)
            self._score_neighbours(subset)
            subset = self.best
        return subset

    def _score_neighbours(self, subset: Subset) -> None:
        q, r = np.linalg.qr(self.columns[:, subset])
        fitted, own = self.target @ q, self.costs[list(subset)]
        residual = self.target - q @ fitted
        self.scores[subset] = float(self._fit(residual @ residual) + own.sum())
        if not subset:
            return
        # Row k is the direction that only the k-th column of the subset spans.
        alone = _unit(dtrtri(r + np.diag(1e-15 * (np.abs(r.diagonal()) < 1e-16)))[0].T).T
        lost, fewer = alone @ fitted, [subset[:k] + subset[k + 1 :] for k in range(len(subset))]
        squares, spent = residual @ residual + lost**2, own.sum() - own
        for one, score in zip(fewer, (self._fit(squares) + spent).tolist(), strict=True):
            self.scores.setdefault(one, score)
        if min(map(self.scores.__getitem__, fewer)) < self.scores[subset]:
            return
        inside = q.T @ self.columns
        shares, beyond = alone @ inside, self.columns - q @ inside
        dots, left = residual @ beyond + lost[:, None] * shares, (beyond**2).sum(axis=0)
        scores = self._added(squares, dots, left + shares**2) + spent[:, None]
        scores[:, subset] = np.inf
        for one, place in _lowest(fewer, scores, 8).items():
            self.scores.setdefault(one, scores.item(place))

    def _added(self, squares: Array, dots: Array, left: Array) -> Array:
        """Score each subset with each further column, but for the costs of the subset."""
        least = DEPENDENT * self._squares + 1e-300
        errors = np.abs(squares[:, None] - dots**2 / np.maximum(left, least))
        return np.where(left > least, self._fit(errors) + self.costs, np.inf)

    @cached_property
    def _squares(self) -> Array:
        return np.einsum("ij,ij->j", self.columns, self.columns)

    def _fit(self, squared_errors: Array) -> Array:
        return self.count * np.log(self.floor + squared_errors)


def stepwise(
    columns: Array, target: Array, most: int, share: float, given: int = 0
) -> tuple[Indices, Array]:
    """Search with a beam of 1, among many columns. Each must lower the squared error by `share`.

    The first `given` columns are added first. Returns the chosen columns and their weights.
    """
    costs = np.full(columns.shape[1], np.log1p(share))
    floor = NEGLIGIBLE * float(target @ target) / share + 1e-300
    greedy = SubsetSearch(columns, target, costs, 1, floor)
    tried = np.array(greedy.grow(1, min(most, len(target) // 2), given), int)
    search = SubsetSearch.of(columns[:, tried], target, costs[tried], 1, floor)
    if not (kept := list(search.improve(tuple(range(len(tried)))))):
        return np.zeros(1, int), np.zeros(1)
    weights = np.linalg.lstsq(search.columns[:, kept], search.target)[0]
    return tried[kept], weights / np.linalg.norm(columns[:, tried[kept]], axis=0)


def least_squares(columns: Array, target: Array) -> Array:
    """Solve with columns of any sizes."""
    lengths = np.linalg.norm(columns, axis=0) + 1e-300
    return (np.linalg.lstsq(columns / lengths, target, rcond=1e-11)[0].T / lengths).T


def outside(given: Array, columns: Array) -> Array:
    """Return the part of the columns that the given ones do not span."""
    return columns - given @ least_squares(given, columns)


def std_errors(columns: Array) -> Array:
    """Those of the least-squares weights, for noise of size 1."""
    lengths = np.linalg.norm(columns, axis=0) + 1e-300
    _, values, axes = np.linalg.svd(columns / lengths, full_matrices=False)
    return np.linalg.norm(axes.T / values, axis=1) / lengths


def _unit(columns: Array) -> Array:
    return columns / (np.sqrt(np.einsum("ij,ij->j", columns, columns)) + 1e-300)


def _lowest(parents: list[Subset], scores: Array, count: int) -> dict[Subset, tuple[int, int]]:
    """Return the best distinct subsets that add a column to a parent, and that (parent, column)."""
    found: dict[Subset, tuple[int, int]] = {}
    for place in np.argsort(scores, axis=None)[: count * len(parents)].tolist():
        if len(found) == count or not scores.item(place) < np.inf:
            break
        parent, column = divmod(place, scores.shape[1])
        found.setdefault(tuple(sorted((*parents[parent], column))), (parent, column))
    return found
