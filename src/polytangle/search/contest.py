"""Decide among the dynamics. Each gets more work only while it has a chance."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np

from polytangle.base import InputError
from polytangle.dynamics.model import Dynamics, Median
from polytangle.search import flow, state
from polytangle.search.holdout import Contender, Holdout, is_exact
from polytangle.search.lags import LagSearch
from polytangle.search.recipes import Space
from polytangle.search.summary import Choice
from polytangle.search.workers import Workers

# Scores are log errors.
AS_GOOD_AS_THE_DATA = -16.0
NEARLY_EXACT = -8.0  # leaves no noise for shooting or a hidden state to deal with
LAG_REACH = 0.4  # what a lag model may still gain in the later levels of its search
FLOW_REACH = 1.5  # what a flow may still gain from shooting
SLOW = 48  # a timescale from which a plant counts as oversampled, or as an integrator
CLEARLY = 0.25  # a smaller lead over the linear model is hedged
FLATTERY = 0.4  # what a lag model seems to gain from being picked, out of many, on held-out runs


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
    flows = _flows(space, workers, lags.holdout)
    best, handicap = next(flows, linear), 0.0
    if best.score < AS_GOOD_AS_THE_DATA:
        return best, linear
    levels = iter(lags)
    lagged = next(levels, linear)
    if lagged.score > NEARLY_EXACT and best.score < lagged.score + FLOW_REACH:
        best = next(flows, best)
    hidden, margin = None, CLEARLY * _may_hide_state(space)
    best = best if best.beats(linear, margin) else linear
    if _may_hide_state(space) and min(lagged.score, best.score) > NEARLY_EXACT:
        search = state.StateSearch(space, workers, lags.holdout)
        with suppress(InputError):  # if they all diverge, the other kinds remain
            if (hidden := search.run()).beats(best) and hidden.beats(linear, margin):
                # Oversampled lags are nearly equal: a polynomial of them fails on new inputs.
                best = hidden
                handicap = FLATTERY if space.timescale < SLOW or settings.horizon else np.inf
    while best is linear or _promise(lagged) + handicap < best.score:
        if (further := next(levels, None)) is None:
            best = lagged if lagged.beats(best, handicap) else best
            break
        lagged = further
    if hidden and not best.beats(linear, margin):
        best = _hedged(linear, hidden, lags.long_linear(), lagged)
    return best, linear


def _hedged(linear: Contender, *kinds: Contender) -> Contender:
    """Where disturbances blur a plant's held-out runs, take the median of models of each kind.

    A hidden state follows the inputs with few weights, and a long linear window follows a drift.
    A polynomial of lags may gain a little, and is outvoted when it goes astray.
    """

    def finish() -> tuple[Dynamics, Choice]:
        models, (choice, *_) = zip(*(kind.finish() for kind in kinds), strict=True)
        return Median(models), replace(choice, dynamics="the median of state and lags")

    folds = zip(*(kind.models for kind in kinds), strict=True)
    median = Contender(linear.holdout, list(map(Median, folds)), finish)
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
