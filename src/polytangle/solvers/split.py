"""Rows set aside to judge a fit, and Gauss-Newton that stops when they say so."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from polytangle.base import Array, Indices, Rows, row_blocks
from polytangle.networks.tree import OverSites
from polytangle.program.trace import trace_function
from polytangle.program.weights import with_weights
from polytangle.solvers.device import block_factor, put
from polytangle.solvers.gauss_newton import minimise
from polytangle.solvers.run_error import RunError

EXACT = 1e-24  # a mean squared error at which a target of unit RMS counts as matched
RIDGE_PER_ERROR = 1e3  # the ridge is at most this multiple of the training error


@dataclass(frozen=True, eq=False)
class Split:
    """Rows in random order. The first `n_train` are fitted, and the rest judge the fit."""

    x: Array
    y: Array
    n_train: int
    device: str | None = None  # where sweeps work on the rows

    @cached_property
    def placed(self) -> tuple[Array, Array]:
        """x and y, on the device."""
        return put(self.x, self.device), put(self.y, self.device)

    @classmethod
    def of(cls, x: Rows, y: Rows, rng: np.random.Generator, device: str | None = None) -> "Split":
        """Hold out a fifth of the rows, or a tenth of many. Fewer than five rows are all fitted."""
        order, held = rng.permutation(len(x)), max(min(len(x) // 5, 500), len(x) // 10)
        return cls(_shuffled(x, order), _shuffled(y, order), len(x) - held, device)

    @property
    def train(self) -> slice:
        return slice(self.n_train)

    @property
    def held(self) -> slice:
        """The held-out rows or, if there are none, all rows."""
        return slice(self.n_train % len(self.x), None)

    def whole(self) -> "Split":
        return replace(self, n_train=len(self.x))

    def error(self, network: OverSites) -> float:
        """The mean squared error on the held-out rows."""
        x, y = (rows[self.held] for rows in self.placed)
        blocks = row_blocks(
            len(x), 8 * len(network.sites) * network.sites.dim // block_factor(self.device)
        )
        return sum(float(np.sum((network(x[rows]) - y[rows]) ** 2)) for rows in blocks) / y.size

    def refine(self, network: OverSites, steps: int, ridge: float) -> OverSites:
        """Take Gauss-Newton steps. The ridge shrinks only once the error is far below it."""
        program = trace_function(network, network.n_variables)
        residuals = RunError(program, [(self.x[self.train], self.y[self.train])])
        solution = minimise(
            residuals, program.weights, steps, RIDGE_PER_ERROR, max_noise=ridge / RIDGE_PER_ERROR
        )
        return with_weights(network, solution.parameters)

    def budget(self, effort: float) -> float:
        """The work that a stage of a fit may spend, in units of one weight swept over one row."""
        return effort * (1e8 + 4000 * self.x.size * self.y.shape[1])

    def step_work(self, network: OverSites) -> float:
        """The work of one Gauss-Newton step."""
        program = trace_function(network, network.n_variables)
        per_row = 2 * len(program.memory) + self.y.shape[1] * program.n_weights**2 / 400
        return len(self.x) * per_row + program.n_weights**3 / 500 + 1e5


def _shuffled(x: Rows, order: Indices) -> Array:
    result = np.empty(x.shape)
    for rows in row_blocks(len(x), 8 * result.shape[1]):
        result[rows] = x[order[rows]]
    return result


class Refined(NamedTuple):
    network: OverSites
    error: float  # on the held-out rows
    ridge: float | None  # that of the last run that helped, if one did
    steps: int

    def completed(self, data: Split) -> OverSites:
        """The network after it has also seen the held-out rows."""
        if self.ridge is None:
            return self.network
        return data.whole().refine(self.network, 4, self.ridge)


def refine_early_stopped(network: OverSites, data: Split, steps: int, precision: float) -> Refined:
    """Refine in ever longer runs while the held-out error falls.

    The prior on each weight has the given `precision`, and the held-out error stands for the noise.
    """
    best, run = Refined(network, data.error(network), None, 0), 8
    while best.steps < steps and best.error > EXACT:
        run, before = min(run, steps - best.steps), best.error
        trial = data.refine(best.network, run, precision * min(before, 1))
        error, spent, run = data.error(trial), best.steps + run, 2 * run
        if error < before:
            best = Refined(trial, error, precision * min(error, 1), spent)
        if not error < 0.9 * before:
            return best._replace(steps=spent)
    return best
