"""Cuts between variables (eq 64-66), worked out on the MPS of the amplitudes.

With the constant function first on each side, the amplitudes at a cut form [[m, u], [v, N]]: the
mean, the two parts that depend on one side alone, and the interaction.
"""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from polytangle.base import Array, require_memory
from polytangle.networks.canonical import ROUNDING, schmidt_values, svd
from polytangle.networks.chains import Cores, add, as_tree, normalised


def centred(unit: Cores) -> tuple[Cores, float]:
    """Set m to 0 in a state of norm 1. Returns it normalised again, and the share of norm left."""
    cores, log_norm = normalised(plus(unit, -constants_left(unit)[-1].item()))
    return cores, float(np.exp(log_norm))


def interaction(varying: Cores) -> Array:
    """|N|^2 at each cut of a centred state of norm 1, which is 1 - |u|^2 - |v|^2."""
    u = constants_left(normalised(varying, 0)[0])[1:-1]
    v = constants_right(normalised(varying)[0])[1:-1]
    return np.array([max(1 - a @ a - b @ b, 0.0) for a, b in zip(u, v, strict=True)])


def is_product(varying: Cores, shares: Array, cutoff: float) -> bool:
    """Whether some m gives a centred state of norm 1 rank 1 throughout. Only v N u / |N|^2 can."""
    mean = 0.0
    if shares.max(initial=0) > max(cutoff**2, ROUNDING):
        cut = int(shares.argmax())
        cores = normalised(varying, cut)[0]
        left, right = constants_left(cores)[cut], constants_right(cores)[cut + 1]
        u, v = left @ cores[cut][:, 0], cores[cut] @ right
        mean = np.einsum("ls,lsr,r", v, cores[cut], u) / shares[cut]
    spectra = schmidt_values(as_tree(plus(varying, mean)))
    return all((values[1:] * np.hypot(1, mean) <= 2 * cutoff).all() for values in spectra)


def two_sites(unit: Cores, chosen: Sequence[int]) -> Cores:
    """Join the chosen sites into one site, and the others into a second."""
    if len(unit) - 1 in chosen:  # the side that ends the chain is the cheaper one to fold
        chosen = [site for site in range(len(unit)) if site not in chosen]
    left, values, right = svd(_matrix(unit, chosen, shrink=True))
    return [left[None] * values, right[..., None]]


def amplitudes(unit: Cores, chosen: Sequence[int]) -> Array:
    """The (states of the chosen sites, orthonormal states of the others) matrix of eq 19."""
    matrix = _matrix(unit, chosen, shrink=False)
    tensor = matrix.reshape(*(unit[site].shape[1] for site in chosen), -1)
    return np.moveaxis(tensor, range(len(chosen)), np.argsort(chosen).tolist()).reshape(
        matrix.shape
    )


def _matrix(unit: Cores, chosen: Sequence[int], shrink: bool) -> Array:
    """Contract the chain to a (chosen, others) matrix, in one pass from each end.

    The others, and with `shrink` the chosen sites too, keep only the states that they need.
    """
    cores, end = normalised(unit, 0)[0], max(chosen) + 1
    tail: Array = np.ones((1, 1))  # (others, bond)
    for core in reversed(cores[end:]):
        tail = _spanning(np.tensordot(tail, core.T, 1).reshape(-1, len(core)))
    block: Array = np.ones((1, 1, 1))  # (chosen, others, bond)
    for site, core in enumerate([*cores[:end], tail.T[..., None]]):
        numbers = block[..., 0].size * core[0].size
        require_memory(numbers, "The cut around this subset", "Choose fewer or closer sites.")
        side = int(site not in chosen)
        block = np.moveaxis(np.tensordot(block, core, 1), (side, 2), (0, 1))
        shape, rows = block.shape[2:], block.reshape(len(block) * core.shape[1], -1)
        rows = _spanning(rows) if side or shrink else rows
        block = np.moveaxis(rows.reshape(-1, *shape), 0, side)
    return block[..., 0]


def _spanning(rows: Array) -> Array:
    """Rotate all but the first row, which is the constant function's, into as few as hold them."""
    _, values, right = svd(np.asarray(np.linalg.qr(rows[1:], "r")))
    return np.vstack([rows[:1], (values[:, None] * right)[values > ROUNDING]])


def plus(cores: Cores, constant: float) -> Cores:
    *ones, last = (np.eye(core.shape[1], 1)[None] for core in cores)
    return add(cores, [*ones, constant * last])


def constants_left(cores: Cores) -> list[Array]:
    """Entry k is the first k sites, each contracted with its constant function."""
    return list(accumulate((core[:, 0] for core in cores), np.matmul, initial=np.ones(1)))


def constants_right(cores: Cores) -> list[Array]:
    """Entry k is the sites from k on, each contracted with its constant function."""
    return constants_left([core.T for core in reversed(cores)])[::-1]
