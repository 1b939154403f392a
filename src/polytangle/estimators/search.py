"""From a series to a fitted model: scale it, search, and report the winner beside the baselines."""

import numpy as np

from polytangle.base import Array
from polytangle.dynamics.lags import Lags
from polytangle.dynamics.model import Scaled
from polytangle.dynamics.series import Scaling, Series
from polytangle.entropy.marginals import Marginals
from polytangle.estimators.fitted import Fitted
from polytangle.estimators.holdout import Contender, Holdout, is_exact, spread
from polytangle.estimators.lag_search import LagSearch
from polytangle.estimators.recipes import Space
from polytangle.estimators.settings import Settings
from polytangle.estimators.state_search import MIN_ROWS, StateSearch
from polytangle.estimators.summary import Summary
from polytangle.estimators.workers import Progress, Workers, start_workers
from polytangle.program.weights import weights_of

NEARLY_EXACT = -8.0  # a log error that leaves another kind of model nothing to gain
# Lag models are picked from many on the held-out runs themselves, which flatters them by about this
# much in log error. It is also about what they gain from the later levels of their search.
HANDICAP = 0.4


def fit_series(
    settings: Settings, series: Series, names: tuple[tuple[str, ...], tuple[str, ...]],
    progress: Progress | None = None,
) -> Fitted:  # fmt: skip
    """Fit checked settings to a series whose outputs and inputs have the given names."""
    y_scaling, u_scaling = Scaling.of(series.y), Scaling.of(series.u)
    space = Space(settings, Series(y_scaling(series.y), u_scaling(series.u), series.age))
    with start_workers(settings.n_jobs, progress) as workers:
        best, linear = _contest(space, workers)
        model, choice = best.finish()
    naive, naive_errors = _naive(best.holdout, space.warmup)
    errors = np.stack([best.errors, linear.errors, naive_errors])
    squares = (errors**2).mean(axis=1)
    times = np.flatnonzero(series.age >= model.warmup)
    summary = Summary(
        choice, len(weights_of(model)), *names, len(times),
        best.holdout.horizon, ("model", "linear", naive),
        one_step=np.sqrt(squares[:, 0]) * y_scaling.deviation,
        free_run=np.sqrt(squares.mean(axis=1)) * y_scaling.deviation,
    )  # fmt: skip
    seen = np.array(
        [[*extreme(series.y, 0), *extreme(series.u, 0)] for extreme in (np.min, np.max)]
    )
    marginals = None
    if isinstance(model, Lags):
        sample = spread(times, 2**22 // model.function.n_variables)
        marginals = Marginals.of(
            model.window.variables(space.series, sample), min(choice.order, 64)
        )
    return Fitted(Scaled(model, y_scaling, u_scaling), summary, seen, marginals)


def _contest(space: Space, workers: Workers) -> tuple[Contender, Contender]:
    """Return the winner and the linear baseline, which a nonlinear winner must clearly beat."""
    settings, lags = space.settings, LagSearch(space, workers)
    linear = lags.linear()
    holdout = linear.holdout
    if settings.dynamics in ("state", "rnn"):
        return StateSearch(space, workers, holdout).run(), linear
    if settings.fixes_polynomial:
        return [linear, *lags][-1], linear
    if is_exact(linear.errors):
        return linear, linear
    levels, best, handicap = iter(lags), linear, 0.0
    lagged = next(levels, linear)
    if _may_hide_state(space) and lagged.score > NEARLY_EXACT:
        search = StateSearch(space, workers, holdout)
        if (state := search.run()).beats(linear):
            # Oversampled lags are nearly equal: a polynomial of them fails on any new kind of input.
            best, handicap = state, HANDICAP if search.factor == 1 or settings.horizon else np.inf
    while best is linear or lagged.score + handicap < best.score + HANDICAP:
        if (further := next(levels, None)) is None:
            return lagged if lagged.beats(best, handicap) else best, linear
        lagged = further
    return best, linear


def _may_hide_state(space: Space) -> bool:
    settings = space.settings
    free = settings.dynamics == "auto" and settings.lags is None and settings.input_lags is None
    return free and space.driven and space.warmup > 3 and space.series.age.max() >= MIN_ROWS


def _naive(holdout: Holdout, warmup: int) -> tuple[str, Array]:
    """The errors of holding the last value or, where there is no past, of the mean."""
    y, starts = holdout.series.y, holdout.starts[:, None]
    truth = y[starts + np.arange(holdout.horizon)]
    return ("last value", y[starts - 1] - truth) if warmup else ("mean", -truth)
