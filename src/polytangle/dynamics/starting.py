"""Estimate a state that is not measured, from the rows that come before a run."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from polytangle.base import Array, Indices
from polytangle.dynamics.series import Series
from polytangle.program.program import Program
from polytangle.program.trace import Stepper, trace

TRACKS = 3  # separate descents for each run, since a nonlinear output may fit several states
NUDGE = 1e-6
DAMPINGS = np.array([0, 1e-4, 1e-2, 1.0])  # tried side by side at each iteration


@dataclass(frozen=True, eq=False)
class Estimated:
    """A step whose runs start from the most probable state, given the last `warmup` rows."""

    stepper: Stepper
    warmup: int
    mean: Array  # the prior on the state is mean + z @ root, with z standard normal
    root: Array
    noise: Array  # (outputs,): the RMS error of a run

    @property
    def n_state(self) -> int:
        return self.stepper.n_state

    @property
    def n_inputs(self) -> int:
        return self.stepper.n_inputs

    def step(self, state: Array, u: Array) -> tuple[Array, Array]:
        return self.stepper.step(state, u)

    @cached_property
    def _program(self) -> Program:
        return trace(self.stepper)

    def start(self, series: Series, times: Indices) -> Array:
        return self.fit(series, times)[1]

    @np.errstate(all="ignore")  # a guess may diverge; it is then passed over
    def fit(self, series: Series, times: Indices) -> tuple[Array, Array]:
        """Return the states before and after each warm-up, by Gauss-Newton on all at once."""
        n, runs = self.n_state, np.arange(len(times) * TRACKS)
        times, draws = times.repeat(TRACKS), np.random.default_rng(0).normal(size=(TRACKS, 12, n))
        draws[0, 0] = 0
        guesses = np.tile(draws, (len(runs) // TRACKS, 1, 1))
        cost = np.inf
        for _ in range(12):
            residuals, states = self._try(series, times, guesses)
            costs = np.nan_to_num((residuals**2).sum(axis=2), nan=np.inf)
            best = runs, costs.argmin(axis=1)
            z, r, before, cost = guesses[best][:, None], residuals[best][:, None], cost, costs[best]
            if (cost >= 0.99 * before).all():
                break
            slopes = (self._try(series, times, z + NUDGE * np.eye(n))[0] - r) / NUDGE
            slopes, r = (np.nan_to_num(x).clip(-1e100, 1e100) for x in (slopes, r))
            left, values, right = np.linalg.svd(slopes, full_matrices=False)
            damped = values[:, None] ** 2 + DAMPINGS[:, None] * values[:, None, :1] ** 2
            moves = (r @ right.swapaxes(1, 2) * values[:, None] / damped) @ left.swapaxes(1, 2)
            guesses = np.concatenate([z, z - moves, z - 0.25 * moves[:, :1]], axis=1)
        winners = runs[::TRACKS] + cost.reshape(-1, TRACKS).argmin(axis=1)
        return self.mean + z[winners, 0] @ self.root, states[best][winners]

    def _try(self, series: Series, times: Indices, z: Array) -> tuple[Array, Array]:
        """Run from (runs, guesses, state) z. Return residuals, prior included, and final states."""
        runs, guesses, n = z.shape
        first = times - self.warmup
        starts = self.mean + z.reshape(-1, n) @ self.root
        y, states = self._program.run(starts, series.u, first.repeat(guesses), self.warmup)
        truth = series.y[first[:, None, None] + np.arange(self.warmup)]
        errors = (y.reshape(runs, guesses, *y.shape[1:]) - truth) / self.noise
        residuals = np.concatenate([errors.reshape(runs, guesses, -1), z], axis=2)
        return residuals, states.reshape(z.shape)
