"""Prediction intervals, from the errors of free runs on held-out rows."""

from dataclasses import dataclass
from numbers import Real
from typing import Self

import numpy as np

from polytangle.base import Array, Indices, InputError

LEVELS = np.concatenate([np.linspace(0, 0.9, 19), np.linspace(0.91, 0.99, 9)])


@dataclass(frozen=True, eq=False)
class Calibration:
    steps: Indices  # where the widths were measured
    widths: Array  # (levels, steps, outputs): quantiles of the absolute error
    runs: int

    @classmethod
    def of(cls, errors: Array) -> Self:
        """Summarise (runs, steps, outputs) errors. Late steps are pooled with their neighbours."""
        edges = np.unique(np.geomspace(1, errors.shape[1] + 1, 40).round().astype(int)) - 1
        pools = np.split(np.abs(errors), edges[1:-1], axis=1)
        widths = np.stack([np.quantile(pool, LEVELS, axis=(0, 1)) for pool in pools], axis=1)
        # Pool wherever the widths fall, so that they only grow and keep their average.
        count = np.arange(len(pools))
        sums = np.cumsum(np.pad(widths, ((0, 0), (1, 0), (0, 0))), axis=1)
        for k in count:
            means = (sums[:, k + 1 :] - sums[:, k, None]) / (count[k:, None] - k + 1)
            widths[:, k] = means.min(axis=1)
        widths = np.maximum.accumulate(np.maximum.accumulate(widths, axis=1), axis=0)
        steps = np.append((edges[:-2] + edges[1:-1] + 1) // 2, edges[-1])
        return cls(steps, widths, len(errors))

    def half_widths(self, steps: int, level: float) -> Array:
        """Return (steps, outputs) distances from the forecast."""
        if not isinstance(level, Real) or not 0 < level <= LEVELS[-1]:
            raise InputError(f"level={level!r} is not available. Give one above 0, up to 0.99.")
        if self.runs * (1 - level) < 2:
            raise InputError(
                f"level={level} needs {np.ceil(2 / (1 - level)):.0f} held-out runs, but the fit had "
                f"{self.runs}. Lower the level, or fit to more rows."
            )
        if steps > self.steps[-1]:
            raise InputError(
                f"Intervals are calibrated for {self.steps[-1]} steps, not {steps}. Fit with "
                f"horizon={steps}, on a record of at least {10 * steps} rows."
            )
        shares = np.array([np.interp(level, LEVELS, unit) for unit in np.eye(len(LEVELS))])
        widths = np.tensordot(shares, self.widths, 1)
        return np.column_stack(
            [np.interp(np.arange(1, steps + 1), self.steps, w) for w in widths.T]
        )
