"""Exact conversion among polynomials and networks, with no dense tensor between (eq 67-68)."""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeGuard, TypeVar

import numpy as np

from polytangle.base import Array, Indices, InputError, one_of
from polytangle.networks import chains, copies
from polytangle.networks.bounded import AffineMap, Bounded, Linear, Stack
from polytangle.networks.canonical import truncate
from polytangle.networks.kernel import ProductKernel
from polytangle.networks.mapped import MappedTree
from polytangle.networks.network import Network
from polytangle.networks.sites import Sites
from polytangle.networks.symmetric import Powers, Terms
from polytangle.networks.tree import OverSites, Tree, balanced, chain
from polytangle.spaces.bases import basis_change, exponents, multiplication
from polytangle.spaces.dimensions import symmetric_dimension
from polytangle.spaces.interpolation import MAX_TERMS, interpolate
from polytangle.spaces.polynomial import Polynomial

SHAPES = {"mps": chain, "tree": balanced}
NOISE = 1e-13  # a computed coefficient below this share of the norm is rounding error
FEW_TERMS = 1000  # are interpolated, whatever the network
ALL = slice(None)
Function = TypeVar("Function", bound=Polynomial | Network)


class NoPolynomial(InputError):
    """A function is asked for its coefficients, and has none."""


def to_network(f: Polynomial | Network, network: str = "mps", representation: str = "dual") -> Tree:
    """See `analysis.networks.to_network`, which also takes fitted models."""
    require_polynomial(f, "to_network")
    one_of("network", network, SHAPES)
    one_of("representation", representation, ("dual", "original"))
    if representation == "dual":
        sites = Sites("dual", f.n_variables, degree(f))
        cores = expand(f, multiplication("legendre", f.n_variables, sites.order))
    else:
        powers, values, order = _monomials(f, ALL)
        sites = Sites("original", f.n_variables, order)
        ends = order - powers[:, ::-1].cumsum(axis=1)  # the copy at which each variable starts
        factors = (ends[:, None, :] <= np.arange(order)[:, None]).sum(axis=2)
        cores = chains.from_entries(factors, values, np.tile(np.eye(sites.dim), (order, 1, 1)))
    return truncate(replace(shaped(cores, network), sites=sites))[0]


def to_polynomial(f: Polynomial | Network, output: int | None = None) -> Polynomial:
    """Return the terms of one output of a network. Clamps are ignored.

    Terms below 1e-13 of its norm on [-1, 1] are taken for rounding error and left out.

    Args:
        f: A network, or a `Polynomial`.
        output: The number of the output, where there are several.

    Returns:
        The same function as a sum of monomials.

    Example:
        >>> mps = pt.to_network(pt.Polynomial.from_terms({(1, 2): 3.0}))
        >>> f = pt.to_polynomial(mps)
        >>> f.exponents, f.coefficients.round(9)
        (array([[1, 2]]), array([3.]))
    """
    require_polynomial(f, "to_polynomial")
    powers, values, order = _monomials(f, choose_output(f, output))
    return Polynomial.from_arrays(powers, values[:, 0], order)


def require_polynomial(f: object, caller: str) -> None:
    if isinstance(f, type) or not isinstance(f, Network):
        raise InputError(
            f"{caller} takes a Polynomial or a network, not a {type(f).__name__}. See "
            "Polynomial.from_sympy, a layer's to_network, or to_network of a fitted model."
        )


def shaped(cores: chains.Cores, network: str) -> Tree:
    """Return an MPS as one of the `SHAPES`."""
    mps, children = chains.as_tree(cores), SHAPES[network](len(cores))
    return mps if network == "mps" else Tree(mps.sites, children, chains.regroup(cores, children))


def to_dense(network: Network) -> Array:
    """Return the tensor of a tensor network: a leg for each of its `Sites`, then the output."""
    if not isinstance(network, OverSites):
        raise InputError(f"A {type(network).__name__} has no sites. Apply to_network first.")
    return chains.dense(chains.flatten(network.to_tree()))


def expand(f: Polynomial | Network, operators: Array, outputs: slice = ALL) -> chains.Cores:
    """Return the MPS of the coefficients of `f` in a product of local bases. Clamps are ignored.

    The bases are given by their `multiplication` operators, up to `degree(f)`.
    """
    if isinstance(f, Polynomial):
        return _from_terms("monomial", f.exponents, f.coefficients[:, None], operators)
    if isinstance(f, Terms):
        return _from_terms(f.basis, f.exponents, f.weights[0][outputs].T, operators)
    if isinstance(f, Linear):
        values = np.column_stack(f.weights[::-1])[outputs].T
        return _from_terms("monomial", exponents(f.n_variables, 1), values, operators)
    if isinstance(f, ProductKernel):
        parts = zip(basis_change("legendre", operators), f.diagonals, strict=True)
        diagonals = [change[:, : len(own)] @ own for change, own in parts]
        return chains.from_diagonals(diagonals, f.weights[0][outputs].T)
    if isinstance(f, MappedTree):
        f = f.composed()
    if isinstance(f, Bounded):
        *cores, last = _composed(f, operators, outputs)
        return chains.add(expand(f.linear, operators, outputs), [*cores, last * f.gain[outputs]])
    if not is_dual(f):
        own = narrow_cores(f, outputs)
        return copies.to_modes(own, operators) if own else _sampled(f, operators, outputs)
    changes, cores = basis_change("legendre", operators), _flattened(f, outputs)
    return [change @ core for change, core in zip(changes, cores, strict=True)]


