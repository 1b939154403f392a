"""What a fit knows of its own errors: where a run should start, and how far it may stray."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import count, islice
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from polytangle.base import Array, Indices, row_blocks
from polytangle.data.series import Series
from polytangle.models.disturbed import Disturbed, Noisy
from polytangle.models.dynamics import Dynamics
from polytangle.models.noise import NoiseModel
from polytangle.models.tracking import Track, Tracks, disturbed, noise_for, settled_after, suited
from polytangle.program.program import Program
from polytangle.program.trace import trace

Normal = Callable[[int], Array]  # returns this many further columns of numbers, a row for each path


@dataclass(frozen=True, eq=False)
class Uncertainty:
    """All of it concerns standardised channels. See `noise_for` for the tuples of noise."""

    noise: tuple[NoiseModel, ...]  # of the tracker and the smoother
    run_noise: tuple[NoiseModel, ...]  # with no offsets, since a run is the printed equation
    memory: int  # the rows of history that are filtered before a run
    filtered: bool = False  # whether runs start from the filter even after clean rows
    weight_errors: tuple[Array, ...] = ()  # (draws, weights), for each member

    def check(self, model: Dynamics) -> None:
        """Raise a ValueError unless this could belong to `model`."""
        members = [member for member, _ in disturbed(model)]
        sizes = [errors.shape[1] for errors in self.weight_errors]
        if sizes not in ([], [member.plain.n_weights for member in members]):
            raise ValueError("the weights' errors do not fit the weights")
        if self.memory not in range(1, 10**7) or not (self.noise and self.run_noise):
            raise ValueError("it has no rows or no noise to filter with")
        for noise in self.noise + self.run_noise:
            noise.check(members[0].plain.n_outputs)

    def followed(self, model: Dynamics, past: Series) -> tuple[Tracks, Array]:
        """Filter the rows before a run. Also return their outputs, with bad cells replaced."""
        tracks = Tracks.of(model, self.run_noise, past)
        cells = tracks.run(past.y, past.u)
        if (cells.weights > 0.5).all():
            return tracks, past.y
        tracks = Tracks.of(model, suited(self.run_noise, cells, past.y), past)
        smoothed, cells = tracks.smooth(past.y, past.u)
        return tracks, np.where(cells.weights > 0.5, past.y, smoothed)

    def along(self, model: Dynamics, series: Series, times: Indices) -> Iterator[Tracks]:
        """Yield the filter as it stands before each of `times`, which had best be rising."""
        tracks, row = None, 0
        for time in times:
            first = time - min(series.age[time], self.memory)
            if tracks is None or not first < row <= time:
                past = Series.of(series.y[first:time], series.u[first:time])
                tracks, row = Tracks.of(model, self.run_noise, past), first
            for track in tracks.tracks:
                track.run(series.y[row:time], series.u[row:time])
            row = time
            yield tracks

    def prefers_filter(self, model: Dynamics, rows: Indices | int) -> NDArray[np.bool_]:
        """Tell whether a run starts from the filter after this many rows."""
        return np.logical_and(self.filtered, rows >= settled_after(model))

    def paths(
        self, tracks: Tracks, state: Array, u: Array, size: int, normal: Callable[[], Normal]
    ) -> Iterator[tuple[slice, Array]]:
        """Yield (paths, rows, outputs) blocks of random runs, before any measurement noise.

        Each member takes the same numbers, from a source that `normal` makes anew.
        """
        width = size * (u.shape[1] + max(len(track.model.driven) for track in tracks.tracks) + 8)
        blocks = list(row_blocks(len(u), width * len(tracks.tracks)))
        errors = self.weight_errors or [None] * len(tracks.tracks)
        members = zip(tracks.tracks, tracks.columns, errors, strict=True)
        runs = []
        for track, columns, own in members:
            programs = _programs(track.model, noise_for(track.model, self.run_noise), own)
            runs.append(_runs(programs, track, state[columns], u, blocks, normal()))
        for rows, *parts in zip(blocks, *runs, strict=True):
            yield rows, tracks.median(parts)

    def measurement(self, y: Array) -> Array:
        """Return the variance of the measurements at these levels."""
        return np.mean([n.measurement * n.scales(y) ** 2 for n in self.run_noise], axis=0)

    def spread(self, tracks: Tracks, state: Array, u: Array, run: Array, size: int) -> Array:
        """Return the RMS distance of the measurements from `run`, judged by `size` random runs."""
        variances = self.measurement(run)
        for rows, paths in self.paths(tracks, state, u, size, lambda: _orthogonal(size)):
            squares = np.nan_to_num(paths - run[rows], nan=np.inf).clip(-1e100, 1e100) ** 2
            usual = np.partition(squares, size * 7 // 8, axis=0)[size * 7 // 8]
            variances[rows] += np.minimum(squares, 25 * usual).mean(axis=0)  # some may diverge
        return np.sqrt(variances)


_NOISY: WeakKeyDictionary[Disturbed, dict[NoiseModel, Program]] = WeakKeyDictionary()


def _programs(model: Disturbed, noise: NoiseModel, errors: Array | None) -> list[Program]:
    """Return the member's step with noise as inputs, for each draw of its weights."""
    traced = _NOISY.setdefault(model, {})
    if noise not in traced:
        traced[noise] = trace(Noisy.of(model, noise))
    program = traced[noise]
    if errors is None or not len(errors):
        return [program]
    return [program.with_weights(program.weights + error) for error in (*errors, *-errors)]


def _runs(
    programs: Sequence[Program],
    track: Track,
    state: Array,
    u: Array,
    blocks: Sequence[slice],
    normal: Normal,
) -> Iterator[Array]:
    """Share the paths among the programs, and run them through each block of rows in turn."""
    states = state + track.draws(normal(track.model.table.size))
    size, shocks = len(states), programs[0].n_inputs - u.shape[1]
    for rows in blocks:
        steps = len(u[rows])
        inputs = np.empty((size, steps, programs[0].n_inputs))
        inputs[..., : u.shape[1]] = u[rows]
        inputs[..., u.shape[1] :] = normal(steps * shocks).reshape(size, steps, shocks)
        y = np.empty((size, steps, programs[0].n_outputs))
        for first, program in enumerate(programs[:size]):
            own: Indices = np.arange(first, size, len(programs))
            y[own], states[own] = program.run(states[own], inputs, own * steps, steps)
        yield y


def _orthogonal(size: int) -> Normal:
    """Return a source whose columns are orthogonal, `size` at a time.

    A linear model's variance then has no sampling error for as many steps as that covers.
    """
    rng = np.random.default_rng(0)
    batches = (_basis(size) * rng.choice([-1, 1], (size, 1)) for _ in count())
    left = np.empty((size, 0))

    def normal(columns: int) -> Array:
        nonlocal left
        needed = -((left.shape[1] - columns) // size)
        taken, left = np.hsplit(np.hstack([left, *islice(batches, max(needed, 0))]), [columns])
        return taken

    return normal


@cache
def _basis(size: int) -> Array:
    return np.linalg.qr(np.random.default_rng(0).normal(size=(size, size)))[0] * size**0.5
