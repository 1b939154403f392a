"""Choose the rows that stand for a series."""

import numpy as np

from polytangle.base import Indices
from polytangle.data.series import Series


def positions(total: int, count: int) -> Indices:
    """Pick at most `count` of `total` places, evenly but with no period that data could share."""
    k = np.arange(np.clip(count, min(total, 1), total))
    edges = np.arange(len(k) + 1) * total // max(len(k), 1)
    return edges[:-1] + (np.diff(edges) * (k * 0.6180339887 % 1)).astype(int)


def spread(items: Indices, count: int) -> Indices:
    return items[positions(len(items), count)]


def stretches(rows: int, length: int, count: int) -> np.ndarray:
    """Return a mask of `count` stretches of this length, spread over the rows."""
    kept = np.zeros(-(-rows // length), bool)
    kept[positions(len(kept), count)] = True
    return kept.repeat(length)[:rows]


def extremes(series: Series, length: int) -> np.ndarray:
    """Return a mask of where each channel is highest and lowest, and where a record is oldest.

    At least `length` rows before each are kept with it.
    """
    edges = np.arange(0, len(series), length)
    kept = np.zeros(len(edges), bool)
    for x in (series.y, series.u):
        kept[np.minimum.reduceat(x, edges).argmin(axis=0)] = True
        kept[np.maximum.reduceat(x, edges).argmax(axis=0)] = True
    kept[series.age.argmax() // length] = True
    kept[:-1] |= kept[1:]
    return kept.repeat(length)[: len(series)]


def timescale(series: Series) -> int:
    """The steps in which the outputs' autocorrelation falls to 1/e."""
    y = series.y[:20_000] - series.y[:20_000].mean(axis=0)
    power = (np.abs(np.fft.rfft(y, 2 * len(y), axis=0)) ** 2).sum(axis=1)
    correlation = np.fft.irfft(power)[: len(y)]
    return max(int(np.argmax(correlation < correlation[0] / np.e)), 1)
