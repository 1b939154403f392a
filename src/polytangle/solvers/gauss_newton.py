"""Levenberg-Marquardt with geodesic acceleration, for any sum of squares."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np
from scipy.linalg.lapack import dpotrs

from polytangle.base import Array

PROBE = 0.1  # the fraction of a step at which the residuals' curvature is measured


class Gram(NamedTuple):
    """J'J for shared parameters followed by small groups that do not touch one another."""

    shared: Array  # (p, p)
    cross: Array  # (groups, n, p)
    local: Array  # (groups, n, n)

    def diagonal(self) -> Array:
        return np.append(self.shared.diagonal(), self.local.diagonal(axis1=1, axis2=2))

    def solver(self, extra: Array) -> Callable[[Array], Array]:
        """Factor J'J + diag(extra) by eliminating the groups, at a cost linear in their number."""
        groups, n, p = self.cross.shape
        inverse = np.linalg.inv(self.local + extra[p:].reshape(groups, n, 1) * np.eye(n))
        cross, gain = (x.reshape(groups * n, p) for x in (self.cross, inverse @ self.cross))
        reduced = -cross.T @ gain
        reduced += self.shared
        reduced.flat[:: p + 1] += extra[:p]
        factor = np.linalg.cholesky(reduced).T

        def solve(b: Array) -> Array:
            shared = dpotrs(factor, b[:p] - b[p:] @ gain)[0] if p else b[:0]
            local = (inverse @ b[p:].reshape(groups, n, 1)).ravel() - gain @ shared
            return np.concatenate([shared, local])

        return solve


class Linearised(NamedTuple):
    """What a step needs of the Jacobian J of residuals r."""

    gram: Gram
    gradient: Array  # J'r
    pullback: Callable[[Array], Array]  # multiplies by J'


class Residuals(Protocol):
    """A vector of residuals, as a function of the parameters."""

    def __call__(self, parameters: Array) -> Array: ...

    def linearised(self, parameters: Array) -> Linearised: ...


class Solution(NamedTuple):
    parameters: Array
    mse: float  # the mean squared residual, without the penalty
    steps: int


@np.errstate(over="ignore", invalid="ignore")  # a trial step may diverge; it is then rejected
def minimise(
    residuals: Residuals,
    start: Array,
    steps: int,
    penalty: Array | float = 0.0,
    tolerance: float = 1e-4,
    max_noise: float = 0.01,
    patience: int = 3,
    damping: float = 1e-3,
    centre: Array | float = 0.0,
) -> Solution:
    """Minimise |r|^2 + noise * sum(penalty * (parameters - centre)^2), in at most `steps` steps.

    `penalty` is thus the precision of a prior, and the noise variance is the current mean squared
    residual, up to `max_noise`. Stops after `patience` steps in a row that gain less than
    `tolerance`. `damping` is that of the first step.
    """
    point, r = start, residuals(start)
    penalty = np.broadcast_to(penalty, point.shape)
    slow, step = 0, 0
    while step < steps and slow < patience and np.isfinite(r @ r):
        step += 1
        ridge = penalty * min(float(r @ r) / len(r), max_noise)
        here = residuals.linearised(point)
        here = here._replace(gradient=here.gradient + ridge * (point - centre))
        cost = r @ r + ridge @ (point - centre) ** 2
        curvature = here.gram.diagonal() + ridge
        ranked = np.sort(curvature)
        scale = curvature + 1e-3 * ranked[len(ranked) // 2] + 1e-12 * ranked[-1]
        while damping < 1e8:
            extra = ridge + damping * scale
            move, promise = _move(residuals, point, r, here, extra)
            trial = residuals(point + move)
            gain = cost - trial @ trial - ridge @ (point + move - centre) ** 2
            if gain > 0:
                break
            damping *= 5
        else:
            break
        point, r = point + move, trial
        del here  # its Jacobian makes room for the next
        damping = max(
            damping * (0.2 if gain > 0.8 * promise else 0.6 if gain > promise / 3 else 2), 1e-15
        )
        slow = slow + 1 if gain < tolerance * cost else 0
    return Solution(point, float(r @ r / len(r)), step)


def _move(
    residuals: Residuals, point: Array, r: Array, here: Linearised, extra: Array
) -> tuple[Array, float]:
    """Solve for a step, and bend it along the valley. Also return the gain that it promises."""
    gram, gradient, pullback = here
    try:
        solve = gram.solver(extra)
    except np.linalg.LinAlgError:
        return np.zeros_like(point), 0.0
    velocity = -solve(gradient)
    # J' times the residuals' second derivative along the step, using J'J v = -gradient - extra v.
    slope = pullback(residuals(point + PROBE * velocity) - r) / PROBE
    correction = -solve(slope + gradient + extra * velocity) / PROBE
    small = correction @ correction < 0.5 * velocity @ velocity
    return velocity + correction if small else velocity, float(-gradient @ velocity)
