"""Runs that need no truth, and show a model that goes wild."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from polytangle import constants
from polytangle.base import Array
from polytangle.data.series import Series
from polytangle.identification.problem import Problem
from polytangle.models.dynamics import Dynamics
from polytangle.models.support import Support
from polytangle.program.trace import trace

BLOCK = 100  # rows that stay together when an input is shuffled


@dataclass(frozen=True, eq=False)
class Probes:
    """A plant runs on its training input: as it was, reversed, shuffled in blocks, and larger.

    A series with no input runs on from its end, as a forecast will, and from earlier rows.
    """

    problem: Problem
    attractor: Support | None = None  # that a long run should keep to

    def runs(self, model: Dynamics) -> Array:
        """Return (probes, steps, outputs)."""
        series, starts = self.problem.seen_by(model), self._starts
        u = self._inputs(series)
        places = u.shape[1] * np.arange(len(u))
        with np.errstate(all="ignore"):
            y, _ = trace(model).run(model.start(series, starts), u, places, u.shape[1])
        return np.nan_to_num(y, nan=1e100).clip(-1e100, 1e100)

    def stays(self, model: Dynamics) -> bool:
        """Whether a long run keeps to the attractor, if the series has one."""
        if self.attractor is None:
            return True
        series, program = self.problem.seen_by(model), trace(model)
        steps = min(constants.LONG_RUN, int(3e8 * self.problem.settings.work / len(program.memory)))
        u = np.ones((steps, model.n_inputs))
        [y], _ = program.run(model.start(series, self._starts[:1]), u, np.zeros(1, int), steps)
        return self.attractor.holds(y)

    @cached_property
    def _record(self) -> slice:
        return max(reversed(self.problem.series.records()), key=lambda rows: rows.stop - rows.start)

    @cached_property
    def _starts(self) -> np.ndarray:
        first, end = self._record.start + self.problem.warmup, self._record.stop
        return np.full(4, first) if self.problem.driven else np.linspace(end, first, 4).astype(int)

    def _inputs(self, series: Series) -> Array:
        if not self.problem.driven:
            return np.ones((4, min(4 * self.problem.horizon + 100, 400), series.u.shape[1]))
        u = series.u[self._starts[0] : self._record.stop][
            : max(constants.PROBE_STEPS, self.problem.horizon)
        ]
        blocks = np.array_split(u, max(len(u) // BLOCK, 4))
        shuffled = np.vstack([blocks[k] for k in np.random.default_rng(0).permutation(len(blocks))])
        gain = np.where(
            np.arange(u.shape[1]) < self.problem.series.u.shape[1], constants.PROBE_GAIN, 1
        )
        return np.stack([u, u[::-1], shuffled, gain * u])


@dataclass(frozen=True, eq=False)
class Consensus:
    """The median of the best models' runs on the probes, and how far from it a sound model lies."""

    runs: Array
    limit: float

    @classmethod
    def of(cls, runs: Sequence[Array]) -> "Consensus":
        median = cls(np.median(runs, axis=0), np.inf)
        usual = np.median([median.distance(own) for own in runs])
        return cls(median.runs, max(constants.WILD * usual, constants.TAME)) if runs[2:] else median

    def distance(self, runs: Array) -> float:
        """The RMS difference on the probe where it is largest."""
        return float(np.sqrt(((runs - self.runs) ** 2).mean(axis=(1, 2)).max()))
