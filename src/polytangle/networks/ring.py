"""The periodic MPS (eq 34)."""

from dataclasses import dataclass
from functools import reduce
from operator import add

import numpy as np

from polytangle.base import Array
from polytangle.networks.sites import Sites
from polytangle.networks.tree import OverSites, Tree, open_chain


@dataclass(frozen=True, eq=False)
class Ring(OverSites):
    """The trace of a product of matrices, one per site.

    A core is (left, site, right). The last one has a fourth leg, the output.

    Args:
        sites: How the variables are spread over the sites.
        weights: The core of each site.

    Example:
        >>> from polytangle.networks.ring import Ring
        >>> from polytangle.networks.sites import Sites
        >>> sites, x = Sites("original", 1, 2), np.array([[2.0]])
        >>> Ring(sites, (np.ones((1, 2, 1)), np.ones((1, 2, 1, 1))))(x)  # (1 + x)^2
        array([[9.]])
    """

    sites: Sites
    weights: tuple[Array, ...]

    def contract(self, site_vectors: list[Array]) -> Array:
        *others, last = zip(self.weights, site_vectors, strict=True)
        product = _matrices(*last)  # (row, left, closing bond and output)
        for core, vector in reversed(others):
            product = _matrices(core, vector) @ product
        rows, bond, _ = product.shape
        diagonal = product.reshape(rows, bond * bond, -1)[:, :: bond + 1]
        return reduce(add, (diagonal[:, k] for k in range(bond)))

    def to_tree(self) -> Tree:
        """The same polynomial as an MPS, whose bonds also carry the closing bond."""
        eye = np.eye(len(self.weights[0]))
        *others, last = self.weights
        cores = [np.kron(core, eye[:, None, :]).astype(float) for core in others]
        cores.append(last.swapaxes(1, 2).reshape(-1, self.sites.dim, last.shape[-1]))
        return open_chain(self.sites, eye.ravel(), cores)


def _matrices(core: Array, vector: Array) -> Array:
    """Contract the site leg, leaving (row, left, the rest)."""
    flat = vector @ core.swapaxes(0, 1).reshape(vector.shape[1], -1)
    return flat.reshape(vector.shape[0], len(core), -1)
