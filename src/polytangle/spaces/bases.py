"""Polynomial bases in one variable, and the exponents of the terms in several."""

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
