"""The next output as a polynomial of past outputs and inputs (eq 3-5, 76-77)."""

from dataclasses import dataclass

import numpy as np

from polytangle.base import Array, Indices
from polytangle.data.series import Series
from polytangle.networks.network import Network


@dataclass(frozen=True)
class Window:
    """The variables of a lag model: every output at each lag, then every input at each lag."""

    lags: tuple[int, ...]
    input_lags: tuple[int, ...]
    columns: tuple[int, ...] | None = None  # those of the variables that are used, if not all
    summed: tuple[bool, ...] = ()  # for each output; empty if none is

    @property
    def length(self) -> int:
        return max((0, *self.lags, *self.input_lags))

    def n_variables(self, series: Series) -> int:
        return len(self.lags) * series.y.shape[1] + len(self.input_lags) * series.u.shape[1]

    def names(self, outputs: tuple[str, ...], inputs: tuple[str, ...]) -> tuple[str, ...]:
        parts = (self.lags, outputs), (self.input_lags, inputs)
        return tuple(
            f"{name}[t-{lag}]" if lag else f"{name}[t]"
            for lags, names in parts
            for lag in lags
            for name in names
        )

    def tiled(self, y: Array, u: Array) -> Array:
        """Repeat a number for each output and input, at each of its lags."""
        return np.append(np.tile(y, len(self.lags)), np.tile(u, len(self.input_lags)))

    def variables(self, series: Series, times: Indices) -> Array:
        """Return the (times, variables) from which y at each of `times` is predicted."""
        parts = (self.lags, series.y), (self.input_lags, series.u)
        past = (x.take(times[:, None] - np.array(lags, int), axis=0) for lags, x in parts)
        return np.concatenate([x.reshape(len(times), -1) for x in past], axis=1)


@dataclass(frozen=True, eq=False)
class Narx:
    """The state is the recent outputs, then the recent inputs, each newest first."""

    window: Window
    function: Network
    bounds: Array  # (2, outputs): the lowest and highest value that a run may take
    n_inputs: int

    @property
    def warmup(self) -> int:
        return self.window.length

    @property
    def _memory(self) -> Window:
        depths = (max((0, *lags)) for lags in (self.window.lags, self.window.input_lags))
        return Window(*(tuple(range(1, depth + 1)) for depth in depths))

    @property
    def n_state(self) -> int:
        memory = self._memory
        return len(memory.lags) * self.bounds.shape[1] + len(memory.input_lags) * self.n_inputs

    def start(self, series: Series, times: Indices) -> Array:
        """Return the states from which runs produce y at each of `times`."""
        return self._memory.variables(series, times)

    def step(self, state: Array, u: Array) -> tuple[Array, Array]:
        n_outputs, n_inputs = self.bounds.shape[1], self.n_inputs
        split = len(self._memory.lags) * n_outputs
        past_y, past_u = state[:, :split], np.concatenate([u, state[:, split:]], axis=1)
        x = [past_y[:, (lag - 1) * n_outputs : lag * n_outputs] for lag in self.window.lags]
        x += [past_u[:, lag * n_inputs : (lag + 1) * n_inputs] for lag in self.window.input_lags]
        y = self.function(np.concatenate(x, axis=1)).clip(*self.bounds)
        past_y = np.concatenate([y, past_y], axis=1)
        new = np.concatenate([past_y[:, :split], past_u[:, : self.n_state - split]], axis=1)
        return new, y
