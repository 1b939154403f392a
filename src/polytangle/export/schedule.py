"""A program as a short list of array operations, for writers of other languages."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from polytangle.base import Array, Indices
from polytangle.program.interpreter import COPY, MATMUL, MAXIMUM, MINIMUM, PRODUCT
from polytangle.program.program import Program
from polytangle.program.trace import SCALAR_OPERATIONS

UFUNCS = {code: ufunc for ufunc, code in SCALAR_OPERATIONS.items()}
UFUNCS |= {COPY: np.positive, MINIMUM: np.fmin, MAXIMUM: np.fmax}


class Stage(NamedTuple):
    """out = op(a, b), on arrays of addresses: matrices for `matmul`, and otherwise vectors."""

    op: np.ufunc
    out: Indices  # always consecutive
    a: Indices
    b: Indices  # repeats a if `op` takes one argument

    @property
    def operands(self) -> tuple[Indices, ...]:
        return (self.a, self.b)[: self.op.nin]


@dataclass(frozen=True, eq=False)
class Schedule:
    """Memory holds the constants, the state, the input, then the stages' results.

    What depends on the weights alone is computed beforehand, and what no result needs is left out.
    """

    constants: Array
    stages: tuple[Stage, ...]
    results: Indices  # of a step: the next state, then the outputs
    n_state: int
    n_inputs: int
    size: int

    @classmethod
    def of(cls, program: Program) -> Self:
        stages = list(_stages(program.code.astype(int)))
        given = program.n_weights + np.arange(program.n_state + program.n_inputs)
        return cls.pruned(program.memory.copy(), stages, given, program.n_state, program.results)

    @classmethod
    @np.errstate(all="ignore")
    def pruned(
        cls, memory: Array, stages: Sequence[Stage], given: Indices, n_state: int, results: Indices
    ) -> Self:
        """Fold the constants into `memory`, drop what is not needed, and number the rest anew."""
        varies, needed = np.zeros((2, len(memory)), bool)
        varies[given] = needed[given] = needed[results] = True
        for stage in stages:
            varies[stage.out] = varies[stage.a].any() or varies[stage.b].any()
            memory[stage.out] = stage.op(*(memory[x] for x in stage.operands))
        for _, out, a, b in reversed(stages):
            if (needed[out] & varies[out]).any():
                needed[out] = needed[a] = needed[b] = True
        constant, variable = needed & ~varies, needed & varies
        moved = np.where(constant, constant.cumsum(), constant.sum() + variable.cumsum()) - 1
        kept = (Stage(op, *(moved[x] for x in xs)) for op, *xs in stages if variable[xs[0]].any())
        sizes = n_state, len(given) - n_state, int(needed.sum())
        return cls(memory[constant], tuple(kept), moved[results], *sizes)

    @property
    def n_outputs(self) -> int:
        return len(self.results) - self.n_state

    @property
    def given(self) -> Indices:
        """The addresses of the state and the input."""
        return len(self.constants) + np.arange(self.n_state + self.n_inputs)


def consecutive(addresses: Indices) -> bool:
    return bool(addresses.size and (np.diff(addresses.ravel()) == 1).all())


def block(start: int, *shape: int) -> Indices:
    return start + np.arange(np.prod(shape, dtype=int)).reshape(shape)


def _stages(code: Indices) -> Iterator[Stage]:
    """Gather each run of like, independent scalar operations into one."""
    first = 0
    for row, (op, out, a, b, m, k, n) in enumerate(code.tolist()):
        if op == MATMUL:
            yield Stage(np.matmul, block(out, m, n), block(a, m, k), block(b, k, n))
        elif op == PRODUCT:
            yield Stage(np.multiply, block(out, m), block(a, m), block(b, m))
        else:
            after = code[row + 1] if row + 1 < len(code) else np.full(4, -1)
            if (after[0], after[1]) == (op, out + 1) and after[2:4].max() < code[first, 1]:
                continue
            yield Stage(UFUNCS[op], *code[first : row + 1, 1:4].T)
        first = row + 1
