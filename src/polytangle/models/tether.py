"""Keep a long run on the attractor. Off the data, a large polynomial has attractors of its own."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd

from polytangle.base import FAR, Array
from polytangle.data.series import Series
from polytangle.program.trace import trace

if TYPE_CHECKING:
    from polytangle.models.dynamics import Dynamics


@dataclass(frozen=True, eq=False)
class Tether:
    """Watches three signs of each output: its value, its running mean and its running activity.

    Once a sign is far outside what training showed, the run has lost the truth, and goes on from a
    training state. The signs follow the dynamics' own state.
    """

    home: Array  # a state, and then its signs
    bounds: Array  # (2, signs)
    rate: float  # the weight of each step in the running signs

    @classmethod
    def of(cls, model: "Dynamics", series: Series, memory: int, watched: int) -> tuple[Self, bool]:
        """Learn the bounds, and take as home the state whose run keeps within them longest.

        The running signs look back `memory` steps, and only the first `watched` signs are bounded.
        Also says whether a run without a tether ended outside the values' bounds.
        """
        y, k, rate = series.y, series.y.shape[1], 1 / memory
        activity = (np.diff(y, axis=0)[series.age[1:] > 0] ** 2).mean(axis=0)
        seen = _signs(y, usual := np.append(y.mean(axis=0), activity), rate)
        low, high = seen.min(axis=0), seen.max(axis=0)
        margin = np.repeat([0.24, 0, 0.5], k) * (high - low) + np.repeat([1e-3, 0.1, 1e-3], k)
        bounds = np.stack([low - margin, high + margin])
        bounds[0, 2 * k :] = low[2 * k :] / 3
        bounds[:, watched * k :] = [[-FAR], [FAR]]
        rows = np.flatnonzero(series.age >= model.warmup)
        times = rows[:: len(rows) // 8 + 1]
        states = model.start(series, times)
        runs, _ = trace(model).run(states, np.empty((3000, 0)), 0 * times, 3000)
        signs = np.array([_signs(run, usual, rate) for run in runs])
        inside = signs == signs.clip(*bounds)
        best = inside.all(axis=2).cumprod(axis=1).sum(axis=1).argmax()
        home = np.concatenate([states[best], y[times[best] - 1], usual])
        return cls(home, bounds, rate), not inside[:, -1, :k].all()

    def start(self, states: Array, last: Array) -> Array:
        """Append the signs to states whose last outputs were `last`."""
        return np.hstack([states, last, np.tile(self.home[-2 * last.shape[1] :], (len(last), 1))])

    def follow(self, before: Array, state: Array, y: Array) -> Array:
        """Return what follows `before`, given that the dynamics went on to `state` and `y`."""
        k = y.shape[1]
        last, running = before[:, -3 * k : -2 * k], before[:, -2 * k :]
        running = running + self.rate * (np.concatenate([y, (y - last) ** 2], axis=1) - running)
        signs = np.concatenate([y, running], axis=1)
        lost = (1e30 * (signs - signs.clip(*self.bounds)) ** 2 @ np.ones((3 * k, 1))).clip(0, 1)
        after = np.concatenate([state, signs], axis=1)
        return after + lost * (self.home - after)


def _signs(y: Array, usual: Array, rate: float) -> Array:
    new = pd.DataFrame(np.vstack([usual, np.hstack([y[1:], np.diff(y, axis=0) ** 2])]))
    return np.hstack([y[1:], new.ewm(alpha=rate, adjust=False).mean().to_numpy()[1:]])
