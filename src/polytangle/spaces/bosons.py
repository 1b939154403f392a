"""A polynomial as a state of P bosons in L + 1 modes (eq 69-75). Mode 0 is the constant."""

from math import sqrt

import numpy as np

from polytangle.base import InputError
from polytangle.spaces.dimensions import multinomial
from polytangle.spaces.polynomial import Polynomial

FockState = dict[tuple[int, ...], float]  # the amplitude of each tuple of occupation numbers


def to_fock(f: Polynomial) -> FockState:
    """Return the amplitudes c[a] / sqrt(m(a)) (eq 73). Their norm is that of the symmetric W.

    Args:
        f: A polynomial.

    Returns:
        The amplitude of each tuple of occupation numbers.

    Example:
        >>> from polytangle.spaces.bosons import to_fock
        >>> to_fock(pt.Polynomial.from_terms({(2,): 3.0}))
        {(0, 2): 3.0}
    """
    amplitudes = f.coefficients / np.sqrt(multinomial(f.occupations))
    return dict(zip(map(tuple, f.occupations.tolist()), amplitudes.tolist(), strict=True))


def from_fock(state: FockState) -> Polynomial:
    """Invert `to_fock`. The number of bosons is the order.

    Args:
        state: The amplitude of each tuple of occupation numbers.

    Returns:
        The polynomial.

    Example:
        >>> from polytangle.spaces.bosons import from_fock
        >>> from_fock({(0, 2): 3.0}).terms
        {(2,): 3.0}
    """
    counts = {sum(occupations) for occupations in state}
    if len(counts) != 1:
        raise InputError(f"The state has {sorted(counts)} bosons; a polynomial has one number.")
    terms = {key[1:]: c * sqrt(multinomial(np.array(key))) for key, c in state.items()}
    return Polynomial.from_terms(terms, counts.pop() or None)


def vacuum(n_variables: int) -> FockState:
    """Return the state with no bosons (eq 75).

    Args:
        n_variables: L, the number of variables.

    Returns:
        A state of L + 1 empty modes.

    Example:
        >>> from polytangle.spaces.bosons import vacuum
        >>> vacuum(2)
        {(0, 0, 0): 1.0}
    """
    return {(0,) * (n_variables + 1): 1.0}


def create(state: FockState, mode: int) -> FockState:
    """Apply b+ |n> = sqrt(n + 1) |n + 1> (eq 71): sqrt(P + 1) times multiplication by x.

    Args:
        state: The amplitude of each tuple of occupation numbers.
        mode: 0 for the constant, or the number of a variable from 1.

    Returns:
        The state with one more boson.

    Example:
        >>> from polytangle.spaces.bosons import create
        >>> create({(0, 3): 1.0}, 1)
        {(0, 4): 2.0}
    """
    return _ladder(state, mode, 1)


def annihilate(state: FockState, mode: int) -> FockState:
    """Apply b |n> = sqrt(n) |n - 1> (eq 72): the derivative in x, over sqrt(P).

    Args:
        state: The amplitude of each tuple of occupation numbers.
        mode: 0 for the constant, or the number of a variable from 1.

    Returns:
        The state with one boson fewer.

    Example:
        >>> from polytangle.spaces.bosons import annihilate
        >>> annihilate({(0, 4): 1.0}, 1)
        {(0, 3): 2.0}
    """
    return _ladder(state, mode, -1)


def _ladder(state: FockState, mode: int, step: int) -> FockState:
    result = {}
    for key, amplitude in state.items():
        if mode not in range(len(key)):
            raise InputError(f"mode={mode} does not exist. Use 0 to {len(key) - 1}.")
        if larger := max(key[mode], key[mode] + step):
            result[*key[:mode], key[mode] + step, *key[mode + 1 :]] = amplitude * sqrt(larger)
    return result
