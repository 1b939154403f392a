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
    best = best if best.beats(linear) else linear
    if _may_hide_state(space) and min(lagged.score, best.score) > NEARLY_EXACT:
        search = state.StateSearch(space, workers, lags.holdout)
        with suppress(InputError):  # if they all diverge, the other kinds remain
            hidden = search.run()
            if hidden.beats(best):
                # Oversampled lags are nearly equal: a polynomial of them fails on new inputs.
                best = hidden
                handicap = FLATTERY if search.factor == 1 or settings.horizon else np.inf
            elif best is linear and (both := _averaged(hidden, linear)).score < linear.score - 0.02:
                best = both  # it is half the baseline, so little is risked
    while best is linear or _promise(lagged) + handicap < best.score:
        if (further := next(levels, None)) is None:
            return lagged if lagged.beats(best, handicap) else best, linear
        lagged = further
    return best, linear


def _averaged(first: Contender, second: Contender) -> Contender:
    """Two kinds of model that do about as well often err in different ways."""

    def finish() -> tuple[Dynamics, Choice]:
        (one, choice), (other, _) = first.finish(), second.finish()
        return Median((one, other)), replace(choice, dynamics="state averaged with linear lags")

    pairs = zip(first.models, second.models, strict=True)
    return Contender(first.holdout, [Median(pair) for pair in pairs], finish)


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
