"""An extended Kalman filter and smoother over any program."""

from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property
from math import lgamma, log, pi
from typing import NamedTuple, Self

import numpy as np

from polytangle.base import Array, Indices, require_time, row_blocks
from polytangle.program import kalman
from polytangle.program.derivatives import Scratch
from polytangle.program.kalman import Belief, Layout, Noise, Work
from polytangle.program.lanes import LANES
from polytangle.program.program import Program


class Cells(NamedTuple):
    """What the filter made of each cell. Each is (rows, outputs)."""

    predictions: Array  # from the earlier rows
    variances: Array  # of the measurements about those
    weights: Array  # the probability that the cell is good; 0 if it is missing
    log_densities: Array  # their sum is the log likelihood


def noise_of(measurement: Array, process: Array, outliers: float = 0.0, tail: float = 0.0) -> Noise:
    """Return noise that is the same at every level, and expects no lasting change."""
    log_peak = -log(2 * pi) / 2
    if tail:
        log_peak = lgamma((1 / tail + 1) / 2) - lgamma(1 / tail / 2) + log(tail / pi) / 2
    states = process.shape[:2]
    return Noise(
        measurement=np.array(measurement, float),
        process=np.array(process, float, order="C"),
        settling=np.zeros(process.shape),
        depth=0,
        restart=np.empty(0),
        jumps=np.zeros(states),
        slopes=np.zeros(len(measurement)),
        owners=np.zeros(states, np.int64),
        outliers=float(outliers),
        resolution=0.0,
        tail=float(tail),
        log_peak=log_peak,
    )


