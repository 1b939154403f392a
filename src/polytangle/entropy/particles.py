"""Cuts between the copies of [1, x] (eq 54, 70), without the (L + 1)^P entries of W."""

from collections.abc import Iterator
from math import factorial

import numpy as np
from scipy.linalg import svdvals

from polytangle.base import Array, Indices, require_memory
from polytangle.entropy.modes import constants_left, plus
from polytangle.networks.chains import Cores
from polytangle.networks.copies import sweep
from polytangle.spaces.bases import multiplication
from polytangle.spaces.dimensions import multinomial
from polytangle.spaces.polynomial import Polynomial, distinct_rows
from polytangle.spaces.tensors import orbits

REMEDY = 'Use partition="mode".'


def catalecticants(f: Polynomial) -> Iterator[tuple[Indices, Array]]:
    """Yield, for p = 0, 1, ..., the occupations b of p copies and the matrix C[b, g].

    C[b, g] = c[b + g] sqrt(m(b) m(g)) / m(b + g) has the singular values of the symmetric W cut
    after p copies. Only divisors of the terms of f get a row or a column.
    """
    whole = f.occupations
    entries = f.coefficients / multinomial(whole)
    term, left = np.arange(len(whole)), np.zeros_like(whole)
    for p in range(f.order + 1):
        right, what = whole[term] - left, f"The particle cut after {p} of {f.order} copies"
        (rows, row), (columns, column) = distinct_rows(left), distinct_rows(right)
        require_memory(len(rows) * len(columns), what, REMEDY)
        matrix = np.zeros((len(rows), len(columns)))
        matrix[row, column] = entries[term] * np.sqrt(multinomial(left) * multinomial(right))
        yield left[rows], matrix
        # Copies move left in increasing order of mode, so that each divisor is reached once.
        beyond = left[:, ::-1].cumsum(axis=1)[:, ::-1] - left
        pair, mode = np.nonzero((right > 0) & (beyond == 0))
        require_memory(8 * len(pair) * whole.shape[1], what, REMEDY)
        term, left = term[pair], left[pair] + np.eye(whole.shape[1], dtype=int)[mode]


def spectra_of_cores(cores: Cores, center: bool) -> list[Array]:
    """The singular values of the catalecticants of an original MPS, for p = 0, 1, ..., P // 2.

    Each is a sum, over the choices of p copies, of their function times that of the others.
    """
    order, modes = len(cores), cores[0].shape[1]
    cores = plus(cores, -constants_left(cores)[-1].item()) if center else cores
    used = sweep(cores, list(multiplication("bargmann", modes, order)))[1]
    used, spectra = {bits: own.reshape(len(own), -1) for bits, own in used.items()}, []
    for p in range(order // 2 + 1):
        chosen = [bits for bits in used if bits.bit_count() == p]
        matrix = sum(used[bits] @ used[bits ^ 2**order - 1].T for bits in chosen)
        spectra.append(svdvals(matrix) / np.sqrt(factorial(order) * len(chosen)))
    return spectra


def amplitudes(f: Polynomial, n_copies: int) -> Array:
    """The (states of some copies, orthonormal states of the others) matrix of eq 19."""
    divisors, matrix = next(cut for p, cut in enumerate(catalecticants(f)) if p == n_copies)
    occupations, groups = orbits(f.n_variables, n_copies)
    which = distinct_rows(np.concatenate([divisors, occupations]))[1]
    rows = np.zeros((len(occupations), matrix.shape[1]))
    rows[which[: len(divisors)]] = matrix / np.sqrt(multinomial(divisors))[:, None]
    return rows[which[len(divisors) :]][groups.ravel()]
