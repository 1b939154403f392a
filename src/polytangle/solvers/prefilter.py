"""Whiten the errors of free runs, so that their squares are prediction errors (Box-Jenkins).

Each output's error is predicted from the sums of its last few measured errors. Long sums follow a
drift through noise with few coefficients, and short ones an unmeasured input.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

import numpy as np

from polytangle.base import Array, Indices, Mask
from polytangle.constants import WHITE_SHARE
from polytangle.program.interpreter import compiled

SPANS = np.array([1, 2, 3, 4, 6, 8, 16, 32, 64])  # the cells in each sum
GAP = 16  # rows with no measurement, after which the earlier errors are forgotten


@dataclass(frozen=True, eq=False)
class Prefilter:
    """The filter that whitens some errors, and keeps their variance."""

    errors: Array  # (runs, steps, outputs), with NaN where a cell was not measured
    disturbed: Mask  # (outputs,): the others pass unchanged

    @cached_property
    def level(self) -> float:
        """The mean log of the outputs' RMS errors."""
        squares = np.nansum(self.errors**2, axis=(0, 1)) + 1e-30
        return float(np.log(squares / np.isfinite(self.errors).sum(axis=(0, 1)).clip(1)).mean() / 2)

    def decimated(self, factor: int) -> Self:
        return self if factor == 1 else replace(self, errors=self.errors[:, ::factor])

    @cached_property
    def taps(self) -> Array:
        """(outputs, sums at hand, 1 + sums): the factors on an error, and on each sum before it."""
        outputs = np.moveaxis(np.where(self.disturbed, self.errors, np.nan), 2, 0)
        return np.array([_taps(errors) for errors in outputs])

    @property
    def gains(self) -> Array:
        """For each output, the log of the errors' deviation over that of their innovations."""
        return np.log(self.taps[:, -1, 0])

    def __call__(self, errors: Array, measured: Mask) -> Array:
        """Whiten the measured cells of (runs, steps, outputs) errors."""
        errors = errors[..., None].copy()
        self.started(errors.shape)(errors, measured)
        return errors[..., 0]

    def started(self, shape: tuple[int, ...]) -> Callable[[Array, Mask], None]:
        """Return what whitens successive (runs, steps, outputs, columns) blocks, in place."""
        runs, _, outputs, columns = shape
        sums = np.zeros((runs, outputs, SPANS[-1] + 2, columns))
        return partial(_whiten, self.taps, SPANS, sums, np.zeros((runs, outputs, 2), np.int64))


def _taps(errors: Array) -> Array:
    """Regress an output's errors on the first sum, the first two, and so on."""
    windows = []
    for run in errors:
        sums = np.append(0, np.cumsum(cells := run[np.isfinite(run)]))
        t = np.arange(SPANS[-1], len(cells))
        windows.append(np.column_stack([sums[t, None] - sums[t[:, None] - SPANS], cells[t]]))
    x = np.concatenate(windows)
    gram = x.T @ x * (len(x) >= SPANS[-1])  # errors that are too few to tell count as white
    floor = WHITE_SHARE * gram[-1, -1] or 1.0
    gram[:-1, :-1] += floor * np.minimum.outer(SPANS, SPANS)
    gram[-1, -1] += floor
    root = np.linalg.cholesky(gram)
    steps = np.linalg.inv(root[:-1, :-1]) * root[-1, :-1, None]
    taps = np.pad(-steps.cumsum(axis=0), ((1, 0), (1, 0)))
    taps[:, 0] = 1
    variances = (root[-1, ::-1] ** 2).cumsum()[::-1]
    return taps * np.sqrt(variances[0] / variances)[:, None]


@compiled
def _whiten(
    taps: Array, spans: Indices, sums: Array, counts: Indices, x: Array, measured: Mask
) -> None:
    """`sums` is a ring of running totals; `counts` holds the cells seen and the rows since one."""
    ring = sums.shape[2]
    for run, t, k in np.ndindex(measured.shape):
        count, totals, cell = counts[run, k], sums[run, k], x[run, t, k]
        count[1] += 1
        if not measured[run, t, k]:
            continue
        seen = count[0] if count[1] <= GAP else 0
        count[0], count[1] = seen + 1, 0
        order = np.searchsorted(spans, seen, "right")
        own, total, following = taps[k, order], totals[seen % ring], totals[(seen + 1) % ring]
        for i in range(len(cell)):
            following[i] = total[i] + cell[i]
            cell[i] *= own[0]
        for j in range(order):
            earlier = totals[(seen - spans[j]) % ring]
            for i in range(len(cell)):
                cell[i] += own[j + 1] * (total[i] - earlier[i])
