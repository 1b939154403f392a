"""Fold new rows into a fitted model, keeping its form and staying near its weights."""

from dataclasses import replace

import numpy as np

from polytangle.base import Array, Indices, require_memory
from polytangle.dynamics.model import Delayed, Dynamics, Median
from polytangle.dynamics.series import Series
from polytangle.estimators.fitted import Fitted
from polytangle.program.trace import trace
from polytangle.program.weights import weights_of, with_weights
from polytangle.search.holdout import spread

PENALTIES = 10.0 ** np.arange(0, -13, -1)  # relative to the largest curvature
FEWEST_RUNS, MOST_ROWS, ROUNDS = 8, 20_000, 10


class Runs:
    """Free runs of equal length through new rows, as a function of the weights."""

    def __init__(self, dynamics: Dynamics, series: Series, starts: Indices, steps: int) -> None:
        rows = starts[:, None] + np.arange(steps)
        self.program, self.states = trace(dynamics), dynamics.start(series, starts)
        self.u, self.y = series.u[rows], series.y[rows]

    def squares(self, weights: Array) -> Array:
        (runs, steps, n), program = self.u.shape, self.program.with_weights(weights)
        y, _ = program.run(
            self.states, self.u.reshape(runs * steps, n), steps * np.arange(runs), steps
        )
        return np.nan_to_num((y - self.y) ** 2, nan=np.inf).mean(axis=2).ravel()

    def error(self, weights: Array) -> float:
        return float(self.squares(weights).mean())

    def proposals(self, weights: Array) -> list[Array]:
        """Take a Gauss-Newton step for each penalty on the distance from the original weights."""
        size, moved = len(weights), weights - self.program.weights
        gram, pull = np.zeros((size, size)), np.zeros(size)
        for rows, y, dy in self.program.with_weights(weights).sensitivities(self.states, self.u):
            jacobian = dy.reshape(y.size, -1)[:, :size]
            gram += jacobian.T @ jacobian
            pull += (jacobian @ moved - (y - self.y[:, rows]).ravel()) @ jacobian
        curvatures, axes = np.linalg.eigh(np.nan_to_num(gram))
        ridges = PENALTIES[:, None] * (curvatures[-1] + 1e-300)
        return list(self.program.weights + (pull @ axes / (curvatures + ridges)) @ axes.T)


@np.errstate(over="ignore", invalid="ignore")  # a proposal may diverge; it then loses
def updated(fitted: Fitted, series: Series) -> Fitted:
    """Return `fitted` itself if the new rows are too few or show no clear gain."""
    model, summary = fitted.model, fitted.summary
    series = Series(model.y_scaling(series.y), model.u_scaling(series.u), series.age)
    usable = series.select(series.age >= model.warmup)
    longest = 50 if model.n_inputs else 5  # with no input to hold it, a run soon strays
    steps = int(max(min(longest, summary.horizon, (usable.age.max(initial=0) + 1) // 16), 1))
    ends = np.flatnonzero(series.age >= model.warmup)[usable.age % steps == steps - 1]
    starts = spread(ends + 1 - steps, MOST_ROWS // steps)
    if len(starts) < FEWEST_RUNS:
        return fitted
    dynamics = _moved(model.dynamics, series, starts, steps)
    if np.array_equal(weights_of(dynamics), weights_of(model)):
        return fitted
    summary = replace(summary, windows=summary.windows + len(usable))
    return replace(fitted, model=replace(model, dynamics=dynamics), summary=summary)


def _moved(dynamics: Dynamics, series: Series, starts: Indices, steps: int) -> Dynamics:
    """Choose the penalty on the last quarter of the runs, then fit all of them with it."""
    if isinstance(dynamics, Median):  # a median's gradient reaches only its middle members
        return Median(tuple(_moved(part, series, starts, steps) for part in dynamics.members))
    if isinstance(dynamics, Delayed):
        late_inputs = series.delayed(dynamics.delays)
        return replace(dynamics, dynamics=_moved(dynamics.dynamics, late_inputs, starts, steps))
    parts = *np.split(starts, [len(starts) * 3 // 4]), starts
    early, late, everything = (Runs(dynamics, series, part, steps) for part in parts)
    weights, choice = early.program.weights, 0
    require_memory(4 * len(weights) ** 2, "Updating this model", "Fit it again instead.")
    for _ in range(ROUNDS):
        proposals = early.proposals(weights)
        errors = np.array([late.error(proposal) for proposal in proposals])
        if not errors.min() < 0.95 * late.error(weights):
            break
        choice = int(np.argmax(errors <= 1.02 * errors.min()))  # the strongest that does as well
        weights = proposals[choice]
    gains = late.squares(early.program.weights) - late.squares(weights)
    if not gains.mean() > 2.5 * gains.std() / np.sqrt(len(gains)):  # no more than luck
        return dynamics
    weights = min(weights, everything.proposals(weights)[choice], key=everything.error)
    return with_weights(dynamics, weights)
