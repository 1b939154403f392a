"""Bases in one variable and the changes between them, and the exponents of terms in several."""

from itertools import combinations_with_replacement
from math import comb, sqrt

import numpy as np

from polytangle.base import Array, Indices, require_memory

# (a, b) in p[k+1] = a x p[k] - b p[k-1], with p[0] = 1. Legendre and Hermite are orthonormal
# under the uniform probability on [-1, 1] and under the standard normal.
RECURRENCES = {
    "monomial": lambda k: (1.0, 0.0),
    "chebyshev": lambda k: (2.0 if k else 1.0, 1.0),
    "hermite": lambda k: (1 / sqrt(k + 1), sqrt(k / (k + 1))),
    "legendre": lambda k: (
        sqrt((2 * k + 1) * (2 * k + 3)) / (k + 1),
        k / (k + 1) * sqrt((2 * k + 3) / abs(2 * k - 1)),
    ),
}


def basis(name: str, x: Array, order: int) -> Array:
    """Evaluate degrees 0..order of a basis at `x`, along a new first axis."""
    values, scaled = [x**0], {1.0: x}
    for k in range(order):
        a, b = RECURRENCES[name](k)
        if a not in scaled:
            scaled[a] = a * x
        value = scaled[a] * values[k] if k else scaled[a]
        if k and b:
            value = value - (values[k - 1] if b == 1 else b * values[k - 1])
        values.append(value)
    return np.stack(values)


def multiplication(name: str, n_variables: int, order: int) -> Array:
    """Return multiplication by x in a basis, as (variables, order + 1, order + 1) matrices.

    They are symmetric for a basis that is orthonormal under a distribution. "bargmann" is
    x^k / sqrt(k!), in which x is the creation operator.
    """
    if name == "bargmann":
        return np.tril(multiplication("hermite", n_variables, order))
    a, b = np.array([RECURRENCES[name](k) for k in range(order + 1)]).T
    matrix = np.diag(1 / a[:-1], -1) + np.diag(b[1:] / a[1:], 1)
    return np.broadcast_to(matrix, (n_variables, *matrix.shape))


def basis_change(name: str, operators: Array) -> Array:
    """Return (variables, new degree, old degree) matrices from a basis to that of `operators`.

    Column k is p[k](X) applied to the constant. An affine change of variable is the same change
    made to X, so nothing passes through monomials.
    """
    columns = np.zeros(operators.shape)
    columns[:, 0, 0] = 1
    for k in range(operators.shape[-1] - 1):
        a, b = RECURRENCES[name](k)
        columns[..., k + 1] = a * (operators @ columns[..., k, None])[..., 0]
        columns[..., k + 1] -= b * columns[..., k - 1] if k else 0
    return columns


def exponents(n_variables: int, order: int) -> Indices:
    """List the (terms, variables) exponents of total degree up to `order`, by degree (eq 8)."""
    terms = comb(n_variables + order, order)
    what = f"Listing the terms of order {order} in {n_variables} variables"
    require_memory(terms * (n_variables + order), what, "Lower the order.")
    copies = combinations_with_replacement(range(n_variables + 1), order)  # 0 is the constant
    factors = np.array(list(copies), dtype=np.int64).reshape(terms, order)
    counts = np.zeros((terms, n_variables + 1), dtype=np.int64)
    np.add.at(counts, (np.arange(terms)[:, None], factors), 1)
    return counts[:, 1:]
