"""Judge doubtful cells of the inputs by how the outputs answered, through a linear ARX model."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from polytangle import constants
from polytangle.base import Array, Indices, Mask
from polytangle.data.holes import blocks, has_holes, held, interpolated, runs_of
from polytangle.data.series import Scaling, Series
from polytangle.models.narx import Window
from polytangle.solvers.blas import one_blas_thread

LAGS, INPUT_LAGS, OUTPUTS = 4, 30, 8  # the most of each
MOST_WEIGHTS = 300


@dataclass(frozen=True, eq=False)
class Arx:
    """Both arrays are in units of a large error of each output."""

    errors: Array  # (rows, outputs)
    responses: Array  # (lags, inputs, outputs): of a prediction, to one unit of an input
    loss: float  # the sum of the logarithms of the mean absolute errors

    @classmethod
    def of(cls, series: Series) -> Self | None:
        """Fit a series whose inputs are complete, if it has rows enough."""
        y, inputs = series.y[:, :OUTPUTS], series.u.shape[1]
        depth = int(np.clip(min(len(y) // 8, MOST_WEIGHTS) // inputs, 1, INPUT_LAGS))
        window = Window(tuple(range(1, LAGS + 1)), tuple(range(depth)))
        usable = np.flatnonzero(series.age >= window.length)
        if len(usable) < 2 * window.n_variables(replace(series, y=y)):
            return None
        y, scaling = interpolated(y, series.age), Scaling.of(series.u)
        y = Scaling.of(y)(y)
        x = window.variables(Series.of(y, scaling(series.u)), usable)
        x, errors = np.column_stack([np.ones(len(x)), x]), np.zeros(y.shape)
        weights = np.linalg.lstsq(x, y[usable], rcond=1e-8)[0]
        errors[usable] = y[usable] - x @ weights
        sizes = np.abs(errors[usable])
        noise = np.maximum(np.quantile(sizes, 0.8, axis=0), 1e-3)
        responses = weights[-depth * inputs :].reshape(depth, inputs, -1)
        loss = float(np.log(sizes.mean(axis=0) + 1e-9).sum())
        return cls(errors / noise, responses / scaling.deviation[:, None] / noise, loss)

    def answer(self, k: int, run: Indices, change: Array) -> tuple[Array, Array]:
        """Return the errors from a run of rows on, and what this change of input k explains."""
        seen = self.errors[run[0] : run[-1] + len(self.responses)]
        due = np.column_stack([np.convolve(change, own) for own in self.responses[:, k].T])
        return seen, due[: len(seen)]


def unanswered(series: Series, pulses: Mask) -> Mask:
    """Mark the gross inputs to which an answer was due and did not come."""
    ignored, u = np.zeros_like(pulses), interpolated(np.where(pulses, np.nan, series.u), series.age)
    if not pulses.any() or (arx := Arx.of(replace(series, u=u))) is None:
        return ignored
    for k in np.flatnonzero(pulses.any(axis=0)).tolist():
        answered = []
        for run in runs_of(np.flatnonzero(pulses[:, k])):
            seen, due = arx.answer(k, run, series.u[run, k] - u[run, k])
            answered.append(np.abs(seen).max() > constants.ANSWER)
            missed = (seen * due).sum() < 0.2 * (due**2).sum()
            ignored[run, k] = missed and np.abs(due).max() > constants.ANSWER
        ignored[:, k] &= np.mean(answered) <= 0.5  # else the other rows do not show the response
    return ignored


@one_blas_thread()
def bridged(series: Series) -> Array:
    """Fill the inputs' holes by a line, a spline or the value before or after, as outputs tell."""
    if not has_holes(series.u):
        return series.u
    u = interpolated(series.u, series.age)
    for rows, block in blocks(series):
        missing = np.isnan(block.u)
        for k in np.flatnonzero(missing.any(axis=0) & ~missing.all(axis=0)).tolist():
            u[rows, k] = _best_bridge(replace(block, u=u[rows]), k, block.u[:, [k]])
    return u


def _best_bridge(series: Series, k: int, x: Array) -> Array:
    """Choose one way for all holes of input k, and then another for each that clearly needs it."""
    ways = [series.u[:, k], _curved(x[:, 0], series.u[:, k]), held(x)[:, 0], held(x[::-1])[::-1, 0]]
    if not (fits := list(_fits(series, k, ways[:3]))):
        return ways[0]
    arx, best = min(fits, key=lambda fit: fit[0].loss)
    best = best.copy()
    for run in runs_of(np.flatnonzero(np.isnan(x[:, 0]))):
        answers = (arx.answer(k, run, way[run] - best[run]) for way in ways)
        gains = [(due * (2 * seen - due)).sum() for seen, due in answers]
        if max(gains) > constants.BRIDGE_EVIDENCE:
            best[run] = ways[np.argmax(gains)][run]
    return best


def _curved(x: Array, line: Array) -> Array:
    """Fill holes by a cubic spline, within the measured range. Past the ends, `line` stands."""
    from scipy.interpolate import CubicSpline

    if len(known := np.flatnonzero(np.isfinite(x))) < 4:
        return line
    curve = CubicSpline(known, x[known], extrapolate=False)(np.arange(len(x)))
    return np.where(
        np.isfinite(x - curve) | np.isnan(curve), line, curve.clip(*np.sort(x[known])[[0, -1]])
    )


def _fits(series: Series, k: int, ways: list[Array]) -> Iterator[tuple[Arx, Array]]:
    for way in ways:
        u = series.u.copy()
        u[:, k] = way
        if arx := Arx.of(replace(series, u=u)):
            yield arx, way
