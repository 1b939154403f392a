"""Estimate a state that is not measured, from the rows that come before a run."""

from dataclasses import dataclass

import numpy as np

from polytangle.base import Array, Indices
from polytangle.dynamics.series import Series
from polytangle.program.trace import Stepper, trace

TRACKS = 3  # separate descents for each run, since a nonlinear output may fit several states
NUDGE = 1e-6
DAMPINGS = np.array([1e-13, 1e-6, 1e-3, 1.0])  # tried side by side at each iteration


@dataclass(frozen=True, eq=False)
class Started:
    """A step, and the number of past rows from which a subclass finds its state."""

    stepper: Stepper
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
        n, runs = self.n_state, np.arange(len(times) * TRACKS)
        times, draws = times.repeat(TRACKS), np.random.default_rng(0).normal(size=(TRACKS, 12, n))
        draws[0, 0] = 0
        guesses = np.tile(draws, (len(runs) // TRACKS, 1, 1))
        cost = np.full(len(runs), np.inf)
        for _ in range(12):
            residuals, states = self._try(series, times, guesses)
            costs = np.nan_to_num((residuals**2).sum(axis=2), nan=np.inf)
            best = runs, costs.argmin(axis=1)
            z, r, before, cost = guesses[best][:, None], residuals[best][:, None], cost, costs[best]
            if (cost >= 0.99 * before).all():
                break
            slopes = (self._try(series, times, z + NUDGE * np.eye(n))[0] - r) / NUDGE
            slopes, r = (np.nan_to_num(x).clip(-1e100, 1e100) for x in (slopes, r))
            gram = slopes @ slopes.swapaxes(1, 2)
            damping = DAMPINGS[:, None, None] * gram.max(axis=(1, 2))[:, None, None, None] + 1e-9
            damped = gram[:, None] + damping * np.eye(n)
            moves = np.linalg.solve(damped, (slopes @ r.swapaxes(1, 2))[:, None])[..., 0]
            guesses = np.concatenate([z, z - moves, z - 0.25 * moves[:, :1]], axis=1)
        winners = runs[::TRACKS] + cost.reshape(-1, TRACKS).argmin(axis=1)
        return self.mean + z[winners, 0] @ self.root, states[best][winners]

    def _try(self, series: Series, times: Indices, z: Array) -> tuple[Array, Array]:
        """Run from (runs, guesses, state) z. Return residuals, prior included, and final states."""
        runs, guesses, n = z.shape
        first = times - self.warmup
        starts = self.mean + z.reshape(-1, n) @ self.root
        y, states = trace(self).run(starts, series.u, first.repeat(guesses), self.warmup)
        truth = series.y[first[:, None, None] + np.arange(self.warmup)]
        errors = (y.reshape(runs, guesses, *y.shape[1:]) - truth) / self.noise
        residuals = np.concatenate([errors.reshape(runs, guesses, -1), z], axis=2)
        return residuals, states.reshape(z.shape)


@dataclass(frozen=True, eq=False)
class Filtered(Started):
    """A step whose state begins with its outputs. Runs start from an extended Kalman filter.

    Unlike a single fitted start, a filter can use a warm-up that outlasts a chaotic forecast.
    """

    origin: Array  # (outputs,): the outputs at state 0
    noise: Array  # (outputs,): of the measurements
    drift: float  # the variance that each step adds to the state, over that of the noise

    def start(self, series: Series, times: Indices) -> Array:
        n, k, runs = self.n_state, len(self.noise), len(times)
        y, eye = series.y - self.origin, np.eye(n)
        state = np.pad(y[times - self.warmup], ((0, 0), (0, n - k)))
        covariance = np.diag(np.append(self.noise**2, np.ones(n - k)))
        for back in range(self.warmup, 1, -1):
            points = (state[:, None] + NUDGE * np.vstack([np.zeros(n), eye])).reshape(-1, n)
            moved = trace(self).run(points, series.u, (times - back).repeat(n + 1), 1)[1]
            state, nudged = np.split(moved.reshape(runs, n + 1, n), [1], axis=1)
            slopes = ((nudged - state) / NUDGE).clip(-1e3, 1e3)
            covariance = slopes.swapaxes(1, 2) @ covariance @ slopes
            covariance = covariance + self.drift * (self.noise**2).mean() * eye
            spread = covariance[:, :k, :k] * (1 + 1e-12 * eye[:k, :k]) + np.diag(self.noise**2)
            gain = np.linalg.solve(spread, covariance[:, :k])
            state = (state + (y[times - back + 1, None] - state[..., :k]) @ gain)[:, 0]
            covariance = covariance - covariance[:, :, :k] @ gain
            covariance = (covariance + covariance.swapaxes(1, 2)) / 2
        return trace(self).run(state, series.u, times - 1, 1)[1]
