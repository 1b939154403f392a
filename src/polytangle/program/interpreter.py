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
    loop = njit(function, nogil=True, error_model="numpy", fastmath={"reassoc", "contract"})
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
def _add_scaled(x: Array, a: int, factor: float, y: Array, b: int, size: int) -> None:
    for i in range(size):
        x[index(a + i)] += factor * y[index(b + i)]


@inlined
def _add_rows(
    x: Array, a: int, factors: Array, f: int, y: Array, b: int, count: int, size: int
) -> None:
    """Add a weighted sum of `count` rows. Four at a time saves most of the loads and stores."""
    for j in range(0, count, 4):
        j1, j2, j3 = min(j + 1, count - 1), min(j + 2, count - 1), min(j + 3, count - 1)
        f0, f1 = factors[index(f + j)], factors[index(f + j1)] * (j1 > j)
        f2, f3 = factors[index(f + j2)] * (j2 > j1), factors[index(f + j3)] * (j3 > j2)
        b0, b1, b2, b3 = b + j * size, b + j1 * size, b + j2 * size, b + j3 * size
        for i in range(size):
            pair = f0 * y[index(b0 + i)] + f1 * y[index(b1 + i)]
            x[index(a + i)] += pair + f2 * y[index(b2 + i)] + f3 * y[index(b3 + i)]


@inlined
def _fill(x: Array, a: int, size: int, value: float) -> None:
    for i in range(size):
        x[index(a + i)] = value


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
                _fill(memory, out, m * n, 0.0)
                for i in range(m):
                    _add_rows(memory, out + i * n, memory, a + i * k, memory, b, k, n)


@compiled
def reverse(code: Indices, memory: Array, adjoint: Array) -> None:
    """After `forward`, pull the derivatives in `adjoint` back to every address."""
    for back in range(len(code)):
        row = index(len(code) - 1 - back)
        op, out, a, b = code[row, 0], code[row, 1], code[row, 2], code[row, 3]
        g = adjoint[out]
        if op < MATMUL and g == 0:
            continue
        if op >= MATMUL:
            m, k, n = np.int64(code[row, 4]), np.int64(code[row, 5]), np.int64(code[row, 6])
            for i in range(m):
                g = adjoint[index(out + i * n)]
                if n == 1 and g == 0:
                    continue
                if op == PRODUCT:
                    adjoint[index(a + i)] += g * memory[index(b + i)]
                    adjoint[index(b + i)] += g * memory[index(a + i)]
                elif n == 1:
                    _add_scaled(adjoint, a + i * k, g, memory, b, k)
                    _add_scaled(adjoint, b, g, memory, a + i * k, k)
                else:
                    for j in range(k):
                        at = index(a + i * k + j)
                        adjoint[at] += _dot(adjoint, out + i * n, memory, b + j * n, n)
                        _add_scaled(adjoint, b + j * n, memory[at], adjoint, out + i * n, n)
        elif op == MULTIPLY:
            adjoint[a] += g * memory[b]
            adjoint[b] += g * memory[a]
        elif op <= SUBTRACT:
            adjoint[a] += g
            adjoint[b] += g if op == ADD else -g
        elif op <= MAXIMUM:  # the result is one of the operands
            adjoint[a if memory[out] == memory[a] else b] += g
        elif op == DIVIDE:
            adjoint[a] += g / memory[b]
            adjoint[b] -= g * memory[out] / memory[b]
        else:
            adjoint[a] += 0.5 * g / memory[out]


@inlined
def _step(code: Indices, memory: Array, at: int, state: Array, u: Array, t: int) -> None:
    for i in range(len(state)):
        memory[index(at + i)] = state[i]
    for i in range(u.shape[1]):
        memory[index(at + len(state) + i)] = u[t, i]
    forward(code, memory)


@compiled
def run(
    code: Indices, memory: Array, at: int, results: Indices,
    states: Array, u: Array, starts: Indices, y: Array,
) -> None:  # fmt: skip
    """Fill y (runs, steps, outputs), reading `u` from each start, and advance `states` in place."""
    n = states.shape[1]
    for r in range(len(y)):
        state = states[r]
        for t in range(y.shape[1]):
            _step(code, memory, at, state, u, starts[r] + t)
            for i in range(n):
                state[i] = memory[results[i]]
            for i in range(y.shape[2]):
                y[r, t, i] = memory[results[index(n + i)]]


@compiled
def sensitivities(
    code: Indices, memory: Array, at: int, results: Indices,
    states: Array, tangents: Array, u: Array, y: Array, jacobian: Array,
) -> None:  # fmt: skip
    """Fill y and its derivatives, and advance `states` and their `tangents` in place.

    The runs' inputs lie end to end in `u`. Derivatives are flat rows of equal width, whose first
    `at` columns belong to the weights.
    """
    n, (runs, steps, outputs) = states.shape[1], y.shape
    width = len(jacobian) // y.size
    adjoint, rows = np.empty(len(memory)), np.empty((n + outputs) * width)
    for r in range(runs):
        state, tangent = states[r], tangents[r]
        for t in range(steps):
            _step(code, memory, at, state, u, r * steps + t)
            _fill(rows, 0, len(rows), 0.0)
            for i in range(n + outputs):
                if at <= results[i] < at + n:  # a state that is only moved along needs no pass
                    _add_scaled(rows, i * width, 1.0, tangent, (results[i] - at) * width, width)
                    continue
                _fill(adjoint, 0, len(adjoint), 0.0)
                adjoint[results[i]] = 1.0
                reverse(code, memory, adjoint)
                _add_scaled(rows, i * width, 1.0, adjoint, 0, at)
                _add_rows(rows, i * width, adjoint, at, tangent, 0, n, width)
            for i in range(n):
                state[i] = memory[results[i]]
            for i in range(outputs):
                y[r, t, i] = memory[results[index(n + i)]]
            for i in range(n * width):
                tangent[i] = rows[i]
            for i in range(outputs * width):
                jacobian[index((r * steps + t) * outputs * width + i)] = rows[index(n * width + i)]


@compiled
def pullback(
    code: Indices, memory: Array, at: int, results: Indices,
    states: Array, u: Array, cotangent: Array,
) -> Array:  # fmt: skip
    """Return the weights' gradient of sum(cotangent * y), and overwrite `states` with theirs."""
    n, (runs, steps, _) = states.shape[1], cotangent.shape
    path, adjoint = np.empty((steps + 1, n)), np.zeros(len(memory))
    for r in range(runs):
        for i in range(n):
            path[0, i], states[r, i] = states[r, i], 0.0
        for t in range(steps if n else 0):
            _step(code, memory, at, path[t], u, r * steps + t)
            for i in range(n):
                path[t + 1, i] = memory[results[i]]
        for t in range(steps - 1, -1, -1):
            _step(code, memory, at, path[t], u, r * steps + t)
            _fill(adjoint, at, len(adjoint) - at, 0.0)  # the weights' part accumulates
            for i in range(len(results)):
                adjoint[results[i]] += states[r, i] if i < n else cotangent[r, t, i - n]
            reverse(code, memory, adjoint)
            for i in range(n):
                states[r, i] = adjoint[at + i]
    return adjoint[:at]
