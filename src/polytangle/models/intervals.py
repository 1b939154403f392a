"""Prediction intervals, from the errors of free runs on held-out rows."""

from dataclasses import dataclass
from itertools import pairwise
from math import ceil
from numbers import Real
from typing import Self

import numpy as np

from polytangle.base import Array, Indices, InputError, Mask

LEVELS = np.concatenate([np.linspace(0, 0.9, 19), np.linspace(0.91, 0.99, 9)])


@dataclass(frozen=True, eq=False)
class Calibration:
    """Widths in the data's units or, for a model with a noise model, as multiples of its spread."""

    steps: Indices  # where the widths were measured
    widths: Array  # (levels, steps, outputs): quantiles of the absolute error
    runs: Indices  # how many lasted to each of the steps
    sizes: Array | None = None  # (steps, outputs): if the outputs share one column of widths

    @classmethod
    def of(cls, errors: Array, counted: Mask, shared: bool = False) -> Self:
        """Summarise (runs, steps, outputs) errors, at the (runs, steps) that were held out.

        Late steps are pooled with their neighbours, and widths wherever they would fall. With
        `shared`, as for the points of a field, the errors of the outputs differ only in size.
        """
        from scipy.optimize import isotonic_regression

        longest = int(np.flatnonzero(counted.any(axis=0))[-1]) + 1
        edges = np.unique(np.geomspace(1, longest + 1, 40).round().astype(int)) - 1
        steps = np.append((edges[:-2] + edges[1:-1] + 1) // 2, edges[-1])
        pools = [np.abs(errors[:, a:b][counted[:, a:b]]) for a, b in pairwise(edges)]
        steps = steps[[len(pool) > 0 for pool in pools]]
        runs = np.maximum.accumulate(counted.sum(axis=0)[::-1])[::-1][steps - 1]
        pools = [pool for pool in pools if len(pool)]

        def rising(x: Array) -> Array:
            return np.apply_along_axis(lambda w: isotonic_regression(w, weights=runs).x, -2, x)

        if not shared:
            widths = np.stack([np.quantile(pool, LEVELS, axis=0) for pool in pools], axis=1)
            return cls(steps, rising(widths), runs)
        sizes = rising(np.array([pool.mean(axis=0) for pool in pools])) + 1e-300
        ratios = [np.quantile(pool / own, LEVELS) for pool, own in zip(pools, sizes, strict=True)]
        return cls(steps, np.transpose(ratios)[..., None], runs, sizes)

    def factors(self, steps: int, level: float) -> Array:
        """Return (steps, outputs) widths that are relative, and so hold on past the last step."""
        if (needed := _runs_needed(level)) > self.runs[0]:
            raise InputError(
                f"level={level} needs {needed} held-out runs, and the fit had {self.runs[0]}. "
                "Lower the level, or fit to more rows."
            )
        shares = np.array([np.interp(level, LEVELS, unit) for unit in np.eye(len(LEVELS))])
        return self._along(np.tensordot(shares, self.widths, 1), steps)

    def scales(self, steps: int) -> Array:
        """Return the factors that give Gaussian errors the relative widths at a level of 0.9."""
        return self._along(self.widths[np.searchsorted(LEVELS, 0.9)] / 1.645, steps)

    def _along(self, widths: Array, steps: int) -> Array:
        wanted = np.arange(1, steps + 1)
        return np.column_stack([np.interp(wanted, self.steps, own) for own in widths.T])

    def half_widths(self, steps: int, level: float) -> Array:
        """Return (steps, outputs) distances from the forecast."""
        runs, needed = self.runs, _runs_needed(level)
        if steps > (reach := self.steps[runs >= needed].max(initial=0)):
            raise InputError(
                f"level={level} needs {needed} held-out runs, so it is calibrated for {reach} "
                f"steps, not {steps}. Lower the level, or fit with horizon={steps} to "
                f"{7 * (steps + needed):,} rows or more."
            )
        # Of n runs, a new one falls below the k-th with chance k / (n + 1).
        ranks = np.minimum((level * (runs + 1) - 1) / np.maximum(runs - 1, 1), 1)
        shares = np.array([np.interp(ranks, LEVELS, unit) for unit in np.eye(len(LEVELS))])
        widths = (shares[..., None] * self.widths).sum(axis=0)
        widths = widths if self.sizes is None else widths * self.sizes
        return self._along(np.maximum.accumulate(widths), steps)


def _runs_needed(level: float) -> int:
    if not isinstance(level, Real) or not 0 < level <= LEVELS[-1]:
        raise InputError(f"level={level!r} is not available. Give one above 0, up to 0.99.")
    return ceil(round(1 / (1 - level), 6))
