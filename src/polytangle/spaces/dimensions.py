"""The sizes of the spaces, and the largest ranks that a polynomial can have in them."""

from math import comb

from scipy.special import binom

from polytangle.base import Array, Indices


def original_dimension(n_variables: int, order: int) -> int:
    """Count the entries of W (eq 14).

    Args:
        n_variables: L, the number of variables.
        order: P, the total degree.

    Returns:
        (L + 1)^P.

    Example:
        >>> from polytangle.spaces.dimensions import original_dimension
        >>> original_dimension(2, 3)
        27
    """
    return (n_variables + 1) ** order


def symmetric_dimension(n_variables: int, order: int) -> int:
    """Count the monomials of degree up to P (eq 44), or the states of P copies (eq 50-51).

    Args:
        n_variables: L, the number of variables.
        order: P, the total degree.

    Returns:
        C(L + P, P).

    Example:
        >>> from polytangle.spaces.dimensions import symmetric_dimension
        >>> symmetric_dimension(2, 3)
        10
    """
    return comb(n_variables + order, order) if order >= 0 else 0


def dual_dimension(n_variables: int, order: int, site0: bool = False) -> int:
    """Count the entries of V (eq 77).

    Args:
        n_variables: L, the number of variables.
        order: P, the total degree.
        site0: Whether the constant has a site too.

    Returns:
        (P + 1)^L, or (P + 1)^(L + 1) with the constant's site (eq 60).

    Example:
        >>> from polytangle.spaces.dimensions import dual_dimension
        >>> dual_dimension(2, 3)
        16
    """
    return (order + 1) ** (n_variables + site0)


def multinomial(occupations: Indices) -> Array:
    """Count the entries of W that share a monomial.

    Args:
        occupations: The powers a0 to aL, along the last axis.

    Returns:
        m(a) = P! / (a0! ... aL!).

    Example:
        >>> from polytangle.spaces.dimensions import multinomial
        >>> multinomial(np.array([[1, 1, 1], [0, 1, 2]]))
        array([6., 3.])
    """
    return binom(occupations.cumsum(axis=-1), occupations).prod(axis=-1)


def mode_rank_bounds(n_variables: int, order: int, site0: bool = False) -> list[int]:
    """The rank of a generic polynomial of total degree `order` at each cut between variables.

    This sharpens eq 61. It grows as L^(P // 2), so at a fixed order there is no volume law.

    Args:
        n_variables: L, the number of variables.
        order: P, the total degree.
        site0: Whether the constant has a site too.

    Returns:
        A rank for each cut, from the left.

    Example:
        >>> from polytangle.spaces.dimensions import mode_rank_bounds
        >>> mode_rank_bounds(4, 2)
        [3, 4, 3]
    """
    size = symmetric_dimension

    def bound(left: int, right: int) -> int:
        if site0:  # one block for each degree n on the right
            return sum(min(size(left, order - n), size(right - 1, n)) for n in range(order + 1))
        return min(size(left, k) + size(right, order - 1 - k) for k in range(-1, order + 1))

    return [bound(left, n_variables - left) for left in range(1 - site0, n_variables)]


def particle_rank_bounds(n_variables: int, order: int) -> list[int]:
    """The rank of a generic symmetric W at each cut between copies. This sharpens eq 32.

    Args:
        n_variables: L, the number of variables.
        order: P, the total degree.

    Returns:
        A rank for each cut, from the left.

    Example:
        >>> from polytangle.spaces.dimensions import particle_rank_bounds
        >>> particle_rank_bounds(2, 4)
        [3, 6, 3]
    """
    return [symmetric_dimension(n_variables, min(p, order - p)) for p in range(1, order)]
