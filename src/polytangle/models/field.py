"""One local polynomial, shared by all points of a grid (the tied filter of eq 91)."""

from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import product
from math import prod

import numpy as np

from polytangle.base import Array, Indices
from polytangle.data.series import Scaling
from polytangle.networks.bounded import Linear
from polytangle.networks.symmetric import Terms

# What lies beyond an edge, and how `numpy.pad` calls it. A mirror lies on the last point, or half
# a spacing past it. Near a free edge, the points at each distance have weights of their own.
EDGES = {"periodic": "wrap", "mirror": "reflect", "half mirror": "symmetric", "free": "edge"}


@dataclass(frozen=True)
class Stencil:
    """Which points of a grid each one reads. Points are numbered with the last axis fastest."""

    shape: tuple[int, ...]
    edges: tuple[str, ...]  # for each axis, one of `EDGES`
    radius: int  # within which other points add to a point's next value
    span: int = 0  # how far apart the factors of one term may be

    @property
    def points(self) -> int:
        return prod(self.shape)

    @property
    def has_room(self) -> bool:
        return 2 * self.radius + self.span < min(self.shape)

    @cached_property
    def offsets(self) -> Indices:
        box = np.array(list(product(range(-self.radius, self.radius + 1), repeat=len(self.shape))))
        return box[(box**2).sum(axis=1) <= self.radius**2 + 1]

    @cached_property
    def shifts(self) -> Indices:
        """Where the factors of a term may lie, from its first corner."""
        return np.array(list(np.ndindex((self.span + 1,) * len(self.shape))))

    def neighbours(self, offsets: Indices) -> Indices:
        """Return the (offsets, points) numbers of the points at these offsets from each one."""
        reach, places = int(np.abs(offsets).max()), []
        for axis, (side, edge) in enumerate(zip(self.shape, self.edges, strict=True)):
            padded = np.pad(np.arange(side), reach, EDGES[edge])  # type: ignore[call-overload]
            places.append(padded[reach + offsets[:, axis, None] + self.coordinates[axis]])
        return np.ravel_multi_index(places, self.shape)

    @cached_property
    def coordinates(self) -> Indices:
        return np.indices(self.shape).reshape(len(self.shape), -1)

    @cached_property
    def regions(self) -> list[Indices]:
        """The points that share their weights, the interior first."""
        sides, free = np.array(self.shape)[:, None], np.array(self.edges)[:, None] == "free"
        inside = self.coordinates.clip(self.radius, sides - 1 - self.radius - self.span)
        beyond = (self.coordinates - inside) * free
        _, kinds = np.unique(np.vstack([np.abs(beyond), beyond]), axis=1, return_inverse=True)
        return [np.flatnonzero(kinds == kind) for kind in range(kinds.max() + 1)]

    def variables(self, y: Array, u: Array) -> Array:
        """Return (rows, points, variables), by time, then channel, then shift.

        Both arguments are (rows, times, columns). Inputs that fill no whole grid act everywhere.
        """
        x, shifted = np.concatenate([y, u], axis=2), self.neighbours(self.shifts)
        fields = x.shape[2] // self.points * self.points
        columns = [first + shifted for first in range(0, fields, self.points)]
        columns += [column + 0 * shifted for column in range(fields, x.shape[2])]
        return x[:, :, np.vstack(columns)].reshape(len(x), -1, self.points).swapaxes(1, 2)


@dataclass(frozen=True, eq=False)
class Layer:
    """A point's value is a sum over its neighbours, of a polynomial of the variables at each."""

    polynomials: tuple[Terms, ...]  # for each region; their outputs go by offset, then species
    forcing: Linear | None = None  # what the uniform inputs, and a constant, add to each column

    def __call__(self, stencil: Stencil, x: Array, uniform: Array) -> Array:
        sources, parts = stencil.neighbours(stencil.offsets), []
        for polynomial, points in zip(self.polynomials, stencil.regions, strict=True):
            used, places = np.unique(sources[:, points], return_inverse=True)
            values = polynomial(x[:, used].reshape(-1, x.shape[2])).T
            values = values.reshape(len(sources), -1, len(x), len(used))
            parts.append(reduce(np.add, (values[k][..., own] for k, own in enumerate(places))))
        y = np.concatenate(parts, axis=2)[..., np.argsort(np.concatenate(stencil.regions))]
        y = y.swapaxes(0, 1).reshape(len(x), -1)
        return y + self.forcing(uniform) if self.forcing else y


@dataclass(frozen=True, eq=False)
class Field:
    """The function of a NARX model whose window has the inputs at lag 0 and at every other lag.

    Each layer predicts the next row from the past ones and from the prediction of the layer before,
    as a corrector follows a predictor.
    """

    stencil: Stencil
    n_lags: int
    y_scaling: Scaling  # from columns that were standardised apart to one scale for each species
    u_scaling: Scaling
    layers: tuple[Layer, ...] = ()

    @property
    def n_variables(self) -> int:
        return self.n_lags * len(self.y_scaling.mean) + (self.n_lags + 1) * len(self.u_scaling.mean)

    def past(self, x: Array) -> tuple[Array, Array, Array]:
        """Return the (rows, lags, columns) outputs and inputs, and the rows of uniform inputs."""
        split, inputs = self.n_lags * len(self.y_scaling.mean), len(self.u_scaling.mean)
        y = self.y_scaling(x[:, :split].reshape(len(x), self.n_lags, -1))
        u = self.u_scaling(x[:, split:].reshape(len(x), self.n_lags + 1, inputs))
        return y, u, u[..., inputs - inputs % self.stencil.points :].reshape(len(x), -1)

    def variables(self, guess: Array, y: Array, u: Array) -> Array:
        return self.stencil.variables(np.concatenate([guess[:, None], y], axis=1), u)

    def __call__(self, x: Array) -> Array:
        y, u, uniform = self.past(x)
        guess = y[:, 0]
        for layer in self.layers:
            guess = layer(self.stencil, self.variables(guess, y, u), uniform)
        return self.y_scaling.undo(guess)
