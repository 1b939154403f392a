"""Choose a lag model: screen many recipes cheaply, then spend more on fewer."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from polytangle.base import Array, Indices
from polytangle.dynamics.lags import Lags
from polytangle.estimators.candidates import as_dynamics, fit_family
from polytangle.estimators.holdout import PARTS, ROUNDING, Holdout, spread
from polytangle.estimators.recipes import Recipe, Space
from polytangle.estimators.workers import Workers
from polytangle.program.trace import trace_function
from polytangle.program.weights import weights_of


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
    model: Lags  # fitted without the first fold
    errors: Array
    scores: Array

    @property
    def exact(self) -> bool:
        return bool((self.errors[:, 0] ** 2).mean() < ROUNDING**2)

    @property
    def cost(self) -> float:
        """The score, with a slight preference for small models, which decides among exact ones."""
        score = -100 if self.exact else self.scores.mean()
        return float(score + 0.005 * np.log(len(weights_of(self.model))))


class Outcome(NamedTuple):
    holdout: Holdout
    best: Trial
    linear: Trial
    level: Level


def search_lags(space: Space, workers: Workers) -> Outcome:
    """Find the best lag model. A nonlinear one must clearly beat the best linear one."""
    settings, levels = space.settings, _levels(len(space.series), space.settings.work)
    holdouts = [Holdout.of(space.series, space.warmup, n.folds, settings.horizon) for n in levels]
    judge = partial(_try, space, holdouts[-1], levels[-1])
    linear = min(workers.map("linear models", judge, space.linear()), key=lambda t: t.cost)
    forced = (settings.network, settings.representation) != ("auto", "auto") or bool(
        settings.order or settings.bond_dim
    )
    entrants: dict[Recipe, Trial | None] = dict.fromkeys(space.seeds())
    if not entrants or (linear.exact and not forced):
        return Outcome(holdouts[-1], linear, linear, levels[-1])
    if len(entrants) == 1 and not space.neighbours(*entrants):
        levels, holdouts = levels[-1:], holdouts[-1:]
    for level, holdout in zip(levels, holdouts, strict=True):
        trials = _explore(space, holdout, level, entrants, workers)
        entrants = {trial.recipe: trial for trial in _promoted(trials)}
        if trials[0].exact:
            entrants = {trials[0].recipe: trials[0]}
    best = trials[0]
    if not forced and not holdout.clearly_better(best.scores, linear.scores):
        best = linear
    return Outcome(holdout, best, linear, level)


def refit(space: Space, outcome: Outcome) -> Lags:
    """Fit the winner again with the held-out rows too, and keep that if it runs as well on them."""
    holdout, best, _, level = outcome
    times = np.flatnonzero(space.series.age >= best.model.warmup)
    grow = best.recipe.network == "powers" and not best.larger  # more rows carry more centres
    size = level.size * PARTS // (PARTS - 1) if grow else best.size
    family = fit_family(space, best.recipe, times, size, level.work)
    model = as_dynamics(space, best.recipe, family.network(best.ridge, family.sizes[-1]))
    score = holdout.scores(holdout.errors([model] * len(holdout.folds))).mean()
    return model if best.exact or score < best.scores.mean() + 0.2 else best.model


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
        batch = [] if trials[0].exact else near[: min(budget - len(trials), 4)]
    return trials


def _promoted(trials: list[Trial]) -> list[Trial]:
    """Put the best of each network first: their order can change when they may be larger."""
    leaders = {trial.recipe.network: trial for trial in reversed(trials)}.values()
    close = [t for t in leaders if t.cost < trials[0].cost + 1 + 0.3 * abs(trials[0].cost)]
    return sorted(trials, key=lambda trial: (trial not in close, trial.cost))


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
        larger = sizes[point[1] + 1 :]
        return Trial(recipe, ridge, size, larger, models[0], errors, holdout.scores(errors))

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
