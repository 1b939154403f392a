"""A polynomial vector field (eq 2), integrated from one sample to the next."""

from dataclasses import dataclass, replace

import numpy as np

from polytangle.base import Array
from polytangle.models.integrators import Integrator
from polytangle.networks.network import Network
from polytangle.program.weights import Model, map_parts, parts_of


@dataclass(frozen=True, eq=False)
class Ode:
    """d x / dt = field(x, u), with time counted in samples.

    x is the outputs, then any derivatives of them. The field's variables are measured from
    `origin`, the data's own zero, since that is where physical laws have few terms.

    An input is held until the next sample, and the state is x. But an `interpolated` input moves
    in a straight line to its next sample, which a step cannot see. So the state is then x and the
    inputs of the row before, and each step integrates up to its own row.
    """

    field: Network
    origin: Array  # (outputs + inputs,)
    bounds: Array  # (2, equations)
    n_outputs: int
    tableau: Array  # this, `substeps` and `implicit` make an `Integrator`
    substeps: int
    timed: bool = False  # whether the time to the next row comes as a last input
    implicit: int = 0
    interpolated: tuple[bool, ...] = ()  # for each input; empty if all are held

    @property
    def n_equations(self) -> int:
        return self.bounds.shape[1]

    @property
    def n_state(self) -> int:
        return self.n_equations + (self.n_inputs if self.interpolated else 0)

    @property
    def n_inputs(self) -> int:
        return len(self.origin) - self.n_outputs + self.timed

    def step(self, state: Array, u: Array) -> tuple[Array, Array]:
        n, k = self.n_equations, self.n_outputs
        if not self.interpolated:
            return self._advanced(state, u, None), state[:, :k] + self.origin[:k]
        rise = (u - state[:, n:])[:, : len(self.interpolated)] * np.array(self.interpolated)
        x = self._advanced(state[:, :n], state[:, n:], rise)
        return np.concatenate([x, u], axis=1), x[:, :k] + self.origin[:k]

    def _advanced(self, x: Array, u: Array, rise: Array | None) -> Array:
        u_origin = self.origin[self.n_outputs :]
        first = u[:, : len(u_origin)] - u_origin

        def derivative(point: Array, fraction: float) -> Array:
            inputs = first if rise is None else first + fraction * rise
            return self.field(np.concatenate([point, inputs], axis=1))

        integrator = Integrator(self.tableau, self.substeps, self.implicit)
        return integrator.advance(derivative, x, u[:, -1:] if self.timed else None, self.bounds)


def untimed(model: Model) -> Model:
    """Make every ODE in a model take steps of the usual length."""
    if not any(isinstance(part, Ode) and part.timed for part in parts_of(model)):
        return model
    return map_parts(model, lambda p: replace(p, timed=False) if isinstance(p, Ode) else p)
