"""The entanglement of a fitted polynomial, as far as separate parts of the data agree on it."""

from typing import NamedTuple

import numpy as np

from polytangle.base import Array, Indices
from polytangle.diagnosis.lag_search import EXACT, SparseFit, most_terms
from polytangle.entropy.laws import Classification, classify, undetermined
from polytangle.entropy.marginals import Marginals
from polytangle.entropy.measure import Entanglement, entanglement
from polytangle.networks import chains
from polytangle.networks.convert import expand
from polytangle.networks.symmetric import Terms
from polytangle.solvers.selection import monomials, select_terms

AGREEMENT = 0.15  # the most that fits to two halves may differ from their mean, in its deviations


class SplitHalves(NamedTuple):
    """Fits to the first and the second half of the rows, and how far they lie from their mean."""

    fits: list[Terms]
    on_data: float
    off_data: float  # with the variables independent, which is how entanglement sees them

    @classmethod
    def of(cls, trial: SparseFit, x: Array, y: Array, seed: int | None) -> "SplitHalves":
        parts = zip(np.array_split(x, 2), np.array_split(y, 2), strict=True)
        fits = [select_terms(*part, trial.order, most_terms(y.shape[1]), trial.f) for part in parts]

        def distance(x: Array) -> float:
            a, b = (f(x) for f in fits)
            return float(((a - b).std(axis=0) / ((a + b).std(axis=0) + EXACT)).max())

        return cls(fits, distance(x), distance(np.random.default_rng(seed).permuted(x, axis=0)))


class Findings(NamedTuple):
    kind: str
    law: Classification
    output: int = 0
    entanglement: Entanglement | None = None
    interactions: Array | None = None


def examine(
    trial: SparseFit, halves: SplitHalves, x: Array, sites: Indices, outperformed: bool
) -> Findings:
    """Measure the least additive output along `sites`, unless there is a reason to doubt it."""
    f, kind = trial.f, ("noise", "linear", "nonlinear")[min(trial.f.order, 2)]
    if outperformed:
        reason = "a network fits far better than any sparse polynomial"
        return Findings("undetermined", undetermined(reason))
    if halves.on_data > AGREEMENT:
        reason = (
            f"fits to the two halves of the data differ by {min(halves.on_data, 1):.0%}, so "
            "either the system changes or the rows are too few"
        )
        return Findings("undetermined", undetermined(reason))
    if halves.off_data > AGREEMENT:
        reason = (
            "fits to the two halves agree on the data but not away from them, because the "
            "variables move together and many polynomials fit equally well"
        )
        return Findings(kind, undetermined(reason))
    if kind == "noise":
        return Findings(kind, undetermined("there is no polynomial to measure"))
    cutoff = max(1.5 * halves.off_data, EXACT)
    each = {k: _output(f, k, sites) for k in range(len(trial.errors)) if _uses(f, k).any()}
    shares = {k: _shares(g, x[:, sites]) for k, g in each.items()}
    k = max(each, key=lambda k: (-round(shares[k].trace(), 6), _uses(f, k).sum()))
    law, *others = (_law(fit, k, x, sites, cutoff) for fit in (f, *halves.fits))
    if law.law != "undetermined" and any(other.law != law.law for other in others):
        law = undetermined(f"{law.reason}, but not in each half of the data")
    elif law.law in ("area", "log", "volume"):
        loose = _law(f, k, x, sites, np.clip(trial.errors[k] / 2, cutoff, 0.9))
        if loose.law == "disentangled":
            law = undetermined("it may be a product, within its error")
    found = entanglement(each[k], data=x[:, sites], cutoff=cutoff) if len(sites) > 1 else None
    return Findings(kind, law, k, found, np.mean([*shares.values()], axis=0))


def _shares(f: Terms, x: Array) -> Array:
    """Share out the variance of one output among the variables and their pairs."""
    powers, values = chains.entries(amplitudes(f, x), EXACT)
    held = powers > 0
    weights = values[:, 0] ** 2 * held.any(axis=1)
    matrix = (held.T * weights) @ held
    np.fill_diagonal(matrix, np.where(held.sum(axis=1) == 1, weights, 0) @ held)
    return matrix / weights.sum()


def amplitudes(f: Terms, x: Array) -> chains.Cores:
    """The MPS of `f` in the polynomials that are orthonormal under each column of `x`."""
    degree = int(f.exponents.max(initial=1))
    return expand(f, Marginals.of(x, degree).multiplication(degree))


def _output(f: Terms, output: int, sites: Indices) -> Terms:
    own = f.weights[0][output] != 0
    return monomials(f.exponents[own][:, sites], f.weights[0][output, own][None])


def _uses(f: Terms, output: int) -> np.ndarray:
    return f.exponents[f.weights[0][output] != 0].any(axis=0)


def _law(f: Terms, output: int, x: Array, sites: Indices, cutoff: float) -> Classification:
    """Classify, but refuse the profiles that a polynomial of low order only imitates."""
    live = sites[_uses(f, output)[sites]]  # idle sites would pass for a rank that has levelled off
    if len(live) < 2:
        return Classification("disentangled", "it depends on one variable")
    result = entanglement(_output(f, output, live), data=x[:, live], cutoff=cutoff)
    found, size, order = classify(result), len(live), f.order
    if found.law == "undetermined" and size < len(sites):
        return undetermined(f"it depends on {size} of the sites, and {found.reason}")
    if found.law == "volume" and order < size / 2:
        return undetermined(f"{found.reason}, but order {order} is too low for a volume law")
    crossing = 0 if result.interaction is None else result.interaction.max(initial=0)
    if found.law == "log" and (crossing < 1 / 4 or max(result.ranks) <= size / 4):
        return undetermined(f"{found.reason}, but so does that of a sum of local terms")
    return found
