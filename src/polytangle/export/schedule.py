"""A program as a short list of array operations, for writers of other languages."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from polytangle.base import Array, Indices
from polytangle.program.interpreter import MATMUL, MULTIPLY, PRODUCT, forward
from polytangle.program.program import Program


class Stage(NamedTuple):
    """out = a op b, on arrays of addresses: matrices for MATMUL, and otherwise vectors."""

    op: int
    out: Indices  # always consecutive
    a: Indices
    b: Indices


@dataclass(frozen=True, eq=False)
class Schedule:
    """Memory holds the constants, the state, the input, then the stages' results.

    What depends on the weights alone is computed beforehand, and what no result needs is left out.
    """

    constants: Array
    stages: tuple[Stage, ...]
    results: Indices  # the next state, then the outputs
    n_state: int
    n_inputs: int
    size: int

    @classmethod
    def of(cls, program: Program) -> Self:
        memory, given = program.memory.copy(), program.n_state + program.n_inputs
        forward(program.code, memory)
        varies, needed = np.zeros((2, len(memory)), bool)
        varies[program.n_weights :][:given] = needed[program.n_weights :][:given] = True
        needed[program.results] = True
        stages = list(_stages(program.code.astype(int)))
        for _, out, a, b in stages:
            varies[out] = varies[a].any() or varies[b].any()
        for _, out, a, b in reversed(stages):
            if (needed[out] & varies[out]).any():
                needed[out] = needed[a] = needed[b] = True
        constant, variable = needed & ~varies, needed & varies
        moved = np.where(constant, constant.cumsum(), constant.sum() + variable.cumsum()) - 1
        kept = (Stage(op, *(moved[x] for x in xs)) for op, *xs in stages if variable[xs[0]].any())
        sizes = program.n_state, program.n_inputs, int(needed.sum())
        return cls(memory[constant], tuple(kept), moved[program.results], *sizes)

    @property
    def n_outputs(self) -> int:
        return len(self.results) - self.n_state


def consecutive(addresses: Indices) -> bool:
    return bool(addresses.size and (np.diff(addresses.ravel()) == 1).all())


def _stages(code: Indices) -> Iterator[Stage]:
    """Gather each run of like, independent scalar operations into one."""
    first = 0
    for row, (op, out, a, b, m, k, n) in enumerate(code.tolist()):
        if op == MATMUL:
            yield Stage(op, _block(out, m, n), _block(a, m, k), _block(b, k, n))
        elif op == PRODUCT:
            yield Stage(MULTIPLY, _block(out, m), _block(a, m), _block(b, m))
        else:
            after = code[row + 1] if row + 1 < len(code) else np.full(4, -1)
            if (after[0], after[1]) == (op, out + 1) and after[2:4].max() < code[first, 1]:
                continue
            yield Stage(op, *code[first : row + 1, 1:4].T)
        first = row + 1


def _block(start: int, *shape: int) -> Indices:
    return start + np.arange(np.prod(shape)).reshape(shape)
