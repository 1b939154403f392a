"""The high-order RNN (eq 6-9): a hidden state whose update is a polynomial."""

from dataclasses import dataclass

import numpy as np

from polytangle.base import Array
from polytangle.networks.network import Network

OVERFLOW = 1e50  # stops an unstable state short of overflow


def squash(a: Array, reach: float = 1.0) -> Array:
    """The paper's F: a smooth map onto (-reach, reach) with slope 1 at 0."""
    return a / np.sqrt(1 + (a * a if reach == 1 else a * a / reach**2))


@dataclass(frozen=True, eq=False)
class StateSpace:
    """Eq 6 with its tensor factored through a few projections Z of v = [h, u, 1]:

    [dh, y] = M v + network(F(Z v)), and h' = h + rate * dh.

    The network's outputs are added to [dh, y] from position `first` on. Each output that is
    `summed` has an integrator among the first states, which is added to it and is no part of v.
    """

    weights: tuple[Array, ...]  # M and Z
    rate: Array  # (states,)
    network: Network | None = None
    first: int = 0
    reach: float = 1.0  # of F: well above 1, the update is a polynomial until far past the data
    summed: tuple[bool, ...] = ()  # for each output; empty if none is
    direct: bool = True  # whether y sees u; if not, only dh does

    @property
    def n_state(self) -> int:
        return len(self.rate)

    @property
    def n_inputs(self) -> int:
        return self.weights[0].shape[1] - self.n_state - 1

    def variables(self, state: Array, u: Array) -> Array:
        """Return v."""
        levels, one = sum(self.summed), np.ones((len(state), 1))
        return np.concatenate([np.zeros((len(state), levels)), state[:, levels:], u, one], axis=1)

    def step(self, state: Array, u: Array) -> tuple[Array, Array]:
        n, out = self.n_state, self._values(self.variables(state, u))
        y = (out if self.direct else self._values(self.variables(state, np.zeros(u.shape))))[:, n:]
        if self.summed:
            y = y + state[:, : sum(self.summed)] @ np.eye(len(self.summed))[list(self.summed)]
        return (state + self.rate * out[:, :n]).clip(-OVERFLOW, OVERFLOW), y

    def _values(self, v: Array) -> Array:
        linear, projections = self.weights
        out = v @ linear.T
        if self.network is None:
            return out
        extra = self.network(squash(v @ projections.T, self.reach))
        a, b = self.first, self.first + extra.shape[1]
        return np.concatenate([out[:, :a], out[:, a:b] + extra, out[:, b:]], axis=1)


@dataclass(frozen=True, eq=False)
class Recurrent:
    """Eq 6 as printed: h(t) = F(W u(t) + network(h(t-1), ..., h(t-L))), and y = C [h(t), u, 1].

    The state is the history, newest first. Without C, the outputs are h(t) itself.
    """

    weights: tuple[Array, ...]  # W and C
    network: Network
    reach: float = 1.0  # of F, which only sets the unit of h

    @property
    def n_state(self) -> int:
        return self.network.n_variables

    @property
    def n_inputs(self) -> int:
        return self.weights[0].shape[1]

    def step(self, state: Array, u: Array) -> tuple[Array, Array]:
        drive, *readout = self.weights
        h = squash(u @ drive.T + self.network(state), self.reach)
        y = np.concatenate([h, u, np.ones((len(h), 1))], axis=1) @ readout[0].T if readout else h
        return np.concatenate([h, state], axis=1)[:, : self.n_state], y
