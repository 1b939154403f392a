"""Estimate a state that is not measured, from the rows that come before a run."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from polytangle.base import Array, Indices
from polytangle.data.series import Series
from polytangle.models.narx import Window
from polytangle.program.program import Program
from polytangle.program.trace import Traceable, trace, with_constant_weights

TRACKS = 3  # separate descents for each run, since a nonlinear output may fit several states
DAMPINGS = np.array([1e-13, 1e-6, 1e-3, 1.0])  # tried side by side at each iteration


@dataclass(frozen=True, eq=False)
class Started:
    """A step, and the number of past rows from which a subclass finds its state."""

    stepper: Traceable
    warmup: int

    @property
    def n_state(self) -> int:
        return self.stepper.n_state

    @property
    def n_inputs(self) -> int:
        return self.stepper.n_inputs

    def step(self, state: Array, u: Array) -> tuple[Array, Array]:
        return self.stepper.step(state, u)


@dataclass(frozen=True, eq=False)
class Measured(Started):
    """A step whose state is the last `warmup` outputs, newest first."""

    def start(self, series: Series, times: Indices) -> Array:
        return Window(tuple(range(1, self.warmup + 1)), ()).variables(series, times)


@dataclass(frozen=True, eq=False)
class Estimated(Started):
    """A step whose runs start from the most probable state, given the last `warmup` rows."""

    mean: Array  # the prior on the state is mean + z @ root, with z standard normal
    root: Array
    noise: Array  # (outputs,): the RMS error of a run

    def start(self, series: Series, times: Indices) -> Array:
        return self.fit(series, times)[1]

    @np.errstate(all="ignore")  # a guess may diverge; it is then passed over
    def fit(self, series: Series, times: Indices) -> tuple[Array, Array]:
        """Return the states before and after each warm-up, by Gauss-Newton on all at once."""
        n, times = self.n_state, times.repeat(TRACKS)
        draws = np.random.default_rng(0).normal(size=(TRACKS, 12, n))
        draws[0, 0] = 0
        guesses, live = np.tile(draws, (len(times) // TRACKS, 1, 1)), np.arange(len(times))
        z, after, cost = *np.empty((2, len(times), n)), np.full(len(times), np.inf)
        for _ in range(12):
            residuals, states = self._try(series, times[live], guesses)
            costs = np.nan_to_num((residuals**2).sum(axis=2), nan=np.inf)
            best = np.arange(len(live)), costs.argmin(axis=1)
            gaining = costs[best] < 0.99 * cost[live]
            z[live], after[live], cost[live] = guesses[best], states[best], costs[best]
            if not len(live := live[gaining]):
                break
            guesses = self._steps(
                series, times[live], z[live, None], residuals[best][gaining, None]
            )
        winners = np.arange(0, len(times), TRACKS) + cost.reshape(-1, TRACKS).argmin(axis=1)
        return self.mean + z[winners] @ self.root, after[winners]

    @cached_property
    def _program(self) -> Program:
        return with_constant_weights(trace(self))

    def _steps(self, series: Series, times: Indices, z: Array, r: Array) -> Array:
        """Offer each z, whose residuals are r, and several Gauss-Newton steps from it."""
        eye, rows = np.eye(self.n_state), times[:, None] + np.arange(-self.warmup, 0)
        blocks = self._program.sensitivities(self.mean + z[:, 0] @ self.root, series.u[rows])
        dy = np.concatenate([dy for *_, dy in blocks], axis=1) / self.noise[:, None]
        dy[np.isnan(series.y[rows])] = 0
        by_z = self.root @ dy.reshape(len(z), -1, self.n_state).swapaxes(1, 2)
        jacobian = np.concatenate([by_z, np.broadcast_to(eye, (len(z), *eye.shape))], axis=2)
        jacobian, r = (np.nan_to_num(x).clip(-1e100, 1e100) for x in (jacobian, r))
        gram = jacobian @ jacobian.swapaxes(1, 2)
        damping = DAMPINGS[:, None, None] * gram.max(axis=(1, 2))[:, None, None, None] + 1e-9
        gradient = (jacobian @ r.swapaxes(1, 2))[:, None]
        moves = np.linalg.solve(gram[:, None] + damping * eye, gradient)[..., 0]
        return np.concatenate([z, z - moves, z - 0.25 * moves[:, :1]], axis=1)

    def _try(self, series: Series, times: Indices, z: Array) -> tuple[Array, Array]:
        """Run from (runs, guesses, state) z. Return residuals, prior included, and final states."""
        runs, guesses, n = z.shape
        first = times - self.warmup
        starts = self.mean + z.reshape(-1, n) @ self.root
        y, states = trace(self).run(starts, series.u, first.repeat(guesses), self.warmup)
        truth = series.y[first[:, None, None] + np.arange(self.warmup)]
        errors = (
            np.where(np.isnan(truth), 0, y.reshape(runs, guesses, *y.shape[1:]) - truth)
            / self.noise
        )
        residuals = np.concatenate([errors.reshape(runs, guesses, -1), z], axis=2)
        return residuals, states.reshape(z.shape)
