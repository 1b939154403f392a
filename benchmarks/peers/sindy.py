"""A sparse polynomial vector field from PySINDy."""

import warnings
from functools import partial
from itertools import product
from math import comb

import numpy as np
import pysindy as ps
from numba import njit

from benchmarks.peers.tuning import leaders, rank_forecasters, refit

SUBSTEPS, MAX_TERMS, UNIT = 4, 130, 15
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


def law(t, y):
    """Search the degree, the derivative or the weak form, and the threshold, on a short record.

    Each is judged by a run through the last fifth, which it was not fitted to, and one from the
    first row.
    """
    held = len(y) * 4 // 5
    degrees = [1, 2, 3, *([5] if y.shape[1] == 1 else [])]

    def loss(forecast):
        runs = (forecast([y[: k + 1]], len(y) - k - 1)[0] - y[k + 1 :] for k in (0, held))
        return np.nan_to_num(sum(np.mean((run / y.std(0)) ** 2) for run in runs), nan=np.inf)

    with np.errstate(all="ignore"), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of thresholds that leave no term
        ranking = leaders(_laws, product(degrees, [*DERIVATIVES, "weak"]), y[:held], loss)
        forecast = refit(_laws, ranking, y)
    return lambda start, steps: forecast([start[None]], steps)[0]


def _laws(y, degree, derivative):
    """Yield a forecaster for each threshold. A unit of time is `UNIT` rows."""
    size, t = np.abs(y).max(0), np.arange(len(y)) / UNIT
    terms = ps.PolynomialLibrary(degree).fit(y)
    if derivative == "weak":
        np.random.seed(0)  # noqa: NPY002 (PySINDy draws its test functions from it)
        library = ps.WeakPDELibrary(terms, spatiotemporal_grid=t, K=100, H_xt=t[-1] / 16)
        columns, slopes = library.fit_transform(y / size), library.convert_u_dot_integral(y / size)
    else:
        columns, slopes = terms.transform(y / size), DERIVATIVES[derivative]()(y / size, t)
    for threshold in (0.003, 0.01, 0.03, 0.1, 0.3, 1):
        optimizer = ps.STLSQ(threshold=threshold, alpha=1e-8).fit(np.asarray(columns), slopes)
        weights = np.ascontiguousarray(optimizer.coef_) / UNIT / SUBSTEPS
        yield partial(_forecast, terms.powers_, weights, size)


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
