"""Least squares on only the columns that the data support."""

import numpy as np
from scipy.linalg import solve_triangular

from polytangle.base import Array, Indices

NEGLIGIBLE = 1e-17  # of the target's sum of squares


def stepwise(
    columns: Array, target: Array, most: int, share: float, given: int = 0
) -> tuple[Indices, Array]:
    """Add columns greedily, then drop each whose loss adds less than `share` to the squared error.

    The first `given` columns are added first. Returns the chosen columns and their weights.
    """
    floor, chosen = NEGLIGIBLE * (target @ target), list[int]()
    left = np.einsum("ij,ij->j", columns, columns)  # what each column has outside the chosen ones
    usable, residual, found = 1e-11 * left + 1e-300, target, np.empty((0, len(target)))
    while len(chosen) < min(most, len(target) // 2):
        gains = np.where(left > usable, (residual @ columns) ** 2 / np.maximum(left, usable), 0)
        if gains[:given].any():
            gains = gains[:given]
        elif gains.max() <= share / 4 * (residual @ residual) + floor:
            break
        chosen.append(int(gains.argmax()))
        direction = columns[:, chosen[-1]]
        for _ in range(2):  # once is not orthogonal enough
            direction = direction - (found @ direction) @ found
        direction = direction / np.linalg.norm(direction)
        found, left = np.vstack([found, direction]), left - (direction @ columns) ** 2
        residual = residual - direction * (direction @ residual)
    r = np.column_stack([columns[:, chosen], target])
    while chosen:
        r = np.asarray(np.linalg.qr(r, "r"))
        inverse = solve_triangular(r[:-1, :-1], np.eye(len(chosen)))
        weights = inverse @ r[:-1, -1]
        losses = weights**2 / (inverse**2).sum(axis=1)
        if losses.min() > share * r[-1, -1] ** 2 + floor:
            return np.sort(chosen), weights[np.argsort(chosen)]
        del chosen[losses.argmin()]
        r = np.delete(r, losses.argmin(), axis=1)
    return np.zeros(1, int), np.zeros(1)
