"""What all dynamics provide, and the ways to combine them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Protocol, runtime_checkable

import numpy as np

from polytangle.base import Array, Indices
from polytangle.data.series import Scaling, Series
from polytangle.networks.bounded import median
from polytangle.program.trace import Traceable, trace


class Dynamics(Traceable, Protocol):
    """A traceable step, and the means to find its state from measurements."""

    @property
    def warmup(self) -> int:
        """The past rows that `start` needs."""

    def start(self, series: Series, times: Indices) -> Array:
        """Return the states from which runs produce y at each of `times`, using earlier rows."""


@runtime_checkable
class Runner(Protocol):
    """Dynamics that cannot be traced, and so make their own runs, as `Program.run` does."""

    def run(self, states: Array, u: Array, starts: Indices, steps: int) -> tuple[Array, object]: ...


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
        return len(self.u_scaling.mean)

    @property
    def warmup(self) -> int:
        return self.dynamics.warmup

    def standardised(self, series: Series) -> Series:
        return Series(self.y_scaling(series.y), self.u_scaling(series.u), series.age)

    def start(self, series: Series, times: Indices) -> Array:
        return self.dynamics.start(self.standardised(series), times)

    def step(self, state: Array, u: Array) -> tuple[Array, Array]:
        state, y = self.dynamics.step(state, self.u_scaling(u))
        return state, self.y_scaling.undo(y)


@dataclass(frozen=True, eq=False)
class Ensemble:
    """Members that run side by side, each on its own outputs. The result is their median."""

    members: tuple[Dynamics, ...]

    @property
    def n_state(self) -> int:
        return sum(member.n_state for member in self.members)

    @property
    def n_inputs(self) -> int:
        return self.members[0].n_inputs

    @property
    def warmup(self) -> int:
        return max(member.warmup for member in self.members)

    def start(self, series: Series, times: Indices) -> Array:
        return np.hstack([member.start(series, times) for member in self.members])

    def step(self, state: Array, u: Array) -> tuple[Array, Array]:
        states, outputs = [], []
        for member in self.members:
            own, y = member.step(state[:, : member.n_state], u)
            state = state[:, member.n_state :]
            states.append(own)
            outputs.append(y)
        return np.concatenate(states, axis=1), median(outputs)


@dataclass(frozen=True, eq=False)
class Delayed:
    """Dead time: each input reaches the dynamics a whole number of steps late."""

    dynamics: Dynamics
    delays: tuple[int, ...]

    @property
    def n_state(self) -> int:
        return sum(self.delays) + self.dynamics.n_state

    @property
    def n_inputs(self) -> int:
        return len(self.delays)

    @property
    def warmup(self) -> int:
        return max(self.delays) + self.dynamics.warmup

    def start(self, series: Series, times: Indices) -> Array:
        queues = [series.u[times[:, None] + np.arange(-d, 0), k] for k, d in enumerate(self.delays)]
        return np.hstack([*queues, self.dynamics.start(series.delayed(self.delays), times)])

    def step(self, state: Array, u: Array) -> tuple[Array, Array]:
        queues = []
        for k, delay in enumerate(self.delays):
            queues.append(np.concatenate([state[:, :delay], u[:, k : k + 1]], axis=1))
            state = state[:, delay:]
        state, y = self.dynamics.step(state, np.concatenate([q[:, :1] for q in queues], axis=1))
        return np.concatenate([*(queue[:, 1:] for queue in queues), state], axis=1), y


def free_runs(
    model: Dynamics, series: Series, starts: Indices, steps: int, states: Array | None = None
) -> Array:
    """Return (runs, steps, outputs) from the given rows on. Past the end, the inputs are held."""
    u = series.u.take(starts[:, None] + np.arange(steps), axis=0, mode="clip")
    runner = model if isinstance(model, Runner) else trace(model)
    states = model.start(series, starts) if states is None else states
    return runner.run(states, u, steps * np.arange(len(starts)), steps)[0]


def each_member(
    model: Dynamics, series: Series, change: Callable[[Dynamics, Series], Dynamics]
) -> Dynamics:
    """Change each member apart, given the series as it sees it: a median's gradient skips most."""
    if isinstance(model, Ensemble):
        return Ensemble(tuple(each_member(member, series, change) for member in model.members))
    if isinstance(model, Delayed):
        late = series.delayed(model.delays)
        return replace(model, dynamics=each_member(model.dynamics, late, change))
    return change(model, series)


def members_of(model: Dynamics) -> list[tuple[Dynamics, Indices]]:
    """Return each member as dynamics of its own, with the columns of its state in the whole."""
    if isinstance(model, Ensemble):
        firsts = np.cumsum([0, *(member.n_state for member in model.members)])
        return [
            (inner, first + columns)
            for member, first in zip(model.members, firsts, strict=False)
            for inner, columns in members_of(member)
        ]
    if isinstance(model, Delayed):
        queues = np.arange(sum(model.delays))
        return [
            (replace(model, dynamics=inner), np.append(queues, len(queues) + columns))
            for inner, columns in members_of(model.dynamics)
        ]
    return [(model, np.arange(model.n_state))]


def combine_members(model: Dynamics, outputs: Iterator[Array]) -> Array:
    """Combine results of the members, in the order of `members_of`, as the model combines them."""
    if isinstance(model, Ensemble):
        return median([combine_members(member, outputs) for member in model.members])
    return combine_members(model.dynamics, outputs) if isinstance(model, Delayed) else next(outputs)
