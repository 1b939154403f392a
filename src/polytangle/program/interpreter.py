"""The forward interpreter, and its loop over time.

Nothing here checks bounds; `Program` does, before it calls in. One flat `memory` holds the weights,
the state, the input, then constants and intermediate values. A row of `code` is
(operation, out, a, b, m, k, n): three addresses, and three sizes for the vector operations.
"""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar, cast
from zlib import crc32

import numpy as np
from numba import config, njit

from polytangle.base import Array, Indices
from polytangle.program.lanes import LANES, in_lanes, where

# Scalar: out = a op b. MATMUL: (m, n) = (m, k) @ (k, n). PRODUCT: m products at once.
MULTIPLY, ADD, SUBTRACT, COPY, MINIMUM, MAXIMUM, DIVIDE = range(7)
SQRT, SIN, EXP, LOG, ATAN2, MATMUL, PRODUCT = range(7, 14)  # the first four ignore b

Loop = TypeVar("Loop", bound=Callable[..., object])

inlined = njit(inline="always")
whole = cast(Callable[[object], int], np.int64)
index = np.uint64  # unsigned subscripts need no test for wrap-around, so the loops vectorise
# Numba sees a change only in a function's own file, but others build on the code in these.
SHARED = (Path(__file__).with_stem(name) for name in ("lanes", "interpreter", "derivatives"))
VERSION = crc32(b"".join(file.read_bytes() for file in SHARED))


def compiled(function: Loop) -> Loop:
    """Compile on first use, and keep the result on disk if there is a place to write it.

    No loop allocates, so none counts references to its arrays, which would more than double the
    time of a small step. `_nrt` is private to Numba, so pyproject.toml bounds its version.
    """
    if config.DISABLE_JIT:
        return np.errstate(all="ignore")(function)
    function.__qualname__ += f"_{VERSION:x}"
    loop = njit(
        function, nogil=True, _nrt=False, error_model="numpy", fastmath={"reassoc", "contract"}
    )
    with suppress(RuntimeError):
        loop.enable_caching()
    return loop


@inlined
def _dot(x: Array, a: int, b: int, size: int, stride: int) -> float:
    total = 0.0
    for i in range(size):
        total = total + x[index(a + i)] * x[index(b + i * stride)]
    return total


@inlined
def copy(x: Array, a: int, y: Array, b: int, size: int) -> None:
    for i in range(size):
        x[index(a + i)] = y[index(b + i)]


@inlined
def _combine(x: Array, out: int, f: int, b: int, count: int, size: int) -> None:
    """Write a weighted sum of `count` rows. Four at a time saves most of the loads and stores."""
    for j in range(0, count, 4):
        j1, j2, j3 = min(j + 1, count - 1), min(j + 2, count - 1), min(j + 3, count - 1)
        f0 = x[index(f + j)]
        f1 = x[index(f + j1)] if j1 > j else 0.0
        f2 = x[index(f + j2)] if j2 > j1 else 0.0
        f3 = x[index(f + j3)] if j3 > j2 else 0.0
        b0, b1, b2, b3 = b + j * size, b + j1 * size, b + j2 * size, b + j3 * size
        for i in range(size):
            total = f0 * x[index(b0 + i)] + f1 * x[index(b1 + i)] + f2 * x[index(b2 + i)]
            x[index(out + i)] = total + f3 * x[index(b3 + i)] + (x[index(out + i)] if j else 0.0)


@inlined
def operands(row: Indices) -> tuple[int, int, int, int, int, int]:
    """Return (out, a, b, m, k, n) as signed numbers."""
    return whole(row[1]), whole(row[2]), whole(row[3]), whole(row[4]), whole(row[5]), whole(row[6])


@inlined
def _vector(row: Indices, memory: Array) -> None:
    out, a, b, m, k, n = operands(row)
    if row[0] == PRODUCT:
        for i in range(m):
            memory[index(out + i)] = memory[index(a + i)] * memory[index(b + i)]
    elif n == 1:
        for i in range(m):
            memory[index(out + i)] = _dot(memory, a + i * k, b, k, 1)
    elif n < 8:
        for i in range(m):
            for j in range(n):
                memory[index(out + i * n + j)] = _dot(memory, a + i * k, b + j, k, n)
    else:
        for i in range(m):
            _combine(memory, out + i * n, a + i * k, b, k, n)


