"""Changes of local basis, made exactly from the operator that multiplies by the variable."""

import numpy as np

from polytangle.base import Array
from polytangle.spaces.bases import RECURRENCES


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
