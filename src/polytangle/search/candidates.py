"""Fit one recipe to given rows. The result is a family of models that share the work."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from math import comb
from typing import cast

import numpy as np

from polytangle.base import FAR, Array, Indices, row_blocks
from polytangle.dynamics.lags import Lags, WindowRows
from polytangle.networks.bounded import Bounded, Frame, Linear
from polytangle.networks.network import Network
from polytangle.networks.symmetric import Powers, Terms
from polytangle.search.holdout import spread
from polytangle.search.recipes import Recipe, Space
from polytangle.solvers.lapack import pivoted_cholesky
from polytangle.solvers.least_squares import RidgePath, Rows
from polytangle.solvers.ordering import site_order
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


def fit_family(space: Space, recipe: Recipe, times: Indices, size: int, work: float) -> Family:
    """Fit the map from a window to the outputs at `times`, with at most `size` terms or centres."""
    x, y = WindowRows(space.window(recipe), space.series, times), space.series.y[times]
    device = space.settings.device
    if recipe.network == "linear":
        return _linear(x, y, device, persistent=recipe.base == "last")
    base = _base(space, recipe.base, x, y)
    residual = y - _by_blocks(base, x)
    gain = np.sqrt((residual**2).mean(axis=0)) + 1e-100
    residual = residual / gain
    if recipe.network == "terms":
        frame, family = _terms(recipe, x, residual, size, device)
    elif recipe.network == "powers":
        frame, family = _powers(recipe, x, residual, size, not space.settings.order, device)
    else:
        frame = frame_of(x, None)
        if recipe.representation == "dual":
            frame = frame.reordered(site_order(_by_blocks(frame, x), residual))
        network = fit_tensor_network(
            recipe.network, _by_blocks(frame, x), residual,
            representation=str(recipe.representation), order=recipe.order or 1, effort=work,
            bond_dim=space.settings.bond_dim, seed=space.settings.random_state or 0,
            device=device,
        )  # fmt: skip
        family = Family(lambda ridge, size: network, ridges=(0.0,))
    bounded = partial(Bounded, base, frame, gain=gain, limit=4 * np.abs(residual).max(axis=0))
    return replace(family, network=lambda ridge, size: bounded(family.network(ridge, size)))


def as_dynamics(space: Space, recipe: Recipe, function: Network) -> Lags:
    """Feed a function its own outputs. A nonlinear one stays near a series that stays put."""
    walled = ~space.drifting & (recipe.network != "linear" and not space.driven)
    walls = space.range + np.outer([-1, 1], np.where(walled, np.ptp(space.range, axis=0) / 4, FAR))
    return Lags(space.window(recipe), function, walls, space.series.u.shape[1])


def _base(space: Space, name: str, x: WindowRows, y: Array) -> Linear:
    outputs, variables = y.shape[1], x[:1].shape[1]
    if name == "last":
        return Linear((np.eye(outputs, variables), np.zeros(outputs)))
    if name == "nothing":
        return Linear((np.zeros((outputs, variables)), space.origin[:outputs]))
    return cast(Linear, _linear(x, y, space.settings.device).network(1e-6, 0))


def _linear(x: WindowRows, y: Array, device: str | None, persistent: bool = False) -> Family:
    """The ridge pulls towards the mean, or if `persistent` towards the last value.

    A plant's response dies away, so there it pulls harder on each older lag.
    """
    outputs, inputs, variables = y.shape[1], x.series.u.shape[1], x[:1].shape[1]
    prior = persistent * np.eye(outputs, variables)
    parts = (x.window.lags, outputs), (x.window.input_lags, inputs)
    ages = np.concatenate([np.arange(len(lags)).repeat(count) for lags, count in parts])
    penalty = np.diag(np.append(1 + ages * bool(inputs), 1.0 if persistent else 1e-6))
    changes = y - _by_blocks(lambda x: x @ prior.T, x)
    path = RidgePath(lambda x: np.hstack([x, x[:, :1] ** 0]), x, changes, penalty, device)

    def network(ridge: float, size: int) -> Linear:
        weights = path.solve(ridge)
        return Linear((weights[:, :-1] + prior, weights[:, -1]))

    return Family(network)


def _terms(
    recipe: Recipe, x: Rows, y: Array, size: int, device: str | None
) -> tuple[Frame, Family]:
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
    recipe: Recipe, x: Rows, y: Array, size: int, normalised: bool, device: str | None
) -> tuple[Frame, Family]:
    """Kernel ridge regression on the centres that pivoted Cholesky picks from a sample of rows."""
    order, frame = recipe.order or 1, frame_of(x, recipe.whitening)
    z = _by_blocks(frame, x)[spread(np.arange(len(x)), max(2 * size, 1000))]
    scale = np.sqrt(recipe.sharpness / order / (z.var(axis=0).sum() + 1e-100))
    frame = Frame(frame.centre, scale * frame.matrix, scale * frame.limit)
    z = scale * z
    powers = Powers(np.empty((1 + z.shape[1], 0)), order, True)
    powers = replace(powers, centres=np.ascontiguousarray(powers.lift(z).T))
    pivots, norm = pivoted_cholesky(_by_blocks(powers.features, z, len(z)), 1e-15)
    powers = Powers(np.ascontiguousarray(powers.centres[:, pivots[:size]]), order, normalised)
    path = RidgePath(lambda x: powers.features(frame(x)), x, y, norm[:size, :size], device)

    def network(ridge: float, size: int) -> Powers:
        centres = np.ascontiguousarray(powers.centres[:, :size])
        return replace(powers, centres=centres, weights=(path.solve(ridge, size),))

    most = len(path.penalty)
    return frame, Family(network, (*(n for n in (16, 40, 100, 250, 600) if 2 * n <= most), most))


def frame_of(x: Rows, whitening: float | None) -> Frame:
    """Map the rows into [-1, 1], on their principal axes unless `whitening` is None.

    Below a whitening of 1, minor axes stay narrower. The clamp lies a quarter further out, and
    more where the rows are too few to show their range.
    """
    n, slack = x[:1].shape[1], 0.25 + 5 / np.sqrt(len(x))
    blocks = list(row_blocks(len(x), n))
    mean = sum(x[rows].sum(axis=0) for rows in blocks) / len(x)
    axes = np.eye(n)
    if whitening is not None:
        variances, axes = np.linalg.eigh(sum((d := x[rows] - mean).T @ d for rows in blocks))
        axes = axes[:, variances >= 1e-14 * variances[-1]][:, ::-1]
    ends = np.array([((z := (x[rows] - mean) @ axes).min(0), z.max(0)) for rows in blocks])
    low, high = ends[:, 0].min(axis=0), ends[:, 1].max(axis=0)
    radius = np.where(high - low > 1e-12, (high - low) / 2, 1.0)
    if whitening is None:
        return Frame(mean + (low + high) / 2, 1 / radius, np.full(n, 1 + slack))
    middle = (low + high) / 2 * (whitening == 1)
    scale = radius**-whitening
    return Frame(
        mean + axes @ middle,
        axes * scale,
        scale * (np.abs(ends - middle).max(axis=(0, 1)) + radius * slack),
    )


def _by_blocks(function: Callable[[Array], Array], x: Rows, width: int = 256) -> Array:
    return np.concatenate([function(x[rows]) for rows in row_blocks(len(x), 16 * width)])
