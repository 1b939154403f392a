"""The symmetric space (eq 44-49): every polynomial of a total degree, with no redundancy.

Both forms are linear in their (outputs, features) weights, so least squares fits them exactly.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from polytangle.base import Array, Indices
from polytangle.spaces.bases import basis


@dataclass(frozen=True, eq=False)
class Terms:
    """One coefficient per term. A term is a product of one basis polynomial per variable.

    Args:
        exponents: The (terms, variables) degrees.
        weights: One array, the (outputs, terms) coefficients.
        basis: "chebyshev", "legendre" or "monomial".

    Example:
        >>> from polytangle.networks.symmetric import Terms
        >>> Terms(np.array([[2, 1]]), (np.array([[5.0]]),), "monomial")(np.array([[2.0, 3.0]]))
        array([[60.]])
    """

    exponents: Indices  # (terms, variables)
    weights: tuple[Array, ...] = ()
    basis: str = "chebyshev"

    @property
    def n_variables(self) -> int:
        return self.exponents.shape[1]

    @property
    def order(self) -> int:
        return int(self.exponents.sum(axis=1).max())

    @cached_property
    def _plan(self) -> list[Indices]:
        """Rows of the flattened (degree, variable) table to multiply, one factor at a time.

        Each stage is (2, products): which earlier product, and which row. Terms that begin with the
        same factors share their product, and degree 0 pads the short ones.
        """
        rows = self.exponents.astype(int) * self.n_variables
        rows = np.sort(np.where(rows > 0, rows + np.arange(self.n_variables), 0), axis=1)
        most = np.count_nonzero(rows, axis=1).max(initial=1)
        earlier, *factors = np.pad(rows, ((0, 0), (1, 0)))[:, -max(most, 2) :].T
        plan, base = [], rows.max() + 1
        for factor in factors[:-1]:
            pairs, earlier = np.unique(earlier * base + factor, return_inverse=True)
            plan.append(np.stack(np.divmod(pairs, base)))
        return [*plan, np.stack([earlier, factors[-1]])]

    def features(self, x: Array) -> Array:
        product = table = basis(self.basis, x.T, int(self.exponents.max())).reshape(-1, len(x))
        for earlier, factor in self._plan:
            product = product[earlier] * table[factor]
        return product.T

    def __call__(self, x: Array) -> Array:
        return self.features(x) @ self.weights[0].T


@dataclass(frozen=True, eq=False)
class Powers:
    """A sum of P-th powers (c . s)^P of s = [1, x], one per centre c.

    With `normalised`, s is scaled to unit length first, as the paper's states are. The result is a
    polynomial divided by |s|^P, and is bounded everywhere.

    Args:
        centres: A column c for each power.
        order: P.
        normalised: Whether to scale s to unit length.
        weights: One array, the (outputs, centres) coefficients.

    Example:
        >>> from polytangle.networks.symmetric import Powers
        >>> Powers(np.ones((2, 1)), 2, False, (np.ones((1, 1)),))(np.array([[2.0]]))  # (1 + x)^2
        array([[9.]])
    """

    centres: Array  # (1 + variables, centres)
    order: int
    normalised: bool
    weights: tuple[Array, ...] = ()

    @property
    def n_variables(self) -> int:
        return len(self.centres) - 1

    def lift(self, x: Array) -> Array:
        """Return s for each row."""
        s = np.concatenate([x[:, :1] ** 0, x], axis=1)
        return s / np.sqrt(s[:, None, :] @ s[:, :, None])[:, 0] if self.normalised else s

    def features(self, x: Array) -> Array:
        return _power(self.lift(x) @ self.centres, self.order)

    def __call__(self, x: Array) -> Array:
        return self.features(x) @ self.weights[0].T


def _power(x: Array, exponent: int) -> Array:
    """Raise by repeated squaring, which is many times faster than NumPy's `pow`."""
    if exponent <= 2:
        return x**exponent
    square = _power(x, exponent // 2) ** 2
    return square * x if exponent % 2 else square
