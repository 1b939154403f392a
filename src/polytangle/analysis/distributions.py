"""The distribution of each feature, and a network's cores in its orthonormal polynomials."""

from collections.abc import Mapping
from typing import Protocol, runtime_checkable

import numpy as np
from scipy.stats import uniform

from polytangle.base import Array, InputError
from polytangle.entropy.marginals import Marginals
from polytangle.models.fitted import Fitted
from polytangle.networks.chains import Cores
from polytangle.networks.mapped import MappedTree
from polytangle.spaces.bases import basis_change

NODES = 512  # of the Gauss rule in probability that stands for a marginal
REACH = 1.25  # times the training range; further out a polynomial of high degree says nothing
MOST_BEYOND = 0.1  # the share of a marginal that may lie past that


@runtime_checkable
class Distribution(Protocol):
    def ppf(self, q: Array) -> Array: ...


def distributions_of(fitted: Fitted, marginals: object) -> list[Distribution]:
    """Check those that the caller gave, and make the others uniform on the training range."""
    names = fitted.summary.inputs
    if isinstance(marginals, Mapping) and marginals.keys() <= {*names}:
        marginals = [marginals.get(name) for name in names]
    given = [None] * len(names) if marginals is None else marginals
    if not isinstance(given, list | tuple) or len(given) != len(names):
        raise InputError(
            f"marginals={marginals!r:.80} does not match the features {[*names]}. Give a list with "
            "a distribution for each, or a dictionary by name."
        )
    ranges = fitted.support.range[:, -len(names) :].T
    return [
        _checked(name, own, *ends) for name, own, ends in zip(names, given, ranges, strict=True)
    ]


def _checked(name: str, given: object, low: float, high: float) -> Distribution:
    if given is None:
        return uniform(low, max(high - low, 1e-300))
    frozen = isinstance(given, Distribution) and not callable(given)
    values = np.ravel(given.ppf(np.arange(0.005, 1, 0.01))) if frozen else np.empty(0)  # type: ignore[attr-defined]
    if len(values) != 100 or not np.isfinite(values).all():
        raise InputError(
            f"The marginal of {name} is {given!r:.60}. Give a frozen distribution of one "
            "variable, such as scipy.stats.norm(0, 1)."
        )
    beyond = np.mean(np.abs(2 * values - low - high) > REACH * (high - low))
    if beyond > MOST_BEYOND:
        raise InputError(
            f"{beyond:.0%} of the marginal of {name} lies well outside its training range, "
            f"{low:.4g} to {high:.4g}. Fit rows that cover it, or give a narrower one."
        )
    return given  # type: ignore[return-value]


def orthonormal_cores(mps: MappedTree, distributions: list[Distribution]) -> Cores:
    """Change each site's basis to the polynomials that are orthonormal under its marginal."""
    nodes, weights = np.polynomial.legendre.leggauss(NODES)
    x = np.column_stack([own.ppf((1 + nodes) / 2) for own in distributions])
    order = mps.sites.order
    marginals = Marginals.of(mps.input_map(x).clip(-REACH, REACH), order, weights)
    changes = basis_change("legendre", marginals.multiplication(order))
    return [change @ core for change, core in zip(changes, mps.cores, strict=True)]
