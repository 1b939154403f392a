"""A first law from the weak form, which needs no derivative of the data and no integrator.

For a test function phi, the sum of phi times the increments of the state equals the sum of phi
times the integrals of the vector field between rows. That is linear in the coefficients.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from polytangle.base import Array, Mask
from polytangle.constants import LAW_TERMS, WEAK_FLOOR
from polytangle.identification.laws.library import Library
from polytangle.identification.laws.trajectories import Trajectories, Work, window_sums
from polytangle.solvers.sparse import SubsetSearch, least_squares, outside


class WeakLaw(NamedTuple):
    library: Library
    coefficients: Array  # (states, terms)
    scores: Array  # (states,): the criterion of each equation

    @property
    def score(self) -> float:
        return float(self.scores.sum() + self.library.cost_of_features(self.active))

    @property
    def active(self) -> Mask:
        return self.coefficients != self.library.known


@dataclass(frozen=True, eq=False)
class WeakForm:
    data: Trajectories
    tests: sparse.csr_array  # (test functions, gaps between rows)
    smooth: tuple[bool, ...]  # whether each input moves between rows, or is held
    work: Work

    @classmethod
    def of(cls, data: Trajectories, smooth: tuple[bool, ...], work: Work) -> Self:
        """Lay the test functions (1 - z^2)^4 over each record, in two widths."""
        narrow = np.clip(min(1.5 * data.timescale, len(data.gaps) / 10), 5, 60)
        blocks = [
            sparse.vstack([_bumps(rows - 1, int(width)) for width in (narrow, 2.5 * narrow)])
            for rows in np.diff(data.edges)
        ]
        tests = sparse.csr_array(sparse.block_diag(blocks))
        # A long gap multiplies the errors of the terms, so its rows count less.
        durations = tests @ data.gaps[data.within] / tests.sum(axis=1)
        trust = 1 / np.hypot(1, durations / (4 * np.quantile(durations, 0.1)))
        return cls(data, sparse.csr_array(tests * trust[:, None]), smooth, work)

    def law(self, library: Library, width: int = 8, most: int = LAW_TERMS) -> WeakLaw:
        """Choose each equation's terms, by a beam search of this width."""
        columns, targets = self._columns(library), self._targets
        costs = library.costs + np.log(len(self.data.gaps))
        count = min(len(targets), len(self.data.within)) / 2  # the test functions overlap
        coefficients, scores = library.known.copy(), np.zeros(len(costs))
        for k, target in enumerate(targets.T):
            chosen = tuple(np.flatnonzero(np.isfinite(costs[k])).tolist())
            if k in library.open:
                search = SubsetSearch.of(
                    columns, target, costs[k], count, WEAK_FLOOR**2 * target @ target
                )
                self.work.microseconds -= 1100
                chosen = search.ranked(width, most)[0]
                scores[k] = search.scores[chosen]
            coefficients[k, list(chosen)] = least_squares(columns[:, chosen], target)
        return WeakLaw(library, coefficients, scores)

    def misfit(self, library: Library, active: Mask) -> float:
        """The sum of the logarithms of the equations' squared errors, with these terms."""
        columns = self._columns(library)
        errors = (outside(columns[:, active[k]], self._targets[:, k]) for k in library.open)
        return float(np.log([own @ own + 1e-300 for own in errors]).sum())

    def unexplained(self, library: Library) -> float:
        """The largest share of an output's changes that neither noise nor all terms account for."""
        columns, targets = self._columns(library), self._targets[:, -self.data.n_outputs :]
        errors = (outside(columns, targets) ** 2).mean(axis=0)
        # The noise of estimated derivatives is not known, so some of their errors count regardless.
        excess = np.maximum(errors - 2 * self.data.noise**2, (self.data.depth > 1) * errors / 30)
        return float(np.sqrt(excess / ((targets**2).mean(axis=0) + 1e-100)).max())

    @cached_property
    def _targets(self) -> Array:
        return self.tests @ np.diff(self.data.states, axis=0)[self.data.within]

    def _columns(self, library: Library) -> Array:
        """A term that overflows, or is not defined on some row, gets a column of zeros."""
        self.work.microseconds -= 500 + 0.04 * len(library.exponents) * len(self.data.gaps)
        columns = self.tests @ self._integrals(library)
        return np.where((np.abs(columns) < 1e100).all(axis=0), columns, 0)

    def _integrals(self, library: Library) -> Array:
        """Integrate each term over each gap, by the trapezoid rule with its end correction."""
        data, rows = self.data, self.data.within
        next_inputs = np.where(self.smooth, data.inputs[rows + 1], data.inputs[rows])
        before = library.columns(data.variables[rows])
        after = library.columns(np.hstack([data.states[rows + 1], next_inputs]))
        gaps, joined = data.gaps[rows, None], np.diff(rows)[:, None] == 1
        change = after - before
        central = (change[1:] + change[:-1]) / (gaps[1:] + gaps[:-1])
        rate_before, rate_after = change / gaps, change / gaps
        np.copyto(rate_before[1:], central, where=joined)
        np.copyto(rate_after[:-1], central, where=joined)
        return gaps * (before + after) / 2 - gaps**2 * (rate_after - rate_before) / 12


def _bumps(gaps: int, width: int) -> sparse.csr_array:
    """Overlapping test functions, scaled to equal noise. Those at the ends are cut short."""
    width = min(width, gaps)
    starts = np.arange(-(width // 2), gaps - width // 2, max(width // 5, 1))
    places = starts[:, None] + np.arange(width)
    bump = (1 - np.linspace(-1, 1, width + 2)[1:-1] ** 2) ** 4
    values = np.where((places >= 0) & (places < gaps), bump, 0)
    values /= np.linalg.norm(np.diff(values, prepend=0, append=0), axis=1, keepdims=True)
    return window_sums(places.clip(0, gaps - 1), values, gaps)
