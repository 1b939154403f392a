"""A few monomials for each output."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from polytangle.base import FAR, Array, Indices
from polytangle.networks.bounded import AffineMap, Bounded, Linear
from polytangle.networks.network import Network
from polytangle.networks.symmetric import Terms
from polytangle.spaces.polynomial import distinct_rows


@dataclass(frozen=True, eq=False)
class Sparse:
    """Output k is the weighted sum of its `counts[k]` terms. The outputs' terms lie end to end.

    As in `Bounded`, the nonlinear terms see the variables clamped to a box. An output that no few
    terms describe has a network of its own added.
    """

    exponents: Indices  # (terms, variables)
    counts: tuple[int, ...]
    box: Array  # (2, variables)
    weights: tuple[Array, ...]
    patched: tuple[int, ...] = ()
    patches: tuple[Network, ...] = ()
    std_errors: Array | None = None  # of the weights, if the fit gave them

    @property
    def n_variables(self) -> int:
        return self.exponents.shape[1]

    @property
    def order(self) -> int:
        return int(self.exponents.sum(axis=1).max())

    @cached_property
    def _terms(self) -> Terms:
        linear = self.exponents.sum(axis=1, keepdims=True) == 1
        return Terms(np.hstack([self.exponents * linear, self.exponents * ~linear]), (), "monomial")

    def __call__(self, x: Array) -> Array:
        values = self._terms.features(np.concatenate([x, x.clip(*self.box)], axis=1))
        spans = pairwise(np.cumsum((0, *self.counts)))
        outputs = [values[:, a:b] @ self.weights[0][a:b, None] for a, b in spans]
        for k, patch in zip(self.patched, self.patches, strict=True):
            outputs[k] = outputs[k] + patch(x)
        return np.concatenate(outputs, axis=1)


@dataclass(frozen=True, eq=False)
class Shifted:
    """A function about another origin: a map has few terms only about the data's own zero."""

    network: Sparse
    origin: Array  # (variables,)
    result_origin: Array  # (outputs,)

    @property
    def n_variables(self) -> int:
        return len(self.origin)

    def __call__(self, x: Array) -> Array:
        return self.network(x - self.origin) + self.result_origin

    def as_bounded(self) -> Bounded:
        """Return the same polynomial in the form that conversions take."""
        sparse, n, k = self.network, self.n_variables, len(self.result_origin)
        first, which = distinct_rows(sparse.exponents)
        weights = np.zeros((k, len(first)))
        weights[np.repeat(np.arange(k), sparse.counts), which] = sparse.weights[0]
        return Bounded(
            Linear((np.zeros((k, n)), self.result_origin)),
            AffineMap(self.origin, np.ones(n), sparse.box[1]),
            Terms(sparse.exponents[first], (weights,), "monomial"),
            np.ones(k),
            np.full(k, FAR),
        )
