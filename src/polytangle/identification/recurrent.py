"""Eq 6 with the outputs for its hidden units, so that one regression fits it, even in chaos."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from polytangle.identification.conversion import converted_function
from polytangle.identification.problem import Problem
from polytangle.identification.protocol import Budget, ClosedForm, Estimate, Identifier, TrainingSet
from polytangle.identification.regression import Examples
from polytangle.models.narx import Window
from polytangle.models.starting import Measured
from polytangle.models.state_space import Recurrent
from polytangle.models.summary import Choice
from polytangle.program.weights import weights_of

REACH = 100.0  # of F, in deviations: so wide that it hardly bends among the data


@dataclass(frozen=True)
class MeasuredUnits(ClosedForm):
    key = "measured"

    def refits(self, training: TrainingSet, budget: Budget) -> Iterator[Estimate]:
        settings, series = training.problem.settings, training.problem.series
        lags, units = tuple(range(1, max(settings.output_lags, default=1) + 1)), series.y.shape[1]
        data = Examples.of(training, Window(lags, (0,)), budget.rows)
        past, u = np.hsplit(data.x[:], [len(lags) * units])
        y = series.y[data.times[:]]
        inside = y / np.sqrt(1 - (y / REACH).clip(-0.9, 0.9) ** 2)
        drive = np.linalg.lstsq(np.hstack([u, past, y[:, :1] ** 0]), inside)[0][: u.shape[1]]
        network = converted_function(settings, settings.order or 3, past, inside - u @ drive)
        cell = Recurrent((drive.T,), network, REACH)
        model = Measured(cell, len(lags))
        name = settings.tensor_network or settings.network.replace("auto", "mps")
        choice = Choice.of("rnn", name, network, lags=lags, states=units)
        yield Estimate(model, choice, len(weights_of(cell)), len(y), self, len(y) < budget.rows)


def _suits(problem: Problem) -> bool:
    return problem.settings.dynamics == "rnn"


RECURRENT = Identifier("recurrent cells", _suits, lambda *_: [MeasuredUnits()])
