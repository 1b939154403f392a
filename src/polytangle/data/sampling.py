"""Choose the rows that stand for a series."""

import numpy as np

from polytangle.base import Array, Indices, Lazy, Mask
from polytangle.data.series import Series

LONGEST_SEASON = 400  # rows: a year of days


def positions(total: int, count: int) -> Indices:
    """Pick at most `count` of `total` places, evenly but with no period that data could share."""
    k = np.arange(np.clip(count, min(total, 1), total))
    edges = np.arange(len(k) + 1) * total // max(len(k), 1)
    return edges[:-1] + (np.diff(edges) * (k * 0.6180339887 % 1)).astype(int)


def spread(items: Indices | Lazy, count: int) -> Indices:
    return items[positions(len(items), count)]


def segments(records: list[slice], length: int) -> list[Indices]:
    """Divide the rows of each record evenly into the fewest parts of at most `length`."""
    rows = (np.arange(record.start, record.stop) for record in records)
    return [part for own in rows for part in np.array_split(own, -(-len(own) // length))]


def cut(series: Series, length: int, rows: int, useful: Mask | None = None) -> tuple[Indices, ...]:
    """Cut the records into runs of about `length` steps, and keep about `rows` rows of them.

    Runs with no `useful` row are left out. Each array of the result holds the runs of one length.
    """
    runs = segments(series.records(), min(length, rows))
    runs = [run for run in runs if useful is None or useful[run].any()]
    by_length: dict[int, list[Indices]] = {}
    for k in positions(len(runs), round(len(runs) * rows / sum(map(len, runs)))):
        by_length.setdefault(len(runs[k]), []).append(runs[k])
    return tuple(map(np.array, by_length.values()))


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


def lagged_products(y: Array) -> Array:
    """Return the sum over rows and columns of y[t] y[t - lag], for each lag from 0."""
    power = (np.abs(np.fft.rfft(y, 2 * len(y), axis=0)) ** 2).sum(axis=1)
    return np.fft.irfft(power)[: len(y)]


def timescale(series: Series) -> int:
    """The steps in which the outputs' autocorrelation falls to 1/e."""
    correlation = lagged_products(series.y[:20_000] - series.y[:20_000].mean(axis=0))
    return max(int(np.argmax(correlation < correlation[0] / np.e)), 1)


def seasons(series: Series, longest: int) -> tuple[int, ...]:
    """Up to two periods, at which the outputs repeat better than at the lags around them.

    The records must hold a period two and a half times.
    """
    record = max(series.records(), key=lambda rows: rows.stop - rows.start)
    y = series.y[record][-20_000:, :16]
    longest = min(longest, 2 * len(y) // 5, LONGEST_SEASON)
    if longest < 2:
        return ()
    time = np.linspace(-1, 1, len(y))[:, None]
    y = y - y.mean(axis=0) - time * (time * y).sum(axis=0) / (time**2).sum()
    squares = np.append(0, (y**2).sum(axis=1).cumsum())
    lags = np.arange(longest + 2)
    overlap = squares[len(y) - lags] + squares[-1] - squares[lags]
    variogram = (overlap - 2 * lagged_products(y)[lags]) / (len(y) - lags)
    depth = variogram / (np.maximum.accumulate(variogram) + 1e-300)
    dips = [
        k for k in lags[2:-1] if variogram[k] < min(variogram[[k - 1, k + 1]]) and depth[k] < 0.6
    ]
    if not dips:
        return ()
    best = min(dips, key=lambda k: variogram[k])
    first = next(k for k in dips if variogram[k] <= 1.3 * variogram[best] + 1e-9 * variogram.max())
    return tuple(sorted({int(dips[0]), int(first)}))
