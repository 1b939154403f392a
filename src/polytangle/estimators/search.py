"""From a series to a fitted model: scale it, search, and report the winner beside the baselines."""

import numpy as np

from polytangle.base import Array
from polytangle.dynamics.lags import Lags
from polytangle.dynamics.model import Scaled
from polytangle.dynamics.series import Scaling, Series
from polytangle.entropy.marginals import Marginals
from polytangle.estimators.fitted import Fitted
from polytangle.estimators.holdout import Holdout, spread
from polytangle.estimators.lag_search import Trial, refit, search_lags
from polytangle.estimators.recipes import Space
from polytangle.estimators.settings import Settings
from polytangle.estimators.summary import Choice, Summary
from polytangle.estimators.workers import Progress, start_workers
from polytangle.networks.symmetric import Terms
from polytangle.program.weights import weights_of


def fit_series(
    settings: Settings, series: Series, names: tuple[tuple[str, ...], tuple[str, ...]],
    progress: Progress | None = None,
) -> Fitted:  # fmt: skip
    """Fit checked settings to a series whose outputs and inputs have the given names."""
    y_scaling, u_scaling = Scaling.of(series.y), Scaling.of(series.u)
    space = Space(settings, Series(y_scaling(series.y), u_scaling(series.u), series.age))
    with start_workers(settings.n_jobs, progress) as workers:
        outcome = search_lags(space, workers)
        [model] = workers.map("the winner, on all rows", lambda o: refit(space, o), [outcome])
    naive, naive_errors = _naive(outcome.holdout, space.warmup)
    errors = np.stack([outcome.best.errors, outcome.linear.errors, naive_errors])
    squares = (errors**2).mean(axis=1)
    times = np.flatnonzero(series.age >= model.warmup)
    summary = Summary(
        _choice(outcome.best, model), len(weights_of(model)), *names, len(times),
        outcome.holdout.horizon, ("model", "linear", naive),
        one_step=np.sqrt(squares[:, 0]) * y_scaling.deviation,
        free_run=np.sqrt(squares.mean(axis=1)) * y_scaling.deviation,
    )  # fmt: skip
    seen = np.array(
        [[*extreme(series.y, 0), *extreme(series.u, 0)] for extreme in (np.min, np.max)]
    )
    variables = model.window.variables(
        space.series, spread(times, 2**22 // model.function.n_variables)
    )
    marginals = Marginals.of(variables, min(summary.choice.order, 64))
    return Fitted(Scaled(model, y_scaling, u_scaling), summary, seen, marginals)


def _naive(holdout: Holdout, warmup: int) -> tuple[str, Array]:
    """The errors of holding the last value or, where there is no past, of the mean."""
    y, starts = holdout.series.y, holdout.starts[:, None]
    truth = y[starts + np.arange(holdout.horizon)]
    return ("last value", y[starts - 1] - truth) if warmup else ("mean", -truth)


def _choice(best: Trial, model: Lags) -> Choice:
    network, recipe = getattr(model.function, "network", None), best.recipe
    order = int(network.exponents.sum(axis=1).max()) if isinstance(network, Terms) else recipe.order
    return Choice(
        "lags", recipe.network, order or 1, recipe.representation, model.window.lags,
        model.window.input_lags, getattr(network, "bond_dim", None), float(best.ridge) or None,
    )  # fmt: skip
