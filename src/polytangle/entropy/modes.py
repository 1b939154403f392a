"""Cuts between variables (eq 64-66), worked out on the MPS of the amplitudes.

With the constant function first on each side, the amplitudes at a cut form [[m, u], [v, N]]: the
mean, the two parts that depend on one side alone, and the interaction.
"""

from itertools import accumulate

import numpy as np

from polytangle.base import Array
from polytangle.networks.canonical import ROUNDING, schmidt_values
from polytangle.networks.chains import Cores, add, as_tree, dense, normalised


def centred(unit: Cores) -> tuple[Cores, float]:
    """Set m to 0 in a state of norm 1. Returns it normalised again, and the share of norm left."""
    cores, log_norm = normalised(_plus(unit, -_constants_left(unit)[-1].item()))
    return cores, float(np.exp(log_norm))


def interaction(varying: Cores) -> Array:
    """|N|^2 at each cut of a centred state of norm 1, which is 1 - |u|^2 - |v|^2."""
    u = _constants_left(normalised(varying, 0)[0])[1:-1]
    v = _constants_right(normalised(varying)[0])[1:-1]
    return np.array([max(1 - a @ a - b @ b, 0.0) for a, b in zip(u, v, strict=True)])


def is_product(varying: Cores, shares: Array, cuts: slice, cutoff: float) -> bool:
    """Whether some m gives a centred state of norm 1 rank 1 at `cuts`. Only v N u / |N|^2 can."""
    mean = 0.0
    if shares[cuts].max(initial=0) > max(cutoff**2, ROUNDING):
        cut = range(len(shares))[cuts][shares[cuts].argmax()]
        cores = normalised(varying, cut)[0]
        left, right = _constants_left(cores)[cut], _constants_right(cores)[cut + 1]
        u, v = left @ cores[cut][:, 0], cores[cut] @ right
        mean = np.einsum("ls,lsr,r", v, cores[cut], u) / shares[cut]
    spectra = schmidt_values(as_tree(_plus(varying, mean)))[cuts]
    return all((values[1:] * np.hypot(1, mean) <= 2 * cutoff).all() for values in spectra)


def amplitudes(unit: Cores, n_sites: int) -> Array:
    """The (states of the first sites, orthonormal states of the others) matrix of eq 19."""
    tensor = dense(normalised(unit, 0)[0][:n_sites])
    return tensor.reshape(-1, tensor.shape[-1])


def _plus(cores: Cores, constant: float) -> Cores:
    one = np.eye(cores[0].shape[1], 1)[None]
    return add(cores, [*[one] * (len(cores) - 1), constant * one])


def _constants_left(cores: Cores) -> list[Array]:
    """Entry k is the first k sites, each contracted with its constant function."""
    return list(accumulate((core[:, 0] for core in cores), np.matmul, initial=np.ones(1)))


def _constants_right(cores: Cores) -> list[Array]:
    """Entry k is the sites from k on, each contracted with its constant function."""
    return _constants_left([core.T for core in reversed(cores)])[::-1]
