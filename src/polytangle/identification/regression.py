"""Fit one NARX structure to given rows, for a whole path of ridges and sizes at once."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from math import comb
from typing import Self

import numpy as np

from polytangle.base import Array, Indices, Lazy, Mask, Rows, row_blocks
from polytangle.constants import ROWS_PER_VARIABLE
from polytangle.data.sampling import positions, spread
from polytangle.data.series import Series
from polytangle.identification.problem import Problem
from polytangle.identification.protocol import Point, TrainingSet
from polytangle.identification.structures import Structure
from polytangle.models.narx import Window
from polytangle.networks.bounded import AffineMap, Bounded, Linear
from polytangle.networks.network import NETWORKS, Network
from polytangle.networks.symmetric import Powers, Terms
from polytangle.solvers.lapack import pivoted_cholesky
from polytangle.solvers.least_squares import RidgePath
from polytangle.solvers.ordering import MAX_ROWS, site_order
from polytangle.solvers.tensor import fit_tensor_network
from polytangle.spaces.bases import exponents

RIDGES = (1e-15, 1e-13, 1e-11, *10.0 ** np.arange(-10, -4), *10.0 ** np.arange(-4, 0.6, 0.5))
JITTERED = 3000  # windows
HIGHEST_ORDER = 20  # of terms, unless the user sets it


@dataclass(frozen=True)
class Path:
    """Networks by ridge and by size, which is the number of terms or centres."""

    network: Callable[[float, int], Network]
    sizes: tuple[int, ...] = (0,)
    ridges: tuple[float, ...] = RIDGES
    capped: bool = False  # whether the budget, not the data, set the largest size

    @property
    def shape(self) -> Point:
        return len(self.ridges), len(self.sizes)

    def nearest(self, ridge: float, size: int) -> Point:
        """The point with these settings. A size of 0 stands for the largest."""
        row = np.searchsorted(self.ridges[:-1], ridge)
        return int(row), int(np.searchsorted(self.sizes[:-1], size or np.inf))

    def settings(self, point: Point) -> tuple[float, int, tuple[int, ...]]:
        """Return the ridge and the size at a point, and the larger sizes."""
        column = min(point[1], len(self.sizes) - 1)  # another fold's path may have more
        return float(self.ridges[point[0]]), self.sizes[column], self.sizes[column + 1 :]

    def function(self, point: Point) -> Network:
        return self.network(*self.settings(point)[:2])


@dataclass(frozen=True, eq=False)
class Examples:
    """Windows and the outputs that follow them, built a block at a time."""

    window: Window
    series: Series
    cell_weights: Rows
    times: Indices | Lazy
    jitter: tuple[float, float] | None = None  # the noise and weight of copies of some windows

    @classmethod
    def of(cls, training: TrainingSet, window: Window, most: int) -> Self:
        """Take up to `most` of the rows whose outputs may all be trained on."""
        series, weights = training.problem.series, training.weights
        times: Indices = np.flatnonzero(weights.all(axis=1) & (series.age >= window.length))
        if not len(times):  # the outputs are never measured together
            weights = weights.max(axis=1, keepdims=True).repeat(weights.shape[1], axis=1)
            times = np.flatnonzero(weights.all(axis=1) & (series.age >= window.length))
        times = _best_measured(times, training.problem.complete, window, series)
        return cls(window, series, weights, spread(times, most))

    @classmethod
    def whole(cls, training: TrainingSet, window: Window, network: str) -> Self:
        """Take every row of a series, however long, or as many as a tensor network can hold."""
        settings = training.problem.settings
        if training.whole is None:
            return cls.of(training, window, settings.rows_used(network, len(training.held)))
        series, weights, complete = training.whole
        times: Indices | Lazy = series.times_after(window.length)
        if not complete.all():
            measured = np.flatnonzero(complete & (series.age >= window.length))
            if not len(measured):
                return cls.of(training, window, len(training.held))
            times = _best_measured(measured, complete, window, series)
        if network not in NETWORKS:
            return cls(window, series, weights, times)
        rows = spread(times, settings.rows_used(network, len(times)))
        return cls(window, series, weights, rows[weights[rows].all(axis=1)])

    def __len__(self) -> int:
        return len(self.times)

    @property
    def x(self) -> Lazy:
        return Lazy(len(self), lambda k: self.window.variables(self.series, self.times[k]))

    @property
    def weights(self) -> Lazy:
        """One for each row: the geometric mean of its outputs' weights."""
        share = 1 / self.series.y.shape[1]
        return Lazy(len(self), lambda k: (self.cell_weights[self.times[k]] ** share).prod(axis=1))

    def residuals(self, base: Linear, gain: Array | float = 1.0) -> Lazy:
        """The outputs less `base(x)`, over `gain`."""

        def build(k: slice | Indices) -> Array:
            return (self.window.targets(self.series, self.times[k]) - base(self.x[k])) / gain

        return Lazy(len(self), build)


