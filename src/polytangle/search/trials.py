"""Fit one recipe, and tune its ridge and its size on held-out runs."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from polytangle.base import Array, Indices
from polytangle.models.narx import Narx
from polytangle.program.trace import trace_function
from polytangle.program.weights import weights_of
from polytangle.search.candidates import Examples, as_dynamics, fit_family
from polytangle.search.holdout import ROUNDING, Holdout, is_exact
from polytangle.search.recipes import Recipe, Space
from polytangle.search.sampling import spread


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
    level: Level
    ridge: float
    size: int
    larger: tuple[int, ...]  # the sizes that were on offer and did no better
    models: list[Narx]  # one for each fold
    rows: int  # that the first of them was fitted to
    errors: Array
    cost: float  # the score, with a slight preference for small models
    refined: bool = False  # on free-run error


def try_recipe(
    space: Space, holdout: Holdout, level: Level, recipe: Recipe, parent: Trial | None = None
) -> Trial:
    """Fit a recipe on each fold, and tune its ridge and size by free runs."""
    series, window = space.series, space.window(recipe)
    most = min((level.size, *parent.larger[2:3])) if parent else level.size
    usable = (np.flatnonzero(~fold.held & (series.age >= window.length)) for fold in holdout.folds)
    examples = [Examples(window, series, spread(times, level.rows)) for times in usable]
    families = [fit_family(space, recipe, data, most, level.work) for data in examples]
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
        larger, rows = sizes[point[1] + 1 :], len(examples[0].times)
        return Trial(recipe, level, ridge, size, larger, models, rows, errors, cost)

    shape = np.array([len(ridges), len(sizes)])
    guess = parent.ridge if parent else 1e-6, parent.size if parent and parent.larger else np.inf
    start = int(np.searchsorted(ridges[:-1], guess[0])), int(np.searchsorted(sizes[:-1], guess[1]))
    if not parent or parent.level != level:  # one step is cheaper than free runs, and comes close
        start = _descend(cache(one_step), start, shape)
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
