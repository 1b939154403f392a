"""Put the variables that interact next to each other, which keeps the bonds of a chain small."""

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import reverse_cuthill_mckee

from polytangle.base import Array, Indices
from polytangle.solvers.selection import select_terms

MAX_ROWS = 3000
WEAK = (0.03, 0.2, 0.5)  # links are ignored below these shares of both variables' strongest


def site_order(x: Array, y: Array) -> Indices:
    """Return an order of the columns of `x`. They stay as they are unless that is much worse.

    It depends neither on the units nor on the part of `y` that is linear in `x`.
    """
    given = np.arange(x.shape[1])
    if len(given) < 4:
        return given
    links = _links(x[:MAX_ROWS], y[:MAX_ROWS])
    strongest = np.minimum.outer(*[links.max(axis=0)] * 2)

    def length(order: Indices) -> float:
        """The strength of the links that cross each cut, summed over the cuts."""
        return np.sum(links[np.ix_(order, order)] * np.abs(np.subtract.outer(given, given)))

    graphs = (csr_array(links > weak * strongest) for weak in WEAK)
    found = min((reverse_cuthill_mckee(graph, symmetric_mode=True) for graph in graphs), key=length)
    return found if length(found) < 0.6 * length(given) else given


def _links(x: Array, y: Array) -> Array:
    """The size of the terms that each pair shares in a sparse quartic fit."""
    x, y = _standardised(x), _standardised(y)
    y = _standardised(y - x @ np.linalg.lstsq(x, y)[0])
    mixture = y @ np.random.default_rng(0).uniform(0.5, 1.5, (y.shape[1], 1))  # has all their terms
    f = select_terms(x, _standardised(mixture), 4, 8 * x.shape[1])
    held = f.exponents > 0
    weights = (held.T * f.weights[0][0] ** 2) @ held * (1 - np.eye(x.shape[1]))
    return np.where(weights > 1e-6, np.sqrt(weights), 0)


def _standardised(x: Array) -> Array:
    return (x - x.mean(axis=0)) / np.maximum(x.std(axis=0), 1e-12)
