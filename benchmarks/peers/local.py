"""Peers for a field: one reservoir, or one linear stencil, that serves every patch of a grid.

The reservoir is the parallel scheme of Pathak and others (2018), with its weights shared. Patches
wrap around the grid, and the choice of settings is by held-out forecasts.
"""

from functools import partial
from itertools import product

import numpy as np
from scipy import sparse

from benchmarks.fields import valid_run
from benchmarks.peers.tuning import leaders, refit

WASHOUT, CELLS = 30, 30_000  # rows; the patches times rows that a read-out is fitted to


def reservoir(y, grid):
    """Patches of 8 points on a line with 1,000 units each, or of 4 x 4 with 500."""
    sizes = ([8], [6], [1000]) if len(grid) == 1 else ([4], [2], [500])
    return _tuned(y, product([grid], *sizes, (0.1, 0.6), (0.2, 1.0)))


def linear(y, grid):
    """With no units, the read-out is a linear stencil."""
    return _tuned(y, product([grid], [1], (1, 3), [0], [0], [0]))


def _tuned(y, settings):
    steps = min(len(y) // 8, 400)
    starts = len(y) - steps - steps // 4 * np.arange(3)

    def loss(forecast):
        runs = forecast([y[:start] for start in starts], steps)
        errors = (runs - [y[start : start + steps] for start in starts]) / y.std(axis=0)
        return np.fmin(errors**2, 1).mean() - np.mean([valid_run(own) for own in errors])

    return refit(_family, leaders(_family, list(settings), y[: starts.min()], loss), y)


def _patches(grid, species, side, halo):
    """The (patches, cells) columns of each patch with its halo."""
    columns = np.arange(species * np.prod(grid)).reshape(species, *grid)
    padded = np.pad(columns, [(0, 0)] + [(halo, halo)] * len(grid), "wrap")
    corners = product(*(range(0, length, side) for length in grid))
    boxes = ([slice(k, k + side + 2 * halo) for k in corner] for corner in corners)
    return np.array([padded[(slice(None), *box)].ravel() for box in boxes])


def _family(y, grid, side, halo, units, radius, scale):
    """Yield a forecaster for each ridge. Half the units are squared, to break their symmetry."""
    rng, species = np.random.default_rng(0), y.shape[1] // np.prod(grid)
    seen, own = (_patches(grid, species, side, width) for width in (halo, 0))
    fields = y.reshape(len(y), species, -1)
    mean, std = (f(fields, axis=(0, 2)).repeat(fields.shape[2]) for f in (np.mean, np.std))
    inward = scale * rng.normal(size=(seen.shape[1], units)) / seen.shape[1] ** 0.5
    bias, links = rng.uniform(-1, 1, units), rng.random((units, units)) < 3 / max(units, 1)
    recurrent = sparse.csr_array(radius / 3**0.5 * rng.normal(size=links.shape) * links)

    def advance(states, x):
        states = np.tanh(states @ recurrent + x @ inward + bias)
        return states, np.hstack([x, x[:, :1] ** 0, states[:, ::2], states[:, 1::2] ** 2])

    x, chosen = (y - mean) / std, rng.permutation(len(seen))[: CELLS // len(y) + 1]
    states, rows = np.zeros((len(chosen), units)), []
    for row in x[:-1]:
        states, features = advance(states, row[seen[chosen]])
        rows.append(features)
    design = np.vstack(rows[WASHOUT:])
    gram, moments = design.T @ design, design.T @ np.vstack(x[WASHOUT + 1 :, own[chosen]])
    for ridge in 1e-10, 1e-7, 1e-4:
        readout = np.linalg.solve(gram + ridge * len(design) * np.eye(len(gram)), moments)
        yield partial(_forecast, advance, readout, seen, own, units, mean, std)


def _forecast(advance, readout, seen, own, units, mean, std, histories, steps):
    run = [(np.array([past[t] for past in histories]) - mean) / std for t in range(-WASHOUT, 0)]
    states = np.zeros((len(histories) * len(seen), units))
    for t in range(WASHOUT + steps - 1):
        states, features = advance(states, np.vstack(run[t][:, seen]))
        if t == len(run) - 1:
            run.append(np.empty_like(run[t]))
            run[-1][:, own] = (features @ readout).reshape(-1, *own.shape).clip(-1e3, 1e3)
    return mean + std * np.stack(run[WASHOUT:], axis=1)
