"""Decide among the dynamics. Each gets more work only while it has a chance."""

import numpy as np

from polytangle.search import flow, state
from polytangle.search.holdout import Contender, Holdout, is_exact
from polytangle.search.lags import LagSearch
from polytangle.search.recipes import Space
from polytangle.search.workers import Workers

NEARLY_EXACT = -8.0  # a log error that leaves a hidden state nothing to gain
REACH = 0.4  # the log error that a lag model may still gain in the later levels of its search
FLATTERY = 0.4  # what it seems to gain from being picked, out of many, on the held-out runs


def contest(space: Space, workers: Workers) -> tuple[Contender, Contender]:
    """Return the winner and the linear baseline, which a nonlinear winner must clearly beat."""
    settings, lags = space.settings, LagSearch(space, workers)
    linear = lags.linear()
    if settings.dynamics in ("state", "rnn"):
        return state.StateSearch(space, workers, lags.holdout).run(), linear
    if settings.dynamics == "flow":
        return [*flow.FlowSearch(space, workers, lags.holdout)][-1], linear
    if settings.fixes_polynomial:
        return [linear, *lags][-1], linear
    if is_exact(linear.errors):
        return linear, linear
    levels = iter(lags)
    lagged = next(levels, linear)
    best, handicap = _rival(space, workers, lags.holdout, lagged)
    if best is None or not best.beats(linear):
        best, handicap = linear, 0.0
    while best is linear or lagged.score * _growth(lagged) + handicap < best.score + REACH:
        if (further := next(levels, None)) is None:
            return lagged if lagged.beats(best, handicap) else best, linear
        lagged = further
    return best, linear


def _growth(lagged: Contender) -> float:
    """On clean data, more terms multiply the number of correct digits."""
    return 1.5 if lagged.score < -5.5 else 1.0


def _rival(
    space: Space, workers: Workers, holdout: Holdout, lagged: Contender
) -> tuple[Contender | None, float]:
    """Return the best model of another kind, and by how much a lag model must beat it."""
    settings, series = space.settings, space.series
    free = settings.dynamics == "auto" and settings.lags is None and settings.input_lags is None
    if (
        not free
        or series.age.max() < 2 * state.MIN_ROWS
        or space.warmup < 1
        or is_exact(lagged.errors)
    ):
        return None, 0.0
    if space.driven and space.warmup > 3 and lagged.score > NEARLY_EXACT:
        search = state.StateSearch(space, workers, holdout)
        # Oversampled lags are nearly equal: a polynomial of them fails on any new kind of input.
        return search.run(), FLATTERY if search.factor == 1 or settings.horizon else np.inf
    if series.y.shape[1] == 1 and not space.driven:
        return None, 0.0
    flows = iter(flow.FlowSearch(space, workers, holdout))
    probe = next(flows)
    return next(
        flows, probe
    ) if probe.score < lagged.score + 1.5 and lagged.score > NEARLY_EXACT else probe, 0.0
