"""Fixed-step integrators, as array code that traces to a program."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from polytangle.base import Array

Derivative = Callable[[Array, float], Array]  # at a fraction of the way to the next row
DIFFERENCE = 1e-3  # for the Jacobian. The method's order does not depend on its accuracy.


@dataclass(frozen=True, eq=False)
class Integrator:
    """An explicit Runge-Kutta method or, for stiff equations, a linearly implicit one."""

    tableau: Array  # the weights of each stage, then of the result
    substeps: int
    implicit: int = 0  # if not 0, the order of the implicit method, which needs no tableau

    def advance(
        self,
        derivative: Derivative,
        state: Array,
        length: Array | None,
        bounds: Array | None = None,
    ) -> Array:
        """Integrate to the next row, which is a (runs, 1) `length` away, or else 1."""
        method = self._extrapolated_euler if self.implicit else self._runge_kutta
        for k in range(self.substeps):
            state = method(derivative, state, length, k / self.substeps)
            state = state if bounds is None else state.clip(*bounds)
        return state

    def _runge_kutta(
        self, derivative: Derivative, state: Array, length: Array | None, at: float
    ) -> Array:
        stages = [derivative(state, at)]
        for weights in self.tableau[1:] / self.substeps:
            change = (weights[None, : len(stages)] @ np.stack(stages, axis=1))[:, 0]
            point = state + (change if length is None else change * length)
            if len(stages) < len(weights):
                stages.append(derivative(point, at + weights.sum()))
        return point

    def _extrapolated_euler(
        self, derivative: Derivative, state: Array, length: Array | None, at: float
    ) -> Array:
        """Take 1, 2, ... linearly implicit Euler steps, and extrapolate to a step of no length."""
        eye, first = np.eye(state.shape[1]), derivative(state, at)
        columns = [derivative(state + d, at) - derivative(state - d, at) for d in DIFFERENCE * eye]
        jacobian = np.stack(columns, axis=2) / (2 * DIFFERENCE)
        length = state[:, :1] ** 0 if length is None else length
        counts, result = np.arange(1, self.implicit + 1), state
        for count in counts:
            share, change = 1 / (count * self.substeps), 0 * state
            step = share * length[:, :, None]
            solver = step * _inverse(eye - step * jacobian)
            for k in range(count):
                rate = derivative(state + change, at + k * share) if k else first
                change = change + (solver @ rate[:, :, None])[:, :, 0]
            result = result + np.prod(count / (count - counts[counts != count])) * change
        return result


def _inverse(matrices: Array) -> Array:
    """Invert (runs, n, n) matrices by Gauss-Jordan elimination. A program cannot pivot."""
    n = matrices.shape[1]
    both = np.concatenate([matrices, np.eye(n) + 0 * matrices], axis=2)
    for k in range(n):
        pivot = both[:, k] / both[:, k, k : k + 1]
        rows = [pivot if j == k else both[:, j] - both[:, j, k : k + 1] * pivot for j in range(n)]
        both = np.stack(rows, axis=1)
    return both[:, :, n:]
