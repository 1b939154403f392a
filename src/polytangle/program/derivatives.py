"""The reverse interpreter, and the derivatives of a run. Nothing here checks bounds.

Once a run has passed through some steps, their Jacobians do not depend on one another. So the
reverse pass takes many steps at once, each in a lane of its own, and all its loops vectorise.
"""

from typing import NamedTuple

import numpy as np

from polytangle.base import BLOCK_NUMBERS, Array, Indices
from polytangle.program import interpreter as op
from polytangle.program.interpreter import advance, combine, compiled, copy, index, inlined

LANES = 32
ONE, MINUS_ONE, BY_A, BY_B = range(4)  # further rows of values, for partials that have no address
CONSTANT, UNREACHED, REACHED = range(3)  # the status of an address in a reverse pass


class Scratch(NamedTuple):
    """The arrays that `sensitivities` works in."""

    values: Array  # (addresses + 4, lanes)
    adjoint: Array  # (addresses, lanes)
    moving: Indices  # the addresses whose values change from step to step
    fresh: Indices  # the status of each address before a pass
    status: Indices
    # One step's sparse Jacobian: each result, by the weights it reached and by a span of states.
    entries: Array  # (lanes, entries)
    columns: Indices  # (entries,): the address that each is by
    spans: Indices  # (results + 1, 2): where each result's entries start, by weights and by states
    rows: Array  # the derivatives of the results, over the whole run so far

    @classmethod
    def of(
        cls, code: Indices, memory: Array, results: int, at: int, n: int, m: int, lanes: int = LANES
    ) -> "Scratch":
        """Make room for a program with `at` weights, `n` states and `m` inputs."""
        size, most = len(memory), results * (at + n) + 8  # a power of 2 would crowd the cache
        lanes = min(lanes, LANES, max(4 * BLOCK_NUMBERS // (size + most), 1))
        edges = np.zeros(size + 1, np.int8)
        edges[code[:, 1]] += 1
        edges[code[:, 1] + code[:, 4] * code[:, 6]] -= 1
        fresh = edges[:-1].cumsum(dtype=np.int8)
        moving = np.append(np.arange(at, at + n + m), fresh.nonzero()).astype(np.uint32)
        fresh[: at + n] = UNREACHED
        values = np.append(memory, [1, -1, 0, 0]).repeat(lanes).reshape(-1, lanes)
        return cls(
            values=values,
            adjoint=np.empty((size, lanes)),
            moving=moving,
            fresh=fresh,
            status=fresh.copy(),
            entries=np.empty((lanes, most)),
            columns=np.zeros(most, np.uint32),
            spans=np.zeros((results + 1, 2), np.int64),
            rows=np.empty(most),
        )


@inlined
def _times(adjoint: float, partial: float) -> float:
    return adjoint * partial if adjoint else 0.0  # a partial behind a clamp may be infinite


@inlined
def _accumulate(s: Scratch, to: int, out: int, partial: int) -> None:
    """Add the derivative by address `out`, times the row `partial` of values, to that by `to`."""
    a, b, c = index(to), index(out), index(partial)
    if s.status[a] == REACHED:
        for lane in range(s.values.shape[1]):
            s.adjoint[a, lane] += _times(s.adjoint[b, lane], s.values[c, lane])
    elif s.status[a] == UNREACHED:
        s.status[a] = REACHED
        for lane in range(s.values.shape[1]):
            s.adjoint[a, lane] = _times(s.adjoint[b, lane], s.values[c, lane])


@compiled
def _partials(kind: int, out: int, a: int, b: int, values: Array) -> tuple[int, int]:
    """Return the rows of `values` that hold the partials of a scalar operation, by a and by b."""
    end = len(values) - 4
    if kind <= op.SUBTRACT:
        return end + ONE, end + (ONE if kind == op.ADD else MINUS_ONE)
    z, x, y, by_a, by_b = values[out], values[a], values[b], values[end + BY_A], values[end + BY_B]
    for lane in range(len(z)):
        if kind <= op.MAXIMUM:  # the result is one of the operands
            by_a[lane], by_b[lane] = (1.0, 0.0) if z[lane] == x[lane] else (0.0, 1.0)
        elif kind == op.DIVIDE:
            by_a[lane], by_b[lane] = 1 / y[lane], -z[lane] / y[lane]
        elif kind == op.SQRT:
            by_a[lane], by_b[lane] = 0.5 / z[lane], 0.0
        elif kind == op.ATAN2:
            square = x[lane] ** 2 + y[lane] ** 2
            by_a[lane], by_b[lane] = y[lane] / square, -x[lane] / square
        elif kind == op.SIN:
            by_a[lane], by_b[lane] = np.cos(x[lane]), 0.0
        else:
            by_a[lane], by_b[lane] = z[lane] if kind == op.EXP else 1 / x[lane], 0.0
    return end + BY_A, end + BY_B


@compiled
def _reverse(code: Indices, s: Scratch) -> None:
    """Carry the derivatives at the addresses reached back to every address that they depend on."""
    for back in range(len(code)):
        row = code[index(len(code) - 1 - back)]
        kind, (out, a, b, m, k, n) = row[0], op.operands(row)
        if kind < op.MATMUL and s.status[index(out)] != REACHED:
            continue
        if op.MULTIPLY < kind < op.MATMUL:
            by_a, by_b = _partials(kind, out, a, b, s.values)
            _accumulate(s, a, out, by_a)
            _accumulate(s, b, out, by_b)
            continue
        for i in range(m):
            for j in range(n):
                if s.status[index(out + i * n + j)] != REACHED:
                    continue
                for inner in range(k):
                    left = a + i * k + inner
                    right = b + (i if kind == op.PRODUCT else inner * n + j)
                    _accumulate(s, left, out + i * n + j, right)
                    _accumulate(s, right, out + i * n + j, left)


@compiled
def _step_jacobians(code: Indices, at: int, n: int, results: Indices, s: Scratch) -> None:
    """Fill `entries`, `columns` and `spans`."""
    found = 0
    for i in range(len(results)):
        copy(s.status, 0, s.fresh, 0, len(s.fresh))
        s.status[results[i]], s.adjoint[results[i]] = REACHED, 1.0
        _reverse(code, s)
        low, high = at + n, 0
        for address in range(at, at + n):
            if s.status[index(address)] == REACHED:
                low, high = min(low, address), address
        for address in range(at + n):
            reached = s.status[address] == REACHED
            if reached or low < address < high:
                for lane in range(len(s.entries)):
                    s.entries[lane, index(found)] = s.adjoint[address, lane] if reached else 0.0
                s.columns[index(found)] = address
                found += 1
        s.spans[i, 1], s.spans[i + 1, 0] = found - max(high + 1 - low, 0), found


@compiled
def jacobian(
    code: Indices, memory: Array, results: Indices, firsts: Indices, out: Array, s: Scratch
) -> None:
    """After a forward pass, fill row i of `out` with derivatives of the address `results[i]`.

    They are by the addresses from `firsts[i]` on. Here each lane takes a result, not a step.
    """
    lanes = s.values.shape[1]
    for address in s.moving:
        for lane in range(lanes):
            s.values[address, lane] = memory[address]
    for first in range(0, len(results), lanes):
        rows = range(first, min(first + lanes, len(results)))
        copy(s.status, 0, s.fresh, 0, len(s.fresh))
        for i in rows:
            for lane in range(lanes):
                same = first + lane < len(results) and results[first + lane] == results[i]
                s.adjoint[results[i], lane] = 1.0 if same else 0.0
            s.status[results[i]] = REACHED
        _reverse(code, s)
        for i in rows:
            for j in range(out.shape[1]):
                by = index(firsts[i] + j)
                out[i, j] = s.adjoint[by, index(i - first)] if s.status[by] == REACHED else 0.0


@compiled
def _chain(entries: Array, tangent: Array, at: int, width: int, s: Scratch) -> None:
    """Fill `rows` by the chain rule, from one step's Jacobian and the derivatives of its state."""
    for i in range(len(s.spans) - 1):
        first, middle, last = s.spans[i, 0], s.spans[i, 1], s.spans[i + 1, 0]
        state = (np.int64(s.columns[middle]) - at) * width
        combine(s.rows, i * width, entries, middle, tangent, state, last - middle, width)
        for k in range(first, middle):
            s.rows[index(i * width + s.columns[index(k)])] += entries[index(k)]


@compiled
def sensitivities(
    code: Indices,
    memory: Array,
    at: int,
    results: Indices,
    states: Array,
    tangents: Array,
    u: Array,
    y: Array,
    dy: Array,
    s: Scratch,
) -> None:
    """Fill y and its derivatives, and advance `states` and their `tangents` in place.

    The runs lie end to end in the rows of `u`, `y` and `dy`. A derivative is by the weights
    and then, if it is wide enough, by the starting state.
    """
    n, steps, lanes = states.shape[1], len(y) // len(states), s.values.shape[1]
    width = dy.shape[1] // y.shape[1]
    for first in range(0, len(y), lanes):
        times = range(first, min(first + lanes, len(y)))
        for t in times:
            advance(code, memory, at, results, states[t // steps], u[t], y[t])
            for address in s.moving:
                s.values[address, index(t - first)] = memory[address]
        _step_jacobians(code, at, n, results, s)
        for t in times:
            _chain(s.entries[t - first], tangents[t // steps], at, width, s)
            copy(tangents[t // steps], 0, s.rows, 0, n * width)
            copy(dy[t], 0, s.rows, n * width, dy.shape[1])
