"""A polynomial of only the terms that the data support. No rank is imposed on it."""

from dataclasses import dataclass
from functools import cached_property
from math import comb

import numpy as np

from polytangle.base import Array, Indices
from polytangle.networks.symmetric import Terms
from polytangle.solvers.sparse import stepwise
from polytangle.spaces.bases import exponents
from polytangle.spaces.polynomial import distinct_rows

EVIDENCE = 25  # a term must gain this many times what a random one would: five standard errors
OFFERED = 350  # the terms of low degree that are always offered
SCREENED = 1500  # those whose multiples are compared with the residual
ROUNDS = 6


@dataclass(frozen=True, eq=False)
class TermGrower:
    """Offers further monomials of standardised `x` to a fit, where all would be too many to try."""

    x: Array

    def multiples(
        self, parents: Indices, residual: Array, order: int, count: int, variables: int = 0
    ) -> Indices:
        """List the products of a parent with a variable or its square that best suit a residual.

        Also list every monomial in as many `variables`: those of the parents, and then those that
        the best products bring in.
        """
        n, (factors, squares) = self.x.shape[1], self._factors
        seen = np.union1d(0, np.flatnonzero(parents.any(axis=0)))
        columns = monomials(parents[:, seen]).features(self.x[:, seen])
        scores = ((columns.T * residual) @ factors) ** 2 / ((columns**2).T @ squares + 1e-9)
        eye = np.eye(n, dtype=np.int8)
        steps = np.vstack([eye, 2 * eye])
        parent, step = np.nonzero(parents.sum(axis=1)[:, None] + steps.sum(axis=1) <= order)
        best = np.argsort(-scores[parent, step])[: 5 * count]  # many are the same product
        products = union(parents[parent[best]] + steps[step[best]])[:count]
        if not variables:
            return products
        promise = np.where(parents.any(axis=0), np.inf, scores[:, :n].max(axis=0))
        chosen = eye[np.sort(np.argsort(-promise)[:variables])]
        return union(exponents(variables, order).astype(np.int8) @ chosen, products)

    @cached_property
    def _factors(self) -> tuple[Array, Array]:
        factors = np.hstack([self.x, self.x**2 - 1])
        return factors, factors**2


def select_terms(x: Array, y: Array, order: int, most: int, start: Terms | None = None) -> Terms:
    """Fit each column of `y` by up to `most` monomials of standardised `x`, of degree `order`.

    Where the terms are too many to try, each round offers the ones chosen so far, or in `start`,
    and the multiples of those and of all low terms that go best with the residual.
    """
    low, parents = _lowest(x.shape[1], order, OFFERED), _lowest(x.shape[1], order - 1, SCREENED)
    complete, grower, fits = low[-1].sum() == order, TermGrower(x), []
    for k, target in enumerate(y.T):
        chosen = start.exponents[start.weights[0][k] != 0] if start else low[:1]
        residual = target - (start(x)[:, k] if start else target.mean())
        for _ in range(1 if complete else ROUNDS):
            pool, before = union(low, chosen), residual.std()
            if not complete:
                new = grower.multiples(union(parents, chosen), residual, order, 100 + len(chosen))
                pool = union(pool, new)
            columns = monomials(pool).features(x)
            kept, weights = stepwise(columns, target, most, EVIDENCE / len(x))
            chosen, residual = pool[kept], target - columns[:, kept] @ weights
            if not 1e-9 < residual.std() < 0.97 * before:
                break
        fits.append((chosen, np.outer(np.arange(y.shape[1]) == k, weights)))
    return summed(fits)


def monomials(powers: Indices, *weights: Array) -> Terms:
    return Terms(powers, weights, "monomial")


def summed(parts: list[tuple[Indices, Array]]) -> Terms:
    """Add polynomials, each given as exponents and (outputs, terms) weights."""
    powers, weights = np.vstack([p for p, _ in parts]), np.hstack([w for _, w in parts])
    first, which = distinct_rows(powers)
    return monomials(powers[first], np.array([np.bincount(which, own) for own in weights]))


def _lowest(n_variables: int, order: int, most: int) -> Indices:
    """All the terms up to the highest degree that has `most` or fewer, and at least 1."""
    degrees = (p for p in range(2, order + 1) if comb(n_variables + p, p) <= most)
    return exponents(n_variables, max(degrees, default=1))


def union(*lists: Indices) -> Indices:
    """The distinct terms, in the order in which they first occur."""
    powers = np.vstack(lists)
    return powers[np.sort(distinct_rows(powers)[0])]
