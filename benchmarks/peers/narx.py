"""Polynomial NARX models from SysIdentPy."""

from functools import partial
from itertools import product
from math import comb

import numpy as np
from sysidentpy.basis_function import Polynomial
from sysidentpy.model_structure_selection import FROLS
from sysidentpy.parameter_estimation import LeastSquares

from benchmarks.peers.tuning import rank_simulators, refit


def frols(records, warmup):
    """Search the degree, the lags and the number of terms that forward regression keeps."""
    grid = product((1, 2, 3), (2, 4, 7, 10))
    return refit(_family, rank_simulators(_family, grid, records, warmup), records)


def quadratic(records, warmup):
    """All 21 terms of degree 2 in two lags, to time a free run."""
    return _fit(records, degree=2, lags=2, terms=21)


def _family(records, degree, lags):
    candidates = comb(2 * lags + 1 + degree, degree)
    for terms in sorted({min(n, candidates) for n in (8, 15, 30, 60)}):
        yield _fit(records, degree, lags, terms)


def _fit(records, degree, lags, terms):
    """SysIdentPy takes one record, so several are joined."""
    u, y = map(np.vstack, zip(*records, strict=True))
    model = FROLS(
        ylag=lags,
        xlag=lags + 1,
        n_terms=terms,
        order_selection=False,
        estimator=LeastSquares(),
        basis_function=Polynomial(degree),
    )
    return partial(_simulate, model.fit(X=_advanced(u), y=y))


def _advanced(u):
    """Input lags start at 1, so the input is moved a row earlier to bring in `u[t]`."""
    return np.roll(u, -1, axis=0)


def _simulate(model, u, y0):
    # The model needs one more starting row than it has output lags, and reads none of it.
    u, y0 = (np.pad(x, [(1, 0), (0, 0)]) for x in (u, y0))
    skipped = len(y0) - model.max_lag
    run = model.predict(X=_advanced(u)[skipped:], y=y0[skipped:])
    return np.vstack([y0[:skipped], run])[1:]
