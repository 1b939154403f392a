"""Bayesian regression under a product prior, which is tuned by the evidence (marginal likelihood).

The coefficient of a product of Legendre polynomials has the product of their variances. That of
degree j > 0 in one variable is exp(a + b (j - 1) + c (j - 1)(j - 2) / 10 + e [j is even]) times the
constant's, and each variable has its own a, b, c and e.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import cho_solve, cholesky
from scipy.optimize import minimize

from polytangle.base import Array, Rows
from polytangle.networks.kernel import ProductKernel
from polytangle.solvers.lapack import pivoted_cholesky
from polytangle.solvers.least_squares import RidgePath
from polytangle.spaces.bases import basis

START = np.array([-2.0, -1.5, 0.0, 0.0])  # a, b, c and e
SPREAD = np.array([4.0, 1.0, 0.5, 1.0])  # their prior deviations
POOLED = np.array([1.0, 1.0, 0.0, 0.0])  # a and b vary about their means, and c and e about 0
STEP = np.array([1.0, 0.5, 0.3, 1.0])  # changes of them that matter about equally
LOG_NOISE = (-28.0, 5.0)  # below this range, rounding makes the covariance indefinite
NEGLIGIBLE = 1e-6  # a variance this far below the noise's cannot be told from 0


@dataclass(frozen=True, eq=False)
class ProductPrior:
    """A prior of mean variance 1 on [-1, 1], and the noise of a row of weight 1 on that scale."""

    parameters: Array  # (variables, 4): a, b, c and e
    order: int
    noise: float  # a variance
    loss: float = np.inf  # minus the log of its evidence, once it is tuned

    @classmethod
    def initial(cls, n_variables: int, order: int, noise: float = 1e-2) -> "ProductPrior":
        """A smooth prior. With many variables it is nearly additive, or no rows would be alike."""
        parameters = np.tile(START, (n_variables, 1))
        parameters[:, 0] -= np.log(max(n_variables / 8, 1))
        return cls(parameters, order, noise)

    @property
    def variances(self) -> Array:
        """(variables, order + 1), and each row sums to 1."""
        logs = np.pad(self.parameters @ _design(self.order), ((0, 0), (1, 0)))
        variances = np.exp(logs - logs.max(axis=1, keepdims=True))
        return variances / variances.sum(axis=1, keepdims=True)


def _design(order: int) -> Array:
    """The (4, order) factors of a, b, c and e in the log variance of each degree from 1."""
    j = np.arange(1, order + 1)
    return np.array([j**0, j - 1, (j - 1) * (j - 2) / 10, 1 - j % 2])


def maximise_evidence(
    start: ProductPrior, x: Array, y: Array, weights: Array, steps: int = 60
) -> ProductPrior:
    """Tune a prior to (rows,) values `y` of mean 0, whose noise is inversely as their `weights`.

    Each step of L-BFGS costs O(rows^2 (rows + variables * order)).
    """
    values = np.ascontiguousarray(basis("legendre", x.T, start.order).transpose(1, 2, 0))

    def prior_at(point: Array) -> ProductPrior:
        return ProductPrior(point[:-1].reshape(-1, 4) * STEP, start.order, np.exp(point[-1]))

    def objective(point: Array) -> tuple[float, Array]:
        prior = prior_at(point)
        loss, by_parameters, by_noise = negative_log_evidence(prior, values, y, weights)
        z = (prior.parameters - POOLED * prior.parameters.mean(axis=0)) / SPREAD
        return loss + (z**2).sum() / 2, np.append((by_parameters + z / SPREAD) * STEP, by_noise)

    point = np.append(start.parameters / STEP, np.log(start.noise))
    bounds = [(-40.0, 12.0)] * start.parameters.size + [LOG_NOISE]
    options = {"maxiter": steps, "ftol": 1e-5, "maxcor": 30}
    found = minimize(objective, point, jac=True, bounds=bounds, options=options)
    return replace(prior_at(found.x), loss=found.fun)


def negative_log_evidence(
    prior: ProductPrior, values: Array, y: Array, weights: Array
) -> tuple[float, Array, float]:
    """Return it at the likeliest overall scale, and its gradient by the parameters and log noise.

    `values` holds the (variables, rows, degrees) Legendre polynomials.
    """
    variances, rows = prior.variances, len(y)
    factors = (values * variances[:, None]) @ values.swapaxes(1, 2)  # (variables, rows, rows)
    kernel = factors.prod(axis=0)
    noise = prior.noise / weights**2
    rounding = rows * np.finfo(float).eps * kernel.diagonal()
    root = cholesky(kernel + np.diag(noise + rounding), check_finite=False)
    inverse = cho_solve((root, False), np.eye(rows), check_finite=False)
    solved = cho_solve((root, False), y, check_finite=False)
    misfit = y @ solved + 1e-100
    by_kernel = (inverse - rows / misfit * np.outer(solved, solved)) / 2
    by_factors = np.divide(by_kernel * kernel, factors, out=factors, where=factors != 0)
    by_logs = ((by_factors @ values) * values).sum(axis=1) * variances
    by_logs -= variances * by_logs.sum(axis=1, keepdims=True)  # since they are normalised
    loss = rows / 2 * np.log(misfit) + np.log(root.diagonal()).sum()
    return loss, by_logs[:, 1:] @ _design(prior.order).T, by_kernel.diagonal() @ noise


def posterior_mean(
    prior: ProductPrior, x: Rows, y: Rows, weights: Rows, most: int
) -> ProductKernel:
    """Fit (rows, 1) values `y`. The centres are up to `most` rows: those that the noise resolves.

    With more rows than that it is the subset-of-regressors approximation, in time linear in them.
    """
    floor = prior.noise / len(x)
    centres = x[np.linspace(0, len(x) - 1, min(len(x), 2 * most)).astype(int)]
    variances = np.where(prior.variances > NEGLIGIBLE * floor, prior.variances, 0.0)
    variances[:, 0] = prior.variances[:, 0]
    variances = variances[:, : np.flatnonzero(variances.any(axis=0)).max(initial=1) + 1]
    gram = ProductKernel(variances, centres).features(centres)
    tolerance = max(min(floor, gram.max()) / 10, 1e-15 * gram.max())
    pivots, norm = pivoted_cholesky(gram, tolerance, most)
    kernel = ProductKernel(variances, centres[pivots])
    path = RidgePath(kernel.features, x, y, norm, weights=weights)
    return replace(kernel, weights=(path.solve(np.sqrt(floor)),), noise=prior.noise)


def through_logarithm(
    start: ProductPrior, x: Array, y: Array, weights: Array, floor: float
) -> tuple[ProductPrior, Callable[[Array], Array]]:
    """Fit log |y - floor|, in which a product is a sum. Return its prior, and the function for y.

    The noise stays additive in y, and the prior's loss is that of y itself.
    """
    logs = np.log(np.abs(y - floor))
    weights = weights * np.exp(logs - logs.mean())
    mean = np.average(logs, weights=weights**2)
    prior = maximise_evidence(start, x, logs - mean, weights)
    kernel = posterior_mean(prior, x, (logs - mean)[:, None], weights, len(x))

    def function(x: Array) -> Array:
        return floor + np.sign(y[0] - floor) * np.exp(np.minimum(mean + kernel(x), logs.max() + 2))

    return replace(prior, loss=prior.loss + logs.sum()), function
