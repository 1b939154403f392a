"""A model's innovations on some rows, and score tests of whether anything still predicts them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations_with_replacement
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from polytangle.analysis import backtests
from polytangle.analysis.online import filter_before, prepared
from polytangle.base import Array, Indices, Mask
from polytangle.constants import NOISE_WORK
from polytangle.data.holes import held
from polytangle.data.sampling import spread
from polytangle.data.series import Series
from polytangle.models.fitted import Fitted
from polytangle.models.neural import NeuralFitted
from polytangle.models.noise import NoiseModel
from polytangle.models.tracking import disturbed, settled_after

LAGS = 25  # the most that a test spans; it takes one for every ten innovations
MOST_ROWS, MOST_OUTPUTS = 20_000, 16  # that are tested
LEVELS, FACTORS = 8, 2  # principal components of other channels: tested alone, and in products
FEEDBACK = 1e-3  # the p-value below which an input is taken to answer to the output
CLIP = 2.0  # innovations are clipped at this multiple of their 90% quantile: 3.3 deviations
BAND = 2.576  # standard errors, which hold 99% of a right model's correlations


@dataclass(frozen=True, eq=False)
class Innovations:
    """The errors of one-step predictions, in the model's standardised variables."""

    errors: Array  # over their deviations; NaN where not measured, or before the filter settles
    predicted: Series  # with the inputs
    discounted: Mask  # the measured cells that the filter took to be bad

    @classmethod
    @np.errstate(all="ignore")
    def of(cls, fitted: Fitted, series: Series) -> Self:
        model = fitted.model
        parts = [prepared(model, series, rows) for rows in series.records()]
        y, u = np.vstack([part.y for part in parts]), np.vstack([part.u for part in parts])
        is_wide = y.shape[1] > MOST_OUTPUTS and not fitted.uncertainty
        if is_wide or isinstance(fitted, NeuralFitted):  # there is no filter
            late, predicted = series.age >= model.warmup, y.copy()
            ahead = backtests.runs(fitted, series, *backtests.tiled(series, late, 1))
            predicted[late], variances, weights = model.y_scaling(ahead), 1.0, np.ones(y.shape)
        else:
            noises = _noises(fitted, Series(y, u, series.age))
            cells = [filter_before(model, noises, part).run(part.y, part.u) for part in parts]
            predicted, variances, weights = np.concatenate(cells, axis=1)[:3]
            late = series.age >= min(settled_after(model.dynamics), series.age.max() // 2)
        counted, errors = late[:, None] & np.isfinite(y), (y - predicted) / variances**0.5
        errors = np.where(counted, np.nan_to_num(errors, nan=1e50).clip(-1e50, 1e50), np.nan)
        # A discounted cell still counts, since the model may be at fault, but only up to this.
        limits = CLIP * pd.DataFrame(np.abs(errors)).quantile(0.9).to_numpy()
        expected = Series(np.nan_to_num(held(predicted)).clip(-100, 100), u, series.age)
        return cls(errors.clip(-limits, limits), expected, counted & (weights < 0.5))


def _noises(fitted: Fitted, rows: Series) -> Sequence[NoiseModel]:
    """A model that was saved without its noise has that estimated from these rows."""
    if fitted.uncertainty:
        return fitted.uncertainty.noise
    from polytangle.selection.noise import estimate_noise

    leaders = {own.feeds_back: own for own, _ in reversed(disturbed(fitted.model.dynamics))}
    return [estimate_noise(leaders[kind], rows, NOISE_WORK)[1] for kind in sorted(leaders)]


class Test(NamedTuple):
    """Signals with which a right model's innovations are uncorrelated."""

    kind: str  # "whiteness", "bias", "input" or "nonlinear"
    name: str
    signals: Array  # (rows, signals)
    given: Array  # those whose part in the innovations another test answers for
    lags: range = range(0)  # if the signals are the past of one


@dataclass(frozen=True, eq=False)
class Residuals:
    """The innovations of one output."""

    innovations: Innovations
    output: int
    weights: int  # how many the model has
    fitted_to: float  # the other rows that they were estimated from; infinite for these rows

    @cached_property
    def rows(self) -> Indices:
        measured = np.isfinite(self.innovations.errors[:, self.output])
        return spread(np.flatnonzero(measured), MOST_ROWS)

    @cached_property
    def errors(self) -> Array:
        return self.innovations.errors[self.rows, self.output]

    @property
    def inflation(self) -> float:
        """Estimated weights err alike in all rows, which adds to a score's variance (West)."""
        return 1 + len(self.rows) / self.fitted_to

    def tests(self, inputs: Sequence[str]) -> Iterator[Test]:
        y, u = self.innovations.predicted.y, self.innovations.predicted.u[:, : len(inputs)]
        y, others = y[:, self.output], np.delete(y, self.output, axis=1)
        lags = range(1, int(np.clip(len(self.rows) // 10, 1, LAGS)) + 1)
        own = self._past(np.nan_to_num(self.innovations.errors[:, self.output]), lags)
        one, given = np.ones((len(own), 1)), np.insert(own, 0, 1, axis=1)
        yield Test("whiteness", "whiteness", own, one, lags)
        levels = [one, y[self.rows], _components(others[self.rows], LEVELS)]
        yield Test("bias", "bias", np.column_stack(levels), own)
        for name, x in zip(inputs, u.T, strict=True):
            _, p_value = _score_test(x[self.rows], own, np.hstack([one, self._past(x, lags)]))
            span = lags if p_value < FEEDBACK else range(lags.stop)  # then u[t] may know of y[t]
            yield Test("input", name, linear := self._past(x, span), given, span)
            for power, mark in (2, "²"), (3, "³"):
                powers = self._past(x**power, span)
                yield Test("nonlinear", name + mark, powers, np.hstack([given, linear]), span)
        before = np.hstack([others, u])[(self.rows - 1).clip(0)]
        x = np.hstack([self._past(y, range(3)), _components(before, FACTORS)])
        factors = _components(x, x.shape[1]).T
        terms = [np.prod(z, 0) for n in (2, 3) for z in combinations_with_replacement(factors, n)]
        products = np.reshape(terms[: 2 * len(lags)], (-1, len(x))).T
        yield Test("nonlinear", "products", products, np.hstack([given, x]))

    def result(self, test: Test, tolerance: float) -> tuple[float, float]:
        """Return the share of the variance that is explained, and the p-value that it is more."""
        allowed = tolerance, self.inflation, self.weights
        return _score_test(self.errors, test.signals, test.given, *allowed)

    @np.errstate(all="ignore")
    def correlations(self, test: Test) -> tuple[Array, Array]:
        """Return the correlation with each signal, and the half width of its band."""
        x, errors = test.signals - test.signals.mean(axis=0), self.errors - self.errors.mean()
        terms = x * errors[:, None] / np.linalg.norm(x, axis=0) / np.linalg.norm(errors)
        return terms.sum(axis=0), BAND * np.sqrt(self.inflation * (terms**2).sum(axis=0))

    def _past(self, x: Array, lags: range) -> Array:
        rows, age = self.rows[:, None], self.innovations.predicted.age
        return np.where(age[rows] >= lags, x.take(rows - lags, mode="clip"), 0)


def _score_test(
    errors: Array,
    signals: Array,
    given: Array,
    tolerance: float = 0,
    inflation: float = 1,
    weights: int = 0,
) -> tuple[float, float]:
    """A score test that holds for errors of any distribution and of changing size.

    The score's variance is inflated in as many directions as there are weights, and its mean may
    explain the tolerated share. A scaled chi-square matches the statistic's first two moments.
    The p-value is NaN if the signals add nothing to what is given.
    """
    from scipy.special import chdtrc

    known, size = _basis(given), float((signals**2).sum())
    errors, signals = (x - known @ (known.T @ x) for x in (errors, signals))
    scores = _basis(_basis(signals, size) * errors[:, None])
    if not (count := scores.shape[1]):
        return 0.0, np.nan
    statistic, shift = (scores.sum(axis=0) ** 2).sum(), tolerance * len(errors)
    variances = np.where(np.arange(count) < weights, inflation, 1)
    mean = variances.sum() + shift
    scale = ((variances**2).sum() + 2 * shift * inflation) / mean
    return max(statistic - count, 0) / len(errors), chdtrc(mean / scale, statistic / scale)


def _basis(x: Array, size: float = 0) -> Array:
    """Return orthonormal columns that span those of x, less any that are tiny beside `size`."""
    squares, axes = np.linalg.eigh(x.T @ x)
    kept = np.flatnonzero(squares > 1e-10 * max(squares.sum(), size))[::-1]
    return x @ (axes[:, kept] / np.sqrt(squares[kept]))


def _components(x: Array, count: int) -> Array:
    """Return the leading principal components, of variance 1. Of many columns, a sample serves."""
    x = x[:, spread(np.arange(x.shape[1]), 100)]
    return _basis(x - x.mean(axis=0))[:, :count] * np.sqrt(len(x))
