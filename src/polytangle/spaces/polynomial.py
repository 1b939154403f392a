"""A polynomial as a list of its terms (eq 8-9)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from polytangle.base import Array, Indices, InputError, real_array, whole_number

if TYPE_CHECKING:
    from sympy import Expr, Symbol


def distinct_rows(rows: Indices) -> tuple[Indices, Indices]:
    """Return where each distinct row first occurs, and which of those each row is."""
    packed = np.ascontiguousarray(rows, dtype=np.min_scalar_type(rows.max(initial=0)))
    keys = packed.view(f"V{packed.shape[1] * packed.itemsize}")  # far faster than `axis=0`
    return np.unique(keys.ravel(), return_index=True, return_inverse=True)[1:]


@dataclass(frozen=True, eq=False)
class Polynomial:
    """f(x) = sum of c[a] x1^a1 ... xL^aL, over exponents a of total degree up to `order`.

    The order may exceed the degree: it is the number of copies of [1, x] in eq 9. Build one with
    `from_terms`, `from_arrays` or `from_sympy`, which check their input.

    Args:
        exponents: The (terms, variables) powers. No two rows are the same.
        coefficients: The (terms,) factors. None is zero.
        order: The highest total degree that it may have.

    Example:
        >>> henon = pt.Polynomial.from_terms({(0, 0): 1, (2, 0): -1.4, (0, 1): 0.3})
        >>> henon.order, henon([[1.0, 2.0]]).round(9)
        (2, array([0.2]))
    """

    exponents: Indices
    coefficients: Array
    order: int

    @classmethod
    def from_terms(
        cls, terms: Mapping[tuple[int, ...], float], order: int | None = None
    ) -> "Polynomial":
        """Build from a dictionary of terms.

        Args:
            terms: Coefficients, each keyed by a tuple with an exponent for every variable.
            order: By default, the degree.

        Returns:
            The sum of the terms.

        Example:
            >>> pt.Polynomial.from_terms({(0, 0): 1, (2, 1): -3}).to_sympy()
            -3.0*x1**2*x2 + 1.0
        """
        if not isinstance(terms, Mapping):
            raise InputError(f"terms is a {type(terms).__name__}. Give it as {{(2, 0): -1.4}}.")
        shapes = {np.shape(key) for key in terms}
        if [len(shape) for shape in shapes] != [1] or shapes == {(0,)}:
            raise InputError(
                f"The keys of terms have shapes {sorted(shapes)}. Give at least one term, and key "
                "each by a tuple with one exponent per variable, as in {(2, 0): -1.4}."
            )
        return cls.from_arrays(list(terms), list(terms.values()), order)

    @classmethod
    def from_arrays(
        cls, exponents: ArrayLike, coefficients: ArrayLike, order: int | None = None
    ) -> "Polynomial":
        """Build from a table of terms.

        Args:
            exponents: The (terms, variables) powers, as integers.
            coefficients: A number for each term.
            order: By default, the degree.

        Returns:
            The polynomial, with like terms added.

        Example:
            >>> pt.Polynomial.from_arrays([[1, 2], [1, 2]], [3, 4]).terms
            {(1, 2): 7.0}
        """
        powers, values = np.asarray(exponents), real_array("Coefficients", coefficients)
        if powers.ndim != 2 or not powers.shape[1] or values.shape != powers.shape[:1]:
            raise InputError(
                f"The exponents have shape {powers.shape} and the coefficients {values.shape}. "
                "Give (terms, variables) and (terms,)."
            )
        if powers.dtype.kind not in "iu" or (powers < 0).any():
            raise InputError(f"Exponents must be integers from 0 up, but they are {powers}.")
        if not np.isfinite(values).all():
            raise InputError(f"Coefficients must be real and finite, but they are {values}.")
        first, which = distinct_rows(powers)
        sums = np.bincount(which, values)
        powers = powers[first[sums != 0]].astype(np.int64)
        degree = int(powers.sum(axis=1).max(initial=1))
        if order is not None and whole_number("order", order, 0) < degree:
            raise InputError(f"order={order} is too low for these terms. Use {degree} or more.")
        return cls(powers, sums[sums != 0], order or degree)

    @classmethod
    def from_sympy(
        cls, expression: "Expr", symbols: Sequence["Symbol"] = (), order: int | None = None
    ) -> "Polynomial":
        """Build from SymPy.

        Args:
            expression: A polynomial with real coefficients.
            symbols: Its variables, by default in SymPy's own order.
            order: By default, the degree.

        Returns:
            The expanded polynomial.

        Example:
            >>> from sympy.abc import x, y
            >>> pt.Polynomial.from_sympy(2 * x * y**2, [y, x]).terms
            {(2, 1): 2.0}
        """
        import sympy

        if not isinstance(expression, sympy.Basic):
            raise InputError(f"{expression!r:.60} is no SymPy expression. See sympy.sympify.")
        try:
            terms = {key: float(c) for key, c in sympy.Poly(expression, *symbols).terms()}
            if not expression.is_polynomial(*symbols):
                raise TypeError("it has a function or a fractional power of a variable")
        except (sympy.polys.polyerrors.BasePolynomialError, TypeError) as error:
            raise InputError(
                f"{expression} is not a real polynomial ({error}). "
                "List every variable in symbols, and give other symbols a value."
            ) from error
        return cls.from_terms(terms, order)

    def to_sympy(self, symbols: Sequence["Symbol"] = ()) -> "Expr":
        """Convert to SymPy.

        Args:
            symbols: One for each variable, by default x1, x2 and so on.

        Returns:
            The expression.

        Example:
            >>> from sympy.abc import x, y
            >>> pt.Polynomial.from_terms({(2, 1): 0.5}).to_sympy([x, y])
            0.5*x**2*y
        """
        import sympy

        symbols = symbols or sympy.symbols(f"x1:{self.n_variables + 1}")
        if len(symbols) != self.n_variables:
            raise InputError(f"symbols={symbols} must name {self.n_variables} variables.")
        return sympy.Poly.from_dict(self.terms, *symbols).as_expr()

    @property
    def n_variables(self) -> int:
        """The number of variables, L."""
        return self.exponents.shape[1]

    @property
    def terms(self) -> dict[tuple[int, ...], float]:
        """The coefficients, by their exponents."""
        keys = map(tuple, self.exponents.tolist())
        return dict(zip(keys, self.coefficients.tolist(), strict=True))

    @property
    def occupations(self) -> Indices:
        """The exponents on sites 0..L. Site 0 is the constant, and fills each up to the order."""
        return np.column_stack([self.order - self.exponents.sum(axis=1), self.exponents])

    def __call__(self, x: ArrayLike) -> Array:
        """Evaluate the polynomial.

        Args:
            x: Points, of shape (..., variables).

        Returns:
            A value for each point, of shape (...).

        Example:
            >>> pt.Polynomial.from_terms({(2,): 1.0})([[2], [3]])
            array([4., 9.])
        """
        x = real_array("x", x)
        if x.shape[-1:] != (self.n_variables,):
            raise InputError(f"x has shape {x.shape}; it must be (rows, {self.n_variables}).")
        monomials = np.ones((*x.shape[:-1], len(self.exponents)))
        for variable, powers in enumerate(self.exponents.T):
            monomials *= x[..., variable, None] ** powers
        return monomials @ self.coefficients
