"""The next output as a polynomial of past outputs and inputs (eq 3-5, 76-77)."""

from collections.abc import Iterable, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from itertools import compress, product

import numpy as np

from polytangle.base import Array, Indices, Mask
from polytangle.data.series import Series
from polytangle.networks.network import Network

Place = tuple[int, int]  # a lag and a channel; the inputs follow the outputs


@dataclass(frozen=True)
class Window:
    """The variables of a lag model: every output at each lag, then every input at each lag.

    Of an output that is `summed`, the model sees and predicts only the change from row to row.
    """

    lags: tuple[int, ...]
    input_lags: tuple[int, ...]
    _: KW_ONLY
    columns: tuple[int, ...] | None = None  # those of the variables that are used, if not all
    summed: tuple[bool, ...] = ()  # for each output; empty if none is

    def places(self, outputs: int, inputs: int) -> list[Place]:
        found = [*product(self.lags, range(outputs))]
        found += product(self.input_lags, range(outputs, outputs + inputs))
        return found if self.columns is None else [found[k] for k in self.columns]

    def with_places(self, places: Sequence[Place], outputs: int, inputs: int) -> "Window":
        """Return the window of just these variables, in this order."""
        lags = {lag for lag, k in places if k < outputs}, {lag for lag, k in places if k >= outputs}
        full = Window(tuple(sorted(lags[0])), tuple(sorted(lags[1])), summed=self.summed)
        column = {place: k for k, place in enumerate(full.places(outputs, inputs))}
        columns = tuple(column[place] for place in places)
        return full if columns == tuple(column.values()) else replace(full, columns=columns)

    def trimmed(self, used: Mask, outputs: int, inputs: int) -> tuple["Window", Mask]:
        """Leave out the lags at which no variable is `used`. Also mark the variables that stay."""
        keys = [(lag, k >= outputs) for lag, k in self.places(outputs, inputs)]
        kept = {*compress(keys, used)} or {keys[0]}  # a constant still needs a variable
        lags = tuple(lag for lag in self.lags if (lag, False) in kept)
        input_lags = tuple(lag for lag in self.input_lags if (lag, True) in kept)
        return Window(lags, input_lags), np.array([key in kept for key in keys])

    @property
    def depths(self) -> tuple[int, int]:
        """The past rows that it needs of the outputs, and of the inputs."""
        return max(self.lags, default=0) + bool(self.summed), max(self.input_lags, default=0)

    @property
    def length(self) -> int:
        return max(self.depths)

    def n_variables(self, series: Series) -> int:
        every = len(self.lags) * series.y.shape[1] + len(self.input_lags) * series.u.shape[1]
        return every if self.columns is None else len(self.columns)

    def names(self, outputs: tuple[str, ...], inputs: tuple[str, ...]) -> tuple[str, ...]:
        names, places = outputs + inputs, self.places(len(outputs), len(inputs))
        return tuple(f"{names[k]}[t-{lag}]" if lag else f"{names[k]}[t]" for lag, k in places)

    def tiled(self, y: Array, u: Array) -> Array:
        """Repeat a number for each output and input, at each of its lags."""
        return np.append(y, u)[[k for _, k in self.places(len(y), len(u))]]

    def used(self, parts: Iterable[Array]) -> Array:
        """Join the variables, and keep those that are used."""
        x = np.concatenate([*parts], axis=1)
        return x if self.columns is None else x[:, np.array(self.columns)]

    def targets(self, series: Series, times: Indices) -> Array:
        """Return the outputs at these times, or their changes."""
        y = series.y.take(times, axis=0)
        return y - series.y.take(times - 1, axis=0) * self.summed if self.summed else y

    def variables(self, series: Series, times: Indices) -> Array:
        """Return the (times, variables) from which y at each of `times` is predicted."""
        rows = [times[:, None] - np.array(lags, int) for lags in (self.lags, self.input_lags)]
        past = self.targets(series, rows[0]), series.u.take(rows[1], axis=0)
        return self.used(x.reshape(len(times), -1) for x in past)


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
    def n_outputs(self) -> int:
        return self.bounds.shape[1]

    @property
    def places(self) -> list[Place]:
        return self.window.places(self.n_outputs, self.n_inputs)

    @property
    def n_state(self) -> int:
        of_outputs, of_inputs = self.window.depths
        return of_outputs * self.n_outputs + of_inputs * self.n_inputs

    def with_places(self, places: Sequence[Place]) -> "Narx":
        return replace(self, window=self.window.with_places(places, self.n_outputs, self.n_inputs))

    def start(self, series: Series, times: Indices) -> Array:
        """Return the states from which runs produce y at each of `times`."""
        of_outputs, of_inputs = (tuple(range(1, depth + 1)) for depth in self.window.depths)
        return Window(of_outputs, of_inputs).variables(series, times)

    def step(self, state: Array, u: Array) -> tuple[Array, Array]:
        window, k, m = self.window, self.n_outputs, self.n_inputs
        split, summed = window.depths[0] * k, np.array(window.summed, float)
        past_y, past_u = state[:, :split], np.concatenate([u, state[:, split:]], axis=1)
        seen = past_y
        if window.summed:
            seen = past_y[:, :-k] - past_y[:, k:] * np.resize(summed, split - k)
        x = [seen[:, (lag - 1) * k : lag * k] for lag in window.lags]
        x += [past_u[:, lag * m : (lag + 1) * m] for lag in window.input_lags]
        y = self.function(window.used(x))
        y = (y + past_y[:, :k] * summed if window.summed else y).clip(*self.bounds)
        past_y = np.concatenate([y, past_y], axis=1)
        new = np.concatenate([past_y[:, :split], past_u[:, : self.n_state - split]], axis=1)
        return new, y
