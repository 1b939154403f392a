"""From a series to a fitted model: scale it, search, and report the winner beside the baselines."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from polytangle.base import Array, Indices, InputError
from polytangle.data.series import Scaling, Series, Standardised
from polytangle.entropy.marginals import Marginals
from polytangle.models.dynamics import Dynamics, Scaled
from polytangle.models.fitted import Fitted, HeldOut, Names
from polytangle.models.intervals import Calibration
from polytangle.models.narx import Narx
from polytangle.models.settings import Settings
from polytangle.models.summary import Summary
from polytangle.models.support import Support
from polytangle.networks.bounded import MedianEnsemble
from polytangle.program.trace import trace
from polytangle.program.weights import weights_of
from polytangle.search.contest import contest
from polytangle.search.holdout import Contender, Finished, Fold, Holdout
from polytangle.search.recipes import Space
from polytangle.search.sampling import extremes, spread, stretches, timescale
from polytangle.solvers.device import check_device
from polytangle.solvers.workers import Progress, start_workers

STRETCHES, STRETCH = 16, 8192  # the sample of a long series


def fit_series(
    settings: Settings, series: Series, names: Names, progress: Progress | None = None,
    gaps: Array | None = None, client: Any = None,
) -> Fitted:  # fmt: skip
    """Fit checked settings to a series whose outputs and inputs have the given names.

    For uneven times, `gaps` holds the time from each row to the next, in typical steps.
    """
    check_device(settings.device)
    settings = settings if gaps is None else replace(settings, dynamics="flow").checked()
    task = Task.of(series, names, settings)
    space = task.space(settings, gaps)
    with start_workers(settings.n_jobs, progress, client) as workers:
        best, linear = contest(space, workers, task.whole)
        calibrated = _calibration(best, space, task, workers.pool.map)
        model, choice, _ = finished = best.finish()
        calibration = calibrated()
    fitted = task.fitted(finished, space, best.errors, linear, calibration)
    return replace(fitted, marginals=_marginals(model, space.series, choice.order))


class Calibrated(NamedTuple):
    calibration: Calibration
    first: Holdout  # the first step of each run that it rests on
    errors: Array  # of those steps


@dataclass(frozen=True, eq=False)
class Task:
    """A series to fit. Models see it standardised, and results come back in its own units."""

    series: Series
    names: Names
    sampled: np.ndarray  # a mask of the rows that the search sees
    y_scaling: Scaling
    u_scaling: Scaling

    @classmethod
    def of(cls, series: Series, names: Names, settings: Settings | None = None) -> Self:
        """With `settings`, a long series is sampled, so that memory does not grow with its rows."""
        if not series.y.size:
            raise InputError("No row is complete. Drop the columns that are mostly missing.")
        sampled = _sampled(series, settings) if settings else series.age >= 0
        sample = series.select(sampled)
        return cls(series, names, sampled, Scaling.of(sample.y), Scaling.of(sample.u))

    @property
    def whole(self) -> Series:
        y: Any = Standardised(self.series.y, self.y_scaling)
        u: Any = Standardised(self.series.u, self.u_scaling)
        return Series(y, u, self.series.age)

    def space(self, settings: Settings, gaps: Array | None = None) -> Space:
        settings.require_affordable(len(self.series), *map(len, self.names))
        sample, origin = self.series.select(self.sampled), (self.y_scaling(0), self.u_scaling(0))
        scaled = Series(self.y_scaling(sample.y), self.u_scaling(sample.u), sample.age)
        return Space(
            settings, scaled, np.append(*origin), gaps if gaps is None else gaps[self.sampled]
        )

    def calibration(
        self, models: Sequence[Any], runner: Callable[[Any], Any], holdout: Holdout, steps: int,
        count: int, parallel: Callable[..., Any] = map,
    ) -> Callable[[], Calibrated]:  # fmt: skip
        """Start `count` runs by each fold's `runner(model)`. The result waits for their errors."""
        series, first = holdout.series, holdout.resized(1, count)
        y, u = (np.pad(x, ((0, steps), (0, 0))) for x in (series.y, series.u))

        def judged(model: Any, fold: Fold) -> tuple[Array, Indices]:
            rows = fold.starts[:, None] + np.arange(steps)
            run, _ = runner(model).run(model.start(series, fold.starts), u, fold.starts, steps)
            return run - y[rows], np.pad(fold.held, (0, steps))[rows].cumprod(axis=1).sum(axis=1)

        def pooled(folds: Iterable[tuple[Array, Indices]]) -> Calibrated:
            errors, lengths = map(np.concatenate, zip(*folds, strict=True))
            calibration = Calibration.of(errors * self.y_scaling.deviation, lengths)
            return Calibrated(calibration, first, errors[:, :1])

        return partial(pooled, parallel(judged, models, first.folds))

    def fitted(
        self, finished: Finished, space: Space, errors: Array, linear: Contender,
        calibrated: Calibrated,
    ) -> Fitted:  # fmt: skip
        """Report a model, which made these `errors` on the held-out runs of the `linear` one."""
        model, choice, rows = finished
        series, scaling, holdout = self.series, self.y_scaling, linear.holdout
        errors, truth = _with_baselines(errors, linear, holdout, space), holdout.truth
        first = replace(calibrated.first, series=holdout.series)
        one_step, free_run = (
            np.sqrt((own**2).mean(axis=(1, 2))) * scaling.deviation
            for own in (_with_baselines(calibrated.errors, linear, first, space), errors)
        )
        summary = Summary(
            choice, len(weights_of(model)), *self.names, rows, holdout.horizon,
            ("model", "linear", "last value" if space.warmup else "mean"), one_step, free_run,
        )  # fmt: skip
        predictable = (one_step[0] < 0.05 * scaling.deviation).all()
        window = max(48 * space.timescale, 50) if predictable and space.recurrent else 0
        support = Support.of(series.select(self.sampled), window)
        return Fitted(
            Scaled(model, scaling, self.u_scaling), summary, support, None, calibrated.calibration,
            HeldOut(scaling.undo(truth), scaling.undo(truth + errors)),
        )  # fmt: skip


