"""Put the variables that interact next to each other, which keeps the bonds of a chain small."""

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import reverse_cuthill_mckee

from polytangle.base import Array, Indices

MOST_ROWS = 20_000


def site_order(x: Array, y: Array) -> Indices:
    """Return an order of the columns of `x`. They stay as they are unless that is much worse."""
    given = np.arange(x.shape[1])
    linked = _interactions(x[:MOST_ROWS], y[:MOST_ROWS])
    found = reverse_cuthill_mckee(csr_array(linked), symmetric_mode=True)

    def length(order: Indices) -> int:
        """The links that cross each cut, summed over the cuts."""
        return int(np.abs(np.subtract(*np.nonzero(linked[np.ix_(order, order)]))).sum())

    return found if length(found) < 0.6 * length(given) else given


def _interactions(x: Array, y: Array) -> np.ndarray:
    """Mark the pairs whose products, of degree 1 or 2 in each, clearly go with an output."""
    n = x.shape[1]
    z = np.hstack([x, (x - x.mean(axis=0)) ** 2])
    z = (z - z.mean(axis=0)) / (z.std(axis=0) + 1e-12)
    y = y - y.mean(axis=0)
    y = y - z @ np.linalg.lstsq(z, y)[0]  # what single variables explain is no interaction
    scores = np.zeros((2 * n, 2 * n))
    for output in y.T:
        weighted = z * output[:, None]
        scores = np.maximum(scores, (weighted.T @ z) ** 2 / ((weighted**2).T @ z**2 + 1e-300))
    scores = scores.reshape(2, n, 2, n).max(axis=(0, 2)) * (1 - np.eye(n))
    return scores > np.maximum(25, 0.2 * np.minimum.outer(*[scores.max(axis=0)] * 2))
