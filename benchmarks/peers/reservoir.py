"""An echo state network of 500 units from reservoirpy."""

from functools import partial

import numpy as np
from reservoirpy.mat_gen import uniform
from reservoirpy.nodes import Reservoir
from scipy.linalg import solve_triangular

from benchmarks.peers.tuning import rank_forecasters, refit, ridge_path

UNITS, WASHOUT, DRAWS = 500, 100, 10
RIDGES = (1e-20, 1e-14, 1e-10, 1e-7)
LOWEST, HIGHEST = (0.3, 0.1, 0.05, 0.3), (1.0, 1.3, 1.5, 1.5)  # leak, radius, input scale, bias


def esn(y):
    """Random search, uniform in the logarithm of each setting."""
    draws = np.random.default_rng(0).uniform(np.log(LOWEST), np.log(HIGHEST), (DRAWS, 4))
    return refit(_family, rank_forecasters(_family, np.exp(draws).tolist(), y), y)


def _family(y, leak, radius, scale, bias):
    """Yield a forecaster for each ridge. The read-out gives the increment from `[1, x, state]`."""
    reservoir = Reservoir(
        UNITS,
        lr=leak,
        sr=radius,
        input_scaling=scale,
        input_connectivity=1.0,
        rc_connectivity=0.02,
        Win=uniform,
        bias=np.random.default_rng(0).uniform(-bias, bias, UNITS),
        seed=0,
    )
    mean, std = y.mean(0), y.std(0)
    x = (y - mean) / std
    features = _features(x, reservoir.run(x))[WASHOUT:-1]
    for r, projected in ridge_path(features, np.diff(x[WASHOUT:], axis=0), RIDGES):
        yield partial(_forecast, reservoir, solve_triangular(r, projected), mean, std)


def _features(x, states):
    return np.hstack([np.ones((len(x), 1)), x, states])


def _forecast(reservoir, readout, mean, std, histories, steps):
    """Step all the runs together, which a reservoirpy node cannot."""
    run = [(np.array([past[t] for past in histories]) - mean) / std for t in range(-WASHOUT, 0)]
    states = np.zeros((len(histories), UNITS))
    for t in range(WASHOUT + steps - 1):
        drive = (reservoir.W @ states.T).T + run[t] @ reservoir.Win.T + reservoir.bias
        states += reservoir.lr * (np.tanh(drive) - states)
        if t == len(run) - 1:
            run.append(run[t] + _features(run[t], states) @ readout)
    return mean + std * np.stack(run[WASHOUT:], axis=1)
