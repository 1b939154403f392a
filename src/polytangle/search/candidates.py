"""Fit one recipe to given rows. The result is a family of models that share the work."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from math import comb
from typing import Any, cast

import numpy as np

from polytangle.base import FAR, Array, Indices, Lazy, Rows, row_blocks
from polytangle.data.series import Series
from polytangle.models.narx import Narx, Window
from polytangle.networks.bounded import AffineMap, Bounded, Linear
from polytangle.networks.network import Network
from polytangle.networks.symmetric import Powers, Terms
from polytangle.search.recipes import Recipe, Space
from polytangle.search.sampling import positions
from polytangle.solvers.lapack import pivoted_cholesky
from polytangle.solvers.least_squares import RidgePath
from polytangle.solvers.ordering import MAX_ROWS, site_order
from polytangle.solvers.tensor import fit_tensor_network
from polytangle.spaces.bases import exponents

RIDGES = (1e-15, 1e-13, 1e-11, *10.0 ** np.arange(-10, -4), *10.0 ** np.arange(-4, 0.6, 0.5))
HIGHEST_ORDER = 20  # of terms, unless the user sets it


@dataclass(frozen=True)
class Family:
    """Networks by ridge and by size, which is the number of terms or centres."""

    network: Callable[[float, int], Network]
    sizes: tuple[int, ...] = (0,)
    ridges: tuple[float, ...] = RIDGES


@dataclass(frozen=True, eq=False)
class Examples:
    """Windows and the outputs that follow them, built a block at a time."""

    window: Window
    series: Series
    times: Any  # row numbers, or `Lazy` ones

    @property
    def x(self) -> Lazy:
        return Lazy(len(self.times), lambda k: self.window.variables(self.series, self.times[k]))

    def residuals(self, base: Linear, gain: Array | float = 1.0) -> Rows:
        """The outputs less `base(x)`, over `gain`."""

        def build(k: slice | Indices) -> Array:
            return (self.series.y.take(self.times[k], axis=0) - base(self.x[k])) / gain

        return Lazy(len(self.times), build)


def fit_family(space: Space, recipe: Recipe, data: Examples, size: int, work: float) -> Family:
    """Fit the map from a window to the outputs, with at most `size` terms or centres."""
    x, device = data.x, space.settings.device
    if recipe.network == "linear":
        return _linear(data, device, persistent=recipe.base == "last")
    base = _base(space, recipe.base, data)
    squares, peaks = np.array(
        [((r**2).sum(axis=0), np.abs(r).max(axis=0)) for r in _blocks(data.residuals(base))]
    ).swapaxes(0, 1)
    gain = np.sqrt(squares.sum(axis=0) / len(x)) + 1e-100
    residual = data.residuals(base, gain)
    if recipe.network == "terms":
        frame, family = _terms(recipe, x, residual, size, device)
    elif recipe.network == "powers":
        frame, family = _powers(recipe, x, residual, size, not space.settings.order, device)
    else:
        frame = frame_of(x, None)
        if recipe.representation == "dual":
            frame = frame.reordered(site_order(frame(x[:MAX_ROWS]), residual[:MAX_ROWS]))
        network = fit_tensor_network(
            recipe.network, Lazy(len(x), lambda rows: frame(x[rows])), residual,
            representation=str(recipe.representation), order=recipe.order or 1, effort=work,
            bond_dim=space.settings.bond_dim, seed=space.settings.random_state or 0,
            device=device,
        )  # fmt: skip
        family = Family(lambda ridge, size: network, ridges=(0.0,))
    bounded = partial(Bounded, base, frame, gain=gain, limit=4 * peaks.max(axis=0) / gain)
    return replace(family, network=lambda ridge, size: bounded(family.network(ridge, size)))


def as_dynamics(space: Space, recipe: Recipe, function: Network) -> Narx:
    """Feed a function its own outputs. A nonlinear one stays near a series that stays put."""
    walled = ~space.drifting & (recipe.network != "linear" and not space.driven)
    bounds = space.range + np.outer([-1, 1], np.where(walled, np.ptp(space.range, axis=0) / 4, FAR))
    return Narx(space.window(recipe), function, bounds, space.series.u.shape[1])


def _base(space: Space, name: str, data: Examples) -> Linear:
    outputs, variables = data.series.y.shape[1], data.window.n_variables(data.series)
    if name == "last":
        return Linear((np.eye(outputs, variables), np.zeros(outputs)))
    if name == "nothing":
        return Linear((np.zeros((outputs, variables)), space.origin[:outputs]))
    return cast(Linear, _linear(data, space.settings.device).network(1e-6, 0))


def _linear(data: Examples, device: str | None, persistent: bool = False) -> Family:
    """The ridge pulls towards the mean, or if `persistent` towards the last value.

    A plant's response dies away, so there it pulls harder on each older lag.
    """
    window, outputs, inputs = data.window, data.series.y.shape[1], data.series.u.shape[1]
    prior = persistent * np.eye(outputs, window.n_variables(data.series))
    parts = (window.lags, outputs), (window.input_lags, inputs)
    ages = np.concatenate([np.arange(len(lags)).repeat(count) for lags, count in parts])
    penalty = np.diag(np.append(1 + ages * bool(inputs), 1.0 if persistent else 1e-6))
    changes = data.residuals(Linear((prior, np.zeros(outputs))))
    path = RidgePath(lambda x: np.hstack([x, x[:, :1] ** 0]), data.x, changes, penalty, device)

    def network(ridge: float, size: int) -> Linear:
        weights = path.solve(ridge)
        return Linear((weights[:, :-1] + prior, weights[:, -1]))

    return Family(network)


def _terms(
    recipe: Recipe, x: Rows, y: Rows, size: int, device: str | None
) -> tuple[AffineMap, Family]:
    frame = frame_of(x, 1.0)
    n = len(frame.limit)
    higher = [p for p in range(3, HIGHEST_ORDER + 1) if comb(n + p, p) <= min(size, len(x))]
    orders = [recipe.order] if recipe.order else [2, *higher]
    terms = Terms(exponents(n, orders[-1]))
    penalty = np.diag(0.1 + terms.exponents.sum(axis=1))
    path = RidgePath(lambda x: terms.features(frame(x)), x, y, penalty, device)
    return frame, Family(
        lambda ridge, size: Terms(terms.exponents[:size], (path.solve(ridge, size),)),
        tuple(comb(n + p, p) for p in orders),
    )


def _powers(
    recipe: Recipe, x: Rows, y: Rows, size: int, normalised: bool, device: str | None
) -> tuple[AffineMap, Family]:
    """Kernel ridge regression on the centres that pivoted Cholesky picks from a sample of rows."""
    order, frame = recipe.order or 1, frame_of(x, recipe.whitening)
    z = frame(x[positions(len(x), max(2 * size, 1000))])
    scale = np.sqrt(recipe.sharpness / order / (z.var(axis=0).sum() + 1e-100))
    frame = AffineMap(frame.centre, scale * frame.matrix, scale * frame.limit)
    z = scale * z
    powers = Powers(np.empty((1 + z.shape[1], 0)), order, True)
    powers = replace(powers, centres=np.ascontiguousarray(powers.lift(z).T))
    pivots, norm = pivoted_cholesky(
        np.vstack([*map(powers.features, _blocks(z, 16 * len(z)))]), 1e-15, size
    )
    powers = Powers(np.ascontiguousarray(powers.centres[:, pivots]), order, normalised)
    path = RidgePath(lambda x: powers.features(frame(x)), x, y, norm, device)

    def network(ridge: float, size: int) -> Powers:
        centres = np.ascontiguousarray(powers.centres[:, :size])
        return replace(powers, centres=centres, weights=(path.solve(ridge, size),))

    most = len(path.penalty)
    return frame, Family(network, (*(n for n in (16, 40, 100, 250, 600) if 2 * n <= most), most))


def frame_of(x: Rows, whitening: float | None) -> AffineMap:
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
