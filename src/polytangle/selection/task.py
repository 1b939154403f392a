"""A series in the caller's units: what the search sees of it, and how its result is reported."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self, cast

import numpy as np

from polytangle import constants
from polytangle.base import Array, Indices, InputError, Lazy, Mask
from polytangle.data.holes import Filled
from polytangle.data.noise import record_weights
from polytangle.data.sampling import extremes, stretches, timescale
from polytangle.data.series import Scaling, Series, Standardised
from polytangle.identification.problem import Problem
from polytangle.identification.protocol import TrainingSet
from polytangle.models.dynamics import Dynamics, Scaled, members_of
from polytangle.models.fitted import Fitted, HeldOut, Names
from polytangle.models.intervals import Calibration
from polytangle.models.neural import NeuralSettings
from polytangle.models.ode import untimed
from polytangle.models.settings import Settings
from polytangle.models.summary import Choice, Summary
from polytangle.models.support import MIN_WINDOWS, Support
from polytangle.models.uncertainty import Uncertainty
from polytangle.program.weights import weights_of
from polytangle.selection.calibration import calibrated
from polytangle.selection.channels import Transforms
from polytangle.selection.doubtful_inputs import bridged
from polytangle.selection.grids import with_grid
from polytangle.selection.validation import Validation

STRETCHES, STRETCH = 16, 8192  # the sample of a long series


@dataclass(frozen=True, eq=False)
class Task:
    """A series to fit. Models see it standardised, and results come back in its own units."""

    series: Series  # with a stand-in for each missing cell
    names: Names
    sampled: Mask  # the rows that the search sees
    y_scaling: Scaling
    u_scaling: Scaling
    transforms: Transforms  # which made `series` and `names` of the caller's channels
    weights: Lazy  # of the cells of `series`
    targets: Mask  # the cells whose weight is not 0

    @classmethod
    def of(cls, series: Series, names: Names, settings: Settings | NeuralSettings) -> Self:
        """For a polynomial, a long series is sampled, so that memory does not grow with it."""
        if not series.y.size or np.isnan(np.fmax.reduce(series.y)).any():
            raise InputError("No row is complete. Drop the columns that are mostly missing.")
        sampled = series.age >= 0
        if isinstance(settings, Settings):
            sampled = _sampled(Filled.of(series).series, settings)
        recognise = settings.dynamics != "flow" and settings.warmup != 0
        recognise = recognise and getattr(settings, "grid", None) is None
        transforms = Transforms.of(series.select(sampled), names, settings.channels, recognise)
        series, names = transforms.encoded(series), transforms.variables
        (filled, targets), noise = Filled.of(series), record_weights(series)
        filled = replace(filled, u=bridged(series))
        sample = filled.select(sampled)
        scalings = Scaling.of(sample.y), Scaling.of(sample.u)
        weights = Lazy(len(series), lambda rows: noise[rows] * targets[rows])
        return cls(filled, names, sampled, *scalings, transforms, weights, targets)

    def problem(self, settings: Settings, gaps: Array | None = None, span: float = 1.0) -> Problem:
        sample = self.series.select(self.sampled)
        scaling = Scaling(
            np.append(self.y_scaling.mean, self.u_scaling.mean),
            np.append(self.y_scaling.deviation, self.u_scaling.deviation),
        )
        origin = scaling.origin
        problem = Problem(
            settings,
            Series(self.y_scaling(sample.y), self.u_scaling(sample.u), sample.age),
            self.weights[np.flatnonzero(self.sampled)],
            np.where(np.abs(origin) < 20, origin, 0),  # further off, it would cost digits
            scaling,
            self.names,
            span,
            None if gaps is None else gaps[self.sampled],
        )
        problem = with_grid(problem)
        problem.settings.require_affordable(len(self.series), *map(len, self.names))
        return problem

    def everything(self, problem: Problem) -> TrainingSet:
        """Every row, for the last fit."""
        training = TrainingSet(problem, np.zeros(len(problem.series), bool))
        if self.sampled.all():
            return training
        y, u = (
            Standardised(self.series.y, self.y_scaling),
            Standardised(self.series.u, self.u_scaling),
        )
        whole = Series(cast(Array, y), cast(Array, u), self.series.age)
        complete = np.asarray(self.targets.all(axis=1))
        return replace(training, whole=(whole, self.weights, complete))

    def fitted(
        self,
        model: Dynamics,
        choice: Choice,
        rows: int,
        validation: Validation,
        models: Sequence[Dynamics],
        linear: Sequence[Dynamics],
        window: int = 0,
        uncertainty: Uncertainty | None = None,
    ) -> Fitted:
        """Report a model, by the held-out runs of its fold `models` and of the baselines."""
        scaling, runs = self.y_scaling, validation.inside(validation.steps)
        calibrating = _calibration_runs(validation, models[0])
        long, first = calibrating.errors(models), replace(calibrating, steps=1)
        if uncertainty is None:
            shared = validation.problem.settings.grid is not None
            calibration = Calibration.of(long * scaling.deviation, calibrating.counted, shared)
        else:
            uncertainty, calibration, long = calibrated(
                model, uncertainty, calibrating, models, long
            )
        errors = _with_baselines(runs.errors(models), runs, linear)
        summary = Summary(
            choice,
            len(weights_of(model)),
            *self.names,
            rows,
            runs.steps,
            ("model", "linear", "last value" if validation.problem.warmup else "mean"),
            self._rmse(_with_baselines(long[:, :1], first, linear), first),
            self._rmse(errors, runs),
        )
        measured = np.where(runs.problem.weights[runs.rows] > 0, runs.truth, np.nan)
        fitted = Fitted(
            Scaled(untimed(model), scaling, self.u_scaling),
            summary,
            Support.of(self.series.select(self.sampled), window),
            None,
            calibration,
            HeldOut(scaling.undo(measured), scaling.undo(runs.truth + errors)),
            uncertainty,
        )
        return self.transforms.restored(fitted)

    def _rmse(self, errors: Array, runs: Validation) -> Array:
        """The RMS of standardised errors, in the units of each output."""
        unit, firsts = self.y_scaling.deviation, self.transforms.outputs.firsts
        errors = self.transforms.errors(self.y_scaling, runs.truth, errors) / unit[firsts]
        return _rms(errors, runs, firsts) * unit[firsts]


def attractor_window(validation: Validation, models: Sequence[Dynamics], error: float) -> int:
    """The rows over which a stationary series shows its attractor, or 0 if steps err by more."""
    problem, first = validation.problem, validation.inside(1, 40)
    if not problem.stationary:
        return 0
    errors = np.ma.masked_where(first.weights == 0, np.abs(first.errors(models)))
    if (np.ma.median(errors, axis=(0, 1)) > error).any():  # a few may be far off
        return 0
    wanted = max(2 * constants.RUN_TIMESCALES * problem.timescale, 50)
    return min(wanted, max(len(problem.series) // MIN_WINDOWS, 4 * problem.timescale, 16))


def _sampled(series: Series, settings: Settings) -> Mask:
    """Stretches grow with a slow series, and with the lags and the horizon that were asked for."""
    asked = (
        *settings.output_lags,
        *settings.lags_of_inputs,
        settings.warmup or 0,
        settings.horizon or 0,
    )
    length = max(STRETCH * np.clip(timescale(series) // 24, 1, 8), 8 * max(asked))
    length, count = min(length, len(series)), STRETCHES * round(max(settings.work, 1))
    return stretches(len(series), length, count) | extremes(series, length // 4 + 1)


def _calibration_runs(validation: Validation, model: Dynamics) -> Validation:
    """Start from as many held-out rows, and run as far, as about half a second allows."""
    problem = validation.problem
    size = 4 * len(weights_of(model)) + 100 * problem.series.y.shape[1]
    affordable = 4e8 * problem.settings.work / size
    steps = min(
        max(min(1000, int(affordable / 40)), validation.steps),
        max(validation.longest, validation.steps),
    )
    starting = 20 * model.warmup if problem.driven or problem.series.y.shape[1] > 1 else 0
    most = max(constants.CALIBRATION_RUNS // len(members_of(model)), 100)
    runs = int(np.clip(affordable / (steps + starting), 40, most))
    return replace(validation.inside(1, runs), steps=steps)


def _with_baselines(errors: Array, runs: Validation, linear: Sequence[Dynamics]) -> Array:
    """Add the errors of the linear model, and of the last value or, with no past, of the mean."""
    last = runs.problem.series.y[runs.rows[:, :1] - 1] if runs.problem.warmup else 0.0
    return np.stack([errors, runs.errors(linear), last - runs.truth])


def _rms(errors: Array, runs: Validation, columns: Indices | slice = slice(None)) -> Array:
    """The RMS over the runs and steps that count, for each output."""
    counted = runs.weights[..., columns] > 0
    squares = np.where(counted, errors, 0).clip(-1e150, 1e150) ** 2
    return np.sqrt(squares.sum(axis=(-3, -2)) / np.maximum(counted.sum(axis=(0, 1)), 1))