@dataclass(frozen=True, eq=False)
class Filter:
    """A program with the arrays that filtering it takes. One thread may use it at a time."""

    program: Program
    layout: Layout
    scratch: Scratch
    work: Work

    @classmethod
    def of(
        cls,
        program: Program,
        width: int | None = None,
        blocks: Indices | None = None,
        feeds_back: bool = False,
    ) -> Self:
        """Prepare a program that has no weights (see `with_constant_weights`).

        By default all states share one covariance. Otherwise the first states form blocks of
        `width`, `blocks` names the one that each output corrects, and the rest count as known.
        A step that `feeds_back` its outputs is linearised once a row, and any other twice.
        """
        n, results = program.n_state, program.results.astype(np.int64)
        width = n if width is None else width
        blocks = np.zeros(program.n_outputs, np.int64) if blocks is None else blocks
        uncertain = (blocks.max() + 1) * width
        if program.n_weights or not 0 < uncertain <= n or blocks.shape != (program.n_outputs,):
            raise ValueError("The program has weights, or lacks the states of the blocks.")
        nexts, firsts = results[:uncertain], np.arange(uncertain) // width * width
        sources = np.where((firsts <= nexts) & (nexts < firsts + width), nexts - firsts, -1)
        computed = nexts >= n + program.n_inputs
        layout = Layout(
            code=program.code,
            results=program.results,
            outputs=results[n:],
            output_firsts=blocks.astype(np.int64) * width,
            computed=nexts[computed],
            computed_firsts=firsts[computed],
            rows=np.where(computed, computed.cumsum() - 1, -1).reshape(-1, width),
            sources=sources.reshape(-1, width),
            feeds_back=bool(feeds_back),
        )
        scratch = Scratch.of(program.code, program.memory, 0, n, program.n_inputs)
        return cls(program, layout, scratch, _work(program, layout, 1))

    @cached_property
    def cost(self) -> float:
        """About the microseconds that a row takes. It counts operations, and reads no clock."""
        blocks, width = self.layout.rows.shape
        sizes = len(self.layout.outputs), len(self.layout.computed)
        results, passes = sum(sizes), 1 + sum(sizes) / min(max(sizes), LANES)
        products = self.program.code[:, 4:].prod(axis=1, dtype=float).sum()
        derivatives = 20 * products + 3 * passes * len(self.program.code)
        return 1 + 1e-3 * (derivatives + (2 * blocks + 0.3 * results) * width**2)

    def belief(self, state: Array, covariance: Array) -> Belief:
        (blocks, width), k = self.layout.rows.shape, self.program.n_outputs
        return Belief(
            np.array(state, float).reshape(self.program.n_state),
            np.array(covariance, float, order="C").reshape(blocks, width, width),
            bias=np.zeros(k),
            doubt=np.zeros(k),
            jump=np.zeros(k),
            level=np.zeros(k),
            age=np.zeros(1, np.int64),
        )

    def run(
        self, noise: Noise, belief: Belief, y: Array, u: Array, changes: Array | None = None
    ) -> Cells:
        """Filter rows, in which NaN marks a missing output, and move `belief` past them.

        After each row, `noise.settling` times that row's `changes` joins the process noise.
        """
        return self._forward(noise, belief, y, u, changes, self.work)

    def update(self, noise: Noise, belief: Belief, y: Array, u: Array) -> None:
        """As `run` for one row, once that has accepted the noise and the belief, but faster."""
        rows = self._row
        rows[0][0], rows[1][0] = y, u
        kalman.forward(self.layout, noise, belief, self.work, self.scratch, *rows)

    @cached_property
    def _row(self) -> tuple[Array, Array, Array, Array]:
        k, m = self.program.n_outputs, self.program.n_inputs
        return np.empty((1, k)), np.empty((1, m)), np.zeros(1), np.empty((1, 4, k))

    def recorded(
        self, noise: Noise, belief: Belief, y: Array, u: Array, changes: Array | None = None
    ) -> tuple[Cells, Work]:
        """As `run`, but also return the Jacobians and gains of every row."""
        work = _work(self.program, self.layout, max(len(y), 1))
        return self._forward(noise, belief, y, u, changes, work), work

    def smooth(
        self, noise: Noise, belief: Belief, y: Array, u: Array, changes: Array | None = None
    ) -> tuple[Array, Cells]:
        """As `run`, but first return the expected outputs given all rows.

        Only the belief at the start of each block of rows is kept, and the block is filtered again.
        """
        changes = np.zeros(len(y)) if changes is None else changes
        size = sum(part.size for part in self.work[-5:])
        blocks = list(row_blocks(len(y), size, int(len(y) ** 0.5) + 1))
        beliefs = []
        for rows in blocks[:-1]:
            beliefs.append(deepcopy(belief))
            self.run(noise, belief, y[rows], u[rows], changes[rows])
        smoothed, cells = np.empty(y.shape), np.empty((4, *y.shape))
        adjoint = np.zeros(self.layout.rows.shape)
        for rows, start in zip(blocks[::-1], [belief, *beliefs[::-1]], strict=False):
            cells[:, rows], work = self.recorded(noise, start, y[rows], u[rows], changes[rows])
            kalman.backward(self.layout, work, adjoint, smoothed[rows])
        return smoothed, Cells(*cells)

    def _forward(
        self, noise: Noise, belief: Belief, y: Array, u: Array, changes: Array | None, work: Work
    ) -> Cells:
        rows, k, states = len(y), self.program.n_outputs, self.layout.rows.shape
        changes = np.zeros(rows) if changes is None else changes
        given = y, u, changes, belief.state, noise.measurement, noise.process, belief.covariance
        square = (*states, states[1])
        shapes = (rows, k), (rows, self.program.n_inputs), (rows,), work.state.shape, (k,)
        if [x.shape for x in given] != [*shapes, square, square]:
            raise ValueError("The rows, the noise or the belief do not fit the program.")
        require_time(1e-6 * rows * self.cost, "Filtering these rows", "Pass fewer rows.")
        y, u, changes = (np.require(x, float, ["C", "W"]) for x in (y, u, changes))
        out = np.empty((rows, 4, k))
        kalman.forward(self.layout, noise, belief, work, self.scratch, y, u, changes, out)
        return Cells(*out.swapaxes(0, 1))


def _work(program: Program, layout: Layout, rows: int) -> Work:
    n, k, width = program.n_state, program.n_outputs, layout.rows.shape[1]
    return Work(
        memory=program.memory.copy(),
        state=np.empty(n),
        next_state=np.empty(n),
        y=np.empty(k),
        product=np.empty((width + 1, width)),
        scales=np.empty(width),
        observation=np.empty((rows, k, width)),
        cross=np.empty((rows, k, width)),
        transition=np.empty((rows, len(layout.computed), width)),
        cells=np.empty((rows, k, 3)),
        damping=np.empty((rows, len(layout.rows))),
    )