@inlined
def _scalar(op: int, x: float, y: float) -> float:
    if op <= SUBTRACT:
        return x * y if op == MULTIPLY else x + y if op == ADD else x - y
    if op <= MAXIMUM:
        return x if op == COPY else where(x <= y if op == MINIMUM else y <= x, x, y)
    if op <= SQRT:
        return x / y if op == DIVIDE else np.sqrt(x)
    if op == ATAN2:
        return np.arctan2(x, y)
    return np.sin(x) if op == SIN else np.exp(x) if op == EXP else np.log(x)


@inlined
def _scalars(op: int, code: Indices, memory: Array, row: int) -> int:
    """Carry out the rows that repeat one scalar operation, and return the row after them."""
    while True:
        at, row = index(row), row + 1
        memory[code[at, 1]] = _scalar(op, memory[code[at, 2]], memory[code[at, 3]])
        if row == len(code) or code[index(row), 0] != op:
            return row


@compiled
def forward(code: Indices, memory: Array) -> None:
    """Carry out every operation in order. A literal operation gives each its own tight loop."""
    row = 0
    while row < len(code):
        op = code[index(row), 0]
        if op >= MATMUL:
            _vector(code[index(row)], memory)
            row += 1
        elif op == MULTIPLY:
            row = _scalars(MULTIPLY, code, memory, row)
        elif op == ADD:
            row = _scalars(ADD, code, memory, row)
        elif op == SUBTRACT:
            row = _scalars(SUBTRACT, code, memory, row)
        elif op == COPY:
            row = _scalars(COPY, code, memory, row)
        elif op == MINIMUM:
            row = _scalars(MINIMUM, code, memory, row)
        elif op == MAXIMUM:
            row = _scalars(MAXIMUM, code, memory, row)
        else:
            row = _scalars(op, code, memory, row)


@inlined
def advance(
    code: Indices, memory: Array, at: int, results: Indices, state: Array, u: Array, y: Array
) -> None:
    """Take one step: move `state` on in place, and fill y."""
    copy(memory, at, state, 0, len(state))
    copy(memory, at + len(state), u, 0, len(u))
    forward(code, memory)
    for i in range(len(state)):
        state[i] = memory[results[i]]
    for i in range(len(y)):
        y[i] = memory[results[index(len(state) + i)]]


@compiled
def run(
    code: Indices,
    memory: Array,
    at: int,
    results: Indices,
    states: Array,
    u: Array,
    starts: Indices,
    y: Array,
) -> None:
    """Fill y (runs, steps, outputs), reading `u` from each start, and advance `states` in place."""
    for r in range(len(y)):
        for t in range(y.shape[1]):
            advance(code, memory, at, results, states[r], u[index(starts[r] + t)], y[r, t])


@compiled
def run_in_lanes(
    code: Indices,
    memory: Array,
    at: int,
    results: Indices,
    states: Array,
    u: Array,
    starts: Indices,
    y: Array,
) -> None:
    """As `run`, but side by side, in a memory of (addresses + states, LANES)."""
    lanes, n, last = in_lanes(memory), states.shape[1], len(y) - 1
    for first in range(0, len(y), LANES):
        runs = range(first, min(first + LANES, len(y)))
        for lane in range(LANES):  # spare lanes repeat the last run
            copy(memory[:, lane], at, states[min(first + lane, last)], 0, n)
        for t in range(y.shape[1]):
            for i in range(u.shape[1]):
                for lane in range(LANES):
                    row = starts[index(min(first + lane, last))] + t
                    memory[index(at + n + i), lane] = u[index(row), i]
            forward(code, lanes)
            for i in range(y.shape[2]):
                for r in runs:
                    y[index(r), t, i] = memory[results[index(n + i)], index(r - first)]
            for i in range(n):
                lanes[index(len(memory) - n + i)] = lanes[results[i]]
            copy(lanes, at, lanes, len(memory) - n, n)
        for r in runs:
            copy(states[r], 0, memory[:, r - first], at, n)
