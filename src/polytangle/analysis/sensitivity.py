"""Sobol indices of a fitted regressor, in closed form from its cores."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.stats import norm, qmc, rankdata

from polytangle.analysis.distributions import Distribution, distributions_of, orthonormal_cores
from polytangle.analysis.networks import fitted_mps
from polytangle.base import Array, InputError, PolytangleWarning
from polytangle.constants import ROUNDING
from polytangle.data.series import Series
from polytangle.entropy import anova
from polytangle.models.fitted import Fitted
from polytangle.models.saved import SavedRegressor
from polytangle.models.settings import Settings
from polytangle.networks.convert import NoPolynomial, choose_output
from polytangle.networks.mapped import MappedTree
from polytangle.selection.rows import fit_rows

CORRELATED = 0.2  # a rank correlation that matters
FALSE_ALARMS = 1e-3  # the chance that some two independent columns are called correlated
STAND_IN_ROWS = 512  # of a model that is no polynomial, to which one is fitted


@dataclass(frozen=True, eq=False)
class Sobol:
    """Shares of an output's variance, with an entry for each of `names`. Errors are standard.

    Example:
        >>> x = np.random.default_rng(0).uniform(0, 1, (50, 2))
        >>> found = pt.sobol(pt.PolynomialRegressor(order=1).fit(x, x[:, 0]))
        >>> found.names, found.total.round(3)
        (('x0', 'x1'), array([1., 0.]))
    """

    output: str
    names: tuple[str, ...]
    mean: float
    variance: float
    first_order: Array  # of each feature alone
    total: Array  # of each with all its interactions
    pairwise: Array  # (features, features): of the interaction of each two; the diagonal is 0
    mean_error: float
    variance_error: float
    first_order_error: Array
    total_error: Array
    pairwise_error: Array

    def __str__(self) -> str:
        width = max(map(len, self.names))
        lines = [
            f"{self.output}: mean {self.mean:.4g} ± {self.mean_error:.2g}, "
            f"variance {self.variance:.4g} ± {self.variance_error:.2g}",
            f"{'':{width}}  {'first order':13}  total",
        ]
        for k in np.argsort(-self.total):
            first = f"{self.first_order[k]:.3f} ± {self.first_order_error[k]:.3f}"
            total = f"{self.total[k]:.3f} ± {self.total_error[k]:.3f}"
            lines.append(f"{self.names[k]:{width}}  {first}  {total}")
        clear = np.argwhere(np.triu(self.pairwise > np.maximum(self.pairwise_error, 0.001)))
        for i, j in sorted(clear.tolist(), key=lambda pair: -self.pairwise[*pair])[:10]:
            share = f"{self.pairwise[i, j]:.3f} ± {self.pairwise_error[i, j]:.3f}"
            lines.append(f"{self.names[i]} with {self.names[j]}: {share}")
        return "\n".join(lines)

    __repr__ = __str__


def sobol(
    regressor: object,
    marginals: Sequence[Distribution | None] | Mapping[str, Distribution] | None = None,
    *,
    output: int | None = None,
) -> Sobol:
    """Share out the variance of a regressor's output among its features, taken as independent.

    The indices are sums of squares of coefficients, in the polynomials that are orthonormal under
    each marginal. They cost O(features * order * bond^3), and the pairs O(features^2 * order *
    bond^2). A regressor that holds no polynomial has one fitted to its values first.

    Args:
        regressor: A fitted `PolynomialRegressor`.
        marginals: Frozen `scipy.stats` distributions, in a list or by name. A feature that has
            none is uniform on its training range.
        output: The number of the output, where there are several.

    Returns:
        The `mean` and `variance`, and the `first_order`, `total` and `pairwise` indices. Each has
        a standard error, such as `total_error`, from the regressor's held-out error. Print it.

    Example:
        >>> x = np.random.default_rng(0).uniform(0, 1, (400, 2))
        >>> pt.sobol(pt.PolynomialRegressor(order=1).fit(x, x @ [1, 2])).first_order.round(2)
        array([0.2, 0.8])
    """
    if not isinstance(saved := getattr(regressor, "regressor_", None), SavedRegressor):
        raise InputError(
            f"sobol takes a fitted PolynomialRegressor, not this {type(regressor).__name__}. "
            "Fit one, or load one with `load`."
        )
    fitted = saved.model.fitted
    chosen = choose_output(fitted.program, output).start
    distributions = distributions_of(fitted, marginals)
    _warn_of_correlation(saved)
    mps, error = _polynomial(fitted, chosen, distributions)
    cores, back = orthonormal_cores(mps, distributions), np.argsort(mps.site_order)
    totals, variance = anova.total_variances(cores)
    own, mean = anova.own_variances(cores)[back][:, back], anova.mean(cores)
    return _indices(saved, chosen, error, mean, variance, own, totals[back])


def _indices(
    saved: SavedRegressor,
    output: int,
    error: float,
    mean: float,
    variance: float,
    own: Array,
    totals: Array,
) -> Sobol:
    """Divide by the variance, and find the errors from the model's RMS `error` on new rows.

    An efficient estimate of the integral of g f has the variance error^2 |g|^2 / rows. For an index
    s, |g|^2 is 4 s (1 - s) / variance. Besides, what the model missed may belong to any index.
    """
    fitted = saved.model.fitted
    sampling, missed = error**2 / fitted.summary.windows, _missed(saved, output, error)
    whole = max(variance, (ROUNDING * fitted.model.y_scaling.deviation[output]) ** 2)
    first, total = own.diagonal() / whole, totals / whole
    pairs = own / whole - np.diag(first)

    def error_of(s: Array) -> Array:
        return np.hypot(2 * np.sqrt(np.abs(s - s**2) * sampling / whole), missed / whole).clip(0, 1)

    names = fitted.summary.outputs[output], fitted.summary.inputs
    moments = float(np.sqrt(sampling)), float(np.hypot(2 * np.sqrt(variance * sampling), missed))
    errors = error_of(first), error_of(total), error_of(pairs) * (1 - np.eye(len(first)))
    return Sobol(*names, mean, float(variance), first, total, pairs, *moments, *errors)


def _missed(saved: SavedRegressor, output: int, error: float) -> float:
    """The mean square of the held-out error, less the noise of the measurements."""
    scaling = saved.model.fitted.model.y_scaling
    noise = np.concatenate([own.kernel.noise * own.scale**2 for own in saved.posteriors])
    rest = error**2 - noise[output] * scaling.deviation[output] ** 2
    return max(rest, error**2 / saved.model.fitted.summary.windows)


def _warn_of_correlation(saved: SavedRegressor) -> None:
    rows, names = saved.posteriors[0].kernel.centres, saved.model.fitted.summary.inputs
    ranks = rankdata(rows, axis=0) - (len(rows) + 1) / 2
    ranks /= np.maximum(np.linalg.norm(ranks, axis=0), 1e-100)
    correlations = np.triu(ranks.T @ ranks, 1)
    i, j = np.unravel_index(np.abs(correlations).argmax(), correlations.shape)
    by_chance = np.tanh(norm.isf(FALSE_ALARMS / correlations.size) / max(len(rows) - 3, 1) ** 0.5)
    if abs(correlations[i, j]) > max(CORRELATED, by_chance):
        warnings.warn(
            f"{names[i]} and {names[j]} are correlated in the training rows "
            f"({correlations[i, j]:.2f}). Sobol indices vary them independently, so these rest on "
            "the model's values where it saw no data.",
            PolytangleWarning,
            stacklevel=3,
        )


def _polynomial(
    fitted: Fitted, output: int, distributions: list[Distribution]
) -> tuple[MappedTree, float]:
    """Return an output's MPS, and its RMS error on new rows."""
    _, ratio = fitted.summary.compressed or (0, 1.0)
    error = fitted.summary.free_run[0, output] * max(ratio, 1)
    try:
        return fitted_mps(fitted, output), error
    except NoPolynomial:
        points = qmc.Halton(len(distributions), seed=0).random(STAND_IN_ROWS)
        x = np.column_stack([own.ppf(q) for own, q in zip(distributions, points.T, strict=True)])
        rows = Series.of(fitted.program(x)[:, [output]], x)
        settings = Settings("lags", "product", lags=(), input_lags=0, warmup=0, effort="quick")
        names = ("y",), fitted.summary.inputs
        stand_in, _ = fit_rows(settings.checked(), rows, np.ones(len(x)), names)
        return fitted_mps(stand_in, 0), np.hypot(error, stand_in.summary.free_run[0, 0])
