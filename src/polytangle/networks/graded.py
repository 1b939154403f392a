"""The degree-conserving dual MPS: exactly the polynomials of a total degree (eq 59)."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
from numpy.typing import NDArray

from polytangle.base import Array, Indices
from polytangle.networks.sites import Sites
from polytangle.networks.tree import OverSites, Tree, chain


def allowed(tree: Tree, charges: Sequence[Indices], node: int) -> NDArray[np.bool_]:
    """Mark the entries of a core that conserve degree.

    `charges` gives the degree used so far at each index of each site, then of each node's parent
    leg. The root may reach any degree up to the order. If all charges are 0, all entries are free.
    """
    below = reduce(np.add.outer, [charges[child] for child in tree.children[node]])
    excess = np.subtract.outer(below, charges[len(tree.sites) + node])
    return excess <= tree.sites.order if node == len(tree.children) - 1 else excess == 0


@dataclass(frozen=True, eq=False)
class Graded(OverSites):
    """A block-sparse MPS. Each of the `weights` lists the `allowed` entries of one core.

    Args:
        sites: How the variables are spread over the sites.
        charges: The degree used so far, at each index of each site and then of each bond.
        weights: The free entries of each core.

    Example:
        >>> from polytangle.networks import draw
        >>> from polytangle.networks.sites import Sites
        >>> graded = draw.graded(Sites("dual", 3, 2), 1, 1, np.random.default_rng(0))
        >>> pt.to_polynomial(graded).order
        2
    """

    sites: Sites
    charges: tuple[Indices, ...]
    weights: tuple[Array, ...]

    @classmethod
    def from_tree(cls, tree: Tree, charges: Sequence[Indices]) -> "Graded":
        """Keep the entries of an MPS that conserve degree."""
        entries = (core[allowed(tree, charges, node)] for node, core in enumerate(tree.weights))
        return cls(tree.sites, tuple(charges), tuple(entries))

    @property
    def bond_dim(self) -> int:
        return self.to_tree().bond_dim

    def contract(self, site_vectors: list[Array]) -> Array:
        return self.to_tree().contract(site_vectors)

    def to_tree(self) -> Tree:
        """The same polynomial as an MPS, with the zeros written out."""
        shape, cores = Tree(self.sites, chain(len(self.sites)), ()), []
        for node, entries in enumerate(self.weights):
            mask = allowed(shape, self.charges, node)
            cores.append(entries[mask.cumsum().reshape(mask.shape) - 1] * mask)
        return Tree(self.sites, shape.children, tuple(cores))
