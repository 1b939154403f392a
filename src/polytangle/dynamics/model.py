"""What all dynamics provide, and the ways to combine them."""

from dataclasses import dataclass
from typing import Protocol

from polytangle.base import Array, Indices
from polytangle.dynamics.series import Scaling, Series
from polytangle.program.trace import Stepper


class Dynamics(Stepper, Protocol):
    """A traceable step, and the means to find its state from measurements."""

    @property
    def warmup(self) -> int:
        """The past rows that `start` needs."""

    def start(self, series: Series, times: Indices) -> Array:
        """Return the states from which runs produce y at each of `times`, using earlier rows."""


@dataclass(frozen=True, eq=False)
class Scaled:
    """Dynamics learned on standardised channels, in the units of the measurements."""

    dynamics: Dynamics
    y_scaling: Scaling
    u_scaling: Scaling

    @property
    def n_state(self) -> int:
        return self.dynamics.n_state

    @property
    def n_inputs(self) -> int:
        return self.dynamics.n_inputs

    @property
    def warmup(self) -> int:
        return self.dynamics.warmup

    def start(self, series: Series, times: Indices) -> Array:
        scaled = Series(self.y_scaling(series.y), self.u_scaling(series.u), series.age)
        return self.dynamics.start(scaled, times)

    def step(self, state: Array, u: Array) -> tuple[Array, Array]:
        state, y = self.dynamics.step(state, self.u_scaling(u))
        return state, self.y_scaling.undo(y)
