"""Size each network from the plain polynomial, and fit the smallest to see that it will do."""

from collections.abc import Callable
from dataclasses import replace
from math import comb
from typing import Any, NamedTuple

import numpy as np

from polytangle.base import Array, Indices
from polytangle.diagnosis.structure import amplitudes, arranged
from polytangle.entropy.measure import entanglement
from polytangle.estimators.forecaster import Forecaster
from polytangle.networks import chains
from polytangle.networks.canonical import truncate
from polytangle.networks.convert import SHAPES
from polytangle.networks.symmetric import Terms
from polytangle.solvers.selection import summed
from polytangle.spaces.bases import exponents
from polytangle.spaces.polynomial import Polynomial

MOST_TERMS = 6000  # that least squares is asked to fit
WORTH = 1.5  # how many times smaller a tensor network must be, since its fit is less sure


class Option(NamedTuple):
    name: str
    size: int
    settings: dict[str, Any]


class Attempt(NamedTuple):
    error: float
    settings: dict[str, Any]
    model: Forecaster


def options(f: Terms, x: Array, sites: Indices, error: float, lagged: bool) -> list[Option]:
    """List the networks that hold `f` to an RMS `error`, smallest first."""
    n, outputs = x.shape[1], len(f.weights[0])
    found = [
        Option("terms", outputs * comb(n + f.order, n), {"network": "terms", "order": f.order})
    ]
    fixed = np.column_stack([np.ones(len(x)), x])[:, : n + 1 if lagged else 1]
    base = np.linalg.lstsq(fixed, f(x))[0].T  # a lag model holds its linear part apart
    f = summed([(f.exponents, f.weights[0]), (exponents(n, 1)[: base.shape[1]], -base)])
    cores = amplitudes(arranged(f, sites), x[:, sites])
    tolerance = error * np.sqrt(outputs) / np.exp(chains.normalised(cores)[1])
    mps = chains.as_tree(cores)
    for name, shape in SHAPES.items():
        weights = mps.weights if name == "mps" else chains.regroup(cores, shape(n))
        tree = truncate(replace(mps, children=shape(n), weights=weights), tolerance)[0]
        found.append(_tensor(name, "dual", tree.sites.order, tree.bond_dim, tree.n_weights))
    if outputs == 1:
        polynomial = Polynomial.from_arrays(f.exponents, f.weights[0][0])
        ranks = entanglement(polynomial, "particle", cutoff=min(tolerance, 0.5)).ranks
        size = (n + 1) * int(np.dot([1, *ranks], [*ranks, 1]))
        found.append(_tensor("mps", "original", f.order, max(ranks), size))
    return sorted(found, key=lambda option: option.size)


def recommend(
    options: list[Option], target: float, fit: Callable[[dict[str, Any]], Attempt]
) -> Attempt:
    """Return the first fit that reaches `target`, or else the best.

    The two smallest tensor networks get a quick fit, and the better of them a longer one with a
    spare bond. Dense terms come last, unless they are about as small.
    """
    dense = [o for o in options if o.name == "terms" and o.size <= MOST_TERMS]
    limit = dense[0].size / WORTH if dense and dense[0].size > options[0].size * WORTH else 0
    small = [o for o in options if o.name != "terms" and (not dense or o.size <= limit)][:2]
    attempts: list[Attempt] = []

    def reaches(settings: dict[str, Any]) -> bool:
        attempts.append(fit(settings))
        return attempts[-1].error <= target

    done = any(reaches(option.settings | {"effort": "quick"}) for option in small)
    if small and not done:
        best = small[int(np.argmin([attempt.error for attempt in attempts]))].settings
        done = reaches(best | {"bond_dim": best["bond_dim"] + 1})
    if dense and not done:
        reaches(dense[0].settings)
    return min(attempts, key=lambda attempt: attempt.error)


def _tensor(network: str, representation: str, order: int, bond_dim: int, size: int) -> Option:
    settings = {"network": network, "representation": representation}
    name = f"{network}, {representation} sites"
    return Option(name, size, settings | {"order": order, "bond_dim": bond_dim})
