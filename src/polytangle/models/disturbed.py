"""A step with its noise: as further states for the filter, or further inputs for random runs."""

from dataclasses import dataclass, replace
from functools import cached_property
from math import ceil
from typing import Self

import numpy as np

from polytangle.base import Array, Indices
from polytangle.data.series import Series
from polytangle.models.dynamics import Delayed, Dynamics
from polytangle.models.noise import NoiseModel
from polytangle.models.starting import Estimated, Started
from polytangle.program.filter import Filter
from polytangle.program.program import Program
from polytangle.program.trace import inline, trace

COVARIANCE_WORK = (
    2e6  # outputs times the square of a block's width; it sets how outputs are grouped
)
MAX_LAGS = 256  # an older lag counts as known


@dataclass(frozen=True, eq=False)
class Disturbed:
    """Dynamics with further states: each output's offset, and its equation error if it is fed back.

    The states are ordered for the filter: those that noise reaches first, in blocks of equal width.
    One block holds them all if that is affordable. Otherwise each serves a few adjacent outputs.
    """

    dynamics: Dynamics  # no ensemble

    @property
    def n_state(self) -> int:
        return len(self.order)

    @property
    def n_inputs(self) -> int:
        return self.dynamics.n_inputs

    @cached_property
    def plain(self) -> Program:
        return trace(self.dynamics)

    @cached_property
    def program(self) -> Program:
        return trace(self, trainable=False)

    def filter(self) -> Filter:
        return Filter.of(self.program, self.table.shape[1], self.blocks, self.feeds_back)

    def step(self, state: Array, u: Array) -> tuple[Array, Array]:
        n, k = self.plain.n_state, self.plain.n_outputs
        state = state[:, self.places]
        offsets, errors = state[:, n : n + k], state[:, n + k :]
        state, y = inline(self.plain, state[:, :n], u)
        y = y + errors if self._has_errors else y
        if self.feeds_back:
            state = with_columns(state, self.driven, y)
        zeros = np.zeros((1, errors.shape[1] + 1))
        return np.concatenate([state, offsets, zeros], axis=1)[:, self.order], y + offsets

    @cached_property
    def _chains(self) -> tuple[Indices, Indices]:
        """Follow each state that only repeats another. Return the steps and the address reached."""
        sources = self.plain.results[: self.plain.n_state].astype(int) - self.plain.n_weights
        lags, ends = np.zeros(len(sources), int), sources.copy()
        for _ in sources:
            if not (repeats := (ends >= 0) & (ends < len(sources))).any():
                break
            lags[repeats], ends[repeats] = lags[repeats] + 1, sources[ends[repeats]]
        return lags, ends - len(sources)

    @cached_property
    def _queued(self) -> Indices:
        """The states that hold past inputs."""
        return np.flatnonzero((self._chains[1] >= 0) & (self._chains[1] < self.n_inputs))

    @cached_property
    def _uncertain(self) -> Indices:
        return np.setdiff1d(np.flatnonzero(self._chains[0] < MAX_LAGS), self._queued)

    @cached_property
    def driven(self) -> Indices:
        """The states that a step computes, and so those that process noise enters."""
        return self._uncertain[self._chains[0][self._uncertain] == 0]

    @cached_property
    def feeds_back(self) -> bool:
        """Whether those are the outputs themselves, as in a NARX model."""
        results = self.plain.results
        return np.array_equal(results[self.driven], results[self.plain.n_state :])

    @property
    def _has_errors(self) -> bool:
        """A function of past inputs alone needs them too, for the inputs before a record."""
        return self.feeds_back or not len(self.driven)

    @cached_property
    def depth(self) -> int:
        """The fewest rows that determine the state."""
        delay = int(self._chains[0][self._queued].max(initial=-1)) + 1
        return max(ceil((self.plain.n_state - len(self._queued)) / self.plain.n_outputs), delay)

    @cached_property
    def _core(self) -> Dynamics:
        core = self.dynamics
        while isinstance(core, Delayed):
            core = core.dynamics
        return core

    def root(self, variances: Array) -> Array:
        """Return R such that R'R is the covariance of this noise in the driven states."""
        if isinstance(self._core, Estimated):
            columns = self.driven - (self.plain.n_state - self._core.n_state)
            return np.exp(np.log(variances).mean() / 2) * self._core.root[:, columns]
        return np.diag(np.resize(np.sqrt(variances), len(self.driven)))

    def guess(self, y: Array, u: Array) -> Array:
        """Return a state of the dynamics for outputs and inputs that have been held steady."""
        core, state = self._core, np.zeros(self.plain.n_state)
        state[self._queued] = u[self._chains[1][self._queued]]
        if isinstance(core, Estimated):
            own = core.mean
        else:
            core = replace(core, warmup=1) if isinstance(core, Started) else core
            steady = Series.of(*(np.tile(x, (core.warmup + 1, 1)) for x in (y, u)))
            [own] = core.start(steady, np.array([core.warmup]))
        state[len(state) - len(own) :] = own
        return state

    @cached_property
    def owners(self) -> Indices:
        """The output of each state, offset and equation error, or -1 if it counts as known."""
        n, k = self.plain.n_state, self.plain.n_outputs
        owners = np.full(n, -1)
        owners[self._uncertain] = np.arange(len(self._uncertain)) % k
        return np.concatenate([owners, np.tile(np.arange(k), 2 if self._has_errors else 1)])

    @cached_property
    def blocks(self) -> Indices:
        """The block of each output. A hidden state belongs to all outputs, so it needs just one."""
        k = self.plain.n_outputs
        each = (self.owners >= 0).sum() / k
        most = k if isinstance(self._core, Estimated) else (COVARIANCE_WORK / k) ** 0.5 // each
        return np.arange(k) * ceil(k / max(most, 1)) // k

    @cached_property
    def table(self) -> Indices:
        """(blocks, width): the states in each block. -1 fills the narrower ones."""
        block = np.where(self.owners >= 0, self.blocks[self.owners], -1)
        parts = [np.flatnonzero(block == b) for b in range(self.blocks[-1] + 1)]
        width = max(map(len, parts))
        return np.array([np.append(part, np.full(width - len(part), -1)) for part in parts])

    @cached_property
    def order(self) -> Indices:
        return np.append(self.table, np.flatnonzero(self.owners < 0))

    @cached_property
    def places(self) -> Indices:
        """Where the filter holds the states, the offsets and the equation errors."""
        return np.argsort(self.order)[(self.order < 0).sum() :]

    @property
    def offsets(self) -> Indices:
        return self.plain.n_state + np.arange(self.plain.n_outputs)

    def covariance(self, process: Array) -> Array:
        """Lay out process noise in the filter's blocks."""
        root = self.root(process)
        entries = self.offsets + len(process) if self.feeds_back else self.driven
        position = np.full(len(self.owners) + 1, -1)
        position[entries] = np.arange(len(entries))
        rows = position[self.table]
        return np.pad(root.T @ root, (0, 1))[rows[:, :, None], rows[:, None]]

    @cached_property
    def prior(self) -> Array:
        """The covariance of a state of which nothing is known."""
        errors = np.arange(self.offsets[-1] + 1, len(self.owners))
        return self._with_variances(self.covariance(np.ones(self.plain.n_outputs)), errors, 1.0)

    def with_offsets(self, covariance: Array, variances: Array | float) -> Array:
        return self._with_variances(covariance, self.offsets, variances)

    def _with_variances(
        self, covariance: Array, states: Indices, variances: Array | float
    ) -> Array:
        block, place = np.divmod(self.places[states], self.table.shape[1])
        blocks = covariance.copy()
        blocks[block, place, place] = variances
        return blocks


