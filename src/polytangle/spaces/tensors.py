"""A polynomial as a dense tensor: the original W (eq 9) and the dual V (eq 58, 77)."""

import numpy as np
from numpy.typing import ArrayLike

from polytangle.base import Array, Indices, InputError, require_memory
from polytangle.spaces.dimensions import dual_dimension, multinomial, original_dimension
from polytangle.spaces.polynomial import Polynomial, distinct_rows

USE_A_NETWORK = "Use to_network, which needs no dense tensor."


def orbits(n_variables: int, order: int) -> tuple[Indices, Indices]:
    """Group the entries of W that multiply the same monomial (eq 41, 47).

    Args:
        n_variables: L, the number of variables.
        order: P, the total degree.

    Returns:
        The (groups, 1 + variables) occupations, and the group of each entry of W.

    Example:
        >>> from polytangle.spaces.tensors import orbits
        >>> orbits(1, 2)[1].shape, len(orbits(1, 2)[0])
        ((2, 2), 3)
    """
    dim, what = n_variables + 1, f"The original tensor of order {order} in {n_variables} variables"
    require_memory(original_dimension(n_variables, order), what, USE_A_NETWORK)
    occupations = np.zeros((1, dim), np.uint8)
    groups: Indices = np.zeros((), np.int64)
    for _ in range(order):
        require_memory(occupations.size * dim, what, USE_A_NETWORK)
        grown = (occupations[:, None] + np.eye(dim, dtype=np.uint8)).reshape(-1, dim)
        first, which = distinct_rows(grown)
        occupations, groups = grown[first], which.reshape(-1, dim)[groups]
    return occupations.astype(np.int64), groups


def to_original(f: Polynomial) -> Array:
    """Write a polynomial as the symmetric W, whose entries are c[a] / m(a) (eq 45).

    Args:
        f: A polynomial of order P in L variables.

    Returns:
        W, with P legs of size L + 1.

    Example:
        >>> from polytangle.spaces.tensors import to_original
        >>> f = pt.Polynomial.from_terms({(1, 1): 4.0})
        >>> to_original(f)[1]
        array([0., 0., 2.])
    """
    occupations, groups = orbits(f.n_variables, f.order)
    terms = f.terms
    coefficients = [terms.get(tuple(key), 0.0) for key in occupations[:, 1:].tolist()]
    return (coefficients / multinomial(occupations))[groups]


def from_original(tensor: ArrayLike) -> Polynomial:
    """Contract W with [1, x] on every leg (eq 9).

    Args:
        tensor: W, whose legs all have size 1 + variables. It need not be symmetric.

    Returns:
        The polynomial.

    Example:
        >>> from polytangle.spaces.tensors import from_original
        >>> from_original([[0, 1], [2, 0]]).terms
        {(1,): 3.0}
    """
    w = np.asarray(tensor)
    if len(set(w.shape)) != 1 or len(w) < 2:
        raise InputError(f"W has shape {w.shape}, but every leg must have size 1 + variables.")
    occupations, groups = orbits(len(w) - 1, w.ndim)
    sums = np.bincount(groups.ravel(), w.ravel())
    return Polynomial.from_arrays(occupations[:, 1:], sums, w.ndim)


def symmetrise(tensor: ArrayLike) -> Array:
    """Average W over all permutations of its legs (eq 46, 49), in time linear in its size.

    Args:
        tensor: W, whose legs all have size 1 + variables.

    Returns:
        The symmetric tensor of the same polynomial.

    Example:
        >>> from polytangle.spaces.tensors import symmetrise
        >>> symmetrise([[0, 1], [3, 0]]).tolist()
        [[0.0, 2.0], [2.0, 0.0]]
    """
    return to_original(from_original(tensor))


def gauge_part(tensor: ArrayLike) -> Array:
    """Return the part of W that adds nothing to its polynomial (eq 38-43).

    Two tensors give the same polynomial exactly when they differ by such a part.

    Args:
        tensor: W, whose legs all have size 1 + variables.

    Returns:
        W less its symmetric part.

    Example:
        >>> from polytangle.spaces.tensors import gauge_part
        >>> gauge_part([[0, 1], [3, 0]]).tolist()
        [[0.0, -1.0], [1.0, 0.0]]
    """
    return np.asarray(tensor) - symmetrise(tensor)


def to_dual(f: Polynomial, site0: bool = False) -> Array:
    """Write a polynomial as the dual tensor V[a] = c[a] (eq 77).

    Args:
        f: A polynomial of order P.
        site0: Whether to add a first leg for the constant (eq 58).

    Returns:
        V, with a leg of size P + 1 for each variable.

    Example:
        >>> from polytangle.spaces.tensors import to_dual
        >>> f = pt.Polynomial.from_terms({(1, 1): 4.0})
        >>> to_dual(f)[1]
        array([0., 4., 0.])
    """
    what = f"The dual tensor of order {f.order} in {f.n_variables} variables"
    require_memory(dual_dimension(f.n_variables, f.order, site0), what, USE_A_NETWORK)
    v = np.zeros((f.order + 1,) * (f.n_variables + site0))
    v[tuple((f.occupations if site0 else f.exponents).T)] = f.coefficients
    return v


def from_dual(tensor: ArrayLike, site0: bool = False) -> Polynomial:
    """Contract V with [1, x, x^2, ...] on each leg (eq 58, 77).

    Args:
        tensor: V, with a leg for each variable.
        site0: Whether its first leg is the constant's.

    Returns:
        The polynomial.

    Example:
        >>> from polytangle.spaces.tensors import from_dual
        >>> from_dual([[0, 0], [0, 4]]).terms
        {(1, 1): 4.0}
    """
    v = np.asarray(tensor)
    if v.ndim <= site0:
        raise InputError(f"V has shape {v.shape}, but it needs a leg for each variable.")
    entries = np.argwhere(v)
    order = max(int(entries.sum(axis=1).max(initial=1)), max(v.shape) - 1)
    return Polynomial.from_arrays(entries[:, int(site0) :], v[v != 0], order)
