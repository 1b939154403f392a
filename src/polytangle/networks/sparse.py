"""A few monomials for each output."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from polytangle.base import Array, Indices
from polytangle.networks.network import Network
from polytangle.networks.symmetric import Terms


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
