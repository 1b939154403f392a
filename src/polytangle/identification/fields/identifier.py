"""Offer fields of several structures to the selection."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from polytangle import constants
from polytangle.base import no_bounds
from polytangle.identification.fields.pilots import locality, surroundings
from polytangle.identification.fields.regression import LADDERS, Sample, Structure
from polytangle.identification.problem import Problem
from polytangle.identification.protocol import Budget, Estimate, Grid, Identifier, TrainingSet
from polytangle.models.narx import Narx
from polytangle.models.summary import Choice
from polytangle.program.weights import weights_of
from polytangle.solvers.workers import Workers

STARTS = (  # lags, radius, order, span, layers and jitter
    (1, 1, 3, 0, 1, 0.1),  # a lattice of maps, or a fine step of reaction and diffusion
    (2, 8, 3, 2, 2, 3.0),  # a smooth field with no noise
    (6, 8, 2, 0, 2, 0.1),  # past rows and wide stencils average out noise
    (1, 4, 3, 0, 3, 1.0),  # a coarse step
    (2, 2, 2, 2, 3, 0.1),  # advection
)
POINTS = 5  # examples for each row of a budget
NOTE = "Field fitted on {} points: radius {}, layers {}, edges {}."


@dataclass(frozen=True)
class FieldCandidate:
    key: Structure
    searched: bool = True  # whether its neighbours are tried

    def cost(self, problem: Problem, budget: Budget) -> float:
        sizes, regions = self.key.unknowns(problem), len(self.key.stencil(problem).regions)
        cells = min(constants.VALIDATION_STEPS * problem.series.y.shape[1], constants.RUN_CELLS)
        fitting = budget.rows * (sizes + 200) ** 2 * (regions + 3) / 4
        return float((fitting + cells * (sizes + 100)).sum() / 1500)

    def fit(self, training: TrainingSet, budget: Budget) -> Grid | None:
        return next(map(Grid.of, self._estimates(training, POINTS * budget.rows)), None)

    def neighbours(self, problem: Problem, budget: Budget) -> list["FieldCandidate"]:
        fixed = {"order": problem.settings.order, "lags": problem.settings.lags}
        moves = [replace(self.key, forced=False)]
        for step in (1, -1) if self.searched else ():
            for name, ladder in LADDERS.items():
                place = int(np.searchsorted(ladder, getattr(self.key, name))) + step
                if 0 <= place < len(ladder) and not fixed.get(name):
                    moves.append(replace(self.key, **{name: ladder[place]}))  # type: ignore[arg-type]
        narrowed = (move.narrowed(problem) for move in moves)
        return [replace(self, key=own) for own in narrowed if own.fits(problem)]

    def refits(self, training: TrainingSet, budget: Budget) -> Iterator[Estimate]:
        examples = int(constants.FIELD_EXAMPLES * min(training.problem.settings.work, 1))
        return self._estimates(training, max(POINTS * budget.rows, examples))

    def _estimates(self, training: TrainingSet, examples: int) -> Iterator[Estimate]:
        """Fit it with its own jitter, and then with more."""
        problem, own, sample = training.problem, self.key, Sample(self.key, training, examples)
        if not len(sample.times):
            return
        error = float(np.sqrt(np.mean(Sample(own, training).fitted()[1] ** 2)))
        y, window, stencil = sample.targets, sample.window, sample.field.stencil
        bounds = no_bounds(y.shape[1])
        if own.order > 1 and error > constants.MAP_TOLERANCE and problem.recurrent:
            seen = y.reshape(len(y), -1, stencil.points)
            ends = np.repeat([seen.min(axis=(0, 2)), seen.max(axis=(0, 2))], stencil.points, axis=1)
            bounds = sample.field.y_scaling.undo(ends + np.outer([-1, 1], ends[1] - ends[0]))
        shape, edges = " x ".join(map(str, stencil.shape)), " and ".join(own.edges)
        notes = (NOTE.format(shape, own.radius, own.layers, edges),)
        choice = Choice(
            "lags", "field", own.order, None, window.lags, window.input_lags, notes=notes
        )
        admissible = problem.settings.order in (None, own.order)
        for jitter in own.jitter * error, 3 * own.jitter * error:
            model = Narx(window, sample.fitted(jitter)[0], bounds, problem.series.u.shape[1])
            yield Estimate(model, choice, len(weights_of(model)), len(y), self, True, admissible)


def _propose(training: TrainingSet, workers: Workers) -> Iterator[FieldCandidate]:
    problem, found = training.problem, surroundings(training)
    for lags, radius, order, span, layers, jitter in STARTS:
        order = problem.settings.order or order
        structure = Structure(*found, lags, radius, order, span, layers, jitter)
        yield FieldCandidate(structure.narrowed(problem))


def _propose_linear(training: TrainingSet, workers: Workers) -> Iterator[FieldCandidate]:
    structure = Structure(*surroundings(training), radius=4, order=1)
    yield FieldCandidate(structure.narrowed(training.problem), searched=False)


def has_grid(problem: Problem) -> bool:
    return problem.settings.grid is not None


FIELDS = Identifier("fields", lambda p: has_grid(p) or locality(p) < constants.ORDERED, _propose)
LINEAR_FIELD = Identifier("linear fields", has_grid, _propose_linear, baseline=True)
