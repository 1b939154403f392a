"""Train a PyTorch layer on its own runs, and judge it beside a linear model."""

import numpy as np

from polytangle.base import Indices, InputError
from polytangle.data.holes import complete_rows
from polytangle.data.series import Series
from polytangle.identification.narx import LINEAR
from polytangle.models.fitted import Names
from polytangle.models.neural import Neural, NeuralFitted, NeuralSettings
from polytangle.models.settings import Settings
from polytangle.models.summary import Choice
from polytangle.selection.scheduler import search
from polytangle.selection.task import Task
from polytangle.selection.validation import Validation
from polytangle.solvers.workers import Progress, start_workers

WARMUP, HORIZON = 16, 20  # the defaults, where the records are long enough


def fit_neural(
    settings: NeuralSettings, series: Series, names: Names, progress: Progress | None
) -> NeuralFitted:
    """Fit checked settings to a series whose outputs and inputs have the given names."""
    series = series.select(complete_rows(series))  # a layer takes no weights
    task = Task.of(series, names, settings)
    counts = len(task.names[0]), len(task.names[1])
    module = settings.module(*counts)
    warmup = settings.warmup or int(np.clip(np.median(series.age) // 2, 1, WARMUP))
    baseline = Settings(
        "lags",
        order=1,
        lags=warmup,
        input_lags=warmup if names[1] else None,
        horizon=settings.horizon or HORIZON,
    )
    validation = Validation.of_fifths(task.problem(baseline.checked()), warmup)
    scaled = validation.problem.series
    with start_workers(settings.n_jobs, progress) as workers:
        linear = search([LINEAR], validation, workers)[0][LINEAR][0]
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
