"""Volterra series of low rank, grown one step at a time and fitted by Gauss-Newton.

The variables are the inputs at one lag after another. Both forms see them only through a bank of
filters, so their weights grow with the memory plus the order, and not with the number of terms.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce
from operator import mul
from typing import NamedTuple, Self

import numpy as np
from numpy.random import Generator

from polytangle.base import Array, Indices
from polytangle.networks.network import Network
from polytangle.networks.sites import Sites
from polytangle.networks.symmetric import Terms
from polytangle.networks.tree import open_chain
from polytangle.program.trace import trace_function
from polytangle.program.weights import with_weights
from polytangle.solvers.gauss_newton import minimise
from polytangle.solvers.run_error import RunError
from polytangle.spaces.bases import exponents

MOST_ORDER, MOST_RANK, MOST_MOVES = 16, 4, 80
ROUNDED = 1e-26  # a mean squared error that leaves nothing to gain
NEARLY_EXACT = 1e-5  # below it, like filters are being told apart, which takes many steps
CHARGE = 3.0  # times what a weight gains by chance; Akaike's 2 lets in noise


@dataclass(frozen=True, eq=False)
class FilterBank(ABC):
    """A function of `x @ filters`. The weights are its own, and then the (variables, filters)."""

    weights: tuple[Array, ...]

    @property
    def filters(self) -> Array:
        return self.weights[-1]

    @property
    def size(self) -> int:
        return sum(array.size for array in self.weights)

    def resized(self, n_variables: int) -> Self:
        """Cut the filters short, or lengthen them with zeros."""
        filters = np.pad(self.filters, ((0, n_variables), (0, 0)))[:n_variables]
        return replace(self, weights=(*self.weights[:-1], filters))

    def _drawn(self, count: int, rng: Generator) -> Array:
        n = len(self.filters)
        return 0.5 / np.sqrt(n) * rng.normal(size=(n, count))

    @abstractmethod
    def __call__(self, x: Array) -> Array: ...

    @abstractmethod
    def parts(self) -> tuple[Array, Network, Array]:
        """Return the matrix (or its diagonal), the network of `x @ matrix`, and a constant."""

    @abstractmethod
    def of_higher_order(self, rng: Generator) -> Self | None:
        """Nearly the same function, with room for a higher order, if that is allowed."""

    @abstractmethod
    def of_lower_order(self) -> Self | None:
        """Without the highest order, unless that is still the first bank's."""

    @abstractmethod
    def of_higher_rank(self, rng: Generator) -> Self | None:
        """The same function, with room for a higher rank, if that is allowed."""


@dataclass(frozen=True, eq=False)
class Products(FilterBank):
    """A constant, plus a sum of products of filters with (order, rank) offsets: the CP format."""

    @classmethod
    def start(cls, n_variables: int, rng: Generator) -> Self:
        filters = 0.01 * rng.normal(size=(n_variables, 2))
        return cls((-np.ones(1), np.ones((2, 1)), filters))

    def __call__(self, x: Array) -> Array:
        constant, offsets, filters = self.weights
        factors = (x @ filters).reshape(-1, *offsets.shape) + offsets
        products = reduce(mul, (factors[:, k] for k in range(len(offsets))))
        return products @ np.ones((offsets.shape[1], 1)) + constant

    def of_higher_order(self, rng: Generator) -> Self | None:
        constant, offsets, filters = self.weights
        filters = np.hstack([filters, 0.1 * self._drawn(offsets.shape[1], rng)])
        weights = constant, np.vstack([offsets, offsets[:1] ** 0]), filters
        return replace(self, weights=weights) if len(offsets) < MOST_ORDER else None

    def of_lower_order(self) -> Self | None:
        """Each product loses the factor that is nearest to a constant."""
        constant, offsets, filters = self.weights
        factors = np.vstack([offsets.ravel(), filters]).reshape(-1, *offsets.shape)
        ranked = np.argsort(-np.abs(offsets) / np.linalg.norm(factors, axis=0), axis=0)
        factors = np.take_along_axis(factors, ranked[None], axis=1)
        factors[:, 1] *= factors[0, 0]
        weights = constant, factors[0, 1:], factors[1:, 1:].reshape(len(filters), -1)
        return replace(self, weights=weights) if len(offsets) > 2 else None

    def of_higher_rank(self, rng: Generator) -> Self | None:
        constant, offsets, filters = self.weights
        order, rank = offsets.shape
        kept = np.arange(order) > 0  # the first factor of the new product is 0
        filters = np.dstack([filters.reshape(-1, order, rank), kept * self._drawn(order, rng)])
        weights = constant, np.column_stack([offsets, kept]), filters.reshape(len(filters), -1)
        return replace(self, weights=weights) if rank < MOST_RANK else None

    def parts(self) -> tuple[Array, Network, Array]:
        """The network is an MPS over original sites whose cores are diagonal."""
        constant, offsets, filters = self.weights
        order, rank = offsets.shape
        diagonals = np.vstack([offsets.ravel(), filters]).reshape(-1, order, rank).swapaxes(0, 1)
        *cores, last = (np.eye(rank)[:, None] * own for own in diagonals)
        cores.append(last.sum(axis=2, keepdims=True))
        mps = open_chain(Sites("original", len(filters), order), np.ones(rank), cores)
        return np.ones(len(filters)), mps, constant


