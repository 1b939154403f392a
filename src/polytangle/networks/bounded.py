"""A network made safe to feed with its own outputs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from polytangle.base import FAR, Array, Indices
from polytangle.networks.network import Network


@dataclass(frozen=True, eq=False)
class AffineMap:
    """An affine change of variables, and the box that the result is clamped to."""

    centre: Array
    matrix: Array  # (variables, coordinates), or a vector for a diagonal matrix
    limit: Array  # (coordinates,)

    def __call__(self, x: Array) -> Array:
        x = x - self.centre
        z = x * self.matrix if self.matrix.ndim == 1 else x @ self.matrix
        return z.clip(-self.limit, self.limit)

    def undo(self, z: Array) -> Array:
        """Return the variables nearest the centre that have these coordinates before the clamp."""
        matrix = np.diag(self.matrix) if self.matrix.ndim == 1 else self.matrix
        return self.centre + z @ np.linalg.pinv(matrix)

    def reordered(self, order: Indices) -> "AffineMap":
        """Return a diagonal map with its coordinates in the given order."""
        if (np.diff(order) == 1).all():
            return self
        return AffineMap(self.centre, np.diag(self.matrix)[:, order], self.limit[order])


@dataclass(frozen=True, eq=False)
class Linear:
    """The polynomials of order 1. The weights are an (outputs, variables) matrix and an offset."""

    weights: tuple[Array, ...]

    @property
    def n_variables(self) -> int:
        return self.weights[0].shape[1]

    def __call__(self, x: Array) -> Array:
        coefficients, offset = self.weights
        return x @ coefficients.T + offset


@dataclass(frozen=True, eq=False)
class Bounded:
    """linear(x) + gain * network(input_map(x)), with the network's inputs and outputs clamped.

    The clamps lie outside the range seen in training. Inside them this is exactly a polynomial;
    far outside it grows no faster than its linear part, so trends still extrapolate.
    """

    linear: Linear
    input_map: AffineMap
    network: Network
    gain: Array  # (outputs,)
    limit: Array  # (outputs,), on the network's value

    @property
    def n_variables(self) -> int:
        return self.linear.n_variables

    def __call__(self, x: Array) -> Array:
        value = self.network(self.input_map(x)).clip(-self.limit, self.limit)
        return self.linear(x) + self.gain * value

    def unbounded(self) -> "Bounded":
        """Return the same polynomial, with only a guard against overflow."""
        input_map = replace(self.input_map, limit=np.full_like(self.input_map.limit, FAR))
        return replace(self, input_map=input_map, limit=np.full_like(self.limit, FAR))


@dataclass(frozen=True, eq=False)
class MedianEnsemble:
    """The median of several functions, each of some columns. One outlier cannot move it far."""

    functions: tuple[Network, ...]
    columns: tuple[Indices, ...]

    @property
    def n_variables(self) -> int:
        return 1 + max(int(own.max()) for own in self.columns)

    def __call__(self, x: Array) -> Array:
        return median([f(x[:, own]) for f, own in zip(self.functions, self.columns, strict=True)])


@dataclass(frozen=True, eq=False)
class Stack:
    """A function for each output, all of the same variables."""

    functions: tuple[Network, ...]

    @property
    def n_variables(self) -> int:
        return self.functions[0].n_variables

    def __call__(self, x: Array) -> Array:
        return np.concatenate([f(x) for f in self.functions], axis=1)


def stacked(functions: Sequence[Network]) -> Network:
    return functions[0] if len(functions) == 1 else Stack(tuple(functions))


def median(values: list[Array]) -> Array:
    """The median, entry by entry, by an insertion sort that has no branch and so can be traced."""
    ranked: list[Array] = []
    for value in values:
        for k, other in enumerate(ranked):
            ranked[k], value = np.minimum(other, value), np.maximum(other, value)
        ranked.append(value)
    middle = len(ranked) // 2
    return (ranked[middle] + ranked[~middle]) / 2
