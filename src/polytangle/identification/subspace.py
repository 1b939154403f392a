"""Linear state-space models to start from, and the dead time of each input."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.linalg import block_diag, lstsq

from polytangle.base import Array
from polytangle.data.series import Series
from polytangle.models.narx import Window
from polytangle.models.state_space import StateSpace
from polytangle.networks.canonical import svd
from polytangle.program.trace import trace

ROWS = 8000  # enough for any of these regressions


def subspace(series: Series, n: int) -> StateSpace:
    """Take as states the n combinations of the past that best predict the future."""
    depth = min(2 * n + 4, (series.age.max() + 1) // 3, max(len(series) // 8, 1))
    times = np.flatnonzero(series.age >= 2 * depth)[:ROWS] - depth
    back, ahead = tuple(range(1, depth + 1)), tuple(range(0, -depth, -1))
    past, later = (Window(back, back).variables(series, times + k) for k in (0, 1))
    known = _with_one(past, Window((), ahead).variables(series, times))
    gains = _solve(known, Window(ahead, ()).variables(series, times))[: past.shape[1]]
    axes = svd((past - past.mean(axis=0)) @ gains)[2][:n]
    h, following = past @ gains @ axes.T, later @ gains @ axes.T
    matrix = _solve(_with_one(h, series.u[times]), np.hstack([following - h, series.y[times]])).T
    eye = np.eye(n := len(axes))
    transition = eye + matrix[:n, :n]
    matrix[:n, :n] = transition / np.abs(np.linalg.eigvals(transition)).max(initial=1) - eye
    return _linear(matrix, n)


def random_chain(series: Series, n: int, rng: np.random.Generator) -> StateSpace:
    """Chain first-order lags, at rates near the outputs' own, and read them out."""
    k, m = series.y.shape[1], series.u.shape[1]
    rates = np.minimum(np.diff(series.y, axis=0).std() * np.exp(rng.normal(size=n)), 0.9)
    matrix = np.zeros((n + k, n + m + 1))
    matrix[:n, :n] = np.eye(n, k=-1) - np.eye(n)
    matrix[:n, n:-1] = np.where(np.arange(n)[:, None] < m, rng.normal(size=(n, m)), 0)
    matrix[:n] *= rates[:, None]
    u = series.u[:ROWS]
    h, _ = trace(_linear(matrix, n)).showing_state().run_from(np.zeros(n), u)
    matrix[n:] = _solve(_with_one(h, u), series.y[:ROWS], 1e-3).T
    return _linear(matrix, n)


def integrating(
    start: Callable[[Series, int], StateSpace], series: Series, n: int, summed: tuple[bool, ...]
) -> StateSpace:
    """Find a `start` for the changes of the summed outputs, and add the states that sum them."""
    changes = (
        np.diff(series.y, axis=0, append=series.y[-1:]) * np.append(series.age[1:] > 0, 0)[:, None]
    )
    rate, levels = np.sqrt((changes**2).mean(axis=0)) + 1e-9, np.flatnonzero(summed)
    series, k = replace(series, y=np.where(summed, changes / rate, series.y)), len(levels)
    inner = start(series, n - k) if n > k else subspace(series, 0)
    dh, y = np.split(np.pad(inner.weights[0], ((0, 0), (k, 0))), [inner.n_state])
    model = _linear(np.vstack([y[levels], dh, y * np.logical_not(summed)[:, None]]), k + len(dh))
    return replace(model, rate=np.append(rate[levels], inner.rate), summed=summed)


def whitened(model: StateSpace, h: Array, dh: Array) -> tuple[StateSpace, Array, Array]:
    """Rewrite a linear model so that states `h` are white and increments `dh` uncorrelated.

    Each rate becomes its state's RMS increment. Also returns c and T of the new state (h - c) T.
    """
    n, k = model.n_state, sum(model.summed)  # the integrators stay as they are
    centre = np.append(np.zeros(k), h[:, k:].mean(axis=0))
    values, axes = np.linalg.eigh((h - centre)[:, k:].T @ (h - centre)[:, k:] / len(h))
    forward = axes / np.sqrt(np.abs(values) + 1e-10 * values[-1:] + 1e-20)
    squares, turn = np.linalg.eigh((dh[:, k:] @ forward).T @ (dh[:, k:] @ forward) / len(dh))
    forward = block_diag(np.eye(k), forward @ turn)
    forward *= np.copysign(1, forward.sum(axis=0))  # rounding would otherwise pick the signs
    rate = np.sqrt(np.abs(np.append((dh[:, :k] ** 2).mean(axis=0), squares))).clip(1e-6, 1)
    matrix = model.weights[0].copy()
    matrix[:, -1] += matrix[:, :n] @ centre
    matrix[:, :n] = matrix[:, :n] @ np.linalg.inv(forward).T
    matrix[:n] = (forward / rate).T * model.rate @ matrix[:n]
    return replace(model, weights=(matrix, model.weights[1]), rate=rate), centre, forward


def dead_times(series: Series, most: int) -> tuple[int, ...]:
    """For each input, count the recent lags that a linear prediction does as well without."""
    most = min(most, len(series) // (8 * series.u.shape[1] or 1))
    times = np.flatnonzero(series.age >= most)[:ROWS]
    window = Window(tuple(range(1, min(most, 8) + 1)), tuple(range(most, -1, -1)))
    x, m = _with_one(window.variables(series, times)), series.u.shape[1]
    first, delays = len(window.lags) * series.y.shape[1], []
    for k in range(m):
        own = first + k + m * np.arange(most + 1)
        ordered = np.hstack([np.delete(x, own, axis=1), x[:, own], series.y[times]])
        squares = np.square(np.linalg.qr(ordered, "r"))[x.shape[1] - len(own) :, x.shape[1] :]
        left = np.cumsum(squares[::-1], axis=0)[::-1][: len(own) + 1][::-1] + 1e-20
        loss = len(times) * np.log(left / left[0]).sum(axis=1)  # of dropping the d newest lags
        allowed = 0.02 * len(times) + 3 * series.y.shape[1] * np.arange(len(loss))
        delays.append(max(int(np.argmax(loss > allowed)) - 2, 0))
    return tuple(delays)


def _linear(matrix: Array, n: int) -> StateSpace:
    return StateSpace((matrix, np.empty((0, matrix.shape[1]))), np.ones(n))


def _with_one(*parts: Array) -> Array:
    return np.hstack([*parts, np.ones((len(parts[0]), 1))])


def _solve(x: Array, y: Array, cutoff: float = 1e-9) -> Array:
    return lstsq(x, y, cutoff, lapack_driver="gelsy")[0]