def _sampled(series: Series, settings: Settings) -> np.ndarray:
    """Stretches grow with a slow series, and with the lags and the horizon that were asked for."""
    asked = [settings.lags, settings.input_lags, settings.warmup, settings.horizon]
    longest = max(np.max(steps or 0) for steps in asked)
    length = max(STRETCH * np.clip(timescale(series) // 24, 1, 8), 8 * longest)
    length, count = min(length, len(series)), STRETCHES * round(max(settings.work, 1))
    return stretches(len(series), length, count) | extremes(series, length // 4 + 1)


def _with_baselines(errors: Array, linear: Contender, holdout: Holdout, space: Space) -> Array:
    """Add the errors of the linear model, and of the last value or, with no past, of the mean."""
    last = holdout.series.y[holdout.starts[:, None] - 1] * bool(space.warmup)
    return np.stack([errors, holdout.errors(linear.models), last - holdout.truth])


def _marginals(model: Dynamics, series: Series, order: int) -> Marginals | None:
    if not isinstance(model, Narx) or isinstance(model.function, MedianEnsemble):
        return None
    times = spread(np.flatnonzero(series.age >= model.warmup), 2**22 // model.function.n_variables)
    return Marginals.of(model.window.variables(series, times), min(order, 64))


def _calibration(
    best: Contender, space: Space, task: Task, parallel: Callable[..., Any]
) -> Callable[[], Calibrated]:
    """Make as many runs as about half a second allows."""
    first, outputs = best.models[0], space.series.y.shape[1]
    budget, size = 4e8 * space.settings.work, len(trace(first).memory) + 100 * outputs
    affordable = max(min(1000, int(budget / 40 / size)), best.holdout.horizon)
    steps = min(best.holdout.longest, affordable)
    starting = 0 if isinstance(first, Narx) else 20 * first.warmup
    count = int(np.clip(budget / size / (steps + starting), 40, 2000))
    return task.calibration(best.models, trace, best.holdout, steps, count, parallel)