def _best_measured(times: Indices, complete: Mask, window: Window, series: Series) -> Indices:
    """Keep the windows with no stand-in, if they are enough.

    Failing that, avoid one at the first lag, since it was interpolated from the target.
    """
    if complete.all():
        return times
    enough = min(len(times) / 2, ROWS_PER_VARIABLE * window.n_variables(series))
    for lags in {*window.lags, *window.input_lags}, window.lags[:1]:
        kept = times
        for lag in lags:
            kept = kept[complete[kept - lag]]
        if len(kept) >= enough:
            return kept
    return times


Solver = Callable[[Callable[[Array], Array], Array], RidgePath]  # of features and a penalty


def fit_path(
    problem: Problem, structure: Structure, data: Examples, size: int, effort: float
) -> Path:
    """Fit the map from a window to the outputs, with at most `size` terms or centres."""
    x, settings = data.x, problem.settings
    if structure.network == "linear":
        return _linear(data, settings.device, persistent=structure.base == "last")
    base = _base(problem, structure.base, data)
    squares, peaks = np.array(
        [((r**2).sum(axis=0), np.abs(r).max(axis=0)) for r in _blocks(data.residuals(base))]
    ).swapaxes(0, 1)
    gain = np.sqrt(squares.sum(axis=0) / len(x)) + 1e-100
    y = data.residuals(base, gain)

    def solver(features: Callable[[Array], Array], penalty: Array) -> RidgePath:
        path = RidgePath(features, x, y, penalty, settings.device, data.weights)
        if data.jitter:  # the copies teach a run to come back to the data
            (noise, weight), rows = data.jitter, positions(len(x), JITTERED)
            moved = x[rows] + noise * np.random.default_rng(0).normal(size=x[rows].shape)
            target = y[rows] + (base(x[rows]) - base(moved)) / gain
            path.add(weight * np.hstack([features(moved), target]))
        return path

    if structure.network == "terms":
        input_map, path = _terms(structure, x, solver, size)
    elif structure.network == "powers":
        input_map, path = _powers(structure, x, solver, size, normalised=not settings.order)
    else:
        input_map, path = _tensor_network(problem, structure, x, y, effort)
    bounded = partial(Bounded, base, input_map, gain=gain, limit=4 * peaks.max(axis=0) / gain)
    return replace(path, network=lambda ridge, size: bounded(path.network(ridge, size)))


def _base(problem: Problem, name: str, data: Examples) -> Linear:
    outputs, variables = data.series.y.shape[1], data.window.n_variables(data.series)
    if name == "last":
        return Linear((np.eye(outputs, variables), np.zeros(outputs)))
    if name == "nothing":
        return Linear((np.zeros((outputs, variables)), problem.origin[:outputs]))
    linear = _linear(data, problem.settings.device).network(1e-6, 0)
    assert isinstance(linear, Linear)
    return linear


def _linear(data: Examples, device: str | None, persistent: bool = False) -> Path:
    """The ridge pulls towards the mean, or if `persistent` towards the last value.

    A plant's response dies away, so there it pulls harder on each older lag.
    """
    window, outputs, inputs = data.window, data.series.y.shape[1], data.series.u.shape[1]
    prior = np.eye(outputs, window.n_variables(data.series)) * (1.0 if persistent else 0.0)
    parts = (window.lags, outputs), (window.input_lags, inputs)
    [ages] = window.used(
        np.arange(len(lags), dtype=float).repeat(count)[None] for lags, count in parts
    )
    penalty = np.append(1 + ages if inputs else np.ones(len(ages)), 1.0 if persistent else 1e-6)
    changes = data.residuals(Linear((prior, np.zeros(outputs))))
    path = RidgePath(_with_one, data.x, changes, np.diag(penalty), device, data.weights)

    def network(ridge: float, size: int) -> Linear:
        weights = path.balanced(ridge)
        return Linear((weights[:, :-1] + prior, weights[:, -1]))

    return Path(network)


def _with_one(x: Array) -> Array:
    return np.hstack([x, x[:, :1] ** 0])


