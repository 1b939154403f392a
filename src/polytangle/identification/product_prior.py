"""A function of rows as the posterior mean under a product prior, which suits few rows."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from math import isqrt

import numpy as np
from scipy.special import ndtr, ndtri

from polytangle.base import FAR, Array, Lazy, Rows, no_bounds
from polytangle.constants import (
    DISTILLED_ROWS,
    EVIDENCE_ROWS,
    LOG_EVIDENCE,
    LOG_RANGE,
    MOST_CENTRES,
    PRIOR_ORDER,
    PRIOR_WIDTH,
)
from polytangle.data.sampling import positions
from polytangle.identification.problem import Problem
from polytangle.identification.protocol import Budget, Estimate, Grid, Identifier, TrainingSet
from polytangle.identification.regression import Examples, input_map_of
from polytangle.models.narx import Narx, Window
from polytangle.models.summary import Choice
from polytangle.networks.bounded import AffineMap, Bounded, Linear, stacked
from polytangle.networks.kernel import ProductKernel
from polytangle.program.weights import weights_of
from polytangle.solvers.evidence import (
    ProductPrior,
    maximise_evidence,
    posterior_mean,
    through_logarithm,
)

PRESENT = Window((), (0,))
MOST_VARIABLES = 128  # with which it is offered unasked
MOST_NUMBERS = 2**23  # in the kernels of all the variables, which the evidence holds at once


@dataclass(frozen=True)
class ProductCandidate:
    """It has no settings to search: the evidence tunes it on the rows that it is given."""

    key = "product"

    def cost(self, problem: Problem, budget: Budget) -> float:
        rows, variables = min(budget.rows, len(problem.series)), problem.series.u.shape[1]
        tuned, centres = (min(rows, most) for most in _limits(variables, budget))
        evidence = 2e4 + tuned**2 * (0.2 * variables + tuned / 200)
        solution = rows * centres * (centres + 25 * variables) / 10_000
        return problem.series.y.shape[1] * (evidence + solution)

    def fit(self, training: TrainingSet, budget: Budget) -> Grid | None:
        examples = Examples.of(training, PRESENT, budget.rows)
        return Grid.of(self._estimate(training.problem, examples, budget)) if examples else None

    def neighbours(self, problem: Problem, budget: Budget) -> tuple[()]:
        return ()

    def refits(self, training: TrainingSet, budget: Budget) -> Iterator[Estimate]:
        problem = training.problem
        examples = Examples.whole(training, PRESENT, "product")
        yield self._estimate(problem, examples, budget._replace(weights=2 * budget.weights))

    def _estimate(self, problem: Problem, examples: Examples, budget: Budget) -> Estimate:
        outputs, variables = problem.series.y.shape[1], problem.series.u.shape[1]
        start = ProductPrior.initial(variables, problem.settings.order or PRIOR_ORDER)
        limits = _limits(variables, budget)
        fits = [_fitted(start, examples, output, *limits) for output in range(outputs)]
        model = Narx(PRESENT, stacked(fits), no_bounds(outputs), variables)
        choice = Choice.of("lags", "product", fits[0].network, input_lags=(0,))
        complete = len(examples) <= limits[0]
        size = min(len(weights_of(model)), outputs * (len(examples) + variables + 1))  # as fitted
        return Estimate(model, choice, size, len(examples), self, complete)


def prior_box(x: Rows) -> AffineMap:
    """Map the rows to the middle of [-1, 1]. Near its ends the prior's variance would soar."""
    box = input_map_of(x, None)
    matrix = box.matrix / (PRIOR_WIDTH + 4 / len(x))
    return replace(box, matrix=matrix, limit=np.ones(len(matrix)))


def _limits(variables: int, budget: Budget) -> tuple[int, int]:
    """The most rows that tune the prior, and the most centres."""
    tuned = min(budget.weights, EVIDENCE_ROWS, isqrt(MOST_NUMBERS // variables))
    return tuned, min(budget.weights, MOST_CENTRES, MOST_NUMBERS // (PRIOR_ORDER * variables))


def _fitted(start: ProductPrior, data: Examples, output: int, tuned: int, centres: int) -> Bounded:
    box, sample = prior_box(data.x), positions(len(data), tuned)
    x = Lazy(len(data), lambda rows: box(data.x[rows]))
    matrix = np.zeros((1, len(box.limit)))
    values = data.residuals(Linear((matrix, np.zeros(1))))
    mean = np.average(values[sample][:, [output]], axis=0, weights=data.weights[sample] ** 2)
    y = Lazy(len(data), lambda rows: values[rows][:, [output]] - mean)
    rows = x[sample], y[sample][:, 0], data.weights[sample]
    prior, few = maximise_evidence(start, *rows), len(x) <= min(tuned, centres // 2)
    kernel = _skewed(start, prior, *rows, centres) if few and np.ptp(rows[1]) > 1e-9 else None
    kernel = kernel or posterior_mean(prior, x, y, data.weights, centres)
    gain = np.abs(kernel.weights[0]).max(axis=1) + 1e-100  # other solvers expect weights near 1
    kernel = replace(kernel, weights=(kernel.weights[0] / gain,))
    return Bounded(Linear((matrix, mean)), box, kernel, gain, np.full(1, FAR))


def _skewed(
    start: ProductPrior, plain: ProductPrior, x: Array, y: Array, weights: Array, centres: int
) -> ProductKernel | None:
    """If the evidence prefers a logarithm of y, fit a polynomial to many values of that model."""
    side = 1 if np.mean((y - y.mean()) ** 3) > 0 else -1
    floor = side * ((side * y).min() - np.ptp(y) / np.expm1(LOG_RANGE))
    prior, function = through_logarithm(start, x, y, weights, floor)
    if not prior.loss < plain.loss - LOG_EVIDENCE:
        return None
    x = np.vstack([x, _rows_like(x, centres - len(x))])
    values, ones, tuned = function(x), np.ones(len(x)), positions(len(x), DISTILLED_ROWS)
    own = maximise_evidence(replace(start, noise=1e-4), x[tuned], values[tuned, 0], ones[tuned], 30)
    kernel = posterior_mean(replace(own, noise=own.noise / 10), x, values, ones, centres)
    return replace(kernel, noise=prior.noise)  # for the error bars


def _rows_like(x: Array, count: int) -> Array:
    """Draw from a Gaussian copula of `x`. It is widened, since polynomials err most at the ends."""
    scores = ndtri((x.argsort(axis=0).argsort(axis=0) + 0.5) / len(x))
    correlations = scores.T @ scores / len(x)
    if np.abs(np.triu(correlations, 1)).max() < 4 / np.sqrt(len(x)):  # no more than chance
        correlations = np.eye(x.shape[1])
    draws = np.random.default_rng(0).multivariate_normal(0 * x[0], 2 * correlations, count)
    return np.column_stack([*map(np.quantile, x.T, ndtr(draws.T))])


def _suits(problem: Problem) -> bool:
    settings, series = problem.settings, problem.series
    small = series.y.shape[1] == 1 and series.u.shape[1] <= MOST_VARIABLES
    unasked = small and not settings.fixes_polynomial and settings.of_rows
    return settings.network == "product" or unasked


PRODUCT_PRIOR = Identifier("a product prior", _suits, lambda *_: [ProductCandidate()])
