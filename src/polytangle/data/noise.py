"""How noisy each record is, told from the series alone."""

from math import comb

import numpy as np

from polytangle.base import Array, Indices, Lazy, row_blocks
from polytangle.constants import NOISE_RATIO
from polytangle.data.series import Series

ORDER = 2  # of the differences, which cancel what is smooth
LEAST_ROWS = 8  # from which a record's noise is its own


def record_weights(series: Series) -> Lazy:
    """Return (rows, outputs) weights: an output's usual noise over that in the row's record."""
    starts = np.flatnonzero(series.age == 0)
    levels = _levels(series, starts) if len(starts) > 1 else np.ones((1, series.y.shape[1]))
    known = levels > 0
    logs = np.log(levels, where=known, out=np.zeros_like(levels))
    rows = np.diff(starts, append=len(series))[:, None] * known
    logs = np.where(known, logs - (rows * logs).sum(axis=0) / np.maximum(rows.sum(axis=0), 1), 0)
    weights = np.exp(logs.clip(-np.log(NOISE_RATIO), np.log(NOISE_RATIO)) - logs)

    def build(k: slice | Indices) -> Array:
        rows = np.arange(*k.indices(len(series))) if isinstance(k, slice) else k
        return weights[starts.searchsorted(rows, "right") - 1]

    return Lazy(len(series), build)


def _levels(series: Series, starts: Indices) -> Array:
    """The mean size of each record's differences, or 0 if it has too few."""
    times, outputs = series.times_after(ORDER), series.y.shape[1]
    sums, counts = np.zeros((2, len(starts), outputs))
    for block in row_blocks(len(times), 8 * outputs):
        rows = times[block]
        parts = ((-1) ** k * comb(ORDER, k) * series.y[rows - k] for k in range(ORDER + 1))
        sizes, records = np.abs(np.sum(list(parts), axis=0)), starts.searchsorted(rows, "right") - 1
        np.add.at(sums, records, np.nan_to_num(sizes))
        np.add.at(counts, records, np.isfinite(sizes))
    return np.where(counts >= LEAST_ROWS, sums / np.maximum(counts, 1), 0)
