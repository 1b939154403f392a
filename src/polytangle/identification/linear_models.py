"""The linear state-space models that nonlinear ones start from."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from polytangle.data.series import Series
from polytangle.identification import growth
from polytangle.identification.problem import Problem
from polytangle.identification.protocol import TrainingSet
from polytangle.identification.shooting import (
    Form,
    Iterate,
    Layout,
    Segments,
    standardised,
    train,
)
from polytangle.identification.subspace import integrating, random_chain, subspace
from polytangle.models.state_space import StateSpace
from polytangle.solvers.workers import Workers

ORDERS = ((1, 2, 3, 4, 6, 8), (10, 12), (14, 16), (20, 24), (32, 40))  # tried while the last gain


def linear_start(
    problem: Problem, method: Callable[[Series, int], StateSpace], series: Series, n: int
) -> StateSpace:
    """Return a linear model of n states besides any integrators, unless the settings fix them."""
    settings, summed = problem.settings, problem.settings.summed(problem.names[0])
    n = settings.states or n + sum(summed)
    model = integrating(method, series, n, summed) if summed else method(series, n)
    return replace(model, direct=settings.feedthrough is not False)


def linear_models(
    training: TrainingSet, layout: Layout, workers: Workers, rng: np.random.Generator
) -> list[Iterate]:
    """Fit linear models of rising order, and some chains of first-order lags. The best is first."""
    segments, series = Segments.of(training, layout), thinned(training, layout)
    problem, settings = training.problem, training.problem.settings
    starts = [linear_start(problem, partial(random_chain, rng=rng), series, n) for n in (2, 3, 4)]
    found: list[Iterate] = []
    for orders in ORDERS:
        starts += [
            linear_start(problem, subspace, series, n) for n in ([0] if settings.states else orders)
        ]
        iterates = [Iterate(start, Form(strength=0.01), layout.factor) for start in starts]
        trained = workers.map("linear state-space models", partial(_linear, segments), iterates)
        found, starts = [*found, *filter(None, trained)], []
        found.sort(key=partial(criterion, layout))
        if not found or settings.states or found[0].model.n_state < orders[-2]:
            break
    return found


def _linear(segments: Segments, start: Iterate) -> Iterate | None:
    trained = train(start, segments, 25 if start.model.n_state <= 8 else 8)
    return trained and train(
        replace(standardised(trained, segments), form=Form(strength=1)), segments, 3
    )


def criterion(layout: Layout, linear: Iterate) -> float:
    """The error on the segments, with an allowance for what each state could fit by chance."""
    return linear.error * np.exp(linear.model.n_state * (0.01 + 12 / layout.rows))


def without_slow_modes(linear: Iterate, best: Iterate, rng: np.random.Generator) -> Iterate:
    """Return a linear model, or if its surplus states are slow, the best with as many spare ones.

    A linear fit spends such states on the low frequencies of the distortion, and they stay there.
    """
    assert isinstance(linear.model, StateSpace) and isinstance(best.model, StateSpace)
    surplus = linear.model.n_state - best.model.n_state
    if surplus <= 0 or 2 * linear.model.rate.min() > best.model.rate.min():
        return linear
    for _ in range(surplus):
        best = growth.with_another_state(best, rng)
    return best


def thinned(training: TrainingSet, layout: Layout) -> Series:
    """The training rows, at the delays and the rate of a layout."""
    series = training.rows.delayed(layout.delays) if layout.delays else training.rows
    return series.decimated(layout.factor)
