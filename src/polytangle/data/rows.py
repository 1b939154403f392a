"""Independent rows, put in the order in which a fit holds them out."""

import numpy as np
from numpy.typing import ArrayLike

from polytangle.base import Array, Indices, InputError, real_array

MOST_REPEATS = 4  # on average; rows that recur more often will recur in use, so may be held out


def row_weights(sample_weight: ArrayLike | None, rows: int) -> Array:
    """Check the caller's weights. One number stands for all rows."""
    weights = real_array("sample_weight", np.asarray(1 if sample_weight is None else sample_weight))
    if weights.shape not in ((), (rows,)):
        raise InputError(f"sample_weight has shape {weights.shape}. Give ({rows},), one per row.")
    weights = np.broadcast_to(weights, rows)
    if len(bad := weights[~(np.isfinite(weights) & (weights >= 0))]):
        raise InputError(f"sample_weight holds {bad[0]}. Give finite numbers, 0 or more.")
    if (count := np.count_nonzero(weights)) < 2:
        raise InputError(f"sample_weight is zero for all but {count} samples. A fit needs two.")
    return weights


def shuffled(x: Array, y: Array, weights: Array, seed: int | None) -> tuple[Indices, Array]:
    """Return the rows to fit, in an order that their values and the seed set, and their weights.

    Equal rows become one that has the sum of their weights, or else a held-out row would be
    predicted from its own copy. The weights come back with a mean of 1.
    """
    rng, rows = np.random.default_rng(seed), np.flatnonzero(weights)
    keys = np.zeros(len(rows))
    for column in (*x.T, *y.T):
        values = column[rows]
        keys += rng.uniform(1, 2) * (values - values.min()) / (np.ptp(values) or 1)
    rows = rows[keys.argsort(kind="stable")]
    repeated = np.ones(len(rows) - 1, bool)
    for column in (*x.T, *y.T):
        repeated &= np.diff(column[rows]) == 0
    first = np.flatnonzero(np.append(True, ~repeated))
    if len(first) < 2 or len(rows) > MOST_REPEATS * len(first):
        first = np.arange(len(rows))
    sums, order = np.add.reduceat(weights[rows] / weights.max(), first), rng.permutation(len(first))
    return rows[first[order]], sums[order] / sums.mean()
