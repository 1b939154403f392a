"""The compiled loops of the extended Kalman filter and smoother. Nothing here checks bounds.

The cells of a row are taken one at a time (Durbin and Koopman's univariate treatment), so no
matrix is inverted, and a missing cell is one that is left out. The first states form blocks of
equal width, each with a covariance of its own. Any further states count as known.

`export/templates/filter.c.j2` is the forward loop in C. Change the two together.
"""

from typing import NamedTuple

import numpy as np

from polytangle.base import Array, Indices
from polytangle.program.derivatives import Scratch, jacobian
from polytangle.program.interpreter import advance, compiled, index, inlined

OUTLIER_SCALE = 30.0  # bad cells are Cauchy, this many times wider than the innovations
LEAST_SCALE = 0.2  # of the noise at a low level, over that at level 0
MEMORY = 0.9  # of the running mean of the innovations: chance takes it past 1 once in 1e5 rows
GROWTH = 3.0  # each sign of a lasting change adds this many times the innovation's variance
MAX_VARIANCE = 1e4  # an unstable step raises no variance past this
SETTLING = 0.1  # each later row keeps this share of the extra process noise of the first ones
DIVERGED = 100.0  # outputs this many times as large as the last good measurements
PREDICTION, VARIANCE, WEIGHT, LOG_DENSITY = range(4)  # the results for each cell
EXPECTED, INNOVATION, PRECISION = range(3)  # what the smoother needs of each cell


class Layout(NamedTuple):
    """A program with no weights, and how its results depend on the blocks of its state."""

    code: Indices
    results: Indices
    outputs: Indices  # their addresses
    output_firsts: Indices  # for each output, the first state of its block
    computed: Indices  # the addresses of the next states that need a row of the Jacobian
    computed_firsts: Indices
    rows: Indices  # (blocks, width): each state's row of the Jacobian, or -1
    sources: Indices  # (blocks, width): the state of its block that each repeats, or -1
    feeds_back: bool  # whether the outputs are next states, so that a row corrects the step taken


class Noise(NamedTuple):
    """Variances, for outputs whose own scale is about 1."""

    measurement: Array  # (outputs,)
    process: Array  # (blocks, width, width)
    settling: Array  # like `process`: what the first rows add besides, less and less
    depth: int  # the rows that add all of it
    restart: Array  # the blocks' states from which a diverged filter starts again; or none
    jumps: Array  # (blocks, width): how a lasting change is shared among the states
    slopes: Array  # (outputs,): the noise's deviation is in proportion to 1 + slope * output
    owners: Indices  # (blocks, width): the output whose level each state's noise follows
    outliers: float  # the prior probability that a cell is bad
    resolution: float  # joins the innovation's variance when a cell is judged good or bad
    tail: float  # 1 / the degrees of freedom of the good cells' innovations; 0 is Gaussian
    log_peak: float  # the log of their density at 0


class Belief(NamedTuple):
    """What is known before a row. The filter changes it in place."""

    state: Array
    covariance: Array  # (blocks, width, width)
    bias: Array  # (outputs,): the running mean of the standardised innovations
    doubt: Array  # (outputs,): the probability that the last cell was bad
    jump: Array  # (outputs,): the variance of a change that the next measured cell may show
    level: Array  # (outputs,): the last good measurement
    age: Indices  # (1,): the rows since the start


class Work(NamedTuple):
    """The filter's own arrays. Those with an axis of rows keep the last few, for the smoother."""

    memory: Array
    state: Array  # as predicted
    next_state: Array  # the step from there
    y: Array
    product: Array  # (width + 1, width)
    scales: Array  # (width,)
    observation: Array  # (rows, outputs, width): H
    cross: Array  # (rows, outputs, width): P H'
    transition: Array  # (rows, computed, width): F
    cells: Array  # (rows, outputs, 3)
    damping: Array  # (rows, blocks): the factor on F that kept the variances within bounds


@inlined
def _dot(x: Array, y: Array) -> float:
    total = 0.0
    for i in range(len(x)):
        total += x[i] * y[i]
    return total


@inlined
def _add(x: Array, factor: float, y: Array) -> None:
    if factor:
        for i in range(len(y)):
            x[i] += factor * y[i]


@compiled
def _times(matrix: Array, vector: Array, out: Array) -> float:
    """Multiply by a symmetric matrix, and return the quadratic form."""
    out[:] = 0.0
    for j in range(len(vector)):
        _add(out, vector[j], matrix[j])
    return max(_dot(vector, out), 0.0)


@inlined
def _scale(noise: Noise, i: int, level: float) -> float:
    return max(1 + noise.slopes[i] * level, LEAST_SCALE) if noise.slopes[i] else 1.0


