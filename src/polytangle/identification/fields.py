"""Fields: the columns are points of a grid, and one local polynomial serves them all."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import product
from math import comb

import numpy as np

from polytangle import constants
from polytangle.base import Array, Indices, Mask, no_bounds, require_memory
from polytangle.data.sampling import spread
from polytangle.data.series import Scaling
from polytangle.identification.problem import Problem
from polytangle.identification.protocol import Budget, Estimate, Grid, Identifier, TrainingSet
from polytangle.models.field import EDGES, Field, Layer, Stencil
from polytangle.models.narx import Narx, Window
from polytangle.models.summary import Choice
from polytangle.networks.bounded import Linear
from polytangle.networks.symmetric import Terms
from polytangle.program.weights import weights_of
from polytangle.solvers.least_squares import RidgePath
from polytangle.solvers.workers import Workers
from polytangle.spaces.bases import exponents

LADDERS = {
    "jitter": (0.1, 1.0, 3.0, 10.0),
    "order": (1, 2, 3, 4, 5, 7),
    "layers": (1, 2, 3, 4),
    "lags": (1, 2, 3, 4, 6),
    "radius": (1, 2, 3, 4, 6, 8, 12, 16, 24),
    "span": (0, 1, 2),
}
STENCILS = (  # lags, radius, order, span, layers and jitter to start from
    (1, 1, 3, 0, 1, 0.1),  # a lattice of maps, or a fine step of reaction and diffusion
    (2, 8, 3, 2, 2, 3.0),  # a smooth field with no noise
    (4, 12, 2, 0, 1, 0.1),  # past rows and wide stencils average out noise
    (2, 2, 2, 2, 3, 0.1),  # advection
    (1, 4, 3, 0, 3, 1.0),  # a coarse step
)
PILOT = Budget(400, 0, 0, 0, 0, False)


@dataclass(frozen=True)
class FieldCandidate:
    """The settings of a `Field`."""

    edges: tuple[str, ...]
    forced: bool = False  # whether each point has its own constant and gains on the inputs
    lags: int = 1
    radius: int = 2
    order: int = 3
    span: int = 0
    layers: int = 1
    jitter: float = 0.1  # the noise that is added to past outputs, over the error without it

    @property
    def key(self) -> "FieldCandidate":
        return self

    def stencil(self, problem: Problem) -> Stencil:
        return Stencil(_shape(problem), self.edges, self.radius, self.span)

    def window(self, problem: Problem) -> Window:
        lags = problem.settings.output_lags or tuple(range(1, self.lags + 1))
        return Window(lags, (0, *lags) if problem.driven else ())

    def terms(self, problem: Problem, first: bool = False) -> Indices:
        """The constant, and the monomials of each time apart. The `first` layer has no guess."""
        stencil, (outputs, inputs) = self.stencil(problem), _counts(problem)
        fields, uniform = divmod(outputs + inputs, stencil.points)
        own = _monomials(fields, uniform, len(stencil.shape), self.span, self.order)
        table = np.kron(np.eye(len(self.window(problem).lags) + 1, dtype=int), own)
        guessed = table[:, : outputs // stencil.points * len(stencil.shifts)].any(axis=1)
        return np.pad(table[~(first & guessed)], ((1, 0), (0, 0)))

    def unknowns(self, problem: Problem) -> list[int]:
        """Count the weights of each layer, for one species in one region."""
        offsets = len(self.stencil(problem).offsets)
        return [len(self.terms(problem, not k)) * offsets for k in range(self.layers)]

    def fits(self, problem: Problem) -> bool:
        """Whether the grid, the records and the budget have room for it."""
        stencil = self.stencil(problem)
        variables = sum(divmod(sum(_counts(problem)), stencil.points)) * len(stencil.shifts)
        listed = comb(variables + self.order, variables) <= 10 * constants.STENCIL_TERMS
        if not (listed and stencil.has_room and self.lags <= problem.warmup):
            return False
        sizes, regions = self.unknowns(problem), (2 * self.radius + 1) ** self.edges.count("free")
        small = sum(sizes) * regions**0.25 <= constants.STENCIL_WEIGHTS
        return small and sizes[-1] <= constants.STENCIL_TERMS

    def narrowed(self, problem: Problem) -> "FieldCandidate":
        """Cut the radius until it fits; failing that the span, then the lags, then the order."""
        names = ["order", "lags", "span", "radius"][self.order == problem.settings.order :]
        steps = ([x for x in LADDERS[name][::-1] if x <= getattr(self, name)] for name in names)
        for values in product(*steps):
            own = replace(self, **dict(zip(names, values, strict=True)))  # type: ignore[arg-type]
            if own.fits(problem):
                break
        return own

    def cost(self, problem: Problem, budget: Budget) -> float:
        sizes, regions = np.array(self.unknowns(problem)), len(self.stencil(problem).regions)
        cells = min(constants.VALIDATION_STEPS * _counts(problem)[0], constants.RUN_CELLS)
        fitting = budget.rows * (sizes + 200) ** 2 * (regions + 3) / 4
        return float((fitting + cells * (sizes + 100)).sum() / 1500)

    def fit(self, training: TrainingSet, budget: Budget) -> Grid | None:
        return next(map(Grid.of, self.refits(training, budget)), None)

    def neighbours(self, problem: Problem, budget: Budget) -> list["FieldCandidate"]:
        settings, moves = problem.settings, [replace(self, forced=False)]
        fixed = {"order": settings.order, "lags": settings.lags}
        for step in 1, -1:
            for name, ladder in LADDERS.items():
                place = int(np.searchsorted(ladder, getattr(self, name))) + step
                if 0 <= place < len(ladder) and not fixed.get(name):
                    moves.append(replace(self, **{name: ladder[place]}))  # type: ignore[arg-type]
        return [own for move in moves if (own := move.narrowed(problem)).fits(problem)]

    def refits(self, training: TrainingSet, budget: Budget) -> Iterator[Estimate]:
        problem, sample = training.problem, Sample(self, training, budget)
        if not len(sample.times):
            return
        size = float(np.sqrt(np.mean(Sample(self, training, PILOT).fitted(0.0)[1] ** 2)))
        plain, y = sample.field, sample.targets
        bounds = no_bounds(y.shape[1])
        if self.order > 1 and size > constants.MAP_TOLERANCE and problem.recurrent:
            seen = y.reshape(len(y), -1, plain.stencil.points)
            ends = np.repeat([seen.min(axis=(0, 2)), seen.max(axis=(0, 2))], seen.shape[2], axis=1)
            bounds = plain.y_scaling.undo(ends + np.outer([-1, 1], ends[1] - ends[0]))
        window, shape = self.window(problem), " x ".join(map(str, plain.stencil.shape))
        note = f"Field on {shape} points: radius {self.radius}, layers {self.layers}, edges "
        choice = Choice("lags", "field", self.order, None, window.lags, window.input_lags)
        choice = replace(choice, notes=(note + " and ".join(self.edges) + ".",))
        admissible = problem.settings.order in (None, self.order)
        for jitter in self.jitter, 3 * self.jitter:
            model = Narx(window, sample.fitted(jitter * size)[0], bounds, problem.series.u.shape[1])
            yield Estimate(model, choice, len(weights_of(model)), len(y), self, True, admissible)


class Baseline(FieldCandidate):
    def neighbours(self, problem: Problem, budget: Budget) -> list[FieldCandidate]:
        return []


@dataclass(frozen=True, eq=False)
class Sample:
    """Whole rows to fit a field to, with each species on one scale."""

    candidate: FieldCandidate
    training: TrainingSet
    budget: Budget

    @cached_property
    def field(self) -> Field:
        """It has no layers yet."""
        problem, stencil = self.training.problem, self.candidate.stencil(self.training.problem)
        mean, deviation = problem.scaling.mean, problem.scaling.deviation
        varies = np.append(np.ptp(problem.series.y, axis=0), np.ptp(problem.series.u, axis=0)) > 0
        columns, k = np.arange(len(mean)), problem.series.y.shape[1]
        fields = len(mean) // stencil.points * stencil.points
        kinds = np.where(columns < fields, columns - columns % stencil.points, columns)
        counts = np.bincount(kinds)[kinds]
        gaps = np.bincount(kinds, mean)[kinds] / counts - mean
        sizes = np.sqrt(np.bincount(kinds, gaps**2 + varies * deviation**2)[kinds] / counts)
        shared = np.stack([gaps, np.where(sizes > 0, sizes, 1)]) / deviation
        lags = len(self.candidate.window(problem).lags)
        return Field(stencil, lags, Scaling(*shared[:, :k]), Scaling(*shared[:, k:]))

    @cached_property
    def times(self) -> Indices:
        problem = self.training.problem
        usable = problem.series.age >= self.candidate.window(problem).length
        cells = min(constants.STENCIL_CELLS, 100 * self.budget.rows)
        rows = max(cells // self.field.stencil.points, 16)
        return spread(np.flatnonzero(usable & self.training.weights.any(axis=1)), rows)

    @cached_property
    def targets(self) -> Array:
        return self.field.y_scaling(self.training.problem.series.y[self.times])

    @cached_property
    def weights(self) -> Array:
        """(rows, points). It is next to 0 where a cell that the point reads is a stand-in."""
        problem, stencil = self.training.problem, self.field.stencil
        rows = self.times[:, None] - np.array([0, *self.candidate.window(problem).lags])
        cells = problem.weights[rows].reshape(*rows.shape, -1, stencil.points).min(axis=2)
        intact = cells[:, 1:].all(axis=1)[:, stencil.neighbours(stencil.offsets)].all(axis=1)
        return cells[:, 0] * np.where(intact, 1, 1e-3)

    def fitted(self, jitter: float, rows: Mask | slice = slice(None)) -> tuple[Field, Array]:
        """Fit one layer after another to some of the rows. Also return the errors on all.

        Data that lie on an attractor leave other modes unexcited. The jitter damps those.
        """
        problem, field, rng = self.training.problem, self.field, np.random.default_rng(0)
        y, u, uniform = field.past(
            self.candidate.window(problem).variables(problem.series, self.times)
        )
        y = y + jitter * rng.standard_normal(y.shape)
        guess = y[:, 0]
        for k in range(self.candidate.layers):
            terms, x = (
                Terms(self.candidate.terms(problem, not k), (), "monomial"),
                field.variables(guess, y, u),
            )
            layer = self._layer(terms, x[rows], uniform[rows], rows, jitter / 10 + 1e-12)
            field = replace(field, layers=(*field.layers, layer))
            guess = layer(field.stencil, x, uniform)
        return field, (guess - self.targets) * np.tile(
            self.weights, guess.size // self.weights.size
        )

    def _layer(
        self, terms: Terms, x: Array, uniform: Array, rows: Mask | slice, ridge: float
    ) -> Layer:
        """Fit the interior. Each other region has a penalty on departing from its weights."""
        stencil, weights, rng = self.field.stencil, self.weights[rows], np.random.default_rng(0)
        numbers = (
            4
            * len(terms.exponents)
            * max(weights.size, 5 * self.budget.rows * len(stencil.offsets))
        )
        require_memory(numbers, f"A field of order {terms.order}", "Lower the order or the lags.")
        features = terms.features(x.reshape(-1, x.shape[2])).reshape(len(x), -1)
        y, drive = self.targets[rows], np.column_stack([uniform, np.ones(len(x))])
        if self.candidate.forced:  # what each point's own gains explain is projected out
            features, y = (own - drive @ (np.linalg.pinv(drive) @ own) for own in (features, y))
        features, y = features.reshape(*weights.shape, -1), y.reshape(len(y), -1, stencil.points)
        sources, polynomials = stencil.neighbours(stencil.offsets), []
        shared = np.zeros((y.shape[1], len(sources) * len(terms.exponents)))
        for k, region in enumerate(stencil.regions):
            count = min(5 * self.budget.rows // (1 + 3 * bool(k)), len(x) * len(region))
            times, places = np.divmod(rng.choice(len(x) * len(region), count, False), len(region))
            points = region[places]
            design = features[times[:, None], sources.T[points]].reshape(count, -1)
            left, scale = y[times, :, points] - design @ shared.T, weights[times, points]
            path = RidgePath(np.asarray, design, left, np.eye(design.shape[1]), weights=scale)
            found = shared + path.solve(ridge)
            if not k:
                shared = found
                ridge += float(np.sqrt(np.mean(((left - design @ found.T) * scale[:, None]) ** 2)))
            table = found.reshape(len(found), len(sources), -1).swapaxes(0, 1)
            polynomials.append(replace(terms, weights=(table.reshape(-1, table.shape[2]),)))
        layer = Layer(tuple(polynomials))
        if not self.candidate.forced:
            return layer
        gains = np.linalg.pinv(drive) @ (self.targets[rows] - layer(stencil, x, uniform))
        return replace(layer, forcing=Linear((gains[:-1].T, gains[-1])))


@cache
def _monomials(fields: int, uniform: int, axes: int, span: int, order: int) -> Indices:
    """List the exponents by channel and shift, less the terms that only translate another."""
    shifts = Stencil((1,) * axes, (), 0, span).shifts
    every = exponents((fields + uniform) * len(shifts), order)[1:]
    used = every.reshape(len(every), -1, len(shifts)) > 0
    places = used[:, :fields].sum(axis=1)
    anchored = (places @ (shifts == 0)).all(axis=1) | ~places.any(axis=1)
    return every[anchored & ~used[:, fields:, 1:].any(axis=(1, 2))]


def _counts(problem: Problem) -> tuple[int, int]:
    return problem.series.y.shape[1], problem.series.u.shape[1]


def _shape(problem: Problem) -> tuple[int, ...]:
    grid = problem.settings.grid
    return grid if isinstance(grid, tuple) else problem.series.y.shape[1:]


def _pilot_errors(candidate: FieldCandidate, training: TrainingSet) -> Array:
    """Fit to two thirds of a sample, and return each point's mean square on the rest."""
    sample = Sample(candidate.narrowed(training.problem), training, PILOT)
    held = np.arange(len(sample.times)) * 6 // len(sample.times) % 3 == 1
    field, errors = sample.fitted(0.0, ~held)
    squares = (errors[held] * field.y_scaling.deviation) ** 2
    return squares.reshape(-1, *field.stencil.shape).mean(axis=0) + 1e-20


