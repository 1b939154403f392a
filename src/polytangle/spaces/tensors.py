"""A polynomial as a dense tensor: the original W (eq 9) and the dual V (eq 58, 77)."""

import numpy as np
from numpy.typing import ArrayLike

from polytangle.base import Array, Indices, InputError, require_memory
from polytangle.spaces.dimensions import dual_dimension, multinomial, original_dimension
from polytangle.spaces.polynomial import Polynomial, distinct_rows

USE_A_NETWORK = "Use to_network, which needs no dense tensor."


def orbits(n_variables: int, order: int) -> tuple[Indices, Indices]:
    """Group the entries of W that multiply the same monomial (eq 41, 47).

    Returns the (groups, 1 + variables) occupations, and the group of each entry of W.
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
    """Return the symmetric W, with P legs of size L + 1 and entries c[a] / m(a) (eq 45)."""
    occupations, groups = orbits(f.n_variables, f.order)
    terms = f.terms
    coefficients = [terms.get(tuple(key), 0.0) for key in occupations[:, 1:].tolist()]
    return (coefficients / multinomial(occupations))[groups]


def from_original(tensor: ArrayLike) -> Polynomial:
    """Return W contracted with [1, x] on every leg (eq 9). W need not be symmetric."""
    w = np.asarray(tensor)
    if len(set(w.shape)) != 1 or len(w) < 2:
        raise InputError(f"W has shape {w.shape}, but every leg must have size 1 + variables.")
    occupations, groups = orbits(len(w) - 1, w.ndim)
    sums = np.bincount(groups.ravel(), w.ravel())
    return Polynomial.from_arrays(occupations[:, 1:], sums, w.ndim)


def symmetrise(tensor: ArrayLike) -> Array:
    """Average W over all permutations of its legs (eq 46, 49), in time linear in its size."""
    return to_original(from_original(tensor))


def gauge_part(tensor: ArrayLike) -> Array:
    """Return the part of W that adds nothing to its polynomial (eq 38-43).

    Two tensors give the same polynomial exactly when they differ by such a part.
    """
    return np.asarray(tensor) - symmetrise(tensor)


def to_dual(f: Polynomial, site0: bool = False) -> Array:
    """Return V[a] = c[a], a leg per variable (eq 77). `site0` adds the constant's leg (eq 58)."""
    what = f"The dual tensor of order {f.order} in {f.n_variables} variables"
    require_memory(dual_dimension(f.n_variables, f.order, site0), what, USE_A_NETWORK)
    v = np.zeros((f.order + 1,) * (f.n_variables + site0))
    v[tuple((f.occupations if site0 else f.exponents).T)] = f.coefficients
    return v


def from_dual(tensor: ArrayLike, site0: bool = False) -> Polynomial:
    """Return V contracted with [1, x, x^2, ...] on each leg (eq 58, 77)."""
    v = np.asarray(tensor)
    if v.ndim <= site0:
        raise InputError(f"V has shape {v.shape}, but it needs a leg for each variable.")
    entries = np.argwhere(v)
    order = max(int(entries.sum(axis=1).max(initial=1)), max(v.shape) - 1)
    return Polynomial.from_arrays(entries[:, int(site0) :], v[v != 0], order)
