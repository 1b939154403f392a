"""A sparse polynomial vector field from PySINDy."""

from functools import partial
from itertools import product
from math import comb

import numpy as np
import pysindy as ps
from numba import njit

from benchmarks.peers.tuning import rank_forecasters, refit

SUBSTEPS, MAX_TERMS = 4, 130
DERIVATIVES = {
    "plain": partial(ps.FiniteDifference, order=8),
    "smoothed": partial(
        ps.SmoothedFiniteDifference, order=4, smoother_kws={"window_length": 7, "polyorder": 4}
    ),
}


def sindy(y):
    """Search the degree, the derivative and the threshold."""
    degrees = [2, *(n for n in (3, 5) if comb(y.shape[1] + n, n) <= MAX_TERMS)]
    return refit(_family, rank_forecasters(_family, product(degrees, DERIVATIVES), y), y)


def _family(y, degree, derivative):
    """Yield a forecaster for each threshold. Time counts samples; scaling keeps a field sparse."""
    std = y.std(0)
    for threshold in (0, 1e-4, 1e-3, 1e-2) if y.shape[1] <= 10 else (1e-2,):  # wide fits are slow
        model = ps.SINDy(
            optimizer=ps.STLSQ(threshold=threshold, alpha=1e-6),
            feature_library=ps.PolynomialLibrary(degree),
            differentiation_method=DERIVATIVES[derivative](),
        ).fit(y / std, t=1.0)
        weights = np.ascontiguousarray(model.coefficients()) / SUBSTEPS
        yield partial(_forecast, model.feature_library.powers_, weights, std)


def _forecast(powers, weights, std, histories, steps):
    return [std * _runge_kutta(past[-1] / std, powers, weights, steps) for past in histories]


@njit(cache=True)
def _runge_kutta(x, powers, weights, steps):
    def field(x):
        terms = np.ones(len(powers))
        for term, variable in np.ndindex(powers.shape):
            terms[term] *= x[variable] ** powers[term, variable]
        return weights @ terms

    run = np.empty((steps, len(x)))
    for t in range(steps * SUBSTEPS):
        k1 = field(x)
        k2 = field(x + k1 / 2)
        k3 = field(x + k2 / 2)
        x = x + (k1 + 2 * k2 + 2 * k3 + field(x + k3)) / 6
        run[t // SUBSTEPS] = x
    return run
