"""Size each network from the plain polynomial, and fit the smallest to see that it will do."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from math import comb
from typing import NamedTuple, Self, cast

import numpy as np

from polytangle.base import Array, Indices
from polytangle.diagnosis.lag_search import SparseFit, rms
from polytangle.diagnosis.result import Arguments
from polytangle.diagnosis.structure import amplitudes
from polytangle.entropy.measure import entanglement
from polytangle.estimators.forecaster import Forecaster
from polytangle.networks import chains
from polytangle.networks.canonical import truncate
from polytangle.networks.convert import SHAPES, shaped
from polytangle.solvers.selection import summed
from polytangle.spaces.bases import exponents
from polytangle.spaces.polynomial import Polynomial

MAX_TERMS = 6000  # that least squares is asked to fit
MAX_OUTPUTS = 4  # of a tensor network: the cost of a sweep grows with their number
MIN_SAVING = 1.5  # how many times smaller a tensor network must be, since its fit is less sure


class Option(NamedTuple):
    name: str
    size: int
    settings: Arguments


class Attempt(NamedTuple):
    error: float
    settings: Arguments
    model: Forecaster

    @classmethod
    def of(cls, settings: Arguments, model: Forecaster, x: Array, y: Array, unit: Array) -> Self:
        """Judge on rows that the model has seen, and so scale the error up as Akaike's FPE does.

        A tensor network can overfit by more than that, which its own held-out runs then show.
        """
        summary = model.summary_
        load = min(summary.n_weights / summary.windows / y.shape[1], 0.9)
        error = rms(rms(model.plain_polynomial()[0](x) - y)) * np.sqrt((1 + load) / (1 - load))
        held = rms((summary.one_step if model.warmup_ else summary.free_run)[0] / unit)
        overfitted = "bond_dim" in settings and held > 1.3 * error
        return cls(float(held if overfitted else error), settings, model)


Fit = Callable[[Arguments], Attempt]


def options(trial: SparseFit, x: Array, sites: Indices, error: float, rows: int) -> list[Option]:
    """List the networks that hold a nonlinear polynomial to an RMS `error`, smallest first."""
    f, n, outputs = trial.f, x.shape[1], len(trial.errors)
    if trial.order == 1:
        return []
    affordable = (p for p in range(f.order + 1) if comb(n + p, n) <= min(MAX_TERMS, rows / 2))
    order = max([2, *affordable])
    name = "terms" if order == f.order else f"terms, only to order {order}"
    found = [Option(name, outputs * comb(n + order, n), {"network": "terms", "order": order})]
    if outputs > MAX_OUTPUTS:
        return found
    fixed = np.column_stack([np.ones(len(x)), x])[:, : n + 1 if trial.window.length else 1]
    base = np.linalg.lstsq(fixed, f(x))[0].T  # a lag model holds its linear part apart
    f = summed([(f.exponents, f.weights[0]), (exponents(n, 1)[: base.shape[1]], -base)])
    cores = amplitudes(replace(f, exponents=f.exponents[:, sites]), x[:, sites])
    tolerance = error * np.sqrt(outputs) / np.exp(chains.normalised(cores)[1])
    for name in SHAPES:
        tree = truncate(shaped(cores, name), tolerance)[0]
        found.append(_tensor(name, "dual", tree.sites.order, tree.bond_dim, tree.n_weights))
    if outputs == 1:
        polynomial = Polynomial.from_arrays(f.exponents, f.weights[0][0])
        ranks = entanglement(polynomial, "particle", cutoff=min(tolerance, 0.5)).ranks
        size = (n + 1) * int(np.dot([1, *ranks], [*ranks, 1]))
        found.append(_tensor("mps", "original", f.order, max(ranks), size))
    return sorted(found, key=lambda option: option.size)


def recommend(options: list[Option], target: float, rows: int, fit: Fit) -> Attempt:
    """Return the first fit that reaches `target`, or else the best.

    Dense terms come first if they are about as small, and last otherwise. The two smallest tensor
    networks get a quick fit and, if one of them then leads, a longer one with a spare bond.
    """
    if not options:
        return fit({"order": 1})
    [terms] = (option for option in options if option.settings["network"] == "terms")
    tensors = [option for option in options if option != terms][:2]
    attempts: list[Attempt] = []

    def plans() -> Iterator[Arguments]:
        if first := terms.size <= MIN_SAVING * options[0].size + 10:
            yield terms.settings
            if terms.name == "terms":  # no network can hold more of the polynomial
                return
        yield from (option.settings | {"effort": "quick"} for option in tensors)
        best = min(attempts, key=lambda attempt: attempt.error).settings
        if "bond_dim" in best and tensors[0].size <= rows / 2:
            form = {name: best[name] for name in tensors[0].settings}
            yield form | {"bond_dim": cast(int, best["bond_dim"]) + 1}
        if not first:
            yield terms.settings

    for plan in plans():
        attempts.append(fit(plan))
        if attempts[-1].error <= target:
            break
    return min(attempts, key=lambda attempt: attempt.error)


def or_dual_mps(best: Attempt, outputs: int, n_sites: int, fit: Fit) -> Attempt:
    """Many weak terms look like noise to a sparse fit, but a dual MPS may find them."""
    if n_sites < 6 or outputs > MAX_OUTPUTS or best.settings.get("representation") == "dual":
        return best
    attempt = fit(_tensor("mps", "dual", 2, 4, 0).settings | {"effort": "quick"})
    return attempt if attempt.error < 0.8 * best.error else best


def _tensor(network: str, representation: str, order: int, bond_dim: int, size: int) -> Option:
    settings: Arguments = {"network": network, "representation": representation}
    name = f"{network}, {representation} sites"
    return Option(name, size, settings | {"order": order, "bond_dim": bond_dim})
