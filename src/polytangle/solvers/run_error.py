"""The error of a program's free runs, as residuals for Gauss-Newton."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from polytangle.base import Array, require_memory, row_blocks
from polytangle.program.program import Program
from polytangle.solvers.gauss_newton import Gram
from polytangle.solvers.lapack import update_triangle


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

    def __call__(self, parameters: Array) -> Array:
        errors = []
        for program, states, u, y in self._batches(parameters):
            runs, steps, _ = y.shape
            errors.append((program.run(states, u, steps * np.arange(runs), steps)[0] - y).ravel())
        return np.concatenate(errors)

    def normal_equations(self, parameters: Array) -> tuple[Gram, Array]:
        p = self.program.n_weights
        n = self.program.n_state if self.states is None else 0
        require_memory(4 * p**2, f"Gauss-Newton on {p:,} weights", "Use a smaller model.")
        shared, gradient, local, slopes = np.zeros((p, p)), np.zeros(p), [], []
        for program, states, u, y in self._batches(parameters):
            local.append(np.zeros((len(y), n, p + n)))
            slopes.append(np.zeros((len(y), 1, n)))
            for rows, run, dy in program.sensitivities(states, u):
                error = (run - y[:, rows]).reshape(len(y), 1, -1)
                dy = dy.reshape(len(y), -1, dy.shape[-1])[:, :, : p + n]
                by_weights, by_state = dy.reshape(-1, p + n)[:, :p], dy[:, :, p:]
                shared += by_weights.T @ by_weights
                gradient += error.ravel() @ by_weights
                local[-1] += by_state.swapaxes(1, 2) @ dy
                slopes[-1] += error @ by_state
        gram = Gram(shared, *np.split(np.concatenate(local), [p], axis=2))
        return gram, np.append(gradient, np.concatenate(slopes))

    def triangle(self, parameters: Array) -> Array:
        """Return R from the QR of [Jacobian by the weights, residuals]. Those of parts merge."""
        p = self.program.n_weights
        require_memory(4 * p**2, f"Gauss-Newton on {p:,} weights", "Use a smaller model.")
        triangle = np.zeros((p + 1, p + 1), order="F")
        for program, states, u, y in self._batches(parameters):
            for rows, run, dy in program.sensitivities(states, u):
                joint = np.concatenate([dy[..., :p], (run - y[:, rows])[..., None]], axis=-1)
                triangle = update_triangle(triangle, joint.reshape(-1, p + 1))
        return triangle

    def pullback(self, parameters: Array, cotangent: Array) -> Array:
        gradient, slopes = np.zeros(self.program.n_weights), []
        for program, states, u, y in self._batches(parameters):
            by_weights, by_states = program.pullback(states, u, cotangent[: y.size])
            gradient, cotangent = gradient + by_weights, cotangent[y.size :]
            slopes.append(by_states)
        return np.append(gradient, np.concatenate(slopes))[: len(parameters)]

    def held_out_errors(self, parameters: Array, ridge: Array, parts: int = 12) -> Array:
        """Estimate the RMS error on each of `parts` stretches, had the fit left it out.

        Near a minimum of |r|^2 + sum(ridge * weights^2), one Newton step takes a stretch out.
        A stretch in which a run begins may still choose that run's starting state.
        """
        p, size = self.program.n_weights, sum(y.size for _, y in self.segments)
        grams, seen = np.zeros((parts, p + 1, p + 1)), 0
        for program, states, u, y in self._batches(parameters):
            for rows, run, dy in program.sensitivities(states, u):
                joint = np.concatenate([dy[..., :p], (run - y[:, rows])[..., None]], axis=-1)
                position = seen + np.arange(y.size).reshape(y.shape)[:, rows]
                part = position * parts // size
                if rows.start == 0:
                    early = part == part[:, :1, :1]
                    joint = _without(dy[..., p:] * early[..., None], joint)
                for k in np.unique(part):
                    block = joint[part == k]
                    grams[k] += block.T @ block
            seen += y.size
        total = grams.sum(axis=0)[:p, :p] + np.diag(ridge)
        np.fill_diagonal(total, total.diagonal() * (1 + 1e-10) + 1e-100)
        moves = [np.append(np.linalg.solve(total - g[:p, :p], g[:p, p]), 1) for g in grams]
        squares = np.abs([move @ g @ move for move, g in zip(moves, grams, strict=True)])
        return np.sqrt(squares * parts / size)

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
    a, b = (x.reshape(len(x), -1, x.shape[-1]) for x in (columns, joint))
    gram = a.swapaxes(1, 2) @ a + 1e-8 * np.eye(a.shape[-1])
    return (b - a @ np.linalg.solve(gram, a.swapaxes(1, 2) @ b)).reshape(joint.shape)
