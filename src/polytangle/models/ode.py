"""A polynomial vector field (eq 2), integrated from one sample to the next."""

from dataclasses import dataclass, replace

import numpy as np

from polytangle.base import Array
from polytangle.networks.network import Network
from polytangle.program.weights import Model, map_parts, parts_of


@dataclass(frozen=True, eq=False)
class Ode:
    """d state / dt = field(state, u), with time counted in samples and u held between them.

    The state is the outputs, then any derivatives of them. The field's variables are measured from
    `origin`, the data's own zero, since that is where physical laws have few terms.
    """

    field: Network
    origin: Array  # (outputs + inputs,)
    bounds: Array  # (2, state)
    n_outputs: int
    tableau: Array  # Runge-Kutta: the weights of each stage, then of the result
    substeps: int
    timed: bool = False  # whether the length of each step comes as a last input

    @property
    def n_state(self) -> int:
        return self.bounds.shape[1]

    @property
    def n_inputs(self) -> int:
        return len(self.origin) - self.n_outputs + self.timed

    def step(self, state: Array, u: Array) -> tuple[Array, Array]:
        y_origin, u_origin = np.split(self.origin, [self.n_outputs])
        y, held = state[:, : self.n_outputs] + y_origin, u[:, : len(u_origin)] - u_origin
        for _ in range(self.substeps):
            slopes: list[Array] = []
            for weights in self.tableau / self.substeps:
                point = state
                if slopes:
                    change = weights[None, : len(slopes)] @ np.stack(slopes, axis=1)
                    point = state + (change[:, 0] * u[:, -1:] if self.timed else change[:, 0])
                if len(slopes) < len(weights):
                    slopes.append(self.field(np.concatenate([point, held], axis=1)))
            state = point.clip(*self.bounds)
        return state, y


def untimed(model: Model) -> Model:
    """Make every ODE in a model take steps of the usual length."""
    if not any(isinstance(part, Ode) and part.timed for part in parts_of(model)):
        return model
    return map_parts(model, lambda p: replace(p, timed=False) if isinstance(p, Ode) else p)
