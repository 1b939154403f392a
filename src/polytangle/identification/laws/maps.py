"""Sparse NARX maps, such as Hénon's, that hold to the digits of the data or nearly."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from math import comb

import numpy as np

from polytangle.base import FAR, Array, Indices, no_bounds
from polytangle.constants import (
    DENSE,
    FARTHEST_ZERO,
    LAW_TERMS,
    LAW_VARIABLES,
    MAP_FLOOR,
    MAP_SLACK,
    MAP_TOLERANCE,
    NOISY_MAP,
    PER_DEGREE,
    ROUNDED_MAP,
    SMOOTH,
    SMOOTH_TOLERANCE,
)
from polytangle.data.sampling import spread
from polytangle.identification.problem import Problem
from polytangle.identification.protocol import (
    Budget,
    ClosedForm,
    Estimate,
    Identifier,
    TrainingSet,
)
from polytangle.models.narx import Narx, Window
from polytangle.models.summary import Choice
from polytangle.networks.sparse import Shifted, Sparse
from polytangle.solvers.selection import monomials
from polytangle.solvers.sparse import SubsetSearch, least_squares, outside, std_errors
from polytangle.solvers.workers import Workers
from polytangle.spaces.bases import exponents

MOST_LAGS, MOST_ORDER, MOST_OFFERED, ROWS = 4, 5, 230, 600


@dataclass(frozen=True, eq=False)
class SparseMap(ClosedForm):
    window: Window
    terms: tuple[Indices, ...]  # the exponents for each output
    conclusive: bool
    key = "map"

    def refits(self, training: TrainingSet, budget: Budget) -> Iterator[Estimate]:
        problem, window = training.problem, self.window
        x, y = _examples(training, window, budget.rows)
        fits = [_fitted(monomials(p).features(x), y[:, k]) for k, p in enumerate(self.terms)]
        weights, errors = np.hstack(fits)
        box, counts = no_bounds(x.shape[1], FAR**0.5), tuple(map(len, self.terms))
        polynomial = Sparse(np.vstack(self.terms), counts, box, (weights,), std_errors=errors)
        function = Shifted(polynomial, *_origins(problem, window))
        model = Narx(window, function, no_bounds(len(counts)), problem.series.u.shape[1])
        choice = Choice("lags", "sparse", polynomial.order, None, window.lags, window.input_lags)
        yield Estimate(model, choice, len(weights), len(x), self, True, conclusive=self.conclusive)


def _fitted(columns: Array, target: Array) -> Array:
    """Return the coefficients, and their standard errors."""
    variance = (outside(columns, target) ** 2).sum() / max(len(target) - len(columns.T), 1)
    return np.stack([least_squares(columns, target), np.sqrt(variance) * std_errors(columns)])


def _origins(problem: Problem, window: Window) -> tuple[Array, Array]:
    """Where the variables, and the outputs, were 0 before they were standardised."""
    y, u = np.split(problem.scaling.origin, [problem.series.y.shape[1]])
    return window.tiled(y, u), y


def _examples(training: TrainingSet, window: Window, most: int) -> tuple[Array, Array]:
    """Return the variables and the outputs, measured from the data's own zero."""
    series, (x_origin, y_origin) = training.problem.series, _origins(training.problem, window)
    usable = (series.age >= window.length) & (training.weights > 0).all(axis=1)
    times = spread(np.flatnonzero(usable), most)
    return window.variables(series, times) - x_origin, series.y[times] - y_origin


def _terms(x: Array, y: Array, tolerance: float) -> tuple[tuple[Indices, ...], float]:
    """Find a few terms for each output. Also return the worst RMS error: infinite if too large."""
    n, room = x.shape[1], min(MOST_OFFERED, len(x) // 2)
    orders = [order for order in range(1, MOST_ORDER + 1) if comb(n + order, n) <= room]
    if not orders:
        return (), np.inf
    powers, found, worst = exponents(n, orders[-1]), [], 0.0
    columns, costs = monomials(powers).features(x), PER_DEGREE * powers.sum(axis=1)
    costs = costs + np.log(len(x) * len(powers))
    for target in y.T:
        floor = MAP_FLOOR**2 * max(target @ target, len(x))
        search = SubsetSearch.of(columns, target, costs, len(x), floor)
        if search.least_error > tolerance**2 * len(x):
            return (), np.inf
        chosen = search.ranked(4, LAW_TERMS)[0] or (0,)
        worst = max(worst, float(np.sqrt((outside(columns[:, chosen], target) ** 2).mean())))
        if len(chosen) == LAW_TERMS or not worst < tolerance:
            return (), np.inf
        found.append(powers[list(chosen)])
    return tuple(found), worst


def _propose(training: TrainingSet, workers: Workers) -> Iterator[SparseMap]:
    """Take the fewest lags that do about as well as any. More would only average the noise."""
    problem, found = training.problem, []
    smooth = problem.timescale >= SMOOTH
    exact, tolerance = (SMOOTH_TOLERANCE,) * 2 if smooth else (MAP_TOLERANCE, NOISY_MAP)
    for lag in range(1, min(MOST_LAGS, problem.warmup) + 1):
        window = Window(tuple(range(1, lag + 1)), tuple(range(lag + 1)) if problem.driven else ())
        found.append((window, *_terms(*_examples(training, window, ROWS), tolerance)))
        if found[-1][-1] < exact:
            break
    least = min((error for *_, error in found), default=np.inf)
    if least < np.inf:
        window, terms, error = next(one for one in found if one[-1] <= MAP_SLACK * least)
        nonlinear = np.vstack(terms).sum(axis=1).max() > 1  # else a flow or a linear model has it
        short = max(map(len, terms)) <= DENSE + 1
        if (error < exact and problem.driven) or (nonlinear and (error < exact or short)):
            # Noise in the equation leaves nothing for further lags to gain. A sensor's does.
            alone = window != found[-1][0] and error < 1.02 * least
            counts = problem.series.y.shape[1], problem.series.u.shape[1]
            window, kept = window.trimmed(np.vstack(terms).sum(axis=0) > 0, *counts)
            terms = tuple(own[:, kept] for own in terms)
            yield SparseMap(window, terms, alone or error < ROUNDED_MAP)


def _suits(problem: Problem) -> bool:
    small = len(problem.origin) <= LAW_VARIABLES["auto"]
    small = small and np.abs(problem.scaling.origin).max() < FARTHEST_ZERO
    settings = replace(problem.settings, dynamics="auto")
    free = (
        problem.settings.dynamics in ("auto", "lags") and replace(problem, settings=settings).open
    )
    forced = np.diff(problem.series.u, axis=0)[problem.series.age[1:] > 0].any()
    return free and small and (bool(forced) or problem.timescale < SMOOTH)


MAPS = Identifier("sparse maps", _suits, _propose)
