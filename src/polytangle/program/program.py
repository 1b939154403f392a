"""A model's step, (state, u) -> (next state, y), held as data."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from math import prod
from typing import Self

import numpy as np

from polytangle.base import Array, Indices, require_time, row_blocks
from polytangle.program import derivatives, interpreter
from polytangle.program.interpreter import PRODUCT
from polytangle.program.lanes import LANES, empty_lanes

FIRST_ROW = np.zeros(1, int)


@dataclass(frozen=True, eq=False)
class Program:
    """A table of operations over one memory. Build it with `trace`.

    The compiled loops check no bounds, so every address is checked here, and so is every argument.
    A function of rows, such as a network, is a program with no state.
    """

    code: Indices  # (operations, 7), see `interpreter`
    memory: Array  # weights, state, input, then constants and intermediate values
    results: Indices  # the addresses of the next state, then of the outputs
    n_weights: int
    n_state: int
    n_inputs: int

    def __post_init__(self) -> None:
        op, out, a, b, m, k, n = self.code.astype(np.int64).T
        ends = [out + m * n, a + m * k, b + np.where(op == PRODUCT, m, k * n), self.results + 1.0]
        given = self.n_weights + self.n_state + self.n_inputs
        if (
            np.concatenate([*ends, [given]]).max() > len(self.memory)
            or (self.code[:, 4:] < 1).any()
            or (op > PRODUCT).any()
            or (out < given).any()
            or self.n_outputs < 1
        ):
            raise ValueError("The program reaches outside its memory.")

    @property
    def n_outputs(self) -> int:
        return len(self.results) - self.n_state

    @property
    def n_variables(self) -> int:
        """With no state, a program is a `Network` of its inputs."""
        return self.n_inputs

    @property
    def operations(self) -> float:
        """Count the scalar operations of a step."""
        return float(self.code[:, 4:].prod(axis=1, dtype=float).sum())

    @property
    def weights(self) -> Array:
        return self.memory[: self.n_weights]

    def with_weights(self, weights: Array) -> Self:
        changed, memory = object.__new__(type(self)), self.memory.copy()  # it needs no new check
        memory[: self.n_weights] = weights
        vars(changed).update(vars(self), memory=memory)
        return changed

    def showing_state(self) -> Self:
        """Return the program whose outputs are the state at the start of each step."""
        state = self.n_weights + np.arange(self.n_state, dtype=self.results.dtype)
        return replace(self, results=np.append(self.results[: self.n_state], state))

    def run(self, states: Array, u: Array, starts: Indices, steps: int) -> tuple[Array, Array]:
        """Run freely from each of `states`, reading `u` from the matching row of `starts` on.

        Returns the outputs (runs, steps, outputs) and the final states.
        """
        u, starts = self._inputs(u), np.array(starts, dtype=np.int64).reshape(len(states))
        if np.count_nonzero((starts < 0) | (starts > len(u) - steps)):
            raise ValueError(f"{steps} steps from rows {starts} pass the {len(u)} rows of input.")
        require_time(1e-9 * len(starts) * steps * len(self.memory), "This run", "Use fewer steps.")
        states = np.array(states, dtype=float, order="C").reshape(len(starts), self.n_state)
        y = np.empty((len(starts), steps, self.n_outputs))
        # Lanes share the reading of each row of code, but a run alone vectorises its long rows.
        saved = (min(len(starts), LANES) - 2) * len(self.code)
        if saved > 0 and 2 * saved > self.operations:
            loop, memory = interpreter.run_in_lanes, empty_lanes(len(self.memory) + self.n_state)
            memory[: len(self.memory)] = self.memory[:, None]
        else:
            loop, memory = interpreter.run, self.memory.copy()
        loop(self.code, memory, self.n_weights, self.results, states, u, starts, y)
        return y, states

    def run_from(self, state: Array, u: Array) -> tuple[Array, Array]:
        """Make one run through all of `u`. Return its (steps, outputs) and its final state."""
        y, states = self.run(state[None], u, FIRST_ROW, len(u))
        return y[0], states[0]

    def __call__(self, x: Array) -> Array:
        """Evaluate a program that has no state on each row of `x`."""
        return self.run_from(np.empty(0), x)[0]

    def sensitivities(
        self, state: Array, u: Array, by_state: bool = True
    ) -> Iterator[tuple[slice, Array, Array]]:
        """Yield (rows, y, dy) for successive blocks of a run through `u`.

        dy is (rows, outputs, weights + state): the last columns, if wanted, are by the first state.
        A first axis on both arguments makes a batch of runs, and is then on y and dy too.
        """
        p, n = self.n_weights, self.n_state
        width, machine = p + n if by_state else p, (self.code, self.memory.copy(), p, self.results)
        states = np.array(state, dtype=float, order="C").reshape(prod(u.shape[:-2]), n)
        tangents = np.eye(n, width, p)[None].repeat(len(states), axis=0)
        scratch = derivatives.Scratch.of(self.code, self.memory, p, n, self.n_inputs)
        chain = derivatives.Chain.of(len(self.results), p, n, width)
        for rows in row_blocks(u.shape[-2], 4 * len(states) * self.n_outputs * width):
            block = u[..., rows, :]
            shape, flat = (*block.shape[:-1], self.n_outputs), self._inputs(block)
            y, dy = np.empty((len(flat), shape[-1])), np.empty((len(flat), shape[-1], width))
            derivatives.sensitivities(*machine, states, tangents, flat, y, dy, scratch, chain)
            yield rows, y.reshape(shape), dy.reshape(*shape, width)

    def _inputs(self, u: Array) -> Array:
        # One array type, so that each loop is compiled once.
        return np.array(u, float, order="C", copy=None if u.flags.writeable else True).reshape(
            prod(u.shape[:-1]), self.n_inputs
        )
