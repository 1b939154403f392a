"""The terms that a law may have, and the prior that makes simple ones likelier."""

from dataclasses import dataclass, replace
from functools import cached_property
from math import comb
from typing import NamedTuple, Self

import numpy as np

from polytangle.base import Array, Indices, Mask
from polytangle.constants import PER_DEGREE
from polytangle.networks.formulas import WithFeatures
from polytangle.networks.network import Network
from polytangle.networks.symmetric import Terms
from polytangle.spaces.bases import exponents

MOST_PRODUCTS = 120  # monomials of the variables and the features


class Units(NamedTuple):
    """In the data's units, which formulas are written in, a variable is `zero + unit * x`."""

    zero: Array
    unit: Array


class Feature(NamedTuple):
    formula: str  # of x0, x1, ...; `{c}` stands for the constant
    constant: float | None = None  # where its fit starts
    cost: float = 0.0  # of using it at all


@dataclass(frozen=True, eq=False)
class Library:
    """Monomials of the states, the inputs and then the features."""

    exponents: Indices  # (terms, variables + features)
    costs: Array  # (states, terms): -2 log of the prior, infinite for a term that is not offered
    known: Array  # (states, terms): coefficients that are not fitted, as in dx/dt = v
    open: tuple[int, ...]  # the equations whose terms are chosen; the others take all on offer
    units: Units
    features: tuple[Feature, ...] = ()

    @classmethod
    def polynomial(cls, order: int, n_states: int, n_outputs: int, units: Units) -> Self:
        """Offer every monomial. With more states than outputs, the law is of second order."""
        powers = exponents(len(units.unit), order)
        costs = np.tile(np.log(len(powers)) + PER_DEGREE * powers.sum(axis=1), (n_states, 1))
        known = np.zeros(costs.shape)
        for k in range(n_states - n_outputs):
            costs[k], known[k, 1 + n_outputs + k] = np.inf, 1
        return cls(powers, costs, known, tuple(range(n_states - n_outputs, n_states)), units)

    def with_feature(self, feature: Feature, degree: int = 2) -> Self:
        """Also offer a feature, times each monomial of low degree."""
        n, exponent = len(self.units.unit), np.eye(len(self.features) + 1, dtype=int)[-1]
        low = exponents(n, min(degree, 2 if comb(n + 2, 2) <= 10 else 1))
        padded = np.pad(self.exponents, ((0, 0), (0, 1)))
        wider = replace(self, exponents=padded, features=(*self.features, feature))
        return wider.with_terms(np.hstack([low, np.tile(exponent, (len(low), 1))]))

    def with_products(self, degree: int) -> Self:
        """Also offer the terms in which features multiply each other, if they are not too many."""
        n, width = len(self.units.unit), self.exponents.shape[1]
        degree = max(d for d in range(degree + 1) if not d or comb(width + d, d) <= MOST_PRODUCTS)
        powers = exponents(width, degree)
        return self.with_terms(powers[powers[:, n:].sum(axis=1) > 1])

    def with_terms(self, powers: Indices) -> Self:
        """Offer further terms to each equation that is offered the constant."""
        return replace(
            self,
            exponents=np.vstack([self.exponents, powers]),
            costs=np.hstack([self.costs, self.costs[:, :1] + PER_DEGREE * powers.sum(axis=1)]),
            known=np.pad(self.known, ((0, 0), (0, len(powers)))),
        )

    @cached_property
    def constants(self) -> Array:
        return np.array([f.constant for f in self.features if f.constant is not None])

    @cached_property
    def formulas(self) -> tuple[str, ...]:
        """The features as `WithFeatures` takes them."""
        places = np.cumsum([feature.constant is not None for feature in self.features]) - 1
        pairs = zip(self.features, places, strict=True)
        return tuple(feature.formula.replace("{c}", f"c{k}") for feature, k in pairs)

    def free(self, active: Mask) -> Mask:
        """Mark the weights of `field` that a law with these (states, terms) terms fits."""
        fitted = np.array([feature.constant is not None for feature in self.features], bool)
        return np.append(self._in_use(active)[fitted], active)

    def cost_of_features(self, active: Mask) -> float:
        return float(self._in_use(active) @ [feature.cost for feature in self.features])

    def _in_use(self, active: Mask) -> Mask:
        return self.exponents[active.any(axis=0), len(self.units.unit) :].sum(axis=0) > 0

    def without_factor(self, terms: Mask) -> Mask:
        """Divide terms by their common factor, if the quotients are terms too."""
        own = self.exponents[terms]
        quotients = own - own.min(axis=0, initial=own.max(initial=0))
        found = (self.exponents[:, None] == quotients).all(axis=2).any(axis=1)
        return found if found.sum() == len(own) else terms

    def restricted(self, active: Mask) -> tuple[Self, Mask]:
        """Return the library of only these terms and the known ones, and a mask of them."""
        used, kept = self._in_use(active), (active | (self.known != 0)).any(axis=0)
        kept[0] = True  # so that there is one
        variables = np.append(np.ones(len(self.units.unit), bool), used)
        return replace(
            self,
            exponents=self.exponents[kept][:, variables],
            costs=self.costs[:, kept],
            known=self.known[:, kept],
            features=tuple(f for f, own in zip(self.features, used, strict=True) if own),
        ), kept

    def around(self, network: Network, constants: Array) -> Network:
        """Give a polynomial of the variables and the features its features."""
        if not self.features:
            return network
        return WithFeatures(network, self.formulas, *self.units, (constants,))

    def field(self, weights: Array) -> Network:
        """The vector field whose weights are the constants and then the coefficients."""
        constants, coefficients = np.split(weights, [len(self.constants)])
        terms = Terms(self.exponents, (coefficients.reshape(self.known.shape),), "monomial")
        return self.around(terms, constants)

    def extended(self, x: Array) -> Array:
        """Append the features to rows of the variables."""
        field = self.around(self._terms, self.constants)
        return field.extended(x) if isinstance(field, WithFeatures) else x

    def columns(self, x: Array) -> Array:
        """Evaluate each term on rows of the variables."""
        return self._terms.features(self.extended(x))

    @cached_property
    def _terms(self) -> Terms:
        return Terms(self.exponents, (), "monomial")
