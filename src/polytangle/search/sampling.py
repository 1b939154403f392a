"""Choose the rows that stand for a series."""

import numpy as np

from polytangle.base import Indices
from polytangle.dynamics.series import Series


def positions(total: int, count: int) -> Indices:
    """Pick at most `count` of `total` places, evenly but with no period that data could share."""
    k = np.arange(np.clip(count, min(total, 1), total))
    edges = np.arange(len(k) + 1) * total // max(len(k), 1)
    return edges[:-1] + (np.diff(edges) * (k * 0.6180339887 % 1)).astype(int)


def spread(items: Indices, count: int) -> Indices:
    return items[positions(len(items), count)]


def stretches(series: Series, length: int, count: int) -> np.ndarray:
    """Return a mask of `count` stretches of rows, spread over the series.

    Up to half are those where a channel is highest or lowest, so that they show its whole range.
    """
    edges = np.arange(0, len(series), length)
    if len(edges) <= count:
        return np.ones(len(series), bool)
    extreme = [
        k
        for x in (series.y, series.u)
        for end, where in ((np.maximum, np.argmax), (np.minimum, np.argmin))
        for k in where(end.reduceat(x, edges), axis=0)
    ]
    kept = np.isin(np.arange(len(edges)), [*dict.fromkeys(extreme)][: count // 2])
    kept[spread(np.flatnonzero(~kept), count - kept.sum())] = True
    return kept.repeat(length)[: len(series)]


def timescale(series: Series) -> int:
    """The steps in which the outputs' autocorrelation falls to 1/e."""
    y = series.y[:20_000] - series.y[:20_000].mean(axis=0)
    power = (np.abs(np.fft.rfft(y, 2 * len(y), axis=0)) ** 2).sum(axis=1)
    correlation = np.fft.irfft(power)[: len(y)]
    return max(int(np.argmax(correlation < correlation[0] / np.e)), 1)
