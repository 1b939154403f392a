"""The structure of a field, and the fit of its layers by least squares."""

from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import product
from math import comb
from typing import Self

import numpy as np

from polytangle.base import Array, Indices, Mask, require_memory
from polytangle.constants import STENCIL_CELLS, STENCIL_TERMS, STENCIL_WEIGHTS
from polytangle.data.sampling import spread
from polytangle.data.series import Scaling
from polytangle.identification.problem import Problem
from polytangle.identification.protocol import TrainingSet
from polytangle.models.field import Field, Layer, Stencil
from polytangle.models.narx import Window
from polytangle.networks.bounded import Linear
from polytangle.networks.symmetric import Terms
from polytangle.solvers.least_squares import RidgePath
from polytangle.spaces.bases import exponents

LADDERS = {
    "jitter": (0.1, 1.0, 3.0, 10.0),
    "order": (1, 2, 3, 4, 5, 7),
    "layers": (1, 2, 3, 4),
    "lags": (1, 2, 3, 4, 6, 8, 12),
    "radius": (1, 2, 3, 4, 6, 8, 12, 16, 24),
    "span": (0, 1, 2),
}
PILOT = 2000  # examples


@dataclass(frozen=True)
class Structure:
    """The settings of a `Field`."""

    edges: tuple[str, ...]
    forced: bool = False  # whether each point has its own constant and gains on the inputs
    lags: int = 1
    radius: int = 2
    order: int = 3
    span: int = 0
    layers: int = 1
    jitter: float = 0.1  # the noise that is added to past outputs, over the error without it

    def stencil(self, problem: Problem) -> Stencil:
        grid = problem.settings.grid
        shape = grid if isinstance(grid, tuple) else problem.series.y.shape[1:]
        return Stencil(shape, self.edges, self.radius, self.span)

    def window(self, problem: Problem) -> Window:
        lags = problem.settings.output_lags or tuple(range(1, self.lags + 1))
        return Window(lags, (0, *lags) if problem.driven else ())

    def terms(self, problem: Problem, layer: int) -> Indices:
        """The constant, and the monomials of each time apart. Layer 0 has no prediction to read."""
        stencil = self.stencil(problem)
        own = _monomials(stencil.span, len(stencil.shape), self.order, *self._channels(problem))
        table = np.kron(np.eye(len(self.window(problem).lags) + 1, dtype=int), own)
        predicted = problem.series.y.shape[1] // stencil.points * len(stencil.shifts)
        return np.pad(table[table[:, :predicted].any(axis=1) <= bool(layer)], ((1, 0), (0, 0)))

    def unknowns(self, problem: Problem) -> Indices:
        """Count the weights of each layer, for one species in one region."""
        terms = [len(self.terms(problem, layer)) for layer in range(self.layers)]
        return len(self.stencil(problem).offsets) * np.array(terms)

    def fits(self, problem: Problem) -> bool:
        """Whether the grid, the records and the limits on size have room for it."""
        stencil = self.stencil(problem)
        variables = sum(self._channels(problem)) * len(stencil.shifts)
        few = comb(variables + self.order, variables) <= 10 * STENCIL_TERMS
        if not (few and stencil.has_room and self.lags <= problem.warmup):
            return False
        sizes, regions = self.unknowns(problem), (2 * self.radius + 1) ** self.edges.count("free")
        return bool(sizes[-1] <= STENCIL_TERMS and sizes.sum() * regions**0.25 <= STENCIL_WEIGHTS)

    def narrowed(self, problem: Problem) -> Self:
        """Cut the radius until it fits, down to twice the span; then the span, lags and order."""
        names = ["order", "lags", "span", "radius"][self.order == problem.settings.order :]
        steps = ([x for x in LADDERS[name][::-1] if x <= getattr(self, name)] for name in names)
        for values in product(*steps):
            own = replace(self, **dict(zip(names, values, strict=True)))  # type: ignore[arg-type]
            if own.radius >= min(2 * own.span, self.radius) and own.fits(problem):
                break
        return own

    def _channels(self, problem: Problem) -> tuple[int, int]:
        """Count the fields among the outputs and inputs, and the inputs that are uniform."""
        return divmod(len(problem.origin), self.stencil(problem).points)


@cache
def _monomials(span: int, axes: int, order: int, fields: int, uniform: int) -> Indices:
    """List the exponents by channel and shift, less the terms that only translate another."""
    shifts = Stencil((1,) * axes, (), 0, span).shifts
    every = exponents((fields + uniform) * len(shifts), order)[1:]
    used = every.reshape(len(every), -1, len(shifts))
    places = used[:, :fields].sum(axis=1)
    anchored = (places @ (shifts == 0)).all(axis=1) | ~places.any(axis=1)
    return every[anchored & ~used[:, fields:, 1:].any(axis=(1, 2))]


