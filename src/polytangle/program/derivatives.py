"""The reverse interpreter, and the derivatives of a run. Nothing here checks bounds.

Once a run has passed through some steps, their Jacobians do not depend on one another. So the
reverse pass takes many steps at once, each in a lane of its own, and all its loops vectorise.
"""

from typing import NamedTuple

import numpy as np

from polytangle.base import Array, Indices, require_memory
from polytangle.program import interpreter as op
from polytangle.program.interpreter import advance, compiled, copy, index, inlined
from polytangle.program.lanes import LANES, empty_lanes, in_lanes, where

CONSTANT, UNREACHED, REACHED = range(3)  # the status of an address in a reverse pass


class Scratch(NamedTuple):
    """The arrays that a reverse pass works in."""

    values: Array  # (addresses, LANES)
    adjoint: Array  # (addresses, LANES)
    moving: Indices  # the addresses whose values change from step to step
    fresh: Indices  # the status of each address before a pass
    status: Indices

    @classmethod
    def of(cls, code: Indices, memory: Array, at: int, n: int, m: int) -> "Scratch":
        """Make room for a program with `at` weights, `n` states and `m` inputs."""
        require_memory(2 * LANES * len(memory), "This derivative", "Use a smaller model.")
        fresh = np.zeros(len(memory), np.int8)
        _mark_written(code, fresh)
        fresh[at : at + n + m] = UNREACHED
        moving = fresh.nonzero()[0].astype(np.uint32)
        fresh[:at], fresh[at + n : at + n + m] = UNREACHED, CONSTANT
        values, adjoint = empty_lanes(2 * len(memory)).reshape(2, -1, LANES)
        values[:] = memory[:, None]
        return cls(values, adjoint, moving, fresh, fresh.copy())


