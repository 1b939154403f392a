"""The distribution of each variable, kept as far as an inner product of polynomials needs it."""

from dataclasses import dataclass

import numpy as np

from polytangle.base import Array, InputError


@dataclass(frozen=True, eq=False)
class Marginals:
    """The recurrence x p[k] = b[k-1] p[k-1] + a[k] p[k] + b[k] p[k+1] of each variable.

    The polynomials p are orthonormal under that variable's distribution. A variable with n distinct
    values has only n of them, and its b is zero from there on.
    """

    diagonal: Array  # a: (variables, order + 1)
    off_diagonal: Array  # b: (variables, order)

    @classmethod
    def of(cls, x: Array, order: int, weights: Array | None = None) -> "Marginals":
        """Summarise (rows, variables) samples for polynomials up to `order` in each variable.

        This is the Lanczos iteration, O(rows * variables * order). It forms no power of x.
        """
        constant = np.ones(len(x)) if weights is None else np.sqrt(weights)
        a, b = np.stack([_lanczos(np.array(own, float), order, constant) for own in x.T], axis=1)
        return cls(a, b[:, :-1].copy())

    def multiplication(self, order: int) -> Array:
        """Return multiplication by each variable, in its polynomials up to `order`."""
        if order > self.off_diagonal.shape[1]:
            raise InputError(
                f"These marginals reach order {self.off_diagonal.shape[1]}, but the polynomial has "
                f"order {order}. Summarise the data again with that order."
            )
        pairs = zip(self.diagonal[:, : order + 1], self.off_diagonal[:, :order], strict=True)
        return np.array([np.diag(a) + np.diag(b, 1) + np.diag(b, -1) for a, b in pairs])


def _lanczos(x: Array, order: int, constant: Array) -> Array:
    a, b = recurrence = np.zeros((2, order + 1))
    rounding = 1e-11 * np.abs(x).max()
    previous, current = np.zeros(len(x)), constant / np.linalg.norm(constant)
    for k in range(order + 1):
        following = x * current - b[k - 1] * previous
        a[k] = following @ current
        following -= a[k] * current
        norm = np.linalg.norm(following)
        if norm <= rounding:
            break
        b[k], previous, current = norm, current, following / norm
    return recurrence
