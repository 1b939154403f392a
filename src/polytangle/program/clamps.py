"""Tell where the clamps of a program first change its run."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from polytangle.base import Array, Indices
from polytangle.program import interpreter as op
from polytangle.program.program import Program


@dataclass(frozen=True, eq=False)
class Clamps:
    """A clamp is a minimum or a maximum with a constant."""

    watched: Program  # its last output is the sum of squares of what the clamps cut off
    unclamped: Program

    @classmethod
    def of(cls, program: Program) -> Self:
        code, size = program.code, len(program.memory)
        varies = np.arange(size) < program.n_weights + program.n_state + program.n_inputs
        for _, out, _, _, m, _, n in code[code[:, 0] >= op.MATMUL].tolist():
            varies[out : out + m * n] = True
        varies[code[:, 1]] = True
        clamping = np.isin(code[:, 0], (op.MINIMUM, op.MAXIMUM)) & ~varies[code[:, 3]]
        unclamped = code.copy()
        unclamped[clamping, 0] = op.COPY
        return cls(_watching(program, code[clamping]), replace(program, code=unclamped))

    def run(self, state: Array, u: Array) -> tuple[Array, int | None]:
        """Run from a state. Return the outputs, and the first row that clamps changed.

        One that acts in a member that the median passes over may change nothing.
        """
        y, _ = self.watched.run_from(state, u)
        y, cut = y[:, :-1], y[:, -1]
        if not cut.any():
            return y, None
        plain, _ = self.unclamped.run_from(state, u)
        changed = np.flatnonzero((plain != y).any(axis=1))
        return y, int(changed[0]) if len(changed) else None


def _watching(program: Program, clamps: Indices) -> Program:
    """Append the output that `Clamps.watched` has. A lower and an upper clamp share one term."""
    before = {out: a for _, out, a in clamps[:, :3].tolist()}
    inner = set(before.values())
    ends = [(out, before.get(a, a)) for out, a in before.items() if out not in inner]
    total, count = len(program.memory), len(ends)
    rows = [(op.SUBTRACT, total + 1 + k, *pair, 1, 1, 1) for k, pair in enumerate(ends)]
    if rows:
        rows.append((op.MATMUL, total, total + 1, total + 1, 1, count, 1))
    return replace(
        program,
        code=np.vstack([program.code, np.array(rows, np.uint32).reshape(-1, 7)]),
        memory=np.append(program.memory, np.zeros(1 + count)),
        results=np.append(program.results, np.uint32(total)),
    )
