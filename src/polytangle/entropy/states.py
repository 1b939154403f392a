"""From a polynomial and an inner product to a quantum state (eq 10-13, 56-59)."""

import warnings
from dataclasses import dataclass, replace
from typing import Protocol, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike

from polytangle.base import Array, InputError, PolytangleWarning, one_of, real_array
from polytangle.entropy.marginals import Marginals
from polytangle.networks.bounded import Bounded, Stack
from polytangle.networks.chains import Cores
from polytangle.networks.convert import choose_output, degree, expand, in_site_order, to_polynomial
from polytangle.networks.mapped import MappedTree
from polytangle.networks.network import Network
from polytangle.spaces.bases import multiplication
from polytangle.spaces.dimensions import multinomial
from polytangle.spaces.polynomial import Polynomial

WITH_SITE_0 = ("fock", "monomial_site0")
INNER_PRODUCTS = {
    "mode": ("legendre", "hermite", "data", "monomial", "bargmann", *WITH_SITE_0),
    "particle": ("fock",),
}


class Extrapolation(PolytangleWarning):
    """The entanglement is that of the polynomial where there were no data."""


@runtime_checkable
class Model(Protocol):
    def plain_polynomial(self) -> tuple[Network, Marginals, tuple[str, ...]]:
        """Return the polynomial, and the marginals and names of its variables."""


@dataclass(frozen=True, eq=False)
class State:
    """A polynomial with every choice made that its entanglement depends on."""

    f: Polynomial | Network
    output: int | None
    partition: str
    inner_product: str
    center: bool
    marginals: Marginals | None
    variables: tuple[str, ...]

    @property
    def is_chain(self) -> bool:
        """Whether the sites are the variables alone, each with the constant as its first state."""
        return self.inner_product not in WITH_SITE_0

    def polynomial(self) -> Polynomial:
        """The terms, for the inner products that have site 0. Centring drops the constant term."""
        f = to_polynomial(self.f, self.output)
        kept = f.exponents.any(axis=1) | (not self.center)
        return Polynomial(f.exponents[kept], f.coefficients[kept], f.order)

    def cores(self) -> Cores:
        """The MPS of the amplitudes over the modes. A chain is not yet centred."""
        f, name, output = self.f, self.inner_product, self.output
        if not self.is_chain:
            f = self.polynomial()
            weights = np.sqrt(multinomial(f.occupations)) if name == "fock" else 1
            f = replace(f, exponents=f.occupations, coefficients=f.coefficients / weights)
            name, output = "monomial", None
        if name == "data" and self.marginals:
            operators = self.marginals.multiplication(degree(f))
        else:
            operators = multiplication(name, f.n_variables, degree(f))
        return expand(f, operators, choose_output(f, output))

    def in_site_order(self) -> "State":
        """List the variables as the network's own sites run, so that the cuts are its bonds."""
        (f, order), known = in_site_order(self.f), self.marginals
        return replace(
            self,
            f=f,
            marginals=known and Marginals(known.diagonal[order], known.off_diagonal[order]),
            variables=tuple(self.variables[k] for k in order),
        )

    def warn_of_extrapolation(self, log_norm: float) -> None:
        """Warn where the polynomial's RMS over the marginals is more than its clamps let out."""
        f, output = self.f, self.output or 0
        if self.inner_product == "data" and isinstance(f, Bounded):
            linear = np.abs(np.column_stack(f.linear.weights)[output]).sum()
            if log_norm > np.log(linear + np.abs(f.gain * f.limit)[output]):
                warnings.warn(
                    f"The polynomial's RMS is about 1e{log_norm / np.log(10):.0f} when its "
                    "variables vary independently, so this entanglement describes how it "
                    "extrapolates, not the data. Fit fewer lags or a lower order.",
                    Extrapolation,
                    stacklevel=3,
                )


def state_of(
    f: Polynomial | Network | Model,
    partition: str,
    inner_product: str | None,
    center: bool | None,
    data: ArrayLike | None,
    output: int | None,
) -> State:
    """Check the arguments of `entanglement` and fill in their defaults."""
    marginals: Marginals | None = None
    names: tuple[str, ...] = ()
    if isinstance(f, type) or not isinstance(f, Model | Network):
        raise InputError(
            f"A {type(f).__name__} has no entanglement. "
            "Give a Polynomial, a network or a fitted model."
        )
    if isinstance(f, Model):
        if data is not None:
            raise InputError("A fitted model brings the marginals of its own data. Leave out data.")
        f, marginals, names = f.plain_polynomial()
    if isinstance(f, Stack):
        [f], output = f.functions[choose_output(f, output)], None
    if isinstance(f, MappedTree) and data is None:  # its variables vary over their training ranges
        names = tuple(f.variables[k] for k in f.site_order)
        f = f.plain
    elif isinstance(f, MappedTree):
        names = f.variables
        f = f.composed()
    if data is not None:
        marginals = Marginals.of(_samples(data, f.n_variables), degree(f))
    known = INNER_PRODUCTS[one_of("partition", partition, INNER_PRODUCTS)]
    default = "data" if marginals and "data" in known else known[0]
    asked = default if inner_product is None else str(inner_product)
    if (name := asked.removesuffix("_centred")) not in known:
        raise InputError(
            f"inner_product={asked!r} is unknown for {partition}s. Use one of: {', '.join(known)}."
        )
    if name == "data" and not marginals:
        raise InputError('inner_product="data" needs samples. Give data=, as (rows, variables).')
    center = name != asked or (bool(marginals) if center is None else center)
    variables = names or tuple(f"x{k + 1}" for k in range(f.n_variables))
    return State(f, output, partition, name, center, marginals, variables).in_site_order()


def _samples(data: ArrayLike, n_variables: int) -> Array:
    x = real_array("data", data)
    if x.shape[1:] != (n_variables,) or not len(x) or not np.isfinite(x).all():
        raise InputError(
            f"data has shape {x.shape} and {np.count_nonzero(~np.isfinite(x))} missing values. "
            f"Give finite samples of shape (rows, {n_variables})."
        )
    return x
