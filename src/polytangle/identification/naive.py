"""The plain answers: the mean, the last value, a drift, and the last seasons."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from polytangle.base import no_bounds
from polytangle.identification.problem import Problem
from polytangle.identification.protocol import (
    Budget,
    ClosedForm,
    Estimate,
    Identifier,
    TrainingSet,
)
from polytangle.identification.regression import Examples
from polytangle.models.narx import Narx, Window
from polytangle.models.summary import Choice
from polytangle.networks.bounded import Linear
from polytangle.solvers.workers import Workers

MOST_OUTPUTS = 64  # the weights are stored as a full matrix for each lag


@dataclass(frozen=True)
class Naive(ClosedForm):
    """Each output is a fixed sum of its own past values, and a constant if it has `drift`."""

    name: str
    lags: tuple[int, ...]
    factors: tuple[float, ...]
    drift: bool = False

    @property
    def key(self) -> "Naive":
        return self

    def refits(self, training: TrainingSet, budget: Budget) -> Iterator[Estimate]:
        outputs, window = training.problem.series.y.shape[1], Window(self.lags, ())
        matrix, offset = np.kron([self.factors], np.eye(outputs)).astype(float), np.zeros(outputs)
        examples = Examples.of(training, window, budget.rows)
        if self.drift and len(examples):
            residuals = examples.residuals(Linear((matrix, offset)))[:]
            offset = np.average(residuals, axis=0, weights=examples.weights[:] ** 2)
        model = Narx(window, Linear((matrix, offset)), no_bounds(outputs), 0)
        choice = Choice("lags", self.name, 1, lags=self.lags)
        yield Estimate(
            model,
            choice,
            outputs if self.drift and any(self.factors) else 0,
            len(examples),
            self,
            True,
        )


def _propose(training: TrainingSet, workers: Workers) -> Iterator[Naive]:
    problem = training.problem
    yield Naive("last value", (1,), (1,))
    yield Naive("mean", (1,), (0,), drift=True)
    yield Naive("drift", (1,), (1,), drift=True)
    for season in problem.seasons:
        yield Naive("last season", (season,), (1,))
        yield Naive("last season and drift", (season,), (1,), drift=True)
        if season < problem.warmup:
            yield Naive("last season's change", (1, season, season + 1), (1, 1, -1))


def _suits(problem: Problem) -> bool:
    return problem.open and not problem.driven and problem.series.y.shape[1] <= MOST_OUTPUTS


NAIVE = Identifier("naive forecasts", _suits, _propose)
