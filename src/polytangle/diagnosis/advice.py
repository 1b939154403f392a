"""Size each network from the plain polynomial, and fit the smallest to see that it will do."""

from collections.abc import Callable
from dataclasses import replace
from math import comb
from typing import Any, NamedTuple, cast

import numpy as np

from polytangle.base import Array, Indices
from polytangle.diagnosis.structure import amplitudes
from polytangle.diagnosis.survey import Trial
from polytangle.entropy.measure import entanglement
from polytangle.estimators.forecaster import Forecaster
from polytangle.networks import chains
from polytangle.networks.bounded import Bounded
from polytangle.networks.canonical import truncate
from polytangle.networks.convert import SHAPES
from polytangle.solvers.selection import summed
from polytangle.spaces.bases import exponents
from polytangle.spaces.polynomial import Polynomial

MOST_TERMS = 6000  # that least squares is asked to fit
MOST_OUTPUTS = 4  # of a tensor network: the cost of a sweep grows with their number
WORTH = 1.5  # how many times smaller a tensor network must be, since its fit is less sure


class Option(NamedTuple):
    name: str
    size: int
    settings: dict[str, Any]


class Attempt(NamedTuple):
    error: float
    settings: dict[str, Any]
    model: Forecaster

    @classmethod
    def of(cls, settings: dict[str, Any], model: Forecaster, x: Array, y: Array) -> "Attempt":
        """The model has seen these rows, so scale its error up as Akaike's FPE does."""
        load = min(model.summary_.n_weights / model.summary_.windows / y.shape[1], 0.9)
        squares = np.mean((model.plain_polynomial()[0](x) - y) ** 2)
        return cls(float(np.sqrt(squares * (1 + load) / (1 - load))), settings, model)

    def site_order(self, expected: Indices) -> Indices:
        """A fit that kept some rows out can, rarely, order its sites otherwise."""
        if self.settings.get("representation") != "dual":
            return expected
        matrix = cast(Bounded, self.model.plain_polynomial()[0]).frame.matrix
        return np.abs(matrix).argmax(axis=0) if matrix.ndim == 2 else np.arange(len(matrix))


Fit = Callable[[dict[str, Any]], Attempt]


def options(trial: Trial, x: Array, sites: Indices, error: float, rows: int) -> list[Option]:
    """List the networks that hold a nonlinear polynomial to an RMS `error`, smallest first."""
    f, n, outputs = trial.f, x.shape[1], len(trial.errors)
    if trial.order == 1:
        return []
    affordable = (p for p in range(f.order + 1) if comb(n + p, n) <= min(MOST_TERMS, rows / 2))
    order = max([2, *affordable])
    name = "terms" if order == f.order else f"terms, only to order {order}"
    found = [Option(name, outputs * comb(n + order, n), {"network": "terms", "order": order})]
    if outputs > MOST_OUTPUTS:
        return found
    fixed = np.column_stack([np.ones(len(x)), x])[:, : n + 1 if trial.window.length else 1]
    base = np.linalg.lstsq(fixed, f(x))[0].T  # a lag model holds its linear part apart
    f = summed([(f.exponents, f.weights[0]), (exponents(n, 1)[: base.shape[1]], -base)])
    cores = amplitudes(replace(f, exponents=f.exponents[:, sites]), x[:, sites])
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


def recommend(options: list[Option], target: float, rows: int, fit: Fit) -> Attempt:
    """Return the first fit that reaches `target`, or else the best.

    The two smallest tensor networks get a quick fit, and the better of them a longer one with a
    spare bond. Dense terms come last, unless they are about as small.
    """
    if not options:
        return fit({"order": 1})
    [terms] = (option for option in options if option.settings["network"] == "terms")
    limit = (terms.size - 10) / WORTH if terms.name == "terms" else np.inf
    small = [option for option in options if option != terms and option.size < limit][:2]
    attempts: list[Attempt] = []

    def reaches(settings: dict[str, Any]) -> bool:
        attempts.append(fit(settings))
        return attempts[-1].error <= target

    done = any(reaches(option.settings | {"effort": "quick"}) for option in small)
    if small and not done and small[0].size <= rows / 2:
        best = small[int(np.argmin([attempt.error for attempt in attempts]))].settings
        done = reaches(best | {"bond_dim": best["bond_dim"] + 1})
    if not done:
        reaches(terms.settings)
    return min(attempts, key=lambda attempt: attempt.error)


def probed(best: Attempt, outputs: int, n_sites: int, fit: Fit) -> Attempt:
    """Many weak terms look like noise to a sparse fit, but a dual MPS may find them."""
    if n_sites < 6 or outputs > MOST_OUTPUTS or best.settings.get("representation") == "dual":
        return best
    probe = fit(_tensor("mps", "dual", 2, 4, 0).settings | {"effort": "quick"})
    return probe if probe.error < 0.8 * best.error else best


def _tensor(network: str, representation: str, order: int, bond_dim: int, size: int) -> Option:
    settings = {"network": network, "representation": representation}
    name = f"{network}, {representation} sites"
    return Option(name, size, settings | {"order": order, "bond_dim": bond_dim})
