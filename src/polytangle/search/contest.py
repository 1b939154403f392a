"""Decide among the dynamics. Each gets more work only while it has a chance."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np

from polytangle.base import InputError
from polytangle.data.series import Series
from polytangle.models.dynamics import Ensemble
from polytangle.search import flow, state
from polytangle.search.holdout import Contender, Finished, Holdout, is_exact
from polytangle.search.lags import LagSearch
from polytangle.search.recipes import Space
from polytangle.solvers.workers import Workers

# Scores are log errors.
AS_GOOD_AS_THE_DATA = -16.0
NEARLY_EXACT = -8.0  # leaves no noise for a filter or a hidden state to deal with
LAG_REACH = 0.4  # what a lag model may still gain in the later levels of its search
FLOW_REACH = 1.5  # what a flow may still gain from a fit through its filter
SLOW = 48  # a timescale from which a plant counts as oversampled, or as an integrator
CLEARLY = 0.25  # on a short record of a plant, a smaller lead over the linear model is hedged
FLATTERY = 0.4  # what a lag model seems to gain from being picked, out of many, on held-out runs


def contest(space: Space, workers: Workers, whole: Series) -> tuple[Contender, Contender]:
    """Return the winner and the linear baseline, which a nonlinear winner must clearly beat."""
    settings, lags = space.settings, LagSearch(space, workers, whole)
    linear = lags.linear()
    if settings.dynamics in ("state", "rnn"):
        return state.StateSearch(space, workers, lags.holdout).run(), linear
    if settings.dynamics == "flow":
        return [*flow.FlowSearch(space, workers, lags.holdout)][-1], linear
    if settings.fixes_polynomial:
        return [linear, *lags][-1], linear
    if is_exact(linear.errors):
        return linear, linear
    return _open_contest(space, workers, lags, linear), linear


def _open_contest(space: Space, workers: Workers, lags: LagSearch, linear: Contender) -> Contender:
    flows, levels = _flows(space, workers, lags.holdout), iter(lags)
    best = next(flows, linear)
    if best.score < AS_GOOD_AS_THE_DATA:
        return best
    lagged = next(levels, linear)
    if lagged.score > NEARLY_EXACT and best.score < lagged.score + FLOW_REACH:
        best = next(flows, best)

    plant, hidden, handicap = _may_hide_state(space), None, 0.0
    margin = plant * CLEARLY * min(1, (state.SHORT / len(space.series)) ** 0.5)
    best = best if best.beats(linear, margin) else linear
    if plant and min(lagged.score, best.score) > NEARLY_EXACT:
        search = state.StateSearch(space, workers, lags.holdout)
        with suppress(InputError):  # if they all diverge, the other kinds remain
            hidden = search.run()
    if hidden and hidden.beats(best) and hidden.beats(linear, margin):
        # The lags of a slow plant are nearly equal: a polynomial of them fails on new inputs.
        slow = space.timescale >= SLOW and not space.settings.horizon
        best, handicap = hidden, np.inf if slow else FLATTERY

    while best is linear or _promise(lagged) + handicap < best.score:
        if (further := next(levels, None)) is None:
            best = lagged if lagged.beats(best, handicap) else best
            break
        lagged = further
    if hidden and not best.beats(linear, margin):
        return _hedged(linear, hidden, search.linear(), lags.long_linear(), lagged)
    return best


def _hedged(linear: Contender, *kinds: Contender) -> Contender:
    """Where disturbances blur a plant's held-out runs, take the median of models of each kind.

    A hidden state follows the inputs with few weights, and a long linear window follows a drift.
    A polynomial of either kind may gain a little, and is outvoted when it goes astray.
    """
    kinds = tuple(kind for kind in kinds if kind.score < linear.score + 2 * CLEARLY)

    def finish() -> Finished:
        models, (choice, *_), rows = zip(*(kind.finish() for kind in kinds), strict=True)
        choice = replace(choice, dynamics="the median of state and lags")
        return Finished(Ensemble(models), choice, max(rows))

    if len(kinds) < 3:
        return linear
    folds = zip(*(kind.models for kind in kinds), strict=True)
    median = Contender(linear.holdout, list(map(Ensemble, folds)), finish)
    alike = np.linalg.norm(median.errors - linear.errors) < 0.15 * np.linalg.norm(linear.errors)
    return linear if alike or linear.beats(median, CLEARLY / 2) else median


def _promise(lagged: Contender) -> float:
    """The score that the later levels may reach. On clean data they multiply the good digits."""
    return 1.5 * lagged.score if lagged.score < -5.5 else lagged.score - LAG_REACH


def _flows(space: Space, workers: Workers, holdout: Holdout) -> Iterator[Contender]:
    """Try a flow where several outputs may be a whole state."""
    if _is_open(space) and space.series.y.shape[1] > 1:
        yield from flow.FlowSearch(space, workers, holdout)


def _may_hide_state(space: Space) -> bool:
    return _is_open(space) and space.driven and space.warmup > 3


def _is_open(space: Space) -> bool:
    """Whether the settings and the length of the records allow other dynamics than lags."""
    settings = space.settings
    free = settings.dynamics == "auto" and settings.lags is None and settings.input_lags is None
    return free and space.warmup > 0 and space.series.age.max() >= 2 * state.MIN_ROWS
