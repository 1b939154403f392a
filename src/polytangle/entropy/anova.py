"""The functional analysis of variance of an MPS with one output, in orthonormal local bases.

Each basis starts with the constant, so the variance that belongs to a set of variables is the sum
of squares of the coefficients whose degree is above 0 at just those sites.
"""

import numpy as np

from polytangle.base import Array
from polytangle.entropy.modes import constants_left, constants_right
from polytangle.networks.chains import Cores


def mean(cores: Cores) -> float:
    return float(constants_left(cores)[-1].item())


def own_variances(cores: Cores) -> Array:
    """Return that of each variable alone on the diagonal, and of each pair's interaction off it."""
    left, right = constants_left(cores), constants_right(cores)[1:]
    closed = [core[:, 1:] @ ends for core, ends in zip(cores, right, strict=True)]  # (left, degree)
    variances = np.zeros((len(cores), len(cores)))
    for i, core in enumerate(cores):
        variances[i, i] = ((left[i] @ closed[i]) ** 2).sum()
        carried = np.tensordot(left[i], core[:, 1:], 1)  # (degree, bond)
        for j in range(i + 1, len(cores)):
            variances[i, j] = variances[j, i] = ((carried @ closed[j]) ** 2).sum()
            carried = carried @ cores[j][:, 0]
    return variances


def total_variances(cores: Cores) -> tuple[Array, float]:
    """Return the variance of all the terms that hold each variable, and that of the function."""
    left, right = _roots(cores), _roots([core.T for core in reversed(cores)])[::-1]
    means, totals, variance = constants_left(cores), np.zeros(len(cores)), 0.0
    for i, core in enumerate(cores):
        varying = core[:, 1:] @ right[i].T
        totals[i] = (np.tensordot(left[i], varying, 1) ** 2).sum()
        variance += (np.tensordot(means[i], varying, 1) ** 2).sum()  # of terms that start here
    return totals, variance


def _roots(cores: Cores) -> list[Array]:
    """The R factor of the part before each site. Gram matrices would lose half the digits."""
    roots = [np.ones((1, 1))]
    for core in cores[:-1]:
        block = np.tensordot(roots[-1], core, 1).reshape(-1, core.shape[2])
        roots.append(np.linalg.qr(block, "r"))  # type: ignore[arg-type]
    return roots
