"""Measured trajectories as the search for a law sees them, with an estimate of their noise."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Self

import numpy as np
from scipy import sparse
from scipy.interpolate import CubicSpline
from scipy.ndimage import gaussian_filter1d

from polytangle.base import Array, Indices, Mask
from polytangle.constants import LONGEST_HOLE, SMALLEST_SHARE

SHORTEST_RECORD = 5  # the rows of one fourth difference
MAD = 0.6745  # the median size of a standard normal variable


@dataclass(eq=False)
class Work:
    """What a search may still spend. It is counted from sizes, so that a fit repeats."""

    microseconds: float

    def __bool__(self) -> bool:
        return bool(self.microseconds > 0)


@dataclass(frozen=True, eq=False)
class Trajectories:
    """Records laid end to end. The state is the outputs, and then any derivatives of them."""

    rows: Indices  # of the series that these were taken from
    measured: Array  # (rows, outputs)
    states: Array  # (rows, states): first guesses, which bridge the holes and the spikes
    inputs: Array  # (rows, inputs)
    gaps: Array  # (rows,): the time to the next row
    edges: Indices  # where each record begins, and then the number of rows
    weights: Array  # (rows, outputs): 1 / relative noise level, and 0 where not measured
    noise: Array  # (outputs,): a first estimate of the level at weight 1
    spikes: Mask  # (rows, outputs): cells so far from their neighbours that fits start without them

    @classmethod
    def of(cls, y: Array, u: Array, gaps: Array, first: Mask, weights: Array) -> Self | None:
        """`first` marks where records begin. Returns None if an output has too few cells."""
        weights = np.where(np.isnan(y), 0, weights)
        rows, edges = _measured_stretches(weights.max(axis=1) > 0, first)
        y, u, gaps, weights = y[rows], u[rows], gaps[rows], _normalised(weights[rows])
        times, record = np.cumsum(gaps) - gaps, np.repeat(edges[1:], np.diff(edges))
        noise, spikes, states = np.zeros(y.shape[1]), np.zeros(y.shape, bool), np.empty(y.shape)
        for k in range(y.shape[1]):
            cells = np.flatnonzero(weights[:, k])
            differences = _fourth_differences(times[cells], record[cells])
            if not differences.shape[0]:
                return None
            noise[k], spikes[cells, k] = _noise(y[cells, k], weights[cells, k], differences)
            states[:, k] = _filled(y[:, k], times, cells[~spikes[cells, k]], edges)
        return cls(
            rows, np.where(weights > 0, y, states), states, u, gaps, edges, weights, noise, spikes
        )

    @property
    def n_outputs(self) -> int:
        return self.weights.shape[1]

    @property
    def depth(self) -> int:
        """The order of the differential equation."""
        return self.states.shape[1] // self.n_outputs

    @property
    def longest(self) -> int:
        """The rows of the longest record."""
        return int(np.diff(self.edges).max())

    @property
    def records(self) -> list[slice]:
        return [slice(*ends) for ends in pairwise(self.edges.tolist())]

    @cached_property
    def proportional_weights(self) -> Array:
        """The weights if the noise is in proportion to the outputs."""
        sizes = np.abs(self.states[:, : self.n_outputs])
        sizes = gaussian_filter1d(sizes, 1, axis=0) + SMALLEST_SHARE * sizes.max(axis=0) + 1e-100
        return _normalised((self.weights > 0) / sizes)

    @cached_property
    def times(self) -> Array:
        return np.cumsum(self.gaps) - self.gaps

    @cached_property
    def variables(self) -> Array:
        return np.hstack([self.states, self.inputs])

    @cached_property
    def within(self) -> Indices:
        """The rows that have a next row in their record."""
        return np.delete(np.arange(len(self.gaps)), self.edges[1:] - 1)

    @cached_property
    def timescale(self) -> float:
        """The rows in which the fastest output moves by its own deviation."""
        y = self.states[:, : self.n_outputs]
        steps = np.sqrt(((y[self.within + 1] - y[self.within]) ** 2).mean(axis=0))
        return float(((y.std(axis=0) + 1e-9) / (steps + 1e-12)).min())

    def with_velocities(self) -> Self:
        """Add the outputs' derivatives as states that are not measured."""
        width = (12 * self.noise.max() * self.timescale) ** (2 / 3)  # leaves them 3% of noise
        width = np.clip(width, 0.1, max(self.timescale / 3, 0.1))
        velocities = [
            CubicSpline(self.times[r], self.states[r])(self.times[r], 1) for r in self.records
        ]
        smooth = [gaussian_filter1d(own, width, axis=0) for own in velocities]
        return replace(self, states=np.hstack([self.states, np.vstack(smooth)]))

    def input_polynomials(self, smooth: tuple[bool, ...]) -> Array:
        """Return (rows, powers, inputs): each input as a polynomial in the fraction of a gap."""
        polynomials = np.zeros((len(self.gaps), 4 if any(smooth) else 1, len(smooth)))
        for record in self.records if any(smooth) else ():
            rows = slice(record.start, record.stop - 1)
            spline = CubicSpline(self.times[record], self.inputs[record]).c[::-1].swapaxes(0, 1)
            powers = self.gaps[rows, None] ** np.arange(4)
            polynomials[rows] = np.where(smooth, spline * powers[..., None], 0)
        polynomials[:, 0] = self.inputs
        return polynomials


