"""Move the weights of a fitted model by Gauss-Newton on runs that start from measurements."""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

import numpy as np

from polytangle.base import Array, Indices
from polytangle.data.holes import Filled, best_starts, complete_rows, intact_rows
from polytangle.data.sampling import spread
from polytangle.data.series import Series
from polytangle.identification.protocol import TrainingSet
from polytangle.models.dynamics import Dynamics
from polytangle.networks.canonical import svd
from polytangle.program.trace import trace
from polytangle.program.weights import weights_of, with_weights
from polytangle.solvers.gauss_newton import minimise
from polytangle.solvers.run_error import RunError

PENALTIES = 10.0 ** np.arange(0, -23, -1)  # relative to the largest curvature
ROUNDS = 10

Model = TypeVar("Model", bound=Dynamics)


def tiles(series: Series, warmup: int, steps: int) -> Indices:
    """Where runs of this length start, if they follow each other after each record's warm-up."""
    since = series.age - warmup
    starts = np.flatnonzero((since >= 0) & (since % steps == steps - 1)) + 1 - steps
    return best_starts(starts, intact_rows(complete_rows(series), series.age), warmup)


def run_error(
    model: Dynamics, series: Series, starts: Indices, steps: int, weights: Array | None = None
) -> RunError:
    """The series may have holes, unless `weights` are given."""
    if weights is None:
        series, targets = Filled.of(series)
        weights = None if targets.all() else targets.astype(float)
    rows = starts[:, None] + np.arange(steps)
    segments, states = [(series.u[rows], series.y[rows])], model.start(series, starts)
    return RunError(trace(model), segments, states, [] if weights is None else [weights[rows]])


def steady_steps(model: Dynamics) -> int:
    """The longest run to train on. With no input to hold it, a run soon strays."""
    return 50 if model.n_inputs else 5


def refined(model: Model, training: TrainingSet) -> Model:
    """Take a few Gauss-Newton steps on the error of free runs through the training rows."""
    series = training.problem.series
    steps = min(training.problem.horizon, 100, int(series.age.max()) // 8 + 1)
    room = series.run_starts(model.warmup, steps)
    room = training.problem.best_starts(room[~training.held[room]], model.warmup)
    starts = spread(room, min(2 * len(room), 6000) // steps)
    if not len(starts):
        return model
    runs = run_error(model, series, starts, steps, training.weights)
    runs = replace(runs, prefilter=training.prefilter)
    return with_weights(model, minimise(runs, weights_of(model), 6).parameters)


def followed(r_factor: Callable[[Array], Array], held_out: RunError) -> tuple[Array, int]:
    """Move the weights of `held_out`'s program towards other rows, while its own runs gain.

    `r_factor` gives that of the other rows' `RunError` at any weights. Each step has a penalty on
    the distance from the first weights. Returns the last weights, and the place of their penalty.
    """
    weights = origin = held_out.program.weights
    [error], place = mean_squares(held_out, origin[None]), 0
    for _ in range(ROUNDS):
        offered = penalised_steps(r_factor(weights), weights, origin)
        errors = mean_squares(held_out, offered)
        good = np.flatnonzero(errors <= 1.005 * errors.min())
        best = good[len(good) // 3]  # past the timid steps, and short of those that fit rounding
        if errors[best] < 1.01 * error:
            weights, place = offered[best], int(best)
        if not errors[best] < 0.97 * error:
            break
        error = errors[best]
    return weights, place


def penalised_steps(r_factor: Array, weights: Array, origin: Array) -> Array:
    """Take a step from `weights` for each penalty on the distance from `origin`."""
    jacobian, errors = np.nan_to_num(r_factor[:-1, :-1]), np.nan_to_num(r_factor[:-1, -1])
    left, values, right = svd(jacobian)
    pull = values * ((jacobian @ (weights - origin) - errors) @ left)
    return origin + pull / (values**2 + PENALTIES[:, None] * values[0] ** 2 + 1e-300) @ right


@np.errstate(over="ignore", invalid="ignore")  # a step may diverge; it then loses
def mean_squares(runs: RunError, candidates: Array) -> Array:
    squares = np.array([np.mean(runs(weights) ** 2) for weights in candidates])
    return np.nan_to_num(squares, nan=np.inf)
