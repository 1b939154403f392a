"""Follow the standardised rows of one record with a model and its noise."""

from collections.abc import Iterable, Sequence
from copy import copy, deepcopy
from dataclasses import dataclass
from typing import Self
from weakref import WeakKeyDictionary

import numpy as np

from polytangle.base import Array, Indices
from polytangle.data.series import Series
from polytangle.models.disturbed import Disturbed
from polytangle.models.dynamics import Dynamics, combine_members, members_of
from polytangle.models.noise import NoiseModel
from polytangle.program.filter import Cells, Filter, noise_of
from polytangle.program.kalman import MAX_VARIANCE, Belief, Noise

RESOLUTION = 0.005  # a cell within a few times this many deviations of its prediction is good
OFFSET_ROWS = 1000  # a record starts with the offset that a walk of this many rows would leave
FIRST_CELLS = 9  # a record starts from the first one within 3 deviations of the median one
REACH = 5.0  # deviations past the largest good cell; further out, a linearisation has failed
SETTLED = 4  # rows after which the first ones' extra process noise is below that of most records


@dataclass(eq=False)
class Track:
    """The filter of one member, part of the way through a record."""

    model: Disturbed
    filter: Filter
    noise: Noise
    belief: Belief

    @classmethod
    def of(cls, model: Disturbed, noise: NoiseModel, rows: Series) -> Self:
        """Stand before the first of `rows`, knowing only roughly where they start.

        Extra process noise lets the first measurements set the state, and makes the filter forget
        how far off it was when it linearised them.
        """
        filter_ = model.filter()
        offset = 0.0 if noise.offset is None else noise.offset
        jumps = model.prior if noise.offset is None else model.with_offsets(model.prior, 1.0)
        process = model.with_offsets(model.covariance(noise.process), offset)
        level, drive = _first_level(rows.y), _first_level(rows.u[:1])
        guess, state = model.guess(level, drive), np.zeros(model.n_state)
        state[model.places[: len(guess)]] = guess
        first, _ = model.plain.run_from(guess, drive[None])
        prior = model.prior * np.fmin(1 + ((first - level) ** 2).max(), MAX_VARIANCE)
        arrays = noise_of(noise.measurement, process, noise.outliers, noise.tail)._replace(
            settling=prior,
            depth=model.depth,
            restart=state[: model.table.size],
            jumps=jumps.diagonal(axis1=1, axis2=2).copy(),
            slopes=np.array(noise.slopes, float),
            owners=model.owners[model.table].astype(np.int64),
            resolution=RESOLUTION**2,
        )
        covariance = model.with_offsets(prior, np.minimum(OFFSET_ROWS * offset, 1))
        belief = filter_.belief(state, covariance)
        belief.level[:] = level
        return cls(model, filter_, arrays, belief)

    def run(self, y: Array, u: Array) -> Cells:
        return self.filter.run(self.noise, self.belief, y, u)

    def smooth(self, y: Array, u: Array) -> tuple[Array, Cells]:
        """Smooth rows. A first pass finds the lasting changes, which the filter follows late."""
        noise = self.noise
        changes = _changes(self.filter.run(noise, deepcopy(self.belief), y, u), y)
        if changes.any():
            noise = noise._replace(settling=noise.jumps[:, None] * np.eye(noise.jumps.shape[1]))
        smoothed, cells = self.filter.smooth(noise, self.belief, y, u, changes)
        bounds = REACH + np.abs(y).max(axis=0, where=cells.weights > 0.5, initial=0)
        return smoothed.clip(-bounds, bounds, out=smoothed), cells

    def update(self, y: Array, u: Array) -> None:
        """As `run` for one row of the right sizes, without its checks and results."""
        self.filter.update(self.noise, self.belief, y, u)

    @property
    def state(self) -> Array:
        """The state of the dynamics, before the next row."""
        return self.belief.state[self.model.places[: self.model.plain.n_state]]

    @property
    def offset(self) -> Array:
        return self.belief.state[self.model.places[self.model.offsets]]

    def draws(self, normal: Array) -> Array:
        """Turn (draws, states) standard normal numbers into errors of `state`."""
        table, n = self.model.table, self.model.plain.n_state
        values, axes = np.linalg.eigh(self.belief.covariance)
        roots = axes * np.sqrt(values.clip(0))[:, None] @ axes.swapaxes(1, 2)
        errors = np.zeros((len(normal), self.model.n_state))
        parts = normal.reshape(-1, *table.shape).swapaxes(0, 1) @ roots
        errors[:, : table.size] = parts.swapaxes(0, 1).reshape(len(normal), -1)
        return errors[:, self.model.places[:n]]

    @property
    def covariance(self) -> Array:
        """That of `state`."""
        n, table = self.model.plain.n_state, self.model.table
        whole = np.zeros((len(self.model.owners) + 1,) * 2)
        whole[table[:, :, None], table[:, None]] = self.belief.covariance
        return whole[:n, :n]


