"""Fit any tensor network, by name, to rows of data."""

import numpy as np

from polytangle.base import Array, InputError
from polytangle.networks.network import Network
from polytangle.networks.sites import Sites
from polytangle.networks.tree import balanced, chain, random_tree
from polytangle.solvers.run_error import refine

NETWORKS = {"mps": ("original", "dual"), "tree": ("original", "dual")}


def fit_tensor_network(
    name: str,
    x: Array,
    y: Array,
    *,
    representation: str,
    order: int,
    bond_dim: int | None = None,
    effort: float = 1.0,
    seed: int = 0,
) -> Network:
    """Fit (rows, outputs) `y` of unit RMS to (rows, variables) `x` in [-1, 1]."""
    if representation not in NETWORKS.get(name, ()):
        raise InputError(f"There is no {name!r} over {representation!r} sites. Use {NETWORKS}.")
    sites = Sites(representation, x.shape[1], order)
    children = (chain if name == "mps" else balanced)(len(sites))
    tree = random_tree(
        sites, children, min(bond_dim or 3, 3), y.shape[1], np.random.default_rng(seed)
    )
    for core in tree.weights:
        core *= 0.1
        core.flat[0] = 1
    return refine(tree, x, y, int(30 * effort), 1.0)
