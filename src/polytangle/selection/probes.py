"""Runs that need no truth, and show a model that goes wild."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from polytangle import constants
from polytangle.base import Array
from polytangle.identification.problem import Problem
from polytangle.models.dynamics import Dynamics
from polytangle.models.support import Support
from polytangle.program.trace import trace

BLOCK, FASTER, HOLD = 100, 3, 12  # rows shuffled together; the speed-up; rows that a step is held
LEVELS = (0.05, 0.35, 0.65, 0.95)  # the quantiles of the input that are held steady


def probe_runs(problem: Problem, model: Dynamics) -> Array:
    """Return (probes, steps, outputs).

    A plant runs on its training input and on variations of it. A series with no input runs on from
    its end, as a forecast will, and from earlier rows.
    """
    series, rows = problem.seen_by(model), problem.longest_record
    if problem.driven:
        u = _variations(
            series.u[rows][: problem.unstable_after or max(constants.PROBE_STEPS, problem.horizon)],
            problem,
        )
        starts = np.full(len(u), rows.start)
    else:
        u = np.ones((4, min(4 * problem.horizon + 100, 400), model.n_inputs))
        starts = np.linspace(rows.stop, rows.start, len(u)).astype(int)
    u = u[:, : constants.RUN_CELLS // (len(u) * series.y.shape[1])]
    with np.errstate(all="ignore"):
        places, steps = u.shape[1] * np.arange(len(u)), u.shape[1]
        y, _ = trace(model).run(model.start(series, starts), u, places, steps)
    return np.nan_to_num(y, nan=1e100).clip(-1e100, 1e100)


def stays(problem: Problem, attractor: Support | None, model: Dynamics) -> bool:
    """Whether a long run keeps to the attractor, if the series has one."""
    if attractor is None:
        return True
    state = model.start(problem.seen_by(model), np.array([problem.longest_record.stop]))
    program = trace(model)
    cost = max(len(program.memory), program.operations)
    steps = min(constants.LONG_RUN, int(2e9 * problem.settings.work / cost))
    u = np.ones((max(steps // 10, attractor.window), model.n_inputs))
    for _ in range(10):
        [y], state = program.run(state, u, np.zeros(1, int), len(u))
        if not attractor.holds(y):
            return False
    return True


def _variations(u: Array, problem: Problem) -> Array:
    """An input as it was, reversed, shuffled in blocks, larger, faster, as steps, and steady."""
    rng, rows = np.random.default_rng(0), np.arange(len(u))
    blocks = np.array_split(rows, max(len(u) // BLOCK, 4))
    shuffled = np.concatenate([blocks[k] for k in rng.permutation(len(blocks))])
    stepped = rng.integers(len(u), size=len(u))[rows // HOLD]
    larger = u.copy()
    larger[:, : problem.series.u.shape[1]] *= constants.PROBE_GAIN
    steady = np.quantile(u, LEVELS, axis=0, method="nearest")[:, None].repeat(len(u), axis=1)
    faster = u[rows * FASTER % len(u)]
    return np.stack([u, u[::-1], u[shuffled], larger, faster, u[stepped], *steady])


@dataclass(frozen=True, eq=False)
class Consensus:
    """The median of several models' runs on the probes."""

    runs: Array
    limit: float  # the distance beyond which a model is wild

    @classmethod
    def of(cls, runs: Sequence[Array], tame: float) -> Self:
        """No distance below `tame` is wild. Fewer than three models make no consensus."""
        median = cls(np.median(runs, axis=0), np.inf)
        usual = np.median([median.distance(own) for own in runs])
        return cls(median.runs, max(constants.WILD * float(usual), tame)) if runs[2:] else median

    def distance(self, runs: Array) -> float:
        """The RMS difference on the probe where it is largest. On a ramp it is relative."""
        sizes = np.maximum((self.runs**2).mean(axis=(1, 2)), 1)
        return float(np.sqrt((((runs - self.runs) ** 2).mean(axis=(1, 2)) / sizes).max()))
