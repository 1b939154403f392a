"""The forward and reverse interpreters and their loops over time: all the compiled code there is.

Nothing here checks bounds; `Program` does, before it calls in. One flat `memory` holds the weights,
the state, the input, then constants and intermediate values. A row of `code` is
(operation, out, a, b, m, k, n): three addresses, and three sizes for the vector operations.
"""

from contextlib import suppress
from typing import Any

import numpy as np
from numba import njit

from polytangle.base import Array, Indices

# Scalar: out = a op b. MATMUL: (m, n) = (m, k) @ (k, n). PRODUCT: m products at once.
MULTIPLY, ADD, SUBTRACT, COPY, MINIMUM, MAXIMUM, DIVIDE, SQRT, MATMUL, PRODUCT = range(10)

inlined = njit(inline="always")
index = np.uint64  # unsigned subscripts need no test for wrap-around, so the loops vectorise


def compiled(function: Any) -> Any:
    """Compile on first use, and keep the result on disk if there is a place to write it."""
    loop = njit(
        function, nogil=True, _nrt=False, error_model="numpy", fastmath={"reassoc", "contract"}
    )
    with suppress(RuntimeError):
        loop.enable_caching()
    return loop


@inlined
def _dot(x: Array, a: int, y: Array, b: int, size: int) -> float:
    total = 0.0
    for i in range(size):
        total += x[index(a + i)] * y[index(b + i)]
    return total


@inlined
def copy(x: Array, a: int, y: Array, b: int, size: int) -> None:
    for i in range(size):
        x[index(a + i)] = y[index(b + i)]


@inlined
def combine(
    x: Array, a: int, factors: Array, f: int, y: Array, b: int, count: int, size: int
) -> None:
    """Write a weighted sum of `count` rows. Four at a time saves most of the loads and stores."""
    for i in range(0 if count else size):
        x[index(a + i)] = 0.0
    for j in range(0, count, 4):
        j1, j2, j3 = min(j + 1, count - 1), min(j + 2, count - 1), min(j + 3, count - 1)
        f0, f1 = factors[index(f + j)], factors[index(f + j1)] * (j1 > j)
        f2, f3 = factors[index(f + j2)] * (j2 > j1), factors[index(f + j3)] * (j3 > j2)
        b0, b1, b2, b3 = b + j * size, b + j1 * size, b + j2 * size, b + j3 * size
        for i in range(size):
            total = f0 * y[index(b0 + i)] + f1 * y[index(b1 + i)] + f2 * y[index(b2 + i)]
            x[index(a + i)] = total + f3 * y[index(b3 + i)] + (x[index(a + i)] if j else 0.0)


@compiled
def forward(code: Indices, memory: Array) -> None:
    """Carry out every operation in order."""
    for row in range(len(code)):
        op, out, a, b = code[row, 0], code[row, 1], code[row, 2], code[row, 3]
        x, y = memory[a], memory[b]
        if op <= SUBTRACT:  # the common cases share a branch, which avoids a jump table
            memory[out] = x * y if op == MULTIPLY else x + (y if op == ADD else -y)
        elif op == COPY:
            memory[out] = x
        elif op == MINIMUM:
            memory[out] = x if x <= y else y
        elif op == MAXIMUM:
            memory[out] = x if x >= y else y
        elif op == DIVIDE:
            memory[out] = x / y
        elif op == SQRT:
            memory[out] = np.sqrt(x)
        else:
            m, k, n = np.int64(code[row, 4]), np.int64(code[row, 5]), np.int64(code[row, 6])
            if op == PRODUCT:
                for i in range(m):
                    memory[index(out + i)] = memory[index(a + i)] * memory[index(b + i)]
            elif n == 1:
                for i in range(m):
                    memory[index(out + i)] = _dot(memory, a + i * k, memory, b, k)
            else:
                for i in range(m):
                    combine(memory, out + i * n, memory, a + i * k, memory, b, k, n)


@inlined
def advance(
    code: Indices, memory: Array, at: int, results: Indices, state: Array, u: Array, y: Array
) -> None:
    """Take one step: move `state` on in place, and fill y."""
    for i in range(len(state)):
        memory[index(at + i)] = state[i]
    for i in range(len(u)):
        memory[index(at + len(state) + i)] = u[i]
    forward(code, memory)
    for i in range(len(state)):
        state[i] = memory[results[i]]
    for i in range(len(y)):
        y[i] = memory[results[index(len(state) + i)]]


@compiled
def run(
    code: Indices, memory: Array, at: int, results: Indices,
    states: Array, u: Array, starts: Indices, y: Array,
) -> None:  # fmt: skip
    """Fill y (runs, steps, outputs), reading `u` from each start, and advance `states` in place."""
    for r in range(len(y)):
        for t in range(y.shape[1]):
            advance(code, memory, at, results, states[r], u[index(starts[r] + t)], y[r, t])
