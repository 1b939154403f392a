"""Follow noisy measurements by a Kalman filter: to start a run, and to fit weights through them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from polytangle.base import Array, Indices
from polytangle.data.series import Series
from polytangle.models.starting import Started
from polytangle.program.filter import Filter, noise_of
from polytangle.program.kalman import PRECISION, Belief, Noise
from polytangle.program.program import Program
from polytangle.program.trace import Traceable, trace, with_constant_weights


@dataclass(frozen=True, eq=False)
class Filtered(Started):
    """A step whose state begins with its outputs. Runs start from an extended Kalman filter.

    Unlike a single fitted start, a filter can use a warm-up that outlasts a chaotic forecast.
    """

    origin: Array  # (outputs,): the outputs at state 0
    noise: Array  # (outputs,): of the measurements
    process_noise: float  # the variance that each step adds to the state, over that of `noise`
    fewest_rows: int | None = None  # that a run needs, if fewer than `warmup` will do

    def start(self, series: Series, times: Indices) -> Array:
        # A step that interpolates its inputs holds the state after a row, and not that before one.
        skipped = 1 if self._n_filtered < self.n_state else 0
        if self.warmup == 1:
            guesses = self._guess(series.y[times - 1], series.u[times - 1])
            return guesses if skipped else trace(self).run(guesses, series.u, times - 1, 1)[1]
        kalman, states = Filter.of(self._program, self._n_filtered), []
        for time in times:
            rows = slice(time - min(series.age[time - 1] + 1, self.warmup), time)
            noise, belief, y = self._before(kalman, series.y[rows], series.u[rows])
            kalman.run(noise, belief, y[skipped:], series.u[rows][skipped:])
            states.append(belief.state)
        return np.array(states)

    def observed(self, series: Series, rows: Indices) -> tuple["Observer", Array, Array]:
        """Freeze the filter on (runs, steps) rows. Return it, its first states and its inputs."""
        kalman, k, y, u = Filter.of(self._program), len(self.noise), series.y[rows], series.u[rows]
        runs = zip(y, u, strict=True)
        works = [kalman.recorded(*self._before(kalman, *run), run[1])[1] for run in runs]
        precisions = np.array([work.cells[..., PRECISION, None] for work in works])
        gains = np.nan_to_num(np.array([work.cross for work in works]) * precisions)
        # The filter takes cells in turn, so each innovation is net of the gains of those before.
        net = np.linalg.inv(np.eye(k) + np.triu(gains[..., :k], 1))
        whiteners = net * np.sqrt(precisions).swapaxes(2, 3)
        parts = u, np.nan_to_num(y - self.origin), net @ gains, whiteners
        inputs = np.concatenate([part.reshape(*rows.shape, -1) for part in parts], axis=2)
        return Observer(self.stepper, k), self._guess(y[:, 0], u[:, 0]), inputs

    @cached_property
    def _program(self) -> Program:
        return with_constant_weights(trace(self))

    @property
    def _n_filtered(self) -> int:
        """Any further states hold the last inputs."""
        return getattr(self.stepper, "n_equations", self.n_state)

    def _guess(self, y: Array, u: Array) -> Array:
        """Return the states that these rows measure. A missing output is taken at its mean."""
        n, hidden = self._n_filtered, np.zeros((len(y), self._n_filtered - y.shape[1]))
        return np.hstack([np.nan_to_num(y) - self.origin, hidden, u[:, : self.n_state - n]])

    def _before(self, kalman: Filter, y: Array, u: Array) -> tuple[Noise, Belief, Array]:
        """Return the noise, the belief that the first row gives, and the rows without that one."""
        variances, first = self.noise**2, np.ones(self._n_filtered)
        first[: len(variances)] = np.where(np.isnan(y[0]), 1, variances)
        noise = noise_of(
            variances, self.process_noise * variances.mean() * np.eye(len(first))[None]
        )
        later = np.vstack([np.full_like(variances, np.nan), y[1:]])
        return noise, kalman.belief(self._guess(y[:1], u[:1]), np.diag(first)), later


@dataclass(frozen=True, eq=False)
class Observer:
    """A filter whose measurements and gains come as inputs. Its outputs are its innovations.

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
        innovation = (u[:, m : m + k] - state[:, :k])[:, None]
        gain, whitener = u[:, m + k : -k * k].reshape(-1, k, n), u[:, -k * k :].reshape(-1, k, k)
        state, _ = self.model.step(state + (innovation @ gain)[:, 0], u[:, :m])
        return state, (innovation @ whitener)[:, 0]