def _terms(structure: Structure, x: Rows, solver: Solver, size: int) -> tuple[AffineMap, Path]:
    input_map = input_map_of(x, 1.0)
    n = len(input_map.limit)
    supported = [p for p in range(3, HIGHEST_ORDER + 1) if comb(n + p, p) <= len(x)]
    higher = [p for p in supported if comb(n + p, p) <= size]
    orders = [structure.order] if structure.order else [2, *higher]
    terms = Terms(exponents(n, orders[-1]))
    path = solver(
        lambda x: terms.features(input_map(x)), np.diag(0.1 + terms.exponents.sum(axis=1))
    )
    return input_map, Path(
        lambda ridge, size: Terms(terms.exponents[:size], (path.balanced(ridge, size),)),
        tuple(comb(n + p, p) for p in orders),
        capped=not structure.order and higher != supported,
    )


def _powers(
    structure: Structure, x: Rows, solver: Solver, size: int, normalised: bool
) -> tuple[AffineMap, Path]:
    """Kernel ridge regression on the centres that pivoted Cholesky picks from a sample of rows."""
    order, input_map = structure.order or 1, input_map_of(x, structure.whitening)
    z = input_map(x[positions(len(x), max(2 * size, 1000))])
    scale = np.sqrt(structure.sharpness / order / (z.var(axis=0).sum() + 1e-100))
    input_map = AffineMap(input_map.centre, scale * input_map.matrix, scale * input_map.limit)
    z = scale * z
    powers = Powers(np.empty((1 + z.shape[1], 0)), order, True)
    powers = replace(powers, centres=np.ascontiguousarray(powers.lift(z).T))
    pivots, norm = pivoted_cholesky(
        np.vstack([*map(powers.features, _blocks(z, 16 * len(z)))]), 1e-15, size
    )
    powers = Powers(np.ascontiguousarray(powers.centres[:, pivots]), order, normalised)
    path = solver(lambda x: powers.features(input_map(x)), norm)

    def network(ridge: float, size: int) -> Powers:
        centres = np.ascontiguousarray(powers.centres[:, :size])
        return replace(powers, centres=centres, weights=(path.balanced(ridge, size),))

    most = len(pivots)
    sizes = (*(n for n in (16, 40, 100, 250, 600) if 2 * n <= most), most)
    return input_map, Path(network, sizes, capped=most == size)


def _tensor_network(
    problem: Problem, structure: Structure, x: Rows, y: Rows, effort: float
) -> tuple[AffineMap, Path]:
    input_map, settings = input_map_of(x, None), problem.settings
    if structure.representation == "dual":
        input_map = input_map.reordered(site_order(input_map(x[:MAX_ROWS]), y[:MAX_ROWS]))
    network = fit_tensor_network(
        structure.network,
        Lazy(len(x), lambda rows: input_map(x[rows])),
        y,
        representation=str(structure.representation),
        order=structure.order or 1,
        effort=effort,
        bond_dim=settings.bond_dim,
        seed=settings.random_state or 0,
        device=settings.device,
    )
    return input_map, Path(lambda ridge, size: network, ridges=(0.0,), capped=True)


def input_map_of(x: Rows, whitening: float | None) -> AffineMap:
    """Map the rows into [-1, 1], on their principal axes unless `whitening` is None.

    Below a whitening of 1, minor axes stay narrower. The clamp lies a quarter further out, and
    more where the rows are too few to show their range.
    """
    n, slack = x.shape[1], 0.25 + 5 / np.sqrt(len(x))
    mean = sum(block.sum(axis=0) for block in _blocks(x, 4 * n)) / len(x)
    axes = np.eye(n)
    if whitening is not None:
        variances, axes = np.linalg.eigh(sum((d := b - mean).T @ d for b in _blocks(x, 4 * n)))
        axes = axes[:, variances >= 1e-14 * variances[-1]][:, ::-1]
    ends = np.array([((z := (b - mean) @ axes).min(0), z.max(0)) for b in _blocks(x, 4 * n)])
    low, high = ends[:, 0].min(axis=0), ends[:, 1].max(axis=0)
    radius = np.where(high - low > 1e-12, (high - low) / 2, 1.0)
    if whitening is None:
        return AffineMap(mean + (low + high) / 2, 1 / radius, np.full(n, 1 + slack))
    middle = (low + high) / 2 * (whitening == 1)
    scale = radius**-whitening
    return AffineMap(
        mean + axes @ middle,
        axes * scale,
        scale * (np.abs(ends - middle).max(axis=(0, 1)) + radius * slack),
    )


def _blocks(x: Rows, width: int = 512) -> Iterator[Array]:
    return (x[rows] for rows in row_blocks(len(x), width))
