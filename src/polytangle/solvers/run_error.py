"""The error of a program's free runs, as residuals for Gauss-Newton."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import NamedTuple

import numpy as np

from polytangle.base import Array, Indices, require_memory, row_blocks
from polytangle.program.program import Program
from polytangle.solvers.gauss_newton import Gram, Linearised
from polytangle.solvers.lapack import update_r_factor

KEPT = 2**23  # a Jacobian of up to this many numbers is kept for a step; a larger one is recomputed


class Block(NamedTuple):
    """A stretch of some runs. A run's residuals are its steps' outputs, end to end."""

    runs: slice
    begins: bool  # whether the runs begin here
    places: Indices  # (runs, residuals): where these lie among all the residuals
    errors: Array  # (runs, residuals)
    slopes: Array  # (runs, residuals, weights + state)

    def joint(self, n_weights: int) -> Array:
        """The slopes by the weights, with the errors as a last column."""
        return np.concatenate([self.slopes[..., :n_weights], self.errors[..., None]], axis=-1)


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

    def __post_init__(self) -> None:
        p = self.program.n_weights
        require_memory(4 * p**2, f"Gauss-Newton on {p:,} weights", "Use a smaller model.")

    def __call__(self, parameters: Array) -> Array:
        errors = []
        for program, states, u, y in self._batches(parameters):
            runs, steps, _ = y.shape
            errors.append((program.run(states, u, steps * np.arange(runs), steps)[0] - y).ravel())
        return np.concatenate(errors)

    @cached_property
    def size(self) -> int:
        return sum(y.size for _, y in self.segments)

    def linearised(self, parameters: Array) -> Linearised:
        p = self.program.n_weights
        n = self.program.n_state if self.states is None else 0
        runs = (len(parameters) - p) // max(n, 1)
        kept = list(self._blocks(parameters)) if self.size * (p + n) <= KEPT else []

        def pulled(block: Block, cotangent: Array, total: Array) -> None:
            by_run = (cotangent[:, None] @ block.slopes)[:, 0]
            total[:p] += by_run[:, :p].sum(axis=0)
            total[p:][block.runs.start * n : block.runs.stop * n] += by_run[:, p:].ravel()

        def pullback(cotangent: Array) -> Array:
            total = np.zeros_like(parameters)
            for block in kept or self._blocks(parameters):
                pulled(block, cotangent[block.places], total)
            return total

        shared, local, gradient = (
            np.zeros((p, p)),
            np.zeros((runs, n, p + n)),
            np.zeros_like(parameters),
        )
        for block in kept or self._blocks(parameters):
            by_weights = block.slopes.reshape(block.errors.size, -1)[:, :p]
            shared += by_weights.T @ by_weights
            pulled(block, block.errors, gradient)
            if n:  # else there is no group
                local[block.runs] += block.slopes[..., p:].swapaxes(1, 2) @ block.slopes
        return Linearised(Gram(shared, local[..., :p], local[..., p:]), gradient, pullback)

    def triangle(self, parameters: Array) -> Array:
        """Return R from the QR of [Jacobian by the weights, residuals]. Those of parts merge."""
        p = self.program.n_weights
        blocks = (block.joint(p).reshape(-1, p + 1) for block in self._blocks(parameters))
        return reduce(update_r_factor, blocks, update_r_factor(None, next(blocks)))

    def held_out_errors(self, parameters: Array, ridge: Array, parts: int = 12) -> Array:
        """Estimate the RMS error on each of `parts` stretches, had the fit left it out.

        Near a minimum of |r|^2 + sum(ridge * weights^2), one Newton step takes a stretch out.
        A stretch in which a run begins may still choose that run's starting state.
        """
        p = self.program.n_weights
        grams = np.zeros((parts, p + 1, p + 1))
        for block in self._blocks(parameters):
            joint, part = block.joint(p), block.places * parts // self.size
            if block.begins:
                joint = _without(block.slopes[..., p:] * (part == part[:, :1])[..., None], joint)
            for k in np.unique(part):
                rows = joint[part == k]
                grams[k] += rows.T @ rows
        total = grams.sum(axis=0)[:p, :p] + np.diag(ridge)
        np.fill_diagonal(total, total.diagonal() * (1 + 1e-10) + 1e-100)
        moves = [np.append(np.linalg.solve(total - g[:p, :p], g[:p, p]), 1) for g in grams]
        squares = np.abs([move @ g @ move for move, g in zip(moves, grams, strict=True)])
        return np.sqrt(squares * parts / self.size)

    def _blocks(self, parameters: Array) -> Iterator[Block]:
        runs, seen = slice(0, 0), 0
        for program, states, u, y in self._batches(parameters):
            runs = slice(runs.stop, runs.stop + len(y))
            places = np.arange(seen, seen := seen + y.size).reshape(y.shape)
            for rows, run, dy in program.sensitivities(states, u, self.states is None):
                own, errors = places[:, rows].reshape(len(y), -1), run - y[:, rows]
                yield Block(
                    runs,
                    rows.start == 0,
                    own,
                    errors.reshape(own.shape),
                    dy.reshape(*own.shape, -1),
                )

    def _batches(self, parameters: Array) -> Iterator[tuple[Program, Array, Array, Array]]:
        """Yield (program, states, u, y) for a few runs at a time."""
        p, n = self.program.n_weights, self.program.n_state
        program = self.program.with_weights(parameters[:p])
        states = parameters[p:] if self.states is None else np.ravel(self.states)
        for u, y in self.segments:
            u, y = (u, y) if y.ndim == 3 else (u[None], y[None])
            for runs in row_blocks(len(y), 4 * min(y[0].size, 64) * (p + n)):
                count = runs.stop - runs.start
                yield program, states[: count * n].reshape(count, n), u[runs], y[runs]
                states = states[count * n :]


def _without(columns: Array, joint: Array) -> Array:
    """Remove from each run of `joint` what the same run of `columns` explains."""
    across = columns.swapaxes(1, 2)
    gram = across @ columns + 1e-8 * np.eye(columns.shape[-1])
    return joint - columns @ np.linalg.solve(gram, across @ joint)
