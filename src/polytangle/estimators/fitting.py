"""From a series to a fitted model: scale it, search, and report the winner beside the baselines."""

from dataclasses import replace

import numpy as np

from polytangle.base import Array, InputError
from polytangle.dynamics.lags import Lags
from polytangle.dynamics.model import Dynamics, Scaled
from polytangle.dynamics.series import Scaling, Series
from polytangle.entropy.marginals import Marginals
from polytangle.estimators.fitted import Fitted, HeldOut
from polytangle.estimators.intervals import Calibration
from polytangle.networks.bounded import Vote
from polytangle.program.trace import trace
from polytangle.program.weights import weights_of
from polytangle.search.contest import contest
from polytangle.search.holdout import Contender, Holdout, spread
from polytangle.search.recipes import Space
from polytangle.search.settings import Settings
from polytangle.search.summary import Summary
from polytangle.search.workers import Progress, start_workers


def fit_series(
    settings: Settings, series: Series, names: tuple[tuple[str, ...], tuple[str, ...]],
    progress: Progress | None = None, gaps: Array | None = None,
) -> Fitted:  # fmt: skip
    """Fit checked settings to a series whose outputs and inputs have the given names.

    For uneven times, `gaps` holds the time from each row to the next, in typical steps.
    """
    if not series.y.size:
        raise InputError("No row is complete. Drop the columns that are mostly missing.")
    settings = settings if gaps is None else replace(settings, dynamics="flow").checked()
    y_scaling, u_scaling = Scaling.of(series.y), Scaling.of(series.u)
    scaled = Series(y_scaling(series.y), u_scaling(series.u), series.age)
    space = Space(settings, scaled, np.append(y_scaling(0), u_scaling(0)), gaps)
    with start_workers(settings.n_jobs, progress) as workers:
        best, linear = contest(space, workers)
        calibration = workers.pool.submit(_calibration, best, space, y_scaling.deviation)
        model, choice = best.finish()
        calibration.result()
    naive, naive_errors = _naive(best.holdout, space.warmup)
    errors, truth = np.stack([best.errors, linear.errors, naive_errors]), best.holdout.truth
    squares = (errors**2).mean(axis=1)
    summary = Summary(
        choice, len(weights_of(model)), *names, int((series.age >= model.warmup).sum()),
        best.holdout.horizon, ("model", "linear", naive),
        one_step=np.sqrt(squares[:, 0]) * y_scaling.deviation,
        free_run=np.sqrt(squares.mean(axis=1)) * y_scaling.deviation,
    )  # fmt: skip
    seen = np.array([[*end(series.y, 0), *end(series.u, 0)] for end in (np.min, np.max)])
    marginals = _marginals(model, scaled, choice.order)
    return Fitted(
        Scaled(model, y_scaling, u_scaling), summary, seen, marginals, calibration.result(),
        HeldOut(y_scaling.undo(truth), y_scaling.undo(truth + errors)),
    )  # fmt: skip


def _naive(holdout: Holdout, warmup: int) -> tuple[str, Array]:
    """The errors of holding the last value or, where there is no past, of the mean."""
    last, truth = holdout.series.y[holdout.starts[:, None] - 1], holdout.truth
    return ("last value", last - truth) if warmup else ("mean", -truth)


def _marginals(model: Dynamics, series: Series, order: int) -> Marginals | None:
    if not isinstance(model, Lags) or isinstance(model.function, Vote):
        return None
    times = spread(np.flatnonzero(series.age >= model.warmup), 2**22 // model.function.n_variables)
    return Marginals.of(model.window.variables(series, times), min(order, 64))


def _calibration(best: Contender, space: Space, deviation: Array) -> Calibration:
    """Make as many runs as about half a second allows. Each counts while its rows are held out."""
    first, series = best.models[0], best.holdout.series
    budget, size = 4e8 * space.settings.work, len(trace(first).memory) + 100 * len(deviation)
    affordable = max(min(1000, int(budget / 40 / size)), best.holdout.horizon)
    steps = min(best.holdout.longest, affordable)
    starting = 0 if isinstance(first, Lags) else 20 * first.warmup
    folds = best.holdout.resized(
        1, int(np.clip(budget / size / (steps + starting), 40, 2000))
    ).folds
    y, u = (np.pad(x, ((0, steps), (0, 0))) for x in (series.y, series.u))
    errors, lengths = [], []
    for model, fold in zip(best.models, folds, strict=True):
        rows = fold.starts[:, None] + np.arange(steps)
        run, _ = trace(model).run(model.start(series, fold.starts), u, fold.starts, steps)
        errors.append((run - y[rows]) * deviation)
        lengths.append(np.pad(fold.held, (0, steps))[rows].cumprod(axis=1).sum(axis=1))
    return Calibration.of(np.concatenate(errors), np.concatenate(lengths))
