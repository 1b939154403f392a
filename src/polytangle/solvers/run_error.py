"""The error of a program's free runs, as residuals for Gauss-Newton."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from polytangle.base import Array, Indices, Mask, require_memory, row_blocks
from polytangle.program.program import Program
from polytangle.solvers.gauss_newton import Gram, Linearised
from polytangle.solvers.lapack import update_r_factor
from polytangle.solvers.prefilter import Prefilter

KEPT = 2**23  # a Jacobian of up to this many numbers is kept for a step; a larger one is recomputed


class Block(NamedTuple):
    """A stretch of some runs. A run's residuals are its steps' outputs, end to end."""

    runs: slice
    places: Indices  # (runs, residuals): where these lie among all the residuals
    errors: Array  # (runs, residuals)
    jacobian: Array  # (runs, residuals, weights + state)


class Batch(NamedTuple):
    """A few runs of one length. Each array is (runs, steps, channels)."""

    runs: slice
    first: int  # of their residuals, among all
    u: Array
    y: Array
    weights: Array | None


@dataclass(frozen=True, eq=False)
class RunError:
    """Runs minus measurements, over segments of (u, y).

    A segment is (steps, channels), or (runs, steps, channels) for several of one length. The
    parameters are the program's weights. Unless `states` gives them, each run's starting state
    follows, and is fitted too: with many short runs, that is multiple shooting.
    """

    program: Program
    segments: Sequence[tuple[Array, Array]]
    states: Array | None = None
    weights: Sequence[Array] = ()  # for each segment, what multiplies each residual
    prefilter: Prefilter | None = None  # whitens the weighted residuals; it needs `weights`

    def __post_init__(self) -> None:
        p = self.program.n_weights
        require_memory(4 * p**2, f"Gauss-Newton on {p:,} weights", "Use a smaller model.")

    def __call__(self, parameters: Array) -> Array:
        (program, states), errors = self._unpacked(parameters), np.empty(self.size)
        for runs, first, u, y, weights in self._batches:
            steps, own = y.shape[1], errors[first : first + y.size].reshape(y.shape)
            run, _ = program.run(states[runs], u, np.arange(len(y)) * steps, steps)
            np.subtract(run, y, out=own)
            if weights is not None:
                own *= weights
                if self.prefilter:
                    own[:] = self.prefilter(own, weights > 0)
        return errors

    def means(self, parameters: Array) -> Array:
        """The constant that best fits each output's errors. It needs `weights`."""
        weights = np.concatenate([own.reshape(-1, own.shape[-1]) for own in self.weights])
        errors = self(parameters).reshape(weights.shape)
        return (errors * weights).sum(axis=0) / ((weights**2).sum(axis=0) + 1e-300)

    @cached_property
    def size(self) -> int:
        return sum(y.size for _, y in self.segments)

    def linearised(self, parameters: Array) -> Linearised:
        p = self.program.n_weights
        n = self.program.n_state if self.states is None else 0
        runs = (len(parameters) - p) // max(n, 1)
        kept = list(self._blocks(parameters)) if self.size * (p + n) <= KEPT else []

        def pulled(block: Block, cotangent: Array, total: Array) -> None:
            by_run = (cotangent[:, None] @ block.jacobian)[:, 0]
            total[:p] += by_run[:, :p].sum(axis=0)
            total[p:][block.runs.start * n : block.runs.stop * n] += by_run[:, p:].ravel()

        def pullback(cotangent: Array) -> Array:
            total = np.zeros(len(parameters))
            for block in kept or self._blocks(parameters):
                pulled(block, cotangent[block.places], total)
            return total

        shared, local, gradient = (
            np.zeros((p, p)),
            np.zeros((runs, n, p + n)),
            np.zeros(len(parameters)),
        )
        for block in kept or self._blocks(parameters):
            by_weights = block.jacobian.reshape(block.errors.size, -1)[:, :p]
            shared += by_weights.T @ by_weights
            pulled(block, block.errors, gradient)
            if n:  # else there is no group
                local[block.runs] += block.jacobian[..., p:].swapaxes(1, 2) @ block.jacobian
        return Linearised(Gram(shared, local[..., :p], local[..., p:]), gradient, pullback)

    def r_factor(self, parameters: Array) -> Array:
        """Return R from the QR of [Jacobian by the weights, residuals]. Those of parts merge."""
        p, r_factor = self.program.n_weights, None
        for block in self._blocks(parameters):
            joint = np.concatenate([block.jacobian[..., :p], block.errors[..., None]], axis=-1)
            r_factor = update_r_factor(r_factor, joint.reshape(-1, p + 1))
        return np.zeros((p + 1, p + 1)) if r_factor is None else r_factor

    def _blocks(self, parameters: Array) -> Iterator[Block]:
        program, states = self._unpacked(parameters)
        for runs, first, u, y, weights in self._batches:
            places = np.arange(first, first + y.size).reshape(y.shape)
            whiten: list[Callable[[Array, Mask], None]] = []
            for rows, run, dy in program.sensitivities(states[runs], u, self.states is None):
                own, errors = places[:, rows].reshape(len(y), -1), run - y[:, rows]
                if weights is not None:
                    errors *= weights[:, rows]
                    dy *= weights[:, rows, :, None]
                    if self.prefilter:
                        parts = errors[..., None], dy
                        whiten = whiten or [self.prefilter.started(x.shape) for x in parts]
                        for apply, x in zip(whiten, parts, strict=True):
                            apply(x, weights[:, rows] > 0)
                yield Block(runs, own, errors.reshape(own.shape), dy.reshape(*own.shape, -1))

    def _unpacked(self, parameters: Array) -> tuple[Program, Array]:
        """Return the program, and the first state of each run."""
        p, shape = self.program.n_weights, (self._batches[-1].runs.stop, self.program.n_state)
        states = parameters[p:] if self.states is None else self.states
        return self.program.with_weights(parameters[:p]), states.reshape(shape)

    @cached_property
    def _batches(self) -> list[Batch]:
        batches, runs, first = [], slice(0, 0), 0
        width = self.program.n_weights + self.program.n_state
        for k, (u, y) in enumerate(self.segments):
            u, y = (u, y) if y.ndim == 3 else (u[None], y[None])
            for few in row_blocks(len(y), 4 * min(y[0].size, 64) * width):
                runs = slice(runs.stop, runs.stop + few.stop - few.start)
                weights = self.weights[k].reshape(y.shape)[few] if self.weights else None
                batches.append(Batch(runs, first, u[few], y[few], weights))
                first += y[few].size
        return batches
