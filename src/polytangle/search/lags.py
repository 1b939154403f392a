"""Choose a lag model: screen many recipes cheaply, then spend more on fewer."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from polytangle.data.series import Series
from polytangle.models.narx import Narx, voting
from polytangle.models.summary import Choice
from polytangle.networks.network import NETWORKS
from polytangle.program.weights import weights_of, with_weights
from polytangle.search.candidates import Examples, as_dynamics, fit_family
from polytangle.search.holdout import PARTS, Contender, Finished, Holdout, is_exact
from polytangle.search.recipes import Recipe, Space
from polytangle.search.runs import run_error
from polytangle.search.sampling import spread
from polytangle.search.trials import Level, Trial, try_recipe
from polytangle.solvers.gauss_newton import minimise
from polytangle.solvers.workers import Workers

SMALL = 400  # weights


class LagSearch:
    """Iterating goes through the levels, and yields the best nonlinear model after each."""

    def __init__(self, space: Space, workers: Workers, whole: Series) -> None:
        """The winner is fitted to the `whole` series, of which `space` may have only a sample."""
        self.space, self.workers, self.whole = space, workers, whole
        horizon, work = space.settings.horizon, space.settings.work
        self.levels = _levels(len(space.series), work)
        self.holdouts = [
            Holdout.of(space.series, space.warmup, level.folds, horizon, work)
            for level in self.levels
        ]
        self.holdout = self.holdouts[-1]

    def linear(self) -> Contender:
        return self._improved([min(self._linear_trials, key=lambda trial: trial.cost)])

    def long_linear(self) -> Contender:
        """Of the linear models near the best, the one that remembers the most outputs."""
        least = min(trial.cost for trial in self._linear_trials)
        near = [trial for trial in self._linear_trials if trial.cost < least + 0.2]
        longest = max(near, key=lambda trial: (trial.recipe.n_lags, trial.models[0].n_state))
        return self._enter(self.holdout, [longest])

    @cached_property
    def _linear_trials(self) -> list[Trial]:
        judge = partial(try_recipe, self.space, self.holdout, self.levels[-1])
        return self.workers.map("linear models", judge, self.space.linear())

    def __iter__(self) -> Iterator[Contender]:
        space, stages = self.space, list(zip(self.levels, self.holdouts, strict=True))
        entrants: dict[Recipe, Trial | None] = dict.fromkeys(space.seeds())
        if len(entrants) == 1 and not space.neighbours(*entrants):
            stages = stages[-1:]
        for level, holdout in stages if entrants else ():
            trials = _explore(space, holdout, level, entrants, self.workers)
            entrants = {trial.recipe: trial for trial in _promoted(trials)}
            last = holdout is self.holdout
            yield self._improved(trials) if last else self._enter(holdout, trials[:1])

    def _improved(self, trials: list[Trial]) -> Contender:
        """Enter the best trial, or a vote of the best, or a refinement, if either does better."""
        best, space, holdout = self._enter(self.holdout, trials[:1]), self.space, self.holdout
        if best.score < -12 or not space.warmup:
            return best
        rivals, voters = [], 5 if len(space.series) < 1500 else 3
        if len(trials) >= voters and not space.settings.fixes_polynomial:
            rivals.append(self._enter(holdout, trials[:voters]))
        if len(weights_of(best.models[0])) <= SMALL * min(space.settings.work, 1):
            jobs = zip(trials[0].models, (~fold.held for fold in holdout.folds), strict=True)
            models = self.workers.map("free runs", lambda job: _refined(holdout, *job), jobs)
            rivals.append(self._enter(holdout, [replace(trials[0], models=models, refined=True)]))
        better = [rival for rival in rivals if rival.beats(best)]
        return min(better, key=lambda rival: rival.score, default=best)

    def _enter(self, holdout: Holdout, trials: list[Trial]) -> Contender:
        folds = zip(*(trial.models for trial in trials), strict=True)
        return Contender(holdout, list(map(voting, folds)), partial(self._finish, trials))

    def _finish(self, trials: list[Trial]) -> Finished:
        fits = self.workers.map("the winner, on all rows", self._refitted, trials)
        models = [fit.models[0] for fit in fits]
        model, recipe = voting(models), trials[0].recipe
        choice = Choice.of(
            "lags", recipe.network, getattr(models[0].function, "network", None),
            lags=model.window.lags, input_lags=model.window.input_lags,
            ridge=float(trials[0].ridge), members=len(models) * (len(models) > 1),
        )  # fmt: skip
        return Finished(model, choice, max(fit.rows for fit in fits))

    def _refitted(self, trial: Trial) -> Trial:
        """Fit again with the held-out rows too, and keep that if it runs as well on them."""
        space, level, holdout, recipe = self.space, self.levels[-1], self.holdout, trial.recipe
        if recipe.network in NETWORKS and trial.cost < -20:  # slow to fit, with nothing to gain
            return trial
        window = space.window(recipe)
        times: Any = self.whole.times_after(window.length)
        used = space.settings.rows_used(recipe.network, len(times))
        data = Examples(window, self.whole, spread(times, used) if used < len(times) else times)
        grow = recipe.network == "powers" and not trial.larger  # more rows carry more centres
        size = level.size * PARTS // (PARTS - 1) if grow else trial.size
        family = fit_family(space, recipe, data, size, level.work)
        model = as_dynamics(space, recipe, family.network(trial.ridge, family.sizes[-1]))
        model = _refined(holdout, model, space.series.age >= 0) if trial.refined else model
        errors = holdout.errors([model] * len(holdout.folds))
        sound = is_exact(errors) or holdout.scores(errors).mean() < trial.cost + 0.2
        return replace(trial, models=[model], rows=used) if sound else trial


def _refined(holdout: Holdout, model: Narx, rows: np.ndarray) -> Narx:
    """Take a few Gauss-Newton steps on the error of runs that start from measured windows."""
    series, steps = holdout.series.select(rows), min(holdout.horizon, 100)
    room = series.run_starts(model.warmup, steps)
    starts = spread(room, min(2 * len(room), 6000) // steps)
    if not len(starts):
        return model
    problem = run_error(model, series, starts, steps)
    return with_weights(model, minimise(problem, weights_of(model), 6).parameters)


def _levels(rows: int, work: float) -> list[Level]:
    folds = int(np.clip(round(3500 * min(work, 2) / rows), 1, PARTS))
    table = [
        (np.clip(rows // 16, 1500, 4000), 350, min(folds, 2), 48, 12, 0.2),
        (np.clip(rows // 4, 3000, 12_000), 900, folds, 6, 10, 0.4),
        (40_000, 2100, folds, 2, 2, 1.0),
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
            lambda job: try_recipe(space, holdout, level, *job),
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
