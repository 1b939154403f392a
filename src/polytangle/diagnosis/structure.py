"""The entanglement of a fitted polynomial, as far as separate parts of the data agree on it."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from polytangle.base import Array, Indices
from polytangle.diagnosis.survey import EXACT, MOST_TERMS, Trial
from polytangle.entropy.laws import Classification, classify
from polytangle.entropy.marginals import Marginals
from polytangle.entropy.measure import Entanglement, entanglement
from polytangle.networks import chains
from polytangle.networks.convert import expand
from polytangle.networks.symmetric import Terms
from polytangle.solvers.selection import monomials, select_terms

AGREEMENT = 0.15  # the most that fits to two halves may differ from their mean, in its deviations


class Halves(NamedTuple):
    """Fits to the first and the second half of the rows, and how far they lie from their mean."""

    fits: list[Terms]
    on_data: float
    off_data: float  # with the variables independent, which is how entanglement sees them

    @classmethod
    def of(cls, trial: Trial, x: Array, y: Array, seed: int | None) -> "Halves":
        parts = zip(np.array_split(x, 2), np.array_split(y, 2), strict=True)
        fits = [select_terms(*part, trial.order, MOST_TERMS, trial.f) for part in parts]

        def distance(x: Array) -> float:
            a, b = (f(x) for f in fits)
            return float(((a - b).std(axis=0) / ((a + b).std(axis=0) + EXACT)).max())

        return cls(fits, distance(x), distance(np.random.default_rng(seed).permuted(x, axis=0)))

    @property
    def doubt(self) -> str | None:
        """Why the polynomial is undetermined, if it is."""
        if self.on_data > AGREEMENT:
            return (
                f"fits to the two halves of the data differ by {min(self.on_data, 1):.0%}, so "
                "either the system changes or the rows are too few"
            )
        if self.off_data > AGREEMENT:
            return (
                "fits to the two halves agree on the data but not away from them, because the "
                "variables move together and many polynomials fit equally well"
            )
        return None


def measure(
    trial: Trial, halves: Halves, x: Array, sites: Indices
) -> tuple[int, Entanglement | None, Classification]:
    """Return the most entangled output, its entanglement along `sites`, and its law."""
    cutoff = max(1.5 * halves.off_data, EXACT)

    def along(f: Terms, k: int, sites: Indices, cutoff: float = cutoff) -> Entanglement:
        own = f.weights[0][k] != 0
        f = monomials(f.exponents[own][:, sites], f.weights[0][[k]][:, own])
        return entanglement(f, data=x[:, sites], cutoff=cutoff)

    used = (trial.f.weights[0] != 0) @ trial.f.exponents > 0  # (outputs, variables)
    found = {k: along(trial.f, k, sites) for k in range(len(used)) if used[k].any()}
    k = max(found, key=lambda k: round(found[k].entropies.max(initial=0), 6))
    if used[k].sum() < 2:
        law = Classification("disentangled", "it depends on one variable")
        return k, found[k] if len(sites) > 1 else None, law
    live = sites[used[k, sites]]  # idle sites would pass for a rank that has levelled off
    law = _law(along(trial.f, k, live), trial.order)
    if law.law != "undetermined":
        others = [_law(along(f, k, sites[_uses(f, k)[sites]]), trial.order) for f in halves.fits]
        if any(other.law != law.law for other in others):
            law = _open(f"{law.reason}, but not in each half of the data")
        elif law.law != "disentangled":
            loose = np.clip(trial.errors[k] / 2, cutoff, 0.9)
            if along(trial.f, k, live, loose).is_product:
                law = _open("it differs from a product by less than the error of the fit")
    return k, found[k], law


def interactions(f: Terms, x: Array) -> Array:
    """Share out each output's variance among variables and pairs, and average over the outputs."""
    powers, values = chains.entries(amplitudes(f, x), EXACT)
    held, weights = powers[powers.any(axis=1)] > 0, values[powers.any(axis=1)] ** 2
    totals = weights.sum(axis=0)
    shares = (weights / np.where(totals > 0, totals, 1)).mean(axis=1)
    matrix = (held.T * shares) @ held
    np.fill_diagonal(matrix, (shares * (held.sum(axis=1) == 1)) @ held)
    return matrix


def amplitudes(f: Terms, x: Array) -> chains.Cores:
    """The MPS of `f` in the polynomials that are orthonormal under each column of `x`."""
    degree = int(f.exponents.max(initial=1))
    return expand(f, Marginals.of(x, degree).multiplication(degree))


def arranged(f: Terms, sites: Indices) -> Terms:
    return replace(f, exponents=f.exponents[:, sites])


def _uses(f: Terms, output: int) -> np.ndarray:
    return f.exponents[f.weights[0][output] != 0].any(axis=0)


def _law(result: Entanglement, order: int) -> Classification:
    """Classify, but refuse the profiles that a polynomial of low order only imitates."""
    found, size = classify(result), len(result.sites)
    if found.law == "volume" and order < size / 2:
        return _open(f"{found.reason}, but order {order} is too low for a volume law")
    crossing = 0 if result.interaction is None else result.interaction.max(initial=0)
    if found.law == "log" and (crossing < 1 / 4 or max(result.ranks) <= size / 4):
        return _open(f"{found.reason}, but so does that of a sum of local terms")
    return found


def _open(reason: str) -> Classification:
    return Classification("undetermined", reason)