@dataclass(frozen=True, eq=False)
class Noisy:
    """Dynamics whose process noise comes as further inputs, which are standard normal."""

    dynamics: Dynamics
    noise: NoiseModel
    root: Array
    driven: Indices
    feeds_back: bool

    @classmethod
    def of(cls, model: Disturbed, noise: NoiseModel) -> Self:
        return cls(model.dynamics, noise, model.root(noise.process), model.driven, model.feeds_back)

    @property
    def n_state(self) -> int:
        return self.dynamics.n_state

    @property
    def n_inputs(self) -> int:
        return self.dynamics.n_inputs + len(self.root)

    def step(self, state: Array, u: Array) -> tuple[Array, Array]:
        state, y = self.dynamics.step(state, u[:, : self.dynamics.n_inputs])
        scales = self.noise.scales(y)[:, np.arange(len(self.driven)) % y.shape[1]]
        moved = state[:, self.driven] + scales * (u[:, self.dynamics.n_inputs :] @ self.root)
        return with_columns(state, self.driven, moved), moved if self.feeds_back else y


def with_columns(x: Array, columns: Indices, values: Array) -> Array:
    """Replace columns in a way that can be traced."""
    chosen = np.arange(x.shape[1])
    chosen[columns] = x.shape[1] + np.arange(len(columns))
    return np.concatenate([x, values], axis=1)[:, chosen]