@dataclass(frozen=True, eq=False)
class Tracks:
    """The members of a model are filtered apart, and their outputs combined by the median."""

    model: Dynamics
    tracks: Sequence[Track]
    columns: Sequence[Indices]  # of each member's state in the whole

    @classmethod
    def of(cls, model: Dynamics, noises: Sequence[NoiseModel], rows: Series) -> Self:
        """Stand before the first of `rows`."""
        parts, columns = zip(*disturbed(model), strict=True)
        return cls(
            model, [Track.of(part, noise_for(part, noises), rows) for part in parts], columns
        )

    def run(self, y: Array, u: Array) -> Cells:
        return Cells(*self.median(np.array(track.run(y, u)) for track in self.tracks))

    def smooth(self, y: Array, u: Array) -> tuple[Array, Cells]:
        smoothed, cells = zip(*(track.smooth(y, u) for track in self.tracks), strict=True)
        return self.median(smoothed), Cells(*self.median(map(np.array, cells)))

    def median(self, results: Iterable[Array]) -> Array:
        return combine_members(self.model, iter(results))

    @property
    def state(self) -> Array:
        state = np.empty(max(columns.max(initial=-1) for columns in self.columns) + 1)
        for track, columns in zip(self.tracks, self.columns, strict=True):
            state[columns] = track.state
        return state

    @property
    def covariance(self) -> Array:
        covariance = np.zeros((len(self.state),) * 2)
        for track, columns in zip(self.tracks, self.columns, strict=True):
            covariance[np.ix_(columns, columns)] = track.covariance
        return covariance

    def forecast(self, u: Array) -> Array:
        """Run each member freely from its state, with its offset held."""
        runs = [
            track.model.plain.run_from(track.state, u)[0] + track.offset for track in self.tracks
        ]
        return self.median(runs)


_DISTURBED: WeakKeyDictionary[Dynamics, list[tuple[Disturbed, Indices]]] = WeakKeyDictionary()


def disturbed(model: Dynamics) -> list[tuple[Disturbed, Indices]]:
    """Return each member with its noise as states, and the columns of its state in the whole."""
    if model not in _DISTURBED:  # the copy keeps the entry from holding its own key alive
        _DISTURBED[model] = [
            (Disturbed(part), columns) for part, columns in members_of(copy(model))
        ]
    return _DISTURBED[model]


def settled_after(model: Dynamics) -> int:
    """Count the rows after which the first measurements, taken on trust, have left the state."""
    return 2 * max(member.depth for member, _ in disturbed(model)) + SETTLED


def noise_for(member: Disturbed, noises: Sequence[NoiseModel]) -> NoiseModel:
    """A model with members of both kinds has two: the last is for those that feed outputs back."""
    return noises[-1] if member.feeds_back else noises[0]


def suited(noises: Sequence[NoiseModel], cells: Cells, y: Array) -> Sequence[NoiseModel]:
    """Scale noise up for a record that is so much noisier that many of its cells seem bad."""
    measured = np.isfinite(y)
    doubted = (measured & (cells.weights < 0.5)).sum(axis=0) > np.maximum(0.1 * measured.sum(0), 2)
    factors = np.ones(y.shape[1])
    for k in np.flatnonzero(doubted):
        errors = (y - cells.predictions)[measured[:, k], k]
        factors[k] = np.median((errors / 0.6745) ** 2) / cells.variances[:, k].min()
    if (factors < 4).all():
        return noises
    return [noise.scaled(np.maximum(factors, 1)) for noise in noises]


def _changes(cells: Cells, y: Array) -> Array:
    """Return a variance for each row before bad cells after which the level did not come back."""
    variances = np.zeros(len(y))
    for k in np.flatnonzero((cells.weights < 0.5).any(axis=0)):
        errors, own, weights = (
            y[:, k] - cells.predictions[:, k],
            cells.variances[:, k],
            cells.weights[:, k],
        )
        rows = np.flatnonzero(np.isfinite(errors))
        edges = np.flatnonzero(np.diff(weights[rows] < 0.5, prepend=False))
        first, after = rows[edges[:-1:2]], rows[edges[1::2]]
        lasting = errors[after] ** 2 > np.maximum(16 * own[first], errors[first] ** 2 / 9)
        first = first[lasting & (after > first + 1) & (first > 0)]
        variances[first - 1] = np.maximum(variances[first - 1], np.minimum(errors[first] ** 2, 1))
    return variances


def _first_level(x: Array) -> Array:
    levels = np.zeros(x.shape[1])
    for k, column in enumerate(x[:1000].T):
        if len(cells := column[np.isfinite(column)][:FIRST_CELLS]):
            middle = cells[np.argsort(np.abs(cells))[(len(cells) - 1) // 2]]
            levels[k] = cells[np.argmax(np.abs(cells - middle) < 3)]
    return levels
