"""Follow noisy measurements by a Kalman filter: to start a run, and to fit weights through them."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from polytangle.base import Array, Indices
from polytangle.data.series import Series
from polytangle.models.starting import NUDGE, Started
from polytangle.program.trace import Traceable, trace


@dataclass(frozen=True, eq=False)
class Filtered(Started):
    """A step whose state begins with its outputs. Runs start from an extended Kalman filter.

    Unlike a single fitted start, a filter can use a warm-up that outlasts a chaotic forecast.
    """

    origin: Array  # (outputs,): the outputs at state 0
    noise: Array  # (outputs,): of the measurements
    drift: float  # the variance that each step adds to the state, over that of the noise

    def start(self, series: Series, times: Indices) -> Array:
        [(state, *_)] = deque(self.follow(series, times - self.warmup, self.warmup), maxlen=1)
        return trace(self).run(state, series.u, times - 1, 1)[1]

    def follow(self, series: Series, starts: Indices, steps: int) -> Iterator[tuple[Array, ...]]:
        """For each row from `starts` on, yield the states, gains and surprises' variance."""
        n, k, runs, program = self.n_state, len(self.noise), len(starts), trace(self)
        y, eye, noise = series.y - self.origin, np.eye(n), np.diag(self.noise**2)
        state, nudges = np.pad(y[starts], ((0, 0), (0, n - k))), NUDGE * np.eye(n + 1, n, -1)
        covariance = np.diag(np.append(self.noise**2, np.ones(n - k)))
        drift, rows = self.drift * (self.noise**2).mean() * eye, starts.repeat(n + 1)
        yield state, np.zeros((runs, k, n)), np.broadcast_to(noise, (runs, k, k))
        for step in range(1, steps):
            points = (state[:, None] + nudges).reshape(-1, n)
            moved = program.run(points, series.u, rows + step - 1, 1)[1].reshape(runs, n + 1, n)
            state = moved[:, :1]
            slopes = ((moved[:, 1:] - state) / NUDGE).clip(-1e3, 1e3)
            covariance = slopes.swapaxes(1, 2) @ covariance @ slopes + drift
            spread = covariance[:, :k, :k] * (1 + 1e-12 * eye[:k, :k]) + noise
            gain = np.linalg.solve(spread, covariance[:, :k])
            state = (state + (y[starts + step, None] - state[..., :k]) @ gain)[:, 0]
            covariance = covariance - covariance[:, :, :k] @ gain
            covariance = (covariance + covariance.swapaxes(1, 2)) / 2
            yield state, gain, spread

    def observed(self, series: Series, rows: Indices) -> tuple["Observer", Array, Array]:
        """Freeze the filter on (runs, steps) rows. Return it, its first states and its inputs."""
        states, gains, spreads = (
            np.stack(parts, axis=1)
            for parts in zip(*self.follow(series, rows[:, 0], rows.shape[1]), strict=True)
        )
        values, axes = np.linalg.eigh(np.nan_to_num(spreads))
        whiteners = axes / np.sqrt(np.abs(values))[..., None, :] @ axes.swapaxes(2, 3)
        parts = series.u[rows], series.y[rows] - self.origin, gains, whiteners
        inputs = np.concatenate([part.reshape(*rows.shape, -1) for part in parts], axis=2)
        return Observer(self.stepper, len(self.noise)), states[:, 0], inputs


@dataclass(frozen=True, eq=False)
class Observer:
    """A filter whose measurements and gains come as inputs. Its outputs are its surprises.

    They are in deviations, so the weights that make their squares least are the likeliest. Unlike
    a free run, it stays with a chaotic series for as long as that goes on.
    """

    model: Traceable
    n_outputs: int

    @property
    def n_state(self) -> int:
        return self.model.n_state

    @property
    def n_inputs(self) -> int:
        return self.model.n_inputs + self.n_outputs * (1 + self.n_state + self.n_outputs)

    def step(self, state: Array, u: Array) -> tuple[Array, Array]:
        k, n, m = self.n_outputs, self.n_state, self.model.n_inputs
        surprise = (u[:, m : m + k] - state[:, :k])[:, None]
        gain, whitener = u[:, m + k : -k * k].reshape(-1, k, n), u[:, -k * k :].reshape(-1, k, k)
        state, _ = self.model.step(state + (surprise @ gain)[:, 0], u[:, :m])
        return state, (surprise @ whitener)[:, 0]