def _surroundings(training: TrainingSet) -> FieldCandidate:
    """Find by one-step errors whether the points are forced apart, and what each edge is."""
    problem = training.problem
    pilot = FieldCandidate(("free",) * len(_shape(problem)), lags=2)
    errors = {own: _pilot_errors(replace(pilot, forced=own), training) for own in (False, True)}
    forced = bool(np.log(errors[True] / errors[False]).mean() < -0.1)
    edges = list(pilot.edges)
    for axis in range(len(edges)):
        at_edges = {}
        for edges[axis] in EDGES:
            squares = _pilot_errors(replace(pilot, edges=tuple(edges), forced=forced), training)
            at_edges[edges[axis]] = np.log(squares.take([0, -1], axis)).mean()
        usual = np.log(squares.mean())  # what free edges gain beyond this, they gain by overfitting
        at_edges["free"] = max(at_edges["free"], usual) + constants.FREE_EDGE
        edges[axis] = min(at_edges, key=at_edges.__getitem__)
    return FieldCandidate(tuple(edges), forced)


def _propose(training: TrainingSet, workers: Workers) -> Iterator[FieldCandidate]:
    problem, base = training.problem, _surroundings(training)
    for lags, radius, order, span, layers, jitter in STENCILS:
        order = problem.settings.order or order
        own = FieldCandidate(base.edges, base.forced, lags, radius, order, span, layers, jitter)
        yield own.narrowed(problem)


def _propose_linear(training: TrainingSet, workers: Workers) -> Iterator[FieldCandidate]:
    base = _surroundings(training)
    yield Baseline(base.edges, base.forced, radius=4, order=1).narrowed(training.problem)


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
    pilot = FieldCandidate(("free",), problem.driven, span=0 if problem.driven else 2)
    return float(np.median(_pilot_errors(pilot, TrainingSet(arranged, series.age < 0))))


def locality(problem: Problem) -> float:
    """A local polynomial's mean square error, over that with the columns shuffled."""
    rows, n = len(problem.series.times_after(2)), problem.series.y.shape[1]
    if min(rows, n) < constants.LEAST_POINTS or not problem.open or problem.settings.knowledge:
        return 1.0
    shuffled = np.random.default_rng(0).permutation(n)
    return line_error(problem, np.arange(n)) / line_error(problem, shuffled)


def has_grid(problem: Problem) -> bool:
    return problem.settings.grid is not None


def _suits(problem: Problem) -> bool:
    return has_grid(problem) or locality(problem) < constants.ORDERED


FIELDS = Identifier("fields", _suits, _propose)
LINEAR_FIELD = Identifier("linear fields", has_grid, _propose_linear, baseline=True)
