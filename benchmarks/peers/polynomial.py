"""Polynomials of delayed samples with every monomial kept: the dense peer, and NVAR."""

from functools import partial
from itertools import combinations_with_replacement, product
from math import comb

import numpy as np
from numba import njit
from scipy.linalg import solve_triangular

from benchmarks.peers.tuning import rank_forecasters, refit, ridge_path

RIDGES = (0, 1e-17, 1e-12, 1e-8, 1e-5)


def dense(y):
    """Screen delays with up to 500 terms, then search the best two with up to 2,002."""
    lags = [n for n in (1, 2, 3, 4, 5, 6, 7, 9, 12, 16) if 3 <= n * y.shape[1] <= 16] or [1]
    delays = [(n, stride) for n, stride in product(lags, (1, 2, 4)) if n > 1 or stride == 1]
    screened = rank_forecasters(_family, [(*delay, 20, 500) for delay in delays], y)
    finalists = [(*setting[:3], 2002) for *_, setting in screened[:2]]
    return refit(_family, rank_forecasters(_family, finalists, y), y)


def nvar(y):
    """Next-generation reservoir computing: a few delays, at degree 3 or less."""
    lags = (2, 3) if y.shape[1] > 1 else (2, 4, 6, 8, 12)
    return refit(_family, rank_forecasters(_family, product(lags, (1, 2, 4), [3], [500]), y), y)


def _family(y, lags, stride, max_degree, max_terms):
    """Yield a forecaster for each ridge and degree, from one QR on whitened delay vectors."""
    delays = 1 + stride * np.arange(lags)
    times = np.arange(delays[-1], len(y))
    windows = y[times[:, None] - delays].reshape(len(times), -1)
    mean, std, variables = windows.mean(0), windows.std(0), windows.shape[1]
    _, spread, axes = np.linalg.svd((windows - mean) / std, full_matrices=False)
    whiten = np.ascontiguousarray(np.sqrt(len(times)) * axes / spread[:, None] / std)
    sizes = [comb(variables + degree, degree) for degree in range(1, max_degree + 1)]
    sizes = [size for size in sizes if size <= max_terms]
    recipe = _recipe(variables, len(sizes))
    features = np.array([_monomials(x, recipe) for x in (windows - mean) @ whiten.T])
    for r, projected in ridge_path(features, y[times] - y[times - 1], RIDGES):
        for n in sizes:
            weights = solve_triangular(r[:n, :n], projected[:n], check_finite=False).T.copy()
            yield partial(_forecast, delays, mean, whiten, recipe[: n - 1], weights)


def _recipe(variables, degree):
    """`(earlier monomial, variable)` whose product makes each monomial, in order of degree."""
    position = {(): 0}
    for n in range(1, degree + 1):
        for term in combinations_with_replacement(range(variables), n):
            position[term] = len(position)
    return np.array([(position[term[:-1]], term[-1]) for term in position if term], np.uint32)


@njit(cache=True)
def _monomials(x, recipe):
    terms = np.ones(len(recipe) + 1)
    for k in range(len(recipe)):
        terms[k + 1] = terms[recipe[k, 0]] * x[recipe[k, 1]]
    return terms


def _forecast(delays, mean, whiten, recipe, weights, histories, steps):
    span = delays[-1]
    runs = np.full((len(histories), span + steps, len(weights)), np.nan)
    for run, history in zip(runs, histories, strict=True):
        run[:span] = history[-span:]
        _continue(run, delays, mean, whiten, recipe, weights)
    return runs[:, span:]


@njit(cache=True)
def _continue(run, delays, mean, whiten, recipe, weights):
    for t in range(delays[-1], len(run)):
        run[t] = run[t - 1] + weights @ _monomials(
            whiten @ (run[t - delays].ravel() - mean), recipe
        )
        if not np.isfinite(run[t, 0]):
            return
