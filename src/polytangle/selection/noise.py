"""Estimate a fitted model's noise by prediction error: the likelihood of its filter."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from math import ceil
from typing import NamedTuple, Self

import numpy as np

from polytangle.base import Array
from polytangle.constants import EVIDENCE, NOISE_PIECES, NOISE_ROWS, OUTLIERS, SCORE_TAIL, TAILS
from polytangle.data.series import Series
from polytangle.models.disturbed import Disturbed
from polytangle.models.noise import NoiseModel
from polytangle.models.tracking import SETTLED, Track
from polytangle.program.filter import Cells

PASSES = 30  # about as many as a search makes through its rows
LEAST_VARIANCE = 1e-24  # rounding
SLOPES = np.linspace(-0.8, 0.8, 17)


class Trial(NamedTuple):
    loss: float  # the negative log likelihood
    noise: NoiseModel  # at the scale that suits its innovations
    squares: Array  # of the innovations, in deviations; NaN where a cell does not count
    predictions: Array


@dataclass(frozen=True, eq=False)
class PredictionError:
    """A member's filter on a sample of rows."""

    model: Disturbed
    pieces: Sequence[Series]

    @classmethod
    def of(cls, model: Disturbed, series: Series, rows: int) -> Self:
        """Take about this many rows, in stretches from all over the series."""
        length = max(rows if rows >= len(series) else rows // 4, 2 * model.depth + NOISE_ROWS)
        parts = [
            part
            for record in series.records()
            for part in np.array_split(
                np.arange(record.start, record.stop), max((record.stop - record.start) // length, 1)
            )
        ]
        longest = max(map(len, parts))
        parts = [part for part in parts if len(part) > min(model.depth + SETTLED, longest - 1)]
        count = min(ceil(rows / np.mean([len(part) for part in parts])), NOISE_PIECES, len(parts))
        chosen = (parts[int((k + 0.5) * len(parts) / count)] for k in range(count))
        return cls(model, [Series.of(series.y[part], series.u[part]) for part in chosen])

    @property
    def y(self) -> Array:
        """The measurements, with NaN in the rows over which the filter settles."""
        y = np.vstack([piece.y for piece in self.pieces])
        age = np.concatenate([piece.age for piece in self.pieces])
        y[age < min(self.model.depth + SETTLED, age.max())] = np.nan
        return y

    def cells(self, noise: NoiseModel) -> Cells:
        parts = []
        for piece in self.pieces:
            track = Track.of(self.model, noise, piece)
            if not noise.outliers:  # its gains then depend only on the ratios of the variances
                track.noise.jumps[:] = 0
            parts.append(track.run(piece.y, piece.u))
        return Cells(*np.concatenate(parts, axis=1))

    def trial(self, noise: NoiseModel) -> Trial:
        """Judge the ratios of the variances, with their scale at its best."""
        cells = self.cells(noise)
        squares = ((self.y - cells.predictions) ** 2 / cells.variances).clip(1e-30, 1e100)
        scales = _scales(squares, SCORE_TAIL)
        loss = _losses(squares / scales, cells.variances * scales).sum()
        return Trial(loss, _scaled(noise, scales), squares / scales, cells.predictions)

    def screened(self, noise: NoiseModel) -> Self:
        """Take out the cells that seem bad."""
        weights = self.cells(replace(noise, outliers=OUTLIERS, tail=TAILS[1])).weights
        parts = np.split(weights, np.cumsum([len(piece) for piece in self.pieces])[:-1])
        pieces = [
            replace(piece, y=np.where(own > 0.5, piece.y, np.nan))
            for piece, own in zip(self.pieces, parts, strict=True)
        ]
        return replace(self, pieces=pieces)


@np.errstate(all="ignore")  # a filter may lose the series; its loss then says so
def estimate_noise(
    model: Disturbed, series: Series, work: float, robust: bool = True
) -> tuple[NoiseModel, NoiseModel]:
    """Return the noise without offsets and with them, in about `work` counted microseconds.

    If that affords no search, only the scale is estimated.
    """
    ones = np.ones(series.y.shape[1])
    guess = NoiseModel(1e-3 * ones, 1e-3 * ones, 0 * ones)
    cost = model.filter().cost
    measured = PredictionError.of(model, series, ceil(work / PASSES / cost))
    if PASSES * cost * len(measured.y) > 8 * work:
        if model.feeds_back:  # least squares takes all error to be equation error
            guess = replace(guess, measurement=1e-6 * ones)
        noise = _with_slopes(measured.trial(guess))[0]
        noise = replace(noise, outliers=OUTLIERS, tail=SCORE_TAIL) if robust else noise
        return noise, replace(noise, offset=0 * ones)
    start = measured.trial(guess).noise
    sample = measured.screened(start) if robust else measured
    plain = _searched(sample, start, _more_process, (4, 2, 1, 0.5))
    start = replace(plain.noise, offset=(plain.noise.measurement + plain.noise.process) / 100)
    best = _searched(sample, start, _more_offset, (2, 1))
    best = _searched(sample, best.noise, _more_process, (3, 1))
    run_noise = _completed(measured, plain, TAILS, robust)
    if best.loss > plain.loss - EVIDENCE:
        return run_noise, replace(run_noise, offset=0 * ones)
    return run_noise, _completed(measured, best, (run_noise.tail,), robust)


def _more_process(noise: NoiseModel, factor: float) -> NoiseModel:
    return replace(noise, process=noise.process * factor)


def _more_offset(noise: NoiseModel, factor: float) -> NoiseModel:
    return replace(noise, offset=None if noise.offset is None else noise.offset * factor)


def _searched(
    sample: PredictionError,
    start: NoiseModel,
    change: Callable[[NoiseModel, float], NoiseModel],
    decades: Sequence[float],
) -> Trial:
    """Move one ratio up or down by each of these powers of ten in turn, where that is likelier."""
    best = sample.trial(start)
    for step in decades:
        for factor in 10.0**-step, 10.0**step:
            if (trial := sample.trial(change(best.noise, factor))).loss < best.loss:
                best = trial
                break
    return best


def _with_slopes(trial: Trial) -> tuple[NoiseModel, Array]:
    """Let the noise change with the level where it clearly does. Also return the new squares."""
    shapes = np.array([replace(trial.noise, slopes=s).scales(trial.predictions) for s in SLOPES])
    losses = []
    for shape in shapes**2:
        variances = shape * _scales(trial.squares / shape, SCORE_TAIL)
        losses.append(_losses(trial.squares / variances, variances))
    clear = np.min(losses, axis=0) < losses[len(SLOPES) // 2] - EVIDENCE
    noise = replace(trial.noise, slopes=np.where(clear, SLOPES[np.argmin(losses, axis=0)], 0.0))
    squares = trial.squares / noise.scales(trial.predictions) ** 2
    scales = _scales(squares, SCORE_TAIL)
    return _scaled(noise, scales), squares / scales


def _completed(
    sample: PredictionError, trial: Trial, tails: Sequence[float], robust: bool
) -> NoiseModel:
    """Add the slopes, the likeliest of these tails, and the share of bad cells."""
    noise, squares = _with_slopes(trial)
    if not robust:
        return _scaled(noise, _scales(squares, 0.0))
    counted, found = np.isfinite(sample.y), []
    for tail in tails:
        tried = replace(_scaled(noise, _scales(squares, tail)), outliers=OUTLIERS, tail=tail)
        cells = sample.cells(tried)
        bad = (1 - cells.weights[counted]).sum() / max(counted.sum(), 1)
        tried = replace(tried, outliers=float(np.clip(bad, OUTLIERS, 0.1)))
        found.append((cells.log_densities[counted].sum(), tried))
    return max(found, key=lambda pair: pair[0])[1]


def _scaled(noise: NoiseModel, factors: Array) -> NoiseModel:
    noise = noise.scaled(factors)
    floored = (x.clip(LEAST_VARIANCE, 1e12) for x in (noise.measurement, noise.process))
    return replace(noise, measurement=next(floored), process=next(floored))


def _scales(squares: Array, tail: float) -> Array:
    """Return each column's likeliest squared scale under a Student-t, by a few steps of EM."""
    counts = np.isfinite(squares).sum(axis=0)
    middle = np.sort(squares, axis=0)[counts * 3 // 4 % len(squares), np.arange(len(counts))]
    scales = np.where(counts, middle, 1.0)
    for _ in range(4 if tail else 1):
        total = np.nansum(squares * (1 + tail) / (1 + tail * squares / scales), axis=0)
        scales = np.where(counts, total / np.maximum(counts, 1), 1.0)
    return scales


def _losses(squares: Array, variances: Array) -> Array:
    """Return each column's negative log likelihood under a Student-t, up to a constant."""
    return (
        np.nansum(np.log(variances) + (1 + 1 / SCORE_TAIL) * np.log1p(SCORE_TAIL * squares), 0) / 2
    )
