"""Choose a lag model: screen many recipes cheaply, then spend more on fewer."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from polytangle.base import Array, Indices
from polytangle.dynamics.lags import Lags
from polytangle.estimators.candidates import as_dynamics, fit_family
from polytangle.estimators.holdout import PARTS, ROUNDING, Contender, Holdout, is_exact, spread
from polytangle.estimators.recipes import Recipe, Space
from polytangle.estimators.summary import Choice
from polytangle.estimators.workers import Workers
from polytangle.networks.symmetric import Terms
from polytangle.program.trace import trace, trace_function
from polytangle.program.weights import weights_of, with_weights
from polytangle.solvers.gauss_newton import minimise
from polytangle.solvers.run_error import RunError
from polytangle.solvers.tensor import NETWORKS

MAX_REFINED = 400  # weights


class Level(NamedTuple):
    """How much each fit may cost, and how many are made."""

    rows: int
    size: int  # terms or centres
    folds: int
    entrants: int  # recipes taken from the level below, or seeds
    moves: int  # further recipes, from around the best
    work: float  # passed to the tensor networks


@dataclass(frozen=True, eq=False)
class Trial:
    """A recipe with its tuned ridge and size, and how it did."""

    recipe: Recipe
    ridge: float
    size: int
    larger: tuple[int, ...]  # the sizes that were on offer and did no better
    models: list[Lags]  # one for each fold
    errors: Array
    cost: float  # the score, with a slight preference for small models


class LagSearch:
    """Iterating goes through the levels, and yields the best nonlinear model after each."""

    def __init__(self, space: Space, workers: Workers) -> None:
        self.space, self.workers = space, workers
        self.levels = _levels(len(space.series), space.settings.work)
        self.holdouts = [
            Holdout.of(space.series, space.warmup, level.folds, space.settings.horizon)
            for level in self.levels
        ]

    def linear(self) -> Contender:
        judge = partial(_try, self.space, self.holdouts[-1], self.levels[-1])
        trials = self.workers.map("linear models", judge, self.space.linear())
        return self._contender(self.holdouts[-1], min(trials, key=lambda trial: trial.cost))

    def __iter__(self) -> Iterator[Contender]:
        space, stages = self.space, list(zip(self.levels, self.holdouts, strict=True))
        entrants: dict[Recipe, Trial | None] = dict.fromkeys(space.seeds())
        if len(entrants) == 1 and not space.neighbours(*entrants):
            stages = stages[-1:]
        for level, holdout in stages if entrants else ():
            trials = _explore(space, holdout, level, entrants, self.workers)
            entrants = {trial.recipe: trial for trial in _promoted(trials)}
            yield self._contender(holdout, trials[0])

    def _contender(self, holdout: Holdout, trial: Trial) -> Contender:
        """Enter a trial, refined on free-run error if it is small and that helps."""
        plain = Contender(holdout, trial.errors, partial(self._finish, holdout, trial, False))
        size = len(weights_of(trial.models[0]))
        if (
            holdout is not self.holdouts[-1]
            or size > MAX_REFINED
            or not self.space.warmup
            or plain.score < -12
        ):
            return plain
        jobs = zip(trial.models, (~fold.held for fold in holdout.folds), strict=True)
        models = self.workers.map("on free-run error", lambda job: _refined(holdout, *job), jobs)
        trial = replace(trial, models=models, errors=holdout.errors(models))
        refined = Contender(holdout, trial.errors, partial(self._finish, holdout, trial, True))
        return refined if refined.beats(plain) else plain

    def _finish(self, holdout: Holdout, best: Trial, refine: bool) -> tuple[Lags, Choice]:
        """Fit again with the held-out rows too, and keep that if it runs as well on them."""
        space, level, recipe, model = self.space, self.levels[-1], best.recipe, best.models[0]
        score = holdout.scores(best.errors).mean()
        if recipe.network not in NETWORKS or score > -20:  # slow to fit, and nothing left to gain
            times = np.flatnonzero(space.series.age >= model.warmup)
            grow = recipe.network == "powers" and not best.larger  # more rows carry more centres
            size = level.size * PARTS // (PARTS - 1) if grow else best.size
            family = fit_family(space, recipe, times, size, level.work)
            whole = as_dynamics(space, recipe, family.network(best.ridge, family.sizes[-1]))
            whole = _refined(holdout, whole, space.series.age >= 0) if refine else whole
            errors = holdout.errors([whole] * len(holdout.folds))
            if is_exact(errors) or holdout.scores(errors).mean() < score + 0.2:
                model = whole
        network = getattr(model.function, "network", None)
        order = network.order if isinstance(network, Terms) else recipe.order or 1
        return model, Choice(
            "lags", recipe.network, order, recipe.representation, model.window.lags,
            model.window.input_lags, getattr(network, "bond_dim", None), float(best.ridge) or None,
        )  # fmt: skip


def _refined(holdout: Holdout, model: Lags, rows: np.ndarray) -> Lags:
    """Take a few Gauss-Newton steps on the error of runs that start from measured windows."""
    series, steps = holdout.series.select(rows), min(holdout.horizon, 100)
    ends = np.flatnonzero(series.age >= model.warmup + steps - 1)
    runs = spread(ends, min(2 * len(ends), 6000) // steps)[:, None] + np.arange(1 - steps, 1)
    if not len(runs):
        return model
    program = trace(model)
    problem = RunError(program, [(series.u[runs], series.y[runs])], model.start(series, runs[:, 0]))
    return with_weights(model, minimise(problem, program.weights, 6).parameters)


def _levels(rows: int, work: float) -> list[Level]:
    folds = int(np.clip(round(3500 * min(work, 2) / rows), 1, PARTS))
    table = [
        (np.clip(rows // 16, 1500, 4000), 350, min(folds, 2), 48, 12, 0.2),
        (np.clip(rows // 4, 3000, 12_000), 900, folds, 6, 10, 0.4),
        (40_000, 2100, folds, 2, 4, 1.0),
    ]
    if work < 1 or rows < 1500:
        table.pop()
    return [
        Level(
            int(most * max(work, 0.7)), int(size * work**0.25), n_folds,
            max(round(entrants * work**0.6), 2), 2 * int(moves * work / 2), share * work,
        )
        for most, size, n_folds, entrants, moves, share in table
    ]  # fmt: skip


def _explore(
    space: Space, holdout: Holdout, level: Level, entrants: dict[Recipe, Trial | None],
    workers: Workers,
) -> list[Trial]:  # fmt: skip
    """Try the entrants, then the untried neighbours of the leaders. Return all, best first."""
    trials: list[Trial] = []
    batch = list(entrants)[: level.entrants]
    budget = len(batch) + level.moves
    while batch:
        parents = [entrants.get(recipe, trials[0] if trials else None) for recipe in batch]
        trials += workers.map(
            f"polynomials of up to {level.size:,} terms",
            lambda job: _try(space, holdout, level, *job),
            zip(batch, parents, strict=True),
        )
        trials.sort(key=lambda trial: trial.cost)
        tried = {space.key(trial.recipe) for trial in trials}
        near = [r for r in space.neighbours(trials[0].recipe) if space.key(r) not in tried]
        batch = [] if is_exact(trials[0].errors) else near[: min(budget - len(trials), 4)]
    return trials


def _promoted(trials: list[Trial]) -> list[Trial]:
    """Put the best of each network first: their order can change when they may be larger."""
    leaders = {trial.recipe.network: trial for trial in reversed(trials)}.values()
    close = [t for t in leaders if t.cost < trials[0].cost + 1 + 0.3 * abs(trials[0].cost)]
    ranked = sorted(trials, key=lambda trial: (trial not in close, trial.cost))
    return ranked[:1] if is_exact(trials[0].errors) else ranked


def _try(
    space: Space, holdout: Holdout, level: Level, recipe: Recipe, parent: Trial | None = None
) -> Trial:
    """Fit a recipe on each fold, and tune its ridge and size by free runs."""
    series, window = space.series, space.window(recipe)
    most = min((level.size, *parent.larger[2:3])) if parent else level.size
    families = [
        fit_family(space, recipe, spread(np.flatnonzero(usable), level.rows), most, level.work)
        for usable in (~fold.held & (series.age >= window.length) for fold in holdout.folds)
    ]
    ridges, sizes = families[0].ridges, families[0].sizes
    sample = spread(np.flatnonzero(holdout.folds[0].held), 400)

    def one_step(point: tuple[int, int]) -> float:
        function = families[0].network(ridges[point[0]], sizes[point[1]])
        x = window.variables(series, sample)
        error = trace_function(function, x.shape[1])(x) - series.y[sample]
        return float(np.log(np.sqrt(np.abs(error)).mean() + ROUNDING**0.5) + 1e-6 * point[1])

    @cache
    def trial(point: tuple[int, int]) -> Trial:
        ridge, size = ridges[point[0]], sizes[point[1]]
        models = [as_dynamics(space, recipe, f.network(ridge, size)) for f in families]
        errors = holdout.errors(models)
        score = -100 if is_exact(errors) else holdout.scores(errors).mean()
        cost = score + 0.005 * np.log(len(weights_of(models[0])))
        return Trial(recipe, ridge, size, sizes[point[1] + 1 :], models, errors, cost)

    shape = np.array([len(ridges), len(sizes)])
    guess = parent.ridge if parent else 1e-6, parent.size if parent and parent.larger else np.inf
    start = int(np.searchsorted(ridges[:-1], guess[0])), int(np.searchsorted(sizes[:-1], guess[1]))
    start = _descend(cache(one_step), start, shape)  # cheaper than free runs, and usually close
    return trial(_descend(lambda point: trial(point).cost, start, shape))


def _descend(
    cost: Callable[[tuple[int, int]], float], point: tuple[int, int], shape: Indices
) -> tuple[int, int]:
    """Walk downhill on a grid until no neighbour is lower."""
    while True:
        start = point
        for down, across in ((0, -1), (0, 1), (1, 0), (-1, 0)):
            while (
                0 <= point[0] + down < shape[0]
                and 0 <= point[1] + across < shape[1]
                and cost(ahead := (point[0] + down, point[1] + across)) < cost(point)
            ):
                point = ahead
        if point == start:
            return point
