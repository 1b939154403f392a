"""A small robust autoregression, whose likelihood compares the ways to look at one channel."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from polytangle.base import Array, Indices
from polytangle.data.sampling import LONGEST_SEASON, spread

DEGREES = 4.0  # of freedom of the errors' t distribution, so that a spike costs little
ROWS = 1500
ROWS_PER_WEIGHT = 8
ITERATIONS = 12
SPIKE = 4.0  # times the upper quartile of the changes nearby


class PilotFit(NamedTuple):
    errors: Array
    scale: float
    log_likelihood: float


@dataclass(frozen=True, eq=False)
class Pilot:
    """The rows to predict, the lags to predict them from, and the inputs at those rows."""

    rows: Indices
    lags: Indices
    inputs: Array

    @classmethod
    def of(cls, x: Array, age: Indices, u: Array) -> Self:
        """Use the last three rows, one season back, and the first few inputs."""
        season = _season(x, min(int(age.max()) // 4, LONGEST_SEASON))
        lags = np.unique([1, 2, 3, season, season + 1])
        rows = spread(np.flatnonzero(age >= lags[-1]), ROWS)
        inputs = u[rows[:, None] - np.arange(3), :4].reshape(len(rows), 3 * min(u.shape[1], 4))
        known = np.isfinite(np.hstack([x[rows[:, None] - np.append(0, lags)], inputs])).all(axis=1)
        return cls(rows[known], lags, inputs[known])

    def fit(self, x: Array) -> PilotFit:
        """Predict x at the rows, by reweighted least squares."""
        design, target = self._design(x), x[self.rows]
        least = 1e-9 * np.abs(target).max() + 1e-300
        errors = target - np.median(target)
        scale = np.abs(errors).mean() + least
        for _ in range(ITERATIONS):
            roots = np.sqrt((DEGREES + 1) / (DEGREES + (errors / scale) ** 2))
            errors = target - design @ np.linalg.lstsq(design * roots[:, None], target * roots)[0]
            scale = np.median(np.abs(errors)) / 0.74 + least  # that is the t distribution's median
        losses = (DEGREES + 1) / 2 * np.log1p((errors / scale) ** 2 / DEGREES) + np.log(scale)
        return PilotFit(errors, float(scale), -float(losses.sum()))

    def _design(self, x: Array) -> Array:
        """The lags and the inputs and then, if the rows allow, terms of degree 2 and 3."""
        linear = np.hstack([x[self.rows[:, None] - self.lags], self.inputs])
        linear = linear - linear.mean(axis=0)
        linear = linear / (np.abs(linear).max(axis=0) + 1e-300)
        a, b, inputs = linear[:, :1], linear[:, 1:2], linear[:, len(self.lags) :]
        design = np.hstack([a**0, linear, a**2, a * b, a**3, b**2, inputs**2])
        return design[:, : max(len(design) // ROWS_PER_WEIGHT, 3)]


def without_spikes(x: Array) -> Array:
    """Blank the cells that stand far out from both neighbours: as lags they would bend the fit."""
    rises = np.diff(x)
    usual = pd.Series(np.abs(rises)).rolling(41, min_periods=1, center=True).quantile(0.75)
    before, after = rises[:-1], -rises[1:]
    height = np.where(before * after < 0, 0, np.fmin(np.abs(before), np.abs(after)))
    spikes = height > np.where(usual > 0, SPIKE * usual, np.inf)[1:]
    return np.where(np.pad(spikes, 1), np.nan, x)


def _season(x: Array, longest: int) -> int:
    """Return the lag at which the signs of the changes agree most."""
    signs = np.nan_to_num(np.sign(np.diff(x[: 4 * ROWS])))
    return max(range(2, longest + 1), key=lambda lag: signs[lag:] @ signs[:-lag], default=2)
