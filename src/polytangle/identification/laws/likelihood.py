"""The likelihood of a law's residuals: Gaussian in the middle, with heavy tails."""

from typing import NamedTuple, Self

import numpy as np

from polytangle.base import Array
from polytangle.constants import FEWEST_CELLS, LAW_TAIL
from polytangle.identification.laws.trajectories import Trajectories


class Likelihood(NamedTuple):
    deviance: float  # -2 log likelihood, as if the residuals were independent
    levels: Array  # (outputs,): of the noise
    shares: Array  # (outputs,): of each level's square, what the errors make up and not the floor
    weights: Array  # (rows, outputs): least squares with these lowers the deviance
    correlation: float  # of neighbouring residuals
    cells: int

    @classmethod
    def of(cls, errors: Array, data: Trajectories, floor: float) -> Self:
        """Judge (rows, outputs) errors, with noise that is constant or proportional in each output.

        No noise is taken to be below the share `floor` of its output's size.
        """
        measured = data.weights > 0
        counts, outputs = measured.sum(axis=0), np.arange(data.n_outputs)
        errors = np.where(measured, np.nan_to_num(errors, nan=1e100).clip(-1e100, 1e100), 0)
        weights = np.stack([data.weights, data.proportional_weights])
        floors = floor * np.abs(data.states[:, outputs] * weights).max(axis=1) + 1e-14
        variances, excess = _variances((errors * weights) ** 2, counts, floors)
        # At these variances, the quadratic part of the loss is the same for every law.
        deviances = counts * np.log(variances) + LAW_TAIL**2 * np.log(excess).sum(axis=1)
        deviances[1] += 2 * np.log(counts)  # constant noise is the likelier a priori
        best = deviances.argmin(axis=0)
        weights = (weights / np.sqrt(variances[:, None] * excess))[best, :, outputs].T
        bounded = errors * weights
        pairs = (bounded[1:] ** 2 + bounded[:-1] ** 2)[measured[1:] & measured[:-1]].sum() / 2
        return cls(
            deviance=float(deviances.min(axis=0).sum()),
            levels=np.sqrt(variances[best, outputs]),
            shares=(bounded**2).sum(axis=0) / counts,
            weights=weights,
            correlation=(bounded[1:] * bounded[:-1]).sum() / (pairs + 1e-300),
            cells=int(counts.sum()),
        )

    @property
    def white(self) -> bool:
        """Whether the residuals are independent and smaller than the signal, or below the floor."""
        return bool(self.correlation * self.shares.mean() < self._chance and self.levels.max() < 1)

    @property
    def clean(self) -> bool:
        """Whether the errors are below the floor."""
        return bool(self.shares.max() < 0.5)

    @property
    def resolution(self) -> Array:
        """The errors that an integrator must stay well below."""
        return self.levels * np.sqrt(np.maximum(self.shares, 1e-2))

    @property
    def independent(self) -> float:
        """The share of the cells that count. Without it, any smooth error would call for terms."""
        excess = max(self.correlation - self._chance, 0)
        fewest = min(FEWEST_CELLS * len(self.levels) / self.cells, 1)
        return max((1 - self._chance - excess) / (1 - self._chance + excess), fewest)

    @property
    def _chance(self) -> float:
        """The correlation that independent residuals seldom reach."""
        return min(0.05 + 2.5 / np.sqrt(self.cells), 0.6)


def _variances(squares: Array, counts: Array, floors: Array) -> tuple[Array, Array]:
    """Return the likeliest variances, and the factor by which each square is in the tail."""
    variances = squares.sum(axis=1) / counts + floors**2
    for _ in range(12):
        limited = np.minimum(squares, LAW_TAIL**2 * variances[:, None])
        variances, before = limited.sum(axis=1) / counts + floors**2, variances
        if (variances > 0.999 * before).all():
            break
    return variances, np.maximum(squares / (LAW_TAIL**2 * variances[:, None]), 1)
