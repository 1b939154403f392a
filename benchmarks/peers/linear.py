"""Linear baselines: ARX for plants, and the same without inputs for series."""

from functools import partial

import numpy as np
from scipy.linalg import solve_triangular

from benchmarks.peers.tuning import rank_simulators, refit, ridge_path

LAGS = (1, 2, 3, 4, 6, 8, 12, 16, 20, 30, 40, 72, 120)
RIDGES = (0, 1e-6, 1e-4, 1e-3, 1e-2, 1e-1)


def arx(records, warmup):
    """Search the ridge and the number of lags."""
    grid = [(lags,) for lags in LAGS if lags <= warmup]
    return refit(_family, rank_simulators(_family, grid, records, warmup), records)


def autoregression(y):
    """ARX on an input of no columns."""
    warmup = min(max(LAGS), len(y) // 20)
    simulate = arx([(y[:, :0], y)], warmup)
    return lambda histories, steps: [
        simulate(np.empty((warmup + steps, 0)), past[-warmup:])[warmup:] for past in histories
    ]


def _family(records, lags):
    features = [_regressors(u, y, t, lags) for u, y in records for t in range(lags, len(y))]
    targets = np.vstack([y[lags:] for _, y in records])
    for r, projected in ridge_path(np.array(features), targets, RIDGES):
        yield partial(_simulate, solve_triangular(r, projected), lags)


def _regressors(u, y, t, lags):
    return np.concatenate([[1], u[t - lags : t + 1].ravel(), y[t - lags : t].ravel()])


def _simulate(weights, lags, u, y0):
    y = np.pad(y0, [(0, len(u) - len(y0)), (0, 0)])
    for t in range(len(y0), len(u)):
        y[t] = _regressors(u, y, t, lags) @ weights
    return y