@dataclass(frozen=True, eq=False)
class Wiener(FilterBank):
    """A full polynomial of a few filters: the Tucker format, with a symmetric core."""

    order: int

    @classmethod
    def start(cls, n_variables: int, rng: Generator) -> Self:
        return cls((np.eye(1, 4, 1), 0.01 * rng.normal(size=(n_variables, 1))), 3)

    @property
    def terms(self) -> Terms:
        return Terms(exponents(self.filters.shape[1], self.order), self.weights[:1], "monomial")

    def __call__(self, x: Array) -> Array:
        return self.terms(x @ self.filters)

    def parts(self) -> tuple[Array, Network, Array]:
        return self.filters, self.terms, np.zeros(1)

    def of_higher_order(self, rng: Generator) -> Self | None:
        """It rises by two, since an odd or even function gains nothing from one."""
        return self._holding(self.filters, self.order + 2) if self.order < MOST_ORDER else None

    def of_lower_order(self) -> Self | None:
        return self._holding(self.filters, self.order - 1) if self.order > 3 else None

    def of_higher_rank(self, rng: Generator) -> Self | None:
        filters = np.hstack([self.filters, self._drawn(1, rng)])
        return self._holding(filters, self.order) if filters.shape[1] <= MOST_RANK else None

    def _holding(self, filters: Array, order: int) -> Self:
        new, old = exponents(filters.shape[1], order), self.terms.exponents
        old = np.pad(old, ((0, 0), (0, new.shape[1] - old.shape[1])))
        coefficients = self.weights[0] @ (old[:, None] == new).all(axis=2)
        return replace(self, weights=(coefficients, filters), order=order)


class Fit(NamedTuple):
    bank: FilterBank
    mse: float
    criterion: float  # the log of the squared error to expect on new rows


@dataclass(frozen=True, eq=False)
class Growth:
    """Rows to grow a bank on. `x` lies in [-1, 1] and has every lag that the memory may reach."""

    x: Array
    y: Array  # (rows, 1), of unit deviation
    weights: Array  # (rows, 1), which multiply the errors
    inputs: int  # the variables at each lag

    def grown(
        self, bank: FilterBank, gain: float, most: int, steps: int, rng: Generator
    ) -> FilterBank:
        """Change the order, the memory or the rank, for as long as one such move pays.

        It pays if the squared error falls as the weights to the power `gain`. A bank may have
        `most` weights, and each takes up to `steps` of Gauss-Newton.
        """
        best, failures = self.refined(bank, steps), 0
        moves: list[Callable[[FilterBank], FilterBank | None]] = [
            lambda bank: bank.of_higher_order(rng),
            self.with_best_memory,
            lambda bank: bank.of_higher_rank(rng),
            lambda bank: bank.of_lower_order(),
        ]
        for _ in range(MOST_MOVES):
            room = min(most, len(self.x) // 2) if best.mse > ROUNDED else best.bank.size
            moved, paid = moves[failures](best.bank), False
            if moved and moved.size <= room:
                trial = self.refined(moved, steps * (4 if best.mse < NEARLY_EXACT else 1))
                rate = gain * (1 - min(best.mse, 1)) ** 8  # first steps are hard, and gain little
                price = rate * max(np.log(moved.size / best.bank.size), 0)
                paid = trial.criterion < best.criterion - (price and max(price, gain / 10))
                best = trial if trial.criterion < best.criterion - price else best
            if (failures := 0 if paid else failures + 1) == len(moves):
                break
        return best.bank

    def refined(self, bank: FilterBank, steps: int) -> Fit:
        """A priori each filter has a gain of about 1, and most of it at the first lags."""
        residuals, (n, count) = self._residuals(bank), bank.filters.shape
        start = residuals.program.weights
        penalty = np.full(len(start), 0.1)
        penalty[-n * count :] = (n * np.geomspace(0.3, 10, n)).repeat(count)
        point, mse, _ = minimise(residuals, start, steps, penalty, 3e-3, 0.1, patience=2)
        return Fit(with_weights(bank, point), mse, float(criterion(mse, len(point), len(self.x))))

    def with_best_memory(self, bank: FilterBank) -> FilterBank | None:
        """Choose among all shorter and some longer memories at once, on the linearised problem."""
        n, count = bank.filters.shape
        lags = min(3 * n // self.inputs // 2 + 2, self.x.shape[1] // self.inputs)
        residuals = self._residuals(longer := bank.resized(lags * self.inputs))
        point = residuals.program.weights
        sizes = len(point) - self.inputs * count * np.arange(lags)[::-1]
        target = residuals.r_factor(point) @ np.append(point, -1)
        chosen = self.inputs * (1 + best_prefix(target, sizes, len(self.x)))
        return None if chosen == n else longer.resized(chosen)

    def _residuals(self, bank: FilterBank) -> RunError:
        x = np.ascontiguousarray(self.x[:, : len(bank.filters)])
        return RunError(trace_function(bank, x.shape[1]), [(x, self.y)], weights=[self.weights])


def criterion(mse: Array | float, size: Indices | int, rows: int) -> Array:
    """Generalised cross-validation, as a log."""
    return np.log(mse + ROUNDED) - CHARGE * np.log(np.maximum(1 - size / rows, 1e-9))


def best_prefix(target: Array, sizes: Indices, rows: int) -> int:
    """Pick one of the `sizes` of nested regressions, given the last column of their R factor."""
    return int(criterion((target[::-1] ** 2).cumsum()[::-1][sizes] / rows, sizes, rows).argmin())