class Chain(NamedTuple):
    """The sparse Jacobians of some steps, and the derivatives of a run that they carry forward."""

    entries: Array  # (entries, LANES): each result, by the weights and the states that it reached
    places: Indices  # (entries,): where in `rows` an entry is added, or the row that it multiplies
    spans: Indices  # (results + 1, 2): where each result's entries start, by weights and by states
    rows: Array  # (2, results, columns): the derivatives, before and after a step in turn

    @classmethod
    def of(cls, results: int, at: int, n: int, width: int) -> "Chain":
        most, columns = results * (at + n), width + -width % (2 * LANES)
        rows = empty_lanes(2 * results * columns // LANES).reshape(2, results, columns)
        rows[:] = 0
        spans = np.zeros((results + 1, 2), np.uint32)
        return cls(empty_lanes(most), np.empty(most, np.uint32), spans, rows)


@compiled
def _mark_written(code: Indices, status: Indices) -> None:
    for row in range(len(code)):
        out, _, _, m, _, n = op.operands(code[row])
        status[out : out + m * n] = UNREACHED


@inlined
def _accumulate(status: Indices, adjoint: Array, to: int, factor: float, partial: float) -> None:
    """Add to the derivative by address `to`. A partial behind a clamp may be infinite."""
    if status[index(to)] != CONSTANT:
        term = where(factor == 0.0, 0.0, factor * partial)
        adjoint[index(to)] = adjoint[index(to)] + term if status[index(to)] == REACHED else term
        status[index(to)] = REACHED


@inlined
def _partials(kind: int, z: float, x: float, y: float) -> tuple[float, float]:
    """Return the partials of a scalar operation z = x op y, by x and by y."""
    by_x, by_y = 1.0, 0.0
    if kind <= op.SUBTRACT:
        by_y = 1.0 if kind == op.ADD else -1.0
    elif kind <= op.MAXIMUM:  # the result is one of the operands
        by_x, by_y = where(z == x, 1.0, 0.0), where(z == x, 0.0, 1.0)
    elif kind == op.DIVIDE:
        by_x, by_y = 1.0 / y, -1.0 * z / y
    elif kind == op.ATAN2:
        by_x, by_y = y / (x * x + y * y), -1.0 * x / (x * x + y * y)
    elif kind <= op.SIN:
        by_x = 0.5 / z if kind == op.SQRT else np.cos(x)
    else:
        by_x = z if kind == op.EXP else 1.0 / x
    return by_x, by_y


@compiled
def _reverse(code: Indices, s: Scratch) -> None:
    """Carry the derivatives at the addresses reached back to every address that they depend on."""
    values, adjoint, status = in_lanes(s.values), in_lanes(s.adjoint), s.status
    for back in range(len(code)):
        row = code[index(len(code) - 1 - back)]
        kind, (out, a, b, m, k, n) = row[0], op.operands(row)
        if kind < op.MATMUL and status[index(out)] != REACHED:
            continue
        if op.MULTIPLY < kind < op.MATMUL:
            by_a, by_b = _partials(kind, values[index(out)], values[index(a)], values[index(b)])
            _accumulate(status, adjoint, a, adjoint[index(out)], by_a)
            _accumulate(status, adjoint, b, adjoint[index(out)], by_b)
            continue
        for i in range(m):
            for j in range(n):
                if status[index(out + i * n + j)] != REACHED:
                    continue
                factor = adjoint[index(out + i * n + j)]
                for inner in range(k):
                    left = a + i * k + inner
                    right = b + (i if kind == op.PRODUCT else inner * n + j)
                    _accumulate(status, adjoint, left, factor, values[index(right)])
                    _accumulate(status, adjoint, right, factor, values[index(left)])


@compiled
def jacobian(
    code: Indices, memory: Array, results: Indices, firsts: Indices, out: Array, s: Scratch
) -> None:
    """After a forward pass, fill row i of `out` with derivatives of the address `results[i]`.

    They are by the addresses from `firsts[i]` on. Here each lane takes a result, not a step.
    """
    for address in s.moving:
        in_lanes(s.values)[address] = memory[address]
    for first in range(0, len(results), LANES):
        rows = range(first, min(first + LANES, len(results)))
        copy(s.status, 0, s.fresh, 0, len(s.fresh))
        for i in rows:
            s.status[results[i]], in_lanes(s.adjoint)[results[i]] = REACHED, 0.0
        for i in rows:
            s.adjoint[results[i], i - first] = 1.0
        _reverse(code, s)
        for i in rows:
            for j in range(out.shape[1]):
                by = index(firsts[i] + j)
                out[i, j] = s.adjoint[by, index(i - first)] if s.status[by] == REACHED else 0.0


@compiled
def _step_jacobians(code: Indices, at: int, n: int, results: Indices, s: Scratch, c: Chain) -> None:
    """Fill `entries`, `places` and `spans`."""
    found, columns = 0, c.rows.shape[2]
    for i in range(len(results)):
        copy(s.status, 0, s.fresh, 0, len(s.fresh))
        s.status[results[i]], in_lanes(s.adjoint)[results[i]] = REACHED, 1.0
        _reverse(code, s)
        by_weights = found
        for a in range(at + n):
            if s.status[a] == REACHED:
                in_lanes(c.entries)[index(found)] = in_lanes(s.adjoint)[a]
                c.places[index(found)] = i * columns + a if a < at else (a - at) * columns // LANES
                found, by_weights = found + 1, by_weights + (a < at)
        c.spans[i, 1], c.spans[i + 1, 0] = by_weights, found


@compiled
def _chain(entries: Array, places: Indices, spans: Indices, before: Array, after: Array) -> None:
    """Apply the chain rule, to one step's Jacobian and the derivatives of its state."""
    old, new, tiles = in_lanes(before), in_lanes(after), after.shape[1] // LANES
    for tile in range(0, tiles, 2):  # one sum alone would wait for its own additions
        for i in range(len(after)):
            left = right = 0.0
            for k in range(spans[i, 1], spans[i + 1, 0]):
                left = left + entries[k] * old[index(places[k] + tile)]
                right = right + entries[k] * old[index(places[k] + tile + 1)]
            new[index(i * tiles + tile)], new[index(i * tiles + tile + 1)] = left, right
    for i in range(len(after)):
        for k in range(spans[i, 0], spans[i, 1]):
            after.flat[places[k]] += entries[k]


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
    c: Chain,
) -> None:
    """Fill y and its derivatives, and advance `states` and their `tangents` in place.

    The runs lie end to end in the rows of `u`, `y` and `dy`. A derivative is by the weights
    and then, if it is wide enough, by the starting state.
    """
    n, steps, width = states.shape[1], len(y) // len(states), dy.shape[2]
    for first in range(0, len(y), LANES):
        times = range(first, min(first + LANES, len(y)))
        for t in times:
            advance(code, memory, at, results, states[t // steps], u[t], y[t])
            for address in s.moving:
                s.values[address, index(t - first)] = memory[address]
        _step_jacobians(code, at, n, results, s, c)
        for t in times:
            (run, step), before, after = divmod(t, steps), c.rows[t % 2], c.rows[1 - t % 2]
            for i in range(n if step == 0 else 0):
                copy(before[i], 0, tangents[run, i], 0, width)
            _chain(c.entries[:, t - first], c.places, c.spans, before, after)
            for i in range(n if step == steps - 1 else 0):
                copy(tangents[run, i], 0, after[i], 0, width)
            for i in range(dy.shape[1]):
                copy(dy[t, i], 0, after[n + i], 0, width)
