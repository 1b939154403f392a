"""Keep a state-space model bounded while it is trained.

Its polynomial sees squashed variables, so a bounded input gives a bounded state if the linear part
is stable. A limit cycle or a second equilibrium is left to the polynomial.
"""

from dataclasses import dataclass

import numpy as np

from polytangle.base import Array
from polytangle.models.state_space import StateSpace
from polytangle.solvers.gauss_newton import Linearised, Residuals


@dataclass(frozen=True, eq=False)
class Stabilised:
    """Residuals, and one more for each pole of the linear part: its distance outside the circle."""

    residuals: Residuals  # whose parameters begin with the model's matrix M
    model: StateSpace
    weight: float

    def __call__(self, parameters: Array) -> Array:
        excess = np.sort(np.abs(np.linalg.eigvals(self._transition(parameters))) - 1).clip(0)
        return np.append(self.residuals(parameters), self.weight * excess)

    def linearised(self, parameters: Array) -> Linearised:
        gram, gradient, pullback = self.residuals.linearised(parameters)
        poles, right = np.linalg.eig(self._transition(parameters))
        k, n = sum(self.model.summed), self.model.n_state
        outside = [i for i in np.argsort(np.abs(poles)) if abs(poles[i]) > 1]
        slopes = np.zeros((len(outside), *self.model.weights[0].shape))
        for slope, i in zip(slopes, outside, strict=True):
            left = np.linalg.pinv(right)[i] * self.model.rate[k:] * abs(poles[i]) / poles[i]
            slope[k:n, k:n] = self.weight * np.outer(left, right[:, i]).real
        size = self.model.weights[0].size
        J = slopes.reshape(-1, size)
        gram.shared[:size, :size] += J.T @ J
        gradient[:size] += J.T @ (self.weight * (np.abs(poles[outside]) - 1))

        def pulled(cotangent: Array) -> Array:
            total = pullback(cotangent[: len(cotangent) - len(poles)])
            total[:size] += J.T @ cotangent[len(cotangent) - len(J) :]
            return total

        return Linearised(gram, gradient, pulled)

    def _transition(self, parameters: Array) -> Array:
        """The linear part's matrix A, without the integrators that were asked for."""
        k, n, shape = sum(self.model.summed), self.model.n_state, self.model.weights[0].shape
        M = np.nan_to_num(parameters[: shape[0] * shape[1]]).reshape(shape).clip(-1e50, 1e50)
        return np.eye(n - k) + self.model.rate[k:, None] * M[k:n, k:n]
