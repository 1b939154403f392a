"""Move the weights of a fitted model by Gauss-Newton on runs that start from measurements."""

import numpy as np

from polytangle.base import Array, Indices
from polytangle.data.series import Series
from polytangle.models.dynamics import Dynamics
from polytangle.networks.canonical import svd
from polytangle.program.trace import trace
from polytangle.solvers.run_error import RunError

PENALTIES = 10.0 ** np.arange(0, -23, -1)  # relative to the largest curvature


def tiles(series: Series, warmup: int, steps: int) -> Indices:
    """Where runs of this length start, if they follow each other after each record's warm-up."""
    since = series.age - warmup
    return np.flatnonzero((since >= 0) & (since % steps == steps - 1)) + 1 - steps


def run_error(model: Dynamics, series: Series, starts: Indices, steps: int) -> RunError:
    rows = starts[:, None] + np.arange(steps)
    return RunError(trace(model), [(series.u[rows], series.y[rows])], model.start(series, starts))


def steady_steps(model: Dynamics) -> int:
    """The longest run to train on. With no input to hold it, a run soon strays."""
    return 50 if model.n_inputs else 5


def proposals(triangle: Array, weights: Array, origin: Array) -> Array:
    """Take a step from `weights` for each penalty on the distance from `origin`.

    `triangle` is that of `RunError`, at `weights`.
    """
    jacobian, errors = np.nan_to_num(triangle[:-1, :-1]), np.nan_to_num(triangle[:-1, -1])
    left, values, right = svd(jacobian)
    pull = values * ((jacobian @ (weights - origin) - errors) @ left)
    return origin + pull / (values**2 + PENALTIES[:, None] * values[0] ** 2 + 1e-300) @ right


@np.errstate(over="ignore", invalid="ignore")  # a proposal may diverge; it then loses
def mean_squares(runs: RunError, candidates: Array) -> Array:
    squares = np.array([np.mean(runs(weights) ** 2) for weights in candidates])
    return np.nan_to_num(squares, nan=np.inf)
