"""The sizes of the spaces, and the largest ranks that a polynomial can have in them."""

from math import comb

from scipy.special import binom

from polytangle.base import Array, Indices


def original_dimension(n_variables: int, order: int) -> int:
    """(L + 1)^P, the entries of W (eq 14)."""
    return (n_variables + 1) ** order


def symmetric_dimension(n_variables: int, order: int) -> int:
    """C(L + P, P), the monomials of degree up to P (eq 44), or the states of P copies (50-51)."""
    return comb(n_variables + order, order) if order >= 0 else 0


def dual_dimension(n_variables: int, order: int, site0: bool = False) -> int:
    """(P + 1)^L, the entries of V (eq 77), or (P + 1)^(L + 1) with the constant's site (eq 60)."""
    return (order + 1) ** (n_variables + site0)


def multinomial(occupations: Indices) -> Array:
    """m(a) = P! / (a0! ... aL!) along the last axis: the entries of W that share a monomial."""
    return binom(occupations.cumsum(axis=-1), occupations).prod(axis=-1)


def mode_rank_bounds(n_variables: int, order: int, site0: bool = False) -> list[int]:
    """The rank of a generic polynomial of total degree `order` at each cut between variables.

    This sharpens eq 61. It grows as L^(P // 2), so at a fixed order there is no volume law.
    """
    size = symmetric_dimension

    def bound(left: int, right: int) -> int:
        if site0:  # one block for each degree n on the right
            return sum(min(size(left, order - n), size(right - 1, n)) for n in range(order + 1))
        return min(size(left, k) + size(right, order - 1 - k) for k in range(-1, order + 1))

    return [bound(left, n_variables - left) for left in range(1 - site0, n_variables)]


def particle_rank_bounds(n_variables: int, order: int) -> list[int]:
    """The rank of a generic symmetric W at each cut between copies. This sharpens eq 32."""
    return [symmetric_dimension(n_variables, min(p, order - p)) for p in range(1, order)]