def narrow_cores(f: object, outputs: slice) -> chains.Cores | None:
    """The MPS of a network over original sites, if that is less work to expand than its terms."""
    if not isinstance(f, OverSites) or f.sites.representation == "dual":
        return None
    terms = symmetric_dimension(f.n_variables, f.sites.order)
    cores = _flattened(f, outputs) if terms > FEW_TERMS else None
    return cores if cores and (terms > MAX_TERMS or copies.width(cores) ** 2 < 10 * terms) else None


def _flattened(f: OverSites, outputs: slice) -> chains.Cores:
    *cores, last = (tree := f.to_tree()).weights
    return chains.flatten(tree.with_cores([*cores, last[..., outputs]]))


def degree(f: Polynomial | Network) -> int:
    """The size of the local bases that `f` needs: no variable has a higher power."""
    if isinstance(f, Bounded):
        return degree(f.network)
    if isinstance(f, Stack):
        return max(map(degree, f.functions))
    if isinstance(f, Polynomial):
        return int(f.exponents.max(initial=1))
    if isinstance(f, Terms):
        return int(f.exponents.sum(axis=1).max(initial=1))
    if isinstance(f, Powers) and f.normalised:
        raise NoPolynomial(
            "This model is a sum of powers divided by |[1, x]|^order, so it is no polynomial. Fit "
            'a plain one with network="terms" or network="mps" (for a regressor, "product"), or '
            "give the data to diagnose."
        )
    if isinstance(f, OverSites):
        return f.sites.order
    if isinstance(f, Linear):
        return 1
    if (order := getattr(f, "order", None)) is None:
        raise NoPolynomial(f"A {type(f).__name__} is no single polynomial. Give one that is.")
    return order


def variable_order(f: Polynomial | Network) -> Indices:
    """The variable at each site. The input map of a fit over dual sites may reorder them."""
    if isinstance(f, Bounded) and is_dual(f.network) and f.input_map.matrix.ndim == 2:
        return np.abs(f.input_map.matrix).argmax(axis=0)
    return np.arange(f.n_variables)


def in_site_order(f: Function) -> tuple[Function, Indices]:
    """Return `f` as a function of its variables in the order of its sites, and that order."""
    order = variable_order(f)
    if not isinstance(f, Bounded) or (np.diff(order) == 1).all():
        return f, order
    (coefficients, offset), old = f.linear.weights, f.input_map
    input_map = AffineMap(old.centre[order], old.matrix.sum(axis=0), old.limit)
    return replace(f, linear=Linear((coefficients[:, order], offset)), input_map=input_map), order


def is_dual(f: object) -> TypeGuard[OverSites]:
    return isinstance(f, OverSites) and f.sites.representation == "dual"


def choose_output(f: Polynomial | Network, output: int | None) -> slice:
    """Check the choice of one output. None will do where there is only one."""
    with np.errstate(over="ignore", invalid="ignore"):  # only the shape is wanted
        count = np.size(f(np.zeros((1, f.n_variables))))
    chosen = isinstance(output, int | np.integer) and 0 <= output < count
    if not chosen and (output is not None or count > 1):
        raise InputError(
            f"output={output!r} does not pick one of the {count} outputs, and each is its own "
            f"polynomial. Give output a number from 0 to {count - 1}."
        )
    return slice(output or 0, (output or 0) + 1)


def _from_terms(basis: str, powers: Indices, values: Array, operators: Array) -> chains.Cores:
    return chains.from_entries(powers, values, basis_change(basis, operators))


def _composed(f: Bounded, operators: Array, outputs: slice) -> chains.Cores:
    """Expand network(input_map(x)). A diagonal map only changes each variable's operator."""
    centre, matrix, eye = f.input_map.centre, f.input_map.matrix, np.eye(operators.shape[-1])
    shifted = operators - centre[:, None, None] * eye
    if matrix.ndim == 1:
        return expand(f.network, shifted * matrix[:, None, None], outputs)
    if not is_dual(f.network):
        return _sampled(lambda x: f.network((x - centre) @ matrix), operators, outputs)
    order = variable_order(f)
    cores = expand(f.network, shifted[order] * matrix.sum(axis=0)[:, None, None], outputs)
    powers, values = chains.entries(cores, NOISE / 10)
    return chains.from_entries(powers[:, np.argsort(order)], values, np.array([eye] * len(order)))


def _sampled(f: Callable[[Array], Array], operators: Array, outputs: slice) -> chains.Cores:
    """Expand by interpolation at Gauss nodes: the bases' own if they have any, or Legendre's."""
    n_variables, dim, _ = operators.shape
    own = np.allclose(operators, operators.swapaxes(1, 2), rtol=1e-12, atol=0)
    jacobi = operators if own else multiplication("legendre", n_variables, dim - 1)
    nodes, vectors = np.linalg.eigh(jacobi)
    powers, values = interpolate(lambda x: f(x)[:, outputs], nodes, vectors.swapaxes(1, 2))
    kept = (np.abs(values) > NOISE / 10 * np.abs(values).max(axis=0)).any(axis=1)
    identity = np.tile(np.eye(dim), (n_variables, 1, 1))
    changes = identity if own else basis_change("legendre", operators)
    return chains.from_entries(powers[kept], values[kept], changes)


def _monomials(f: Polynomial | Network, outputs: slice) -> tuple[Indices, Array, int]:
    """Return exponents, (terms, outputs) coefficients and the order."""
    if isinstance(f, Polynomial):
        return f.exponents, f.coefficients[:, None], f.order
    size = f.n_variables, degree(f)
    # Rounding error is removed in an orthonormal basis, before monomials can magnify it.
    terms = chains.entries(expand(f, multiplication("legendre", *size), outputs), NOISE)
    cores = _from_terms("legendre", *terms, multiplication("monomial", *size))
    powers, values = chains.entries(cores, NOISE)
    return powers, values, int(powers.sum(axis=1).max(initial=degree(f)))
