"""The entanglement of a polynomial, a network or a fitted model (eq 16-25, 64-66)."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import norm, svdvals
from scipy.special import entr, logsumexp

from polytangle.base import Array, InputError, real_number, require_memory
from polytangle.entropy import modes, particles
from polytangle.entropy.states import Model, State, state_of
from polytangle.networks.canonical import ROUNDING, schmidt_values
from polytangle.networks.chains import Cores, as_tree, normalised
from polytangle.networks.convert import choose_output, narrow_cores
from polytangle.networks.network import Network
from polytangle.spaces.polynomial import Polynomial

Subset = Sequence[int | str]


@dataclass(frozen=True, eq=False)
class Entanglement:
    """One result per cut. Cut k has `sites[: k + 1]` on its left; a `subset` makes a single cut.

    Example:
        >>> found = pt.entanglement(pt.Polynomial.from_terms({(1, 0): 1, (0, 1): 1}))
        >>> found.ranks, found.entropies.round(3)
        ([2], array([0.693]))
    """

    spectra: list[Array] = field(repr=False)  # Schmidt values, largest first; squares sum to 1
    sites: tuple[str, ...]
    partition: str
    inner_product: str
    center: bool
    log_norm: float
    is_product: bool  # across every cut here, up to a constant term where the sites are variables
    interaction: Array | None = field(default=None, repr=False)  # shares of the variance
    subset: tuple[str, ...] | None = None

    @property
    def ranks(self) -> list[int]:
        return [len(values) for values in self.spectra]

    @property
    def entropies(self) -> Array:
        """The von Neumann entropies -sum p log p of the weights p = values^2 (eq 22), in nats."""
        return np.array([entr(values**2).sum() for values in self.spectra])

    @property
    def norm2(self) -> float:
        """The squared norm before normalising. On a long chain only `log_norm` may fit a float."""
        with np.errstate(over="ignore"):
            return float(np.exp(2 * self.log_norm))

    def renyi(self, alpha: float) -> Array:
        """Find the Rényi entropies, log(sum p^alpha) / (1 - alpha).

        Args:
            alpha: The order. 0 gives log rank, 1 gives `entropies`, and infinity -log max p.

        Returns:
            An entropy for each cut, in nats.

        Example:
            >>> found = pt.entanglement(pt.Polynomial.from_terms({(1, 0): 1, (0, 1): 1}))
            >>> found.renyi(2).round(3)
            array([0.693])
        """
        if not isinstance(alpha, Real) or not alpha >= 0:
            raise InputError(f"alpha={alpha!r} gives no entropy. Use a number from 0 up.")
        if alpha == 1:
            return self.entropies
        logs = [2 * np.log(values) for values in self.spectra]
        if alpha == np.inf:
            return np.array([-log[0] for log in logs])
        return np.array([logsumexp(alpha * log) / (1 - alpha) for log in logs])


def entanglement(
    f: Polynomial | Network | Model,
    partition: str = "mode",
    inner_product: str | None = None,
    center: bool | None = None,
    *,
    subset: Subset | None = None,
    data: ArrayLike | None = None,
    output: int | None = None,
    cutoff: float = 1e-10,
) -> Entanglement:
    """Return the Schmidt spectra, ranks and entropies of `f` at every cut.

    A fitted model is measured as the polynomial from its standardised variables to the next value,
    linear part included and clamps ignored. Its sites run in the order that the fit gave them.
    A dual MPS costs O(sites * order * bond^3).

    Args:
        f: A `Polynomial`, a network, or a fitted model that is a polynomial of its lags.
        partition: "mode" cuts between the variables; "particle" between the copies of [1, x].
        inner_product: "data" (the default for a fitted model, or with `data`), "legendre" (the
            default otherwise), "hermite", "monomial", "bargmann", "fock" (the only one for
            particles) or "monomial_site0". A suffix "_centred" sets `center`.
        center: Measure f minus its mean. The default for a fitted model, or with `data`.
        subset: Cut these sites, by name or position, from all the others instead.
        data: (rows, variables) samples, whose marginals give the "data" inner product.
        output: Which output to measure, where there are several.
        cutoff: Schmidt values below this share of the largest count as zero.

    Returns:
        The `spectra`, `ranks` and `entropies` (in nats), with an entry for each cut.

    Example:
        >>> result = pt.entanglement(pt.Polynomial.from_terms({(1, 0): 1, (0, 1): 1}))
        >>> result.ranks, result.entropies.round(4)  # x1 + x2 has ln 2
        ([2], array([0.6931]))
    """
    cutoff = real_number("cutoff", cutoff, below=1)
    state = state_of(f, partition, inner_product, center, data, output)
    result = (_of_modes if partition == "mode" else _of_particles)(state, subset, cutoff)
    state.warn_of_extrapolation(result.log_norm)
    return result


def density_matrix(
    f: Polynomial | Network | Model,
    subset: Subset,
    partition: str = "mode",
    inner_product: str | None = None,
    center: bool | None = None,
    *,
    data: ArrayLike | None = None,
    output: int | None = None,
) -> Array:
    """Return the reduced density matrix of the sites in `subset` (eq 21, 66). Its trace is 1.

    Args:
        f: A `Polynomial`, a network or a fitted model.
        subset: The sites to keep, by name or position. The others are traced out.
        partition: As in `entanglement`.
        inner_product: As in `entanglement`.
        center: As in `entanglement`.
        data: As in `entanglement`.
        output: As in `entanglement`.

    Returns:
        A symmetric matrix whose rows run over products of local states, the last site fastest. A
        mode's states are its orthonormal polynomials by degree, and a particle's are [1, x].

    Example:
        >>> f = pt.Polynomial.from_terms({(1, 0): 1, (0, 1): 1})
        >>> pt.density_matrix(f, ["x1"]).diagonal().round(9)
        array([0.5, 0.5])
    """
    state = state_of(f, partition, inner_product, center, data, output)
    if partition == "mode":
        matrix = modes.amplitudes(_unit(state)[0], _positions(subset, _modes(state)))
    else:
        terms = _terms(state)
        matrix = particles.amplitudes(terms, len(_positions(subset, _copies(terms.order))))
    require_memory(len(matrix) ** 2, "This density matrix", "Choose fewer sites.")
    matrix = matrix / norm(matrix.ravel())
    return matrix @ matrix.T


def _of_modes(state: State, subset: Subset | None, cutoff: float) -> Entanglement:
    sites, names = _modes(state), None
    unit, log_norm, noise = _unit(state)
    if subset is not None:
        chosen = _positions(subset, sites)
        unit, names = modes.two_sites(unit, chosen), tuple(sites[k] for k in chosen)
    cutoff = max(cutoff, noise)
    result = _result(state, schmidt_values(as_tree(unit)), sites, log_norm, cutoff, names)
    if not state.is_chain:
        return result
    varying, left = modes.centred(unit)
    if left <= 10 * noise:  # a constant
        return replace(result, interaction=np.zeros(len(result.spectra)))
    shares = modes.interaction(varying)
    product = modes.is_product(varying, shares, max(cutoff, 5 * noise / left))
    return replace(result, interaction=shares, is_product=result.is_product or product)


def _of_particles(state: State, subset: Subset | None, cutoff: float) -> Entanglement:
    if cores := narrow_cores(state.f, choose_output(state.f, state.output)):
        order, spectra = len(cores), particles.spectra_of_cores(cores, state.center)
        _require_state(state, spectra[0][0] > 0)
    else:
        order, spectra = (f := _terms(state)).order, None
    sites = _copies(order)
    names = None if subset is None else tuple(sites[k] for k in _positions(subset, sites))
    sizes = [min(p, order - p) for p in ([len(names)] if names else range(1, order))]
    if spectra is None:
        cuts = islice(particles.catalecticants(f), max(sizes, default=0) + 1)
        spectra = [svdvals(matrix) for _, matrix in cuts]
    log_norm, cutoff = float(np.log(spectra[0][0])), max(cutoff, ROUNDING)
    return _result(state, [spectra[p] for p in sizes], sites, log_norm, cutoff, names)


def _result(
    state: State,
    spectra: list[Array],
    sites: tuple[str, ...],
    log_norm: float,
    cutoff: float,
    subset: tuple[str, ...] | None,
) -> Entanglement:
    kept = [values[values > cutoff * values[0]] for values in spectra]
    kept = [values / norm(values) for values in kept]
    product = all(len(values) == 1 for values in kept)
    choices = state.partition, state.inner_product, state.center
    return Entanglement(kept, sites, *choices, log_norm, product, subset=subset)


def _modes(state: State) -> tuple[str, ...]:
    return state.variables if state.is_chain else ("1", *state.variables)


def _unit(state: State) -> tuple[Cores, float, float]:
    """Return the normalised amplitudes, the log of their norm, and their relative rounding."""
    unit, log_norm = normalised(state.cores())
    unit, left = modes.centred(unit) if state.center and state.is_chain else (unit, 1.0)
    _require_state(state, log_norm > -np.inf and left > 10 * ROUNDING)
    return unit, log_norm + float(np.log(left)), ROUNDING / left


def _terms(state: State) -> Polynomial:
    f = state.polynomial()
    _require_state(state, len(f.coefficients) > 0)
    return f


def _copies(order: int) -> tuple[str, ...]:
    return tuple(f"s{k + 1}" for k in range(order))


def _require_state(state: State, exists: bool) -> None:
    if not exists:
        raise InputError(
            f"The polynomial is {'constant' if state.center else 'zero'} in the "
            f"{state.inner_product} inner product, so it has no entanglement to measure."
        )


def _positions(subset: Subset, sites: tuple[str, ...]) -> list[int]:
    lookup: dict[int | str, int] = {key: k for k, name in enumerate(sites) for key in (k, name)}
    listed = subset if isinstance(subset, Iterable) else [None]
    chosen = [lookup.get(site, -1) if isinstance(site, Hashable) else -1 for site in listed]
    if -1 in chosen or not 0 < len(set(chosen)) == len(chosen) < len(sites):
        raise InputError(
            f"subset={subset!r} does not split the sites in two. List some but not all of "
            f"{', '.join(sites)}, each once, by name or by position from 0."
        )
    return chosen