def _measured_stretches(measured: Mask, first: Mask) -> tuple[Indices, Indices]:
    """Split the records at long holes. Return the rows that are left, and the new edges."""
    rows = np.flatnonzero(measured)
    record = np.cumsum(first)[rows]
    breaks = np.flatnonzero((np.diff(rows) > LONGEST_HOLE + 1) | (np.diff(record) > 0)) + 1
    parts = [
        np.arange(p[0], p[-1] + 1) for p in np.split(rows, breaks) if len(p) >= SHORTEST_RECORD
    ]
    return np.concatenate([rows[:0], *parts]), np.cumsum([0, *map(len, parts)])


def window_sums(places: Indices, weights: Array, length: int) -> sparse.csr_array:
    """The matrix that sums a signal of this length over (windows, width) places, with weights."""
    starts = np.arange(0, places.size + 1, places.shape[1])
    weights = np.broadcast_to(weights, places.shape)
    return sparse.csr_array((weights.flatten(), places.ravel(), starts), (len(places), length))


def _fourth_differences(times: Array, record: Indices) -> sparse.csr_array:
    """The matrix of divided differences within records, with rows of length 1."""
    cells = np.flatnonzero(record[4:] == record[:-4])[:, None] + np.arange(5)
    apart = times[cells][:, :, None] - times[cells][:, None, :]
    weights = 1 / (apart / apart[:, -1:, :1] + np.eye(5)).prod(axis=2)
    weights /= np.linalg.norm(weights, axis=1, keepdims=True)
    return window_sums(cells, weights, len(times))


def _noise(y: Array, weights: Array, differences: sparse.csr_array) -> tuple[float, Mask]:
    """Return the noise level at weight 1, and the spikes."""
    rough, squares = differences @ y, differences.power(2)
    level = np.median(np.abs(rough) / np.sqrt(squares @ weights**-2)) / MAD + 1e-100
    # A spike is a single cell that accounts for nearly all the roughness around it.
    explained = (rough @ differences) ** 2 / (squares.sum(axis=0) + 1e-100)
    around = np.convolve(rough**2 @ squares, np.ones(9))[4:-4]
    return float(level), (explained > 0.9 * around) & (explained > (5 * level / weights) ** 2)


def _normalised(weights: Array) -> Array:
    """Scale each column so that its positive weights have a geometric mean of 1."""
    logarithms = np.log(np.where(weights > 0, weights, 1))
    return weights / np.exp(logarithms.sum(axis=0) / np.maximum((weights > 0).sum(axis=0), 1))


def _filled(y: Array, times: Array, trusted: Indices, edges: Indices) -> Array:
    """Interpolate between the trusted cells of each record."""
    filled = np.full(len(y), y[trusted].mean())
    for (low, high), own in zip(
        pairwise(edges), np.split(trusted, trusted.searchsorted(edges[1:-1])), strict=True
    ):
        if len(own):
            filled[low:high] = np.interp(times[low:high], times[own], y[own])
    return filled
