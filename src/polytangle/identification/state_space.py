"""Nonlinear state-space models: start from subspace identification, add a polynomial, and grow."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import count, product
from typing import Self

import numpy as np

from polytangle.base import InputError
from polytangle.identification import growth
from polytangle.identification.linear_models import (
    criterion,
    linear_models,
    linear_start,
    thinned,
    without_slow_modes,
)
from polytangle.identification.problem import Problem
from polytangle.identification.protocol import Budget, Estimate, Grid, Identifier, TrainingSet
from polytangle.identification.shooting import (
    LENGTH,
    Form,
    Iterate,
    Layout,
    Segments,
    standardised,
    train,
)
from polytangle.identification.subspace import dead_times, random_chain, subspace
from polytangle.models.dynamics import Delayed
from polytangle.models.state_space import Recurrent
from polytangle.models.summary import Choice
from polytangle.solvers.workers import Workers

SHAPES = (  # (projections, order, interactions, gain) of the first polynomials
    *((2, 4, 1, 1), (2, 4, 2, 1), (3, 3, 3, 1), (4, 3, 1, 1), (2, 8, 1, 1), (1, 6, 1, 1)),
    *((1, 3, 1, 0.5), (2, 3, 2, 0.5)),  # plain cubics, such as springs
    *((1, 1, 1, 5), (2, 1, 1, 5), (3, 2, 1, 3)),  # switches, such as friction and stops
)
FRICTION_GAINS = (5, 15, 40)  # of the switches on a velocity
MIN_ROWS = 40
WARMUP = 50
SHORT = 3000  # rows that tell something new; on fewer, few states and odd starts do better


@dataclass(frozen=True, eq=False)
class StateSpaceCandidate:
    """A model to train on. If it has a `form` to take first, it is linear as yet."""

    iterate: Iterate
    delays: tuple[int, ...]
    seed: tuple[int, ...]
    form: Form | None = None
    converted: bool = False

    @property
    def key(self) -> tuple[int, ...]:
        return self.seed

    def cost(self, problem: Problem, budget: Budget) -> float:
        iterate = (
            growth.reformed(self.iterate, self.form, self._rng()) if self.form else self.iterate
        )
        layout = _layout(problem, budget.rows, self.delays, budget.rung, budget.last)
        p, n, outputs = iterate.size, iterate.model.n_state, problem.series.y.shape[1]
        per_row = 0.5 + (n + outputs) * p / 600 + outputs * p**2 / 30_000
        return 2e4 + budget.steps * (800 + layout.rows * per_row)

    def fit(self, training: TrainingSet, budget: Budget) -> Grid | None:
        problem, rng = training.problem, self._rng()
        layout = _layout(problem, budget.rows, self.delays, budget.rung, budget.last)
        segments = Segments.of(training, layout)
        iterate: Iterate | None = self.iterate
        if self.form:
            iterate = _with_polynomial(self.iterate, self.form, segments, rng)
        iterate = iterate and train(iterate, segments, budget.steps)
        converting = budget.last and _converts(problem) and not self.converted
        if iterate and converting:
            iterate = growth.converted(iterate, segments, problem.settings)
            iterate = iterate and train(iterate, segments, budget.steps)
        if not iterate:
            return None
        trained = replace(self, iterate=iterate, form=None, converted=self.converted or converting)
        estimate = trained._estimate(problem)
        seen_all = layout.rows >= len(problem.series) and estimate.admissible
        return Grid.of(estimate._replace(complete=seen_all and iterate.converged))

    def neighbours(self, problem: Problem, budget: Budget) -> list[Self]:
        if self.converted:
            return []
        children = growth.children(self.iterate, problem.settings, self._rng())
        return [
            replace(self, iterate=child, seed=(*self.seed, k)) for k, child in enumerate(children)
        ]

    def refits(self, training: TrainingSet, budget: Budget) -> Iterator[Estimate]:
        problem = training.problem
        layout = _layout(problem, len(problem.series), self.delays, budget.rung, last=True)
        steps = max(budget.steps * min(budget.rows, layout.rows) // layout.rows, 8)
        # A slow mode can live on the free starts of segments. In one run it could learn a drift.
        if problem.bounded and not training.prefilter:
            layout = layout._replace(length=layout.rows)
        if iterate := train(self.iterate, Segments.of(training, layout), steps):
            yield replace(self, iterate=iterate)._estimate(problem)

    def _rng(self) -> np.random.Generator:
        return np.random.default_rng([len(self.seed), *self.seed])

    def _estimate(self, problem: Problem) -> Estimate:
        iterate, settings = self.iterate.at_rate(1), problem.settings
        started = iterate.started(_warmup(problem) - max(self.delays, default=0))
        model = Delayed(started, self.delays) if self.delays else started
        dynamics, lags, name = (
            "state",
            tuple[int, ...](),
            "switches" if iterate.form.order == 1 and iterate.form.gain > 1 else "terms",
        )
        if self.converted:
            name = settings.tensor_network or settings.network.replace("auto", "mps")
        if isinstance(iterate.model, Recurrent):
            dynamics, lags = "rnn", tuple(range(1, max(settings.output_lags, default=1) + 1))
        states = iterate.model.n_state // max(len(lags), 1)
        choice = Choice.of(dynamics, name, iterate.model.network, lags=lags, states=states)
        polynomial = iterate.model.network is not None or settings.order in (None, 1)
        admissible = self.converted if _converts(problem) else polynomial
        rows = len(problem.series.times_after(model.warmup))
        return Estimate(model, choice, iterate.size, rows, self, admissible=admissible)


def _converts(problem: Problem) -> bool:
    """Whether the settings ask for another cell or network than the one that is searched."""
    s = problem.settings
    stored = s.tensor_network is not None or s.network == "powers"
    return s.dynamics == "rnn" or (stored and s.order != 1)


def _warmup(problem: Problem) -> int:
    return min(problem.warmup, problem.settings.warmup or WARMUP)


def _layout(problem: Problem, rows: int, delays: tuple[int, ...], rung: int, last: bool) -> Layout:
    """An oversampled record is searched at a low rate, which rises to its own on the last rung."""
    surplus, total = problem.oversampling, len(problem.series)
    short = max(2 * (problem.unstable_after or problem.timescale) // surplus, 8)
    length = LENGTH if problem.driven and not problem.unstable_after else short
    factor = 1 if last else problem.decimation(round(surplus**0.5)) if rung else surplus
    rows = min(rows * min(surplus // factor, 4), total // factor)
    return Layout(rows, delays, factor, length * surplus // factor)


def _with_polynomial(
    linear: Iterate, form: Form, segments: Segments, rng: np.random.Generator
) -> Iterate | None:
    """Add a polynomial to a linear model. One that is untrained has its states whitened first."""
    if linear.starts is None:
        if not (trained := train(linear, segments, rng.choice([0, 4]))):
            return None
        linear = standardised(trained, segments)
    return growth.reformed(linear, form, rng)


def _propose(training: TrainingSet, workers: Workers) -> Iterator[StateSpaceCandidate]:
    """Yield the best linear models, then without end a random polynomial on one of them."""
    problem, seed = training.problem, training.problem.settings.random_state
    rng, warmup = np.random.default_rng(seed), _warmup(problem)
    rows = int(np.clip(len(problem.series) // 16, 1500, 4000))
    layout = _layout(problem, rows, (), rung=0, last=False)
    linear = linear_models(training, layout, workers, rng)
    known = problem.settings.states or problem.settings.dead_time is not None
    delays = () if known else dead_times(training.rows, warmup - min(warmup // 2, 10))
    if max(delays, default=0) >= 2:
        late = linear_models(training, layout._replace(delays=delays), workers, rng)
        if late and not (linear and criterion(layout, linear[0]) < criterion(layout, late[0])):
            linear, layout = late, layout._replace(delays=delays)
    if not linear:
        return
    seeds = ((int(rng.integers(2**31)), k) for k in count())
    for iterate in linear[: 3 if problem.settings.order == 1 else 1]:
        yield StateSpaceCandidate(iterate, layout.delays, next(seeds))
    if problem.settings.order == 1:
        return
    series = thinned(training, layout)
    if problem.driven and layout.factor > 1:  # the rows show velocities, on which friction acts
        outputs, order = series.y.shape[1], problem.settings.order or 1
        for n, gain in product((2 * outputs, 2 * outputs + 1), FRICTION_GAINS):
            base = Iterate(
                linear_start(problem, subspace, series, n), linear[0].form, layout.factor
            )
            form = Form(outputs, order, 1, "state", 10, 2, "velocity", gain)
            yield StateSpaceCandidate(base, layout.delays, next(seeds), form)
    per_state, chains = (
        (0.7, 0.6) if len(problem.series) <= SHORT * problem.oversampling else (0.8, 0.3)
    )
    odds = np.array([(linear[0].error / m.error) ** 4 * per_state**m.model.n_state for m in linear])
    sees = ["state"] * 3 + ["both"] * 2 + ["input" if problem.driven else "both"]
    for k in count():
        base = linear[rng.choice(len(linear), p=odds / odds.sum())]
        base = without_slow_modes(base, linear[0], rng)
        if problem.driven and rng.random() < chains:  # the best linear fit can mislead
            chain = linear_start(
                problem, partial(random_chain, rng=rng), series, int(rng.integers(2, 5))
            )
            base = Iterate(chain, base.form, layout.factor)
        projections, order, interactions, gain = SHAPES[k % len(SHAPES)]
        where = str(rng.choice(["state", "state", "both", "both", "output"]))
        strength, steepness = int(rng.choice([10, 30, 100])), int(rng.choice([2, 4]))
        order = problem.settings.order or order
        form = Form(
            projections,
            order,
            interactions,
            where,
            strength,
            steepness,
            str(rng.choice(sees)),
            gain,
        )
        yield StateSpaceCandidate(base, layout.delays, next(seeds), form)


def _suits(problem: Problem) -> bool:
    longest, dynamics = int(problem.series.age.max()) + 1, problem.settings.dynamics
    if dynamics not in ("state", "rnn") and not (dynamics == "auto" and problem.settings.states):
        return problem.open and problem.driven and problem.warmup > 3 and longest > 2 * MIN_ROWS
    if longest <= MIN_ROWS or not problem.warmup:
        raise InputError(
            f"A hidden state needs a warm-up and a record of more than {MIN_ROWS} rows; the "
            f"longest has {longest}. Use dynamics='lags'."
        )
    return True


STATE_SPACE = Identifier("state-space models", _suits, _propose, promise=10.0)
