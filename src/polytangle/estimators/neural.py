"""The estimator for time series whose model is a PyTorch layer."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from polytangle.base import Array, Indices, InputError
from polytangle.data.series import Series
from polytangle.estimators.estimator import Estimator
from polytangle.models.fitted import Fitted, Names
from polytangle.models.neural import Neural, NeuralFitted, NeuralSettings, refuse
from polytangle.models.settings import Settings
from polytangle.models.summary import Choice
from polytangle.selection.validation import Validation
from polytangle.solvers.workers import Progress, start_workers

WARMUP, HORIZON = 16, 20  # the defaults, where the records are long enough


def _refusal(name: str) -> Callable[..., NoReturn]:
    return lambda *given, **named: refuse(name)


@dataclass(eq=False)
class NeuralForecaster(NeuralSettings, Estimator):
    """Trains a layer of `polytangle.nn` on its own outputs, and is then used as a `Forecaster` is.

    The layer reads `warmup` measured rows and runs freely for `horizon` steps. Adam lowers the
    RMS error of such runs. The last fifth of the rows is held out, to stop it and to judge it.

    Parameters
    ----------
    cell : "ttlstm", "ttrnn", "tensorized", "conv", or PyTorch's own "lstm" to compare with.
    hidden_size : the layer's outputs, which a linear map turns into the forecast.
    network, representation, lags, order, bond_dim : as in the layer. None leaves its default.
    warmup, horizon : by default 16 and 20, or less on short records.
    updates, batch_size : the most steps of Adam, and the runs in each.
    learning_rate : the peak of a schedule that ends at 0.
    n_jobs : PyTorch's threads during training. None leaves them as they are.
    random_state : the seed. PyTorch's global generator is not touched.
    channels : what the channels are, as in `Forecaster`.

    Attributes
    ----------
    summary_ : the held-out error beside the baselines. Print it.
    layer_ : the trained layer. It reads the standardised [y(t-1), u(t)].
    """

    def fit_series(
        self, series: Series, names: Names, progress: Progress | None, gaps: Array | None,
        client: Any = None, span: float = 1.0,
    ) -> Fitted:  # fmt: skip
        # Only fitting needs SciPy.
        from polytangle.identification.narx import LINEAR
        from polytangle.selection.scheduler import search
        from polytangle.selection.task import Task

        if gaps is not None or client:
            refuse("Fitting on a cluster" if client else "Fitting uneven times")
        task = Task.of(series, names, settings := self.checked())
        counts = len(task.names[0]), len(task.names[1])
        module = settings.module(*counts)
        warmup = settings.warmup or int(np.clip(np.median(series.age) // 2, 1, WARMUP))
        baseline = Settings(
            "lags", order=1, lags=warmup, input_lags=warmup if names[1] else None,
            horizon=settings.horizon or HORIZON,
        )  # fmt: skip
        validation = Validation.of_fifths(task.problem(baseline.checked()), warmup)
        scaled = validation.problem.series
        with start_workers(settings.n_jobs, progress) as workers:
            linear = search([LINEAR], validation, workers)[LINEAR][0]
        weights = module.learn(
            np.hstack([scaled.y, scaled.u]),
            *_starts(validation, warmup),
            window=(warmup, validation.steps),
            updates=settings.updates,
            batch_size=settings.batch_size,
            learning_rate=settings.learning_rate,
            threads=settings.n_jobs,
            progress=workers.progress,
        )
        model = Neural(settings, *counts, warmup, weights)
        choice = Choice(settings.cell, states=settings.hidden_size, **module.form())
        rows = len(series.times_after(warmup))
        return NeuralFitted(
            **vars(task.fitted(model, choice, rows, validation, [model], linear.models))
        )

    @property
    def layer_(self) -> Any:
        fitted: Any = self._saved.fitted
        return fitted.neural.module.layer

    filter, smooth, sample = map(_refusal, ["filter", "smooth", "sample"])
    update, stepper, linearize, equations, export = map(
        _refusal, ["update", "stepper", "linearize", "equations", "export"]
    )
    to_casadi, jacobians, static_curve, step_response = map(
        _refusal, ["to_casadi", "jacobians", "static_curve", "step_response"]
    )


def _starts(validation: Validation, warmup: int) -> tuple[Indices, Indices]:
    """Where runs may start for training, and where they start for early stopping."""
    steps, [fold] = validation.steps, validation.folds
    room = validation.problem.series.run_starts(warmup, steps)
    if not len(starts := room[~fold.training.held[room + steps - 1]]):
        raise InputError(
            f"No record has warmup + horizon = {warmup} + {steps} rows before the held-out ones. "
            "Lower one of them, or give longer records."
        )
    return starts, validation.inside(steps, 512).folds[0].starts