@inlined
def _judge(noise: Noise, square: float) -> tuple[float, float]:
    """Return the probability that a squared standard innovation is good, and its log density."""
    tail = noise.tail
    good = noise.log_peak - ((1 + 1 / tail) * np.log1p(square * tail) if tail else square) / 2
    if not noise.outliers:
        return 1.0, good
    good = (1 - noise.outliers) * np.exp(good)
    bad = noise.outliers / (np.pi * (OUTLIER_SCALE + square / OUTLIER_SCALE))
    return good / (good + bad), np.log(good + bad)


@inlined
def _allow_jump(covariance: Array, h: Array, jumps: Array, variance: float) -> None:
    """Raise the variance of the states that an output reads, and so its own by `variance`."""
    total = 0.0
    for j in range(len(h)):
        total += h[j] ** 2 * jumps[j]
    for j in range(len(h)):
        if h[j] and total:
            covariance[j, j] += jumps[j] * min(variance / total, 1.0)


@compiled
def _update(
    firsts: Indices, noise: Noise, belief: Belief, work: Work, slot: int, y: Array, out: Array
) -> None:
    """Take in one row, given the predictions `work.y` from the state `work.state`."""
    width = belief.covariance.shape[1]
    for i in range(len(y)):
        covariance, h = belief.covariance[firsts[i] // width], work.observation[slot, i]
        if belief.jump[i] and np.isfinite(y[i]):
            _allow_jump(covariance, h, noise.jumps[firsts[i] // width], belief.jump[i])
            belief.jump[i] = 0.0
        own = noise.measurement[i] * _scale(noise, i, work.y[i]) ** 2
        out[PREDICTION, i], out[VARIANCE, i] = work.y[i], own + _times(covariance, h, work.scales)
    for i in range(len(y)):
        block, cell = firsts[i] // width, work.cells[slot, i]
        covariance, state = belief.covariance[block], belief.state[firsts[i] :]
        h, cross = work.observation[slot, i], work.cross[slot, i]
        variance = _times(covariance, h, cross) * (1 + 1e-12)  # keeps rounding from crossing 0
        variance += noise.measurement[i] * _scale(noise, i, work.y[i]) ** 2
        expected = work.y[i]
        for j in range(width):
            expected += h[j] * (state[j] - work.state[index(firsts[i] + j)])
        innovation = y[i] - expected
        cell[EXPECTED], cell[INNOVATION], cell[PRECISION] = expected, 0.0, 0.0
        out[WEIGHT, i], out[LOG_DENSITY, i] = 0.0, 0.0
        if not np.isfinite(innovation / variance):
            continue
        weight, _ = _judge(noise, min(innovation**2 / (variance + noise.resolution), 1e200))
        _, log_density = _judge(noise, min(innovation**2 / variance, 1e200))
        out[WEIGHT, i], out[LOG_DENSITY, i] = weight, log_density - np.log(variance) / 2
        cell[INNOVATION], cell[PRECISION] = innovation, weight / variance
        _add(state, cell[PRECISION] * innovation, cross)
        for j in range(width):
            _add(covariance[j], -cell[PRECISION] * cross[j], cross)
        standard = min(max(weight * innovation / np.sqrt(variance), -4.0), 4.0)
        belief.bias[i] = MEMORY * belief.bias[i] + (1 - MEMORY) * standard
        if abs(belief.bias[i]) > 1 or min(belief.doubt[i], 1 - weight) > 0.5:
            belief.jump[i] = min(GROWTH * (variance + (1 - weight) * noise.resolution), 1.0)
            belief.bias[i] = 0.0
        belief.doubt[i] = 1 - weight
        belief.level[i] = y[i] if weight > 0.5 else belief.level[i]


@compiled
def _propagate(rows: Indices, sources: Indices, f: Array, covariance: Array, new: Array) -> float:
    """Fill `new` with F P F'. Return the factor that keeps it within `MAX_VARIANCE`."""
    width = len(rows)
    before, after = MAX_VARIANCE, MAX_VARIANCE
    for i in range(width):
        row = new[width]
        if sources[i] >= 0:
            row = covariance[sources[i]]
        elif rows[i] >= 0:
            _times(covariance, f[rows[i]], row)
        else:
            row[:] = 0.0
        for j in range(i + 1):
            if sources[j] >= 0:
                new[i, j] = row[index(sources[j])]
            else:
                new[i, j] = _dot(row, f[rows[j]]) if rows[j] >= 0 else 0.0
        before, after = max(before, covariance[i, i]), max(after, new[i, i])
    return min(before / after, 1.0)


@compiled
def _predict(
    layout: Layout, noise: Noise, belief: Belief, work: Work, slot: int, extra: float
) -> None:
    """Carry each block's covariance through the step, and add the process noise."""
    extra += SETTLING ** min(max(belief.age[0] + 2 - noise.depth, 0), 300)
    belief.age[0] += 1
    new, scales, f = work.product, work.scales, work.transition[slot]
    for b in range(len(belief.covariance)):
        covariance, process, settling = belief.covariance[b], noise.process[b], noise.settling[b]
        factor = _propagate(layout.rows[b], layout.sources[b], f, covariance, new)
        work.damping[slot, b] = np.sqrt(factor)
        for i in range(len(scales)):
            scales[i] = _scale(noise, noise.owners[b, i], work.y[noise.owners[b, i]])
            for j in range(i + 1):
                added = scales[i] * scales[j] * process[i, j] + extra * settling[i, j]
                carried = factor * new[i, j] if np.isfinite(new[i, j]) else 0.0
                covariance[i, j] = covariance[j, i] = carried + added


@compiled
def _correct_step(layout: Layout, state: Array, work: Work, slot: int) -> None:
    """Take the corrected `state` through the step as it was linearised before the correction.

    A new step from it could land far from the outputs that were just measured.
    """
    blocks, width = layout.rows.shape
    change = work.state
    for j in range(len(state)):
        change[j], state[j] = state[j] - change[j], work.next_state[j]
    for i in range(len(work.y)):
        work.y[i] += _dot(work.observation[slot, i], change[layout.output_firsts[i] :])
    for b in range(blocks):
        own = change[b * width :]
        for j in range(width):
            if layout.sources[b, j] >= 0:
                state[b * width + j] += own[layout.sources[b, j]]
            elif layout.rows[b, j] >= 0:
                state[b * width + j] += _dot(work.transition[slot, layout.rows[b, j]], own)


@compiled
def _restart_if_diverged(noise: Noise, belief: Belief, y: Array, damping: Array) -> None:
    diverged = False
    for i in range(len(y)):
        diverged |= not abs(y[i]) < DIVERGED * (1 + abs(belief.level[i]))
    if diverged and len(noise.restart):
        belief.age[0], damping[:] = 0, 0.0
        width = belief.covariance.shape[1]
        for at in range(len(noise.restart)):
            block, i = divmod(at, width)
            belief.state[at] = noise.restart[at]
            for j in range(width):
                belief.covariance[block, i, j] = noise.settling[block, i, j]


@compiled
def forward(
    layout: Layout,
    noise: Noise,
    belief: Belief,
    work: Work,
    scratch: Scratch,
    y: Array,
    u: Array,
    changes: Array,
    out: Array,
) -> None:
    """Filter the rows of y and u, and fill `out` (rows, 4, outputs)."""
    code, memory, state = layout.code, work.memory, belief.state
    for t in range(len(y)):
        slot = t % len(work.cells)
        h, f = work.observation[slot], work.transition[slot]
        for i in range(len(state)):
            work.state[i] = work.next_state[i] = state[i]
        advance(code, memory, 0, layout.results, work.next_state, u[t], work.y)
        jacobian(code, memory, layout.outputs, layout.output_firsts, h, scratch)
        _update(layout.output_firsts, noise, belief, work, slot, y[t], out[t])
        if not layout.feeds_back:
            advance(code, memory, 0, layout.results, state, u[t], work.y)
        jacobian(code, memory, layout.computed, layout.computed_firsts, f, scratch)
        if layout.feeds_back:
            _correct_step(layout, state, work, slot)
        _predict(layout, noise, belief, work, slot, changes[t])
        _restart_if_diverged(noise, belief, work.y, work.damping[slot])


@compiled
def backward(layout: Layout, work: Work, adjoint: Array, smoothed: Array) -> None:
    """Smooth the rows that `work` holds (Bryson and Frazier), and carry `adjoint` back over them.

    The smoothed state is the predicted one plus its covariance times the adjoint (blocks, width).
    """
    width, moved = adjoint.shape[1], work.scales
    for t in range(len(smoothed) - 1, -1, -1):
        for b in range(len(adjoint)):
            moved[:] = 0.0
            for j in range(width):
                if layout.sources[b, j] >= 0:
                    moved[layout.sources[b, j]] += adjoint[b, j]
                elif layout.rows[b, j] >= 0:
                    _add(moved, adjoint[b, j], work.transition[t, layout.rows[b, j]])
            for j in range(width):
                adjoint[b, j] = work.damping[t, b] * moved[j] if np.isfinite(moved[j]) else 0.0
        for i in range(smoothed.shape[1] - 1, -1, -1):
            own, cell = adjoint[layout.output_firsts[i] // width], work.cells[t, i]
            left = cell[INNOVATION] - _dot(work.cross[t, i], own)
            _add(own, cell[PRECISION] * left, work.observation[t, i])
            smoothed[t, i] = cell[EXPECTED] + _dot(work.cross[t, i], own)
