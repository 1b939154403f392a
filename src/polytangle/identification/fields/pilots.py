"""Tell by the one-step errors of small fits whether columns are a field, and what its edges are."""

from dataclasses import replace

import numpy as np

from polytangle.base import Array, Indices
from polytangle.constants import FORCING, FREE_EDGE, LEAST_POINTS
from polytangle.data.series import Scaling
from polytangle.identification.fields.regression import Sample, Structure
from polytangle.identification.problem import Problem
from polytangle.identification.protocol import TrainingSet
from polytangle.models.field import EDGES


def surroundings(training: TrainingSet) -> tuple[tuple[str, ...], bool]:
    """Return the edges of each axis, and whether the points are forced apart."""
    edges = ["free"] * np.size(training.problem.settings.grid or 1)
    plain, own = (_squares(Structure(tuple(edges), f, 2), training) for f in (False, True))
    forced = bool(np.log(plain / own).mean() > FORCING)
    for axis in range(len(edges)):
        scores = {}
        for edges[axis] in EDGES:
            squares = _squares(Structure(tuple(edges), forced, 2), training)
            scores[edges[axis]] = np.log(squares.take([0, -1], axis)).mean()
        # What free edges gain beyond the usual error, they gain by overfitting.
        scores["free"] = max(scores["free"], np.log(squares.mean())) + FREE_EDGE
        edges[axis] = min(scores, key=scores.__getitem__)
    return tuple(edges), forced


def locality(problem: Problem) -> float:
    """A local polynomial's mean square error, over that with the columns shuffled."""
    rows, n = len(problem.series.times_after(2)), problem.series.y.shape[1]
    if min(rows, n) < LEAST_POINTS or not problem.open or problem.settings.knowledge:
        return 1.0
    shuffled = np.random.default_rng(0).permutation(n)
    return line_error(problem, np.arange(n)) / line_error(problem, shuffled)


def line_error(problem: Problem, columns: Indices) -> float:
    """The usual mean square of a local polynomial's errors, with the outputs in this order."""
    series, scaling = problem.series, problem.scaling
    every = np.append(columns, np.arange(len(columns), len(scaling.mean)))
    arranged = replace(
        problem,
        series=replace(series, y=series.y[:, columns]),
        weights=problem.weights[:, columns],
        scaling=Scaling(scaling.mean[every], scaling.deviation[every]),
    )
    pilot = Structure(("free",), problem.driven, span=0 if problem.driven else 2)
    return float(np.median(_squares(pilot, TrainingSet(arranged, series.age < 0))))


def _squares(structure: Structure, training: TrainingSet) -> Array:
    """Fit to two thirds of a sample, and return each point's mean square on the rest."""
    sample = Sample(structure.narrowed(training.problem), training)
    held = np.arange(len(sample.times)) * 6 // len(sample.times) % 3 == 1
    field, errors = sample.fitted(held=held)
    squares = (errors[held] * field.y_scaling.deviation) ** 2
    return squares.reshape(-1, *field.stencil.shape).mean(axis=0) + 1e-20