@dataclass(frozen=True, eq=False)
class Sample:
    """Whole rows, from which each regression draws up to this many `examples` of a point."""

    structure: Structure
    training: TrainingSet
    examples: int = PILOT

    @cached_property
    def window(self) -> Window:
        return self.structure.window(self.training.problem)

    @cached_property
    def field(self) -> Field:
        """It has one scale for each species, and no layers yet."""
        problem = self.training.problem
        stencil, series = self.structure.stencil(problem), problem.series
        mean, deviation, k = problem.scaling.mean, problem.scaling.deviation, series.y.shape[1]
        variances = np.append(series.y.var(axis=0), series.u.var(axis=0)) * deviation**2
        kinds = np.arange(len(mean))
        kinds[: len(mean) // stencil.points * stencil.points] //= stencil.points
        counts = np.bincount(kinds)[kinds]
        gaps = np.bincount(kinds, mean)[kinds] / counts - mean
        sizes = np.sqrt(np.bincount(kinds, gaps**2 + variances)[kinds] / counts)
        y, u = np.hsplit(np.stack([gaps, np.where(sizes > 0, sizes, 1)]) / deviation, [k])
        return Field(stencil, len(self.window.lags), Scaling(*y), Scaling(*u))

    @cached_property
    def times(self) -> Indices:
        usable = self.training.problem.series.age >= self.window.length
        rows = min(STENCIL_CELLS, 20 * self.examples) // self.field.stencil.points
        return spread(np.flatnonzero(usable & self.training.weights.any(axis=1)), max(rows, 16))

    @cached_property
    def targets(self) -> Array:
        return self.field.y_scaling(self.training.problem.series.y[self.times])

    @cached_property
    def weights(self) -> Array:
        """(rows, points). It is next to 0 where a cell that the point reads is a stand-in."""
        stencil, rows = self.field.stencil, self.times[:, None] - np.array([0, *self.window.lags])
        cells = self.training.problem.weights[rows].reshape(*rows.shape, -1, stencil.points)
        intact = cells[:, 1:].all(axis=(1, 2))[:, stencil.neighbours(stencil.offsets)].all(axis=1)
        return cells[:, 0].min(axis=1) * np.where(intact, 1, 1e-3)

    def fitted(self, jitter: float = 0.0, held: Mask | bool = False) -> tuple[Field, Array]:
        """Fit one layer after another to the rows that are not held. Also return all errors.

        Data that lie on an attractor leave other modes unexcited. The jitter damps those.
        """
        problem, field = self.training.problem, self.field
        y, u, uniform = field.past(self.window.variables(problem.series, self.times))
        y = y + jitter * np.random.default_rng(0).standard_normal(y.shape)
        guess, rows = y[:, 0], ~np.broadcast_to(held, len(y))
        for k in range(self.structure.layers):
            terms = Terms(self.structure.terms(problem, k), (), "monomial")
            x = field.variables(guess, y, u)
            layer = self._layer(terms, x[rows], uniform[rows], rows, jitter / 10 + 1e-12)
            field = replace(field, layers=(*field.layers, layer))
            guess = layer(field.stencil, x, uniform)
        weights = np.tile(self.weights, guess.size // self.weights.size)
        return field, (guess - self.targets) * weights

    def _layer(self, terms: Terms, x: Array, uniform: Array, rows: Mask, ridge: float) -> Layer:
        """Fit the interior. Each other region has a penalty on departing from its weights."""
        stencil, weights, rng = self.field.stencil, self.weights[rows], np.random.default_rng(0)
        sources, width = stencil.neighbours(stencil.offsets), len(terms.exponents)
        numbers = 4 * width * max(weights.size, self.examples * len(sources))
        require_memory(numbers, f"A field of order {terms.order}", "Lower the order or the lags.")
        features = terms.features(x.reshape(-1, x.shape[2])).reshape(len(x), -1)
        y, drive = self.targets[rows], np.column_stack([uniform, np.ones(len(x))])
        if self.structure.forced:  # what each point's own gains explain is projected out
            features, y = (own - drive @ (np.linalg.pinv(drive) @ own) for own in (features, y))
        features, y = features.reshape(*weights.shape, -1), y.reshape(len(y), -1, stencil.points)
        shared, polynomials = np.zeros((y.shape[1], len(sources) * width)), []
        for k, region in enumerate(stencil.regions):
            count = min(self.examples // (4 if k else 1), len(x) * len(region))
            times, places = np.divmod(rng.choice(len(x) * len(region), count, False), len(region))
            points = region[places]
            design = features[times[:, None], sources.T[points]].reshape(count, -1)
            left, scale = y[times, :, points] - design @ shared.T, weights[times, points]
            path = RidgePath(np.asarray, design, left, np.eye(design.shape[1]), weights=scale)
            found = shared + path.solve(ridge)
            if not k:
                shared = found
                ridge += float(((left - design @ found.T) * scale[:, None]).std())
            table = found.reshape(len(found), -1, width).swapaxes(0, 1).reshape(-1, width)
            polynomials.append(replace(terms, weights=(table,)))
        layer = Layer(tuple(polynomials))
        if not self.structure.forced:
            return layer
        gains = np.linalg.pinv(drive) @ (self.targets[rows] - layer(stencil, x, uniform))
        return replace(layer, forcing=Linear((gains[:-1].T, gains[-1])))
