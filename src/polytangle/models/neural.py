"""A trained PyTorch layer as a fitted model. PyTorch is imported only when it has to run."""

from dataclasses import dataclass, replace
from functools import cached_property
from math import prod
from numbers import Real
from typing import TYPE_CHECKING, ClassVar, NoReturn, cast

import numpy as np

from polytangle.base import Array, Indices, InputError, whole_number
from polytangle.data.series import Series
from polytangle.models.declarations import Declared, checked_channels
from polytangle.models.fitted import Fitted

if TYPE_CHECKING:
    from polytangle.nn.training import EncoderDecoder

LAYER_OPTIONS = ("network", "representation", "lags", "order", "bond_dim")
COUNTS = ("hidden_size", "lags", "order", "bond_dim", "warmup", "horizon", "updates", "batch_size")


@dataclass(eq=False)
class NeuralSettings:
    """See `NeuralForecaster`."""

    cell: str = "ttlstm"
    hidden_size: int = 32
    network: str | None = None
    representation: str | None = None
    lags: int | None = None
    order: int | None = None
    bond_dim: int | None = None
    warmup: int | None = None
    horizon: int | None = None
    updates: int = 1000
    batch_size: int = 64
    learning_rate: float = 0.01
    n_jobs: int | None = None
    random_state: int | None = 0
    channels: Declared | None = None

    # What the readers of records and the linear baseline ask of any settings.
    dynamics: ClassVar[str] = "auto"
    effort: ClassVar[str] = "normal"

    def checked(self) -> "NeuralSettings":
        """Return a copy that holds plain values. The layer checks its own options."""
        given = dict(vars(self))
        given["n_jobs"] = None if self.n_jobs == -1 else self.n_jobs
        given["channels"] = checked_channels(self.channels)
        for name, least in (dict.fromkeys([*COUNTS, "n_jobs"], 1) | {"random_state": 0}).items():
            if given[name] is not None or getattr(NeuralSettings, name):
                given[name] = whole_number(name, given[name], least)
        if not isinstance(rate := self.learning_rate, Real) or not 0 < rate <= 1:
            raise InputError(f"learning_rate={rate!r} is not allowed. Give one such as 0.01.")
        return replace(NeuralSettings(**given), learning_rate=float(rate))

    def module(self, n_outputs: int, n_inputs: int) -> "EncoderDecoder":
        from polytangle.nn.training import EncoderDecoder

        options = {name: value for name in LAYER_OPTIONS if (value := getattr(self, name))}
        seed = self.random_state
        return EncoderDecoder(self.cell, n_outputs, n_inputs, self.hidden_size, seed, **options)


def refuse(what: str) -> NoReturn:
    raise InputError(f"{what} needs a polynomial model, and this one is neural. Fit a Forecaster.")


@dataclass(frozen=True, eq=False)
class Neural:
    """Dynamics whose state is the window of past rows, which the layer reads as a run begins."""

    settings: NeuralSettings
    n_outputs: int
    n_inputs: int
    warmup: int
    weights: tuple[Array, ...] = ()

    @cached_property
    def module(self) -> "EncoderDecoder":
        return self.settings.module(self.n_outputs, self.n_inputs).holding(self.weights)

    @property
    def n_state(self) -> int:
        return self.warmup * (self.n_outputs + self.n_inputs)

    def start(self, series: Series, times: Indices) -> Array:
        rows = times[:, None] + np.arange(-self.warmup, 0)
        return np.concatenate([series.y[rows], series.u[rows]], axis=2).reshape(len(times), -1)

    def step(self, state: Array, u: Array) -> NoReturn:
        refuse("A compiled step")

    def run(self, states: Array, u: Array, starts: Indices, steps: int) -> tuple[Array, None]:
        """As `Program.run`, but for the final states."""
        past = states.reshape(len(states), self.warmup, -1)
        u = u.reshape(prod(u.shape[:-1]), self.n_inputs)
        return self.module.run(past, u[starts[:, None] + np.arange(steps)]), None


class NeuralFitted(Fitted):
    @property
    def neural(self) -> Neural:
        return cast(Neural, self.model.dynamics)

    def counts(self) -> tuple[int, int]:
        scalings = self.model.y_scaling, self.model.u_scaling
        sizes = [self.neural.module.readout.out_features, self.neural.n_inputs]
        if sizes != [len(scaling.of_variables.mean) for scaling in scalings]:
            raise ValueError("its parts disagree on their sizes")
        return len(scalings[0].mean), len(scalings[1].mean)

    def run(self, state: Array, u: Array) -> tuple[Array, None]:
        return self.runs(state[None], u, np.zeros(1, int), len(u))[0], None

    def runs(self, states: Array, u: Array, starts: Indices, steps: int) -> Array:
        y, _ = self.neural.run(states, self.model.u_scaling(u), starts, steps)
        return self.model.y_scaling.undo(y)
