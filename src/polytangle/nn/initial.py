"""Starting weights that keep values and gradients of order 1, however many sites there are.

Random cores multiply into something that overflows or vanishes. Here index 0 of every leg stands
for the constant 1, each core passes its bonds on unchanged, and only a small random part is added.
"""

from dataclasses import replace

import numpy as np
from numpy.random import Generator

from polytangle.base import require_memory
from polytangle.networks import draw
from polytangle.networks.mera import Mera
from polytangle.networks.sites import Sites
from polytangle.networks.tied import Diagonal, Shared, Tied
from polytangle.networks.tree import OverSites, Tree

BOTH = ("original", "dual")
FORMS = {  # and the representations in which each has a meaning
    **dict.fromkeys(["mps", "tree", "mera", "shared"], BOTH),
    **dict.fromkeys(["tied", "symmetric"], ("original",)),
}


def initial(
    name: str, sites: Sites, bond_dim: int, n_outputs: int, constant: float, rng: Generator
) -> OverSites:
    """Draw a network. An activation at its nodes turns 1 into `constant`."""
    n, remedy = len(sites), "Use fewer variables on a site, or an 'mps'."
    if name in ("shared", "symmetric"):  # the random part acts n times over, in the same way
        _, core, end = draw.shared(sites, bond_dim, n_outputs, rng).weights
        core = core / n
        if name == "symmetric":
            factors = np.sqrt(bond_dim) * core[0]
            factors[0] += 1
            return Diagonal(sites, (factors, end))
        core[:, 0] += np.eye(bond_dim)
        return Shared(sites, (np.eye(1, bond_dim), core, end))
    tree = (draw.mps if name == "mps" else draw.tree)(sites, bond_dim, n_outputs, rng)
    tree = _passing(tree, 1 / n if name == "tied" else n**-0.5, constant)
    if name == "tied":
        return Tied.from_tree(tree)
    if name == "mera" and n > 2:
        require_memory(n * sites.dim**4, f"A MERA on sites of dimension {sites.dim}", remedy)
        require_memory((mera := Mera.from_tree(tree)).width, f"A MERA of {n} sites", remedy)
        return mera
    return tree


def _passing(tree: Tree, noise: float, constant: float) -> Tree:
    """Shrink the cores below the root by `noise`, and add what passes their bonds on."""
    cores = []
    for core, children in zip(tree.weights[:-1], tree.children, strict=False):
        bonds = [leg for leg, child in enumerate(children) if child >= len(tree.sites)]
        passing = np.zeros(core.shape)
        passing.flat[0] = 1
        for leg in bonds:
            np.fill_diagonal(passing.swapaxes(0, leg)[:, 0], 1)
        cores.append((passing + noise * core) / constant ** len(bonds))
    return replace(tree, weights=(*cores, tree.weights[-1]))
