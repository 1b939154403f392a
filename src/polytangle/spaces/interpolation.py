"""Find the coefficients of a polynomial from one value per coefficient."""

from collections.abc import Callable

import numpy as np
from scipy.linalg import lu

from polytangle.base import Array, Indices, InputError, row_blocks
from polytangle.spaces.bases import exponents
from polytangle.spaces.dimensions import symmetric_dimension
from polytangle.spaces.polynomial import distinct_rows

MAX_TERMS = 300_000


def interpolate(
    function: Callable[[Array], Array], nodes: Array, tables: Array
) -> tuple[Indices, Array]:
    """Expand a polynomial of total degree P in products of local bases, with no monomials between.

    `nodes` is (variables, P + 1). `tables[v, i, k]` is variable v's basis polynomial of degree k
    at its node i, times a weight for that node; degree 0 is the constant 1. Returns the exponents
    and the (terms, outputs) coefficients.

    Triangular factors of the tables never leave the terms of degree up to P. So of the (P + 1)^L
    points of the grid only C(L + P, P) are needed, and pivoting picks well-conditioned ones.
    """
    n_variables, order = len(nodes), nodes.shape[1] - 1
    if (terms := symmetric_dimension(n_variables, order)) > MAX_TERMS:
        raise InputError(
            f"Order {order} in {n_variables} variables has {terms:,} terms, and at most "
            f'{MAX_TERMS:,} can be expanded. Lower the order, or fit representation="dual".'
        )
    powers = exponents(n_variables, order)
    rows, lower, upper = zip(*(lu(table, p_indices=True) for table in tables), strict=True)
    variables = np.arange(n_variables)
    picks = np.argsort(rows, axis=1)[variables, powers]
    points, weights = nodes[variables, picks], tables[variables, picks, 0].prod(axis=1)
    values = np.concatenate([function(points[block]) for block in row_blocks(len(points), 2**11)])
    values = values * weights[:, None]
    lines = [distinct_rows(np.where(variables == v, 0, powers))[1] for v in variables]
    for factors in lower, upper:
        for factor, line, degree in zip(factors, lines, powers.T, strict=True):
            grid = np.zeros((len(factor), line.max() + 1, values.shape[1]))
            grid[degree, line] = values
            solved = np.linalg.solve(factor, grid.reshape(len(factor), -1))
            values = solved.reshape(grid.shape)[degree, line]
    return powers, values
