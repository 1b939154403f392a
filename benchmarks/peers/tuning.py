"""Choose a peer's settings by free runs on the end of its training data.

A family is a generator `family(data, *setting)` of models that share one costly step, such as the
ridges of one factorisation. A grid is a sequence of settings.
"""

from functools import partial, wraps
from itertools import islice

import numpy as np
from scipy.linalg import lapack

from benchmarks.chaos import TOLERANCE, errors, valid_steps
from benchmarks.plants import rmse

HELD_OUT, HORIZON, SEARCH_ROWS = 1000, 500, 16_000


def leaders(family, grid, data, loss):
    """`(loss, position in the family, setting)` of the best model of each setting, best first."""
    return sorted(
        min((loss(model), i, setting) for i, model in enumerate(family(data, *setting)))
        for setting in grid
    )


def refit(family, ranking, data):
    """The winner of a ranking, fitted to all the data."""
    _, position, setting = ranking[0]
    return next(islice(family(data, *setting), position, None))


def rank_forecasters(family, grid, y):
    """Rank by valid steps from 10 held-out starts. The error breaks ties at the full horizon."""
    starts = range(len(y) - HELD_OUT, len(y) - HORIZON, 50)

    def loss(forecast):
        _, error = errors(forecast, y, y, starts, HORIZON)
        return np.fmin(error, TOLERANCE).mean() - valid_steps(error)

    return leaders(family, grid, y[:-HELD_OUT], loss)


def rank_simulators(family, grid, records, warmup):
    """Rank by RMSE on the last quarter of each record, or of its last `SEARCH_ROWS` rows."""
    train, held = hold_out([(u[-SEARCH_ROWS:], y[-SEARCH_ROWS:]) for u, y in records])
    return leaders(family, grid, train, partial(held_out_error, held=held, warmup=warmup))


def hold_out(records):
    """Cut a quarter, of `SEARCH_ROWS` at most, off each record; return the starts and the ends."""
    cuts = [(u, y, -min(len(y), SEARCH_ROWS) // 4) for u, y in records]
    return [(u[:k], y[:k]) for u, y, k in cuts], [(u[k:], y[k:]) for u, y, k in cuts]


def held_out_error(simulate, held, warmup):
    """The mean RMSE of free runs through held-out records."""
    return np.mean([rmse(simulate, u, filled(y), warmup) for u, y in held])


def filled(y):
    """`y` with its missing cells interpolated linearly."""
    rows = np.arange(len(y))
    return np.column_stack([np.interp(rows, rows[x == x], x[x == x]) for x in y.T])


def standardised(fit):
    """Make an entrant of `fit`, which sees every column with mean 0 and deviation 1."""

    @wraps(fit)
    def entrant(records, warmup, **settings):
        (u_mean, u_std), (y_mean, y_std) = (
            (np.nanmean(x, axis=0), np.nanstd(x, axis=0))
            for x in map(np.vstack, zip(*records, strict=True))
        )

        def scaled(u, y):
            return (u - u_mean) / u_std, (y - y_mean) / y_std

        simulate = fit([scaled(*record) for record in records], warmup, **settings)
        return lambda u, y0: y_mean + y_std * simulate(*scaled(u, y0))

    return entrant


def ridge_path(features, targets, ridges):
    """Yield `(R, Qᵀ targets)` for each ridge, a fraction of each column's squared norm.

    The leading rows and columns of a pair solve the same problem on the leading features alone.
    """
    n = features.shape[1]
    table = np.hstack([features, targets])
    r = np.asfortranarray(np.triu(lapack.dgeqrt(min(n, 96), table)[0][: table.shape[1]]))
    norms = np.diag(np.linalg.norm(r, axis=0))[:n]
    for ridge in ridges:
        damped = lapack.dtpqrt(n, min(n, 32), r, np.sqrt(ridge) * norms)[0] if ridge else r
        yield damped[:n, :n], damped[:n, n:]
