"""Random networks of each form, whose values are of order 1 on [-1, 1]."""

from dataclasses import replace

import numpy as np
from numpy.random import Generator

from polytangle.base import Array
from polytangle.networks.graded import Graded
from polytangle.networks.mera import Mera
from polytangle.networks.ring import Ring
from polytangle.networks.sites import Sites
from polytangle.networks.tied import Shared, Tied
from polytangle.networks.tree import Tree, balanced, chain, random_tree


def mps(sites: Sites, bond_dim: int, n_outputs: int, rng: Generator) -> Tree:
    return random_tree(sites, chain(len(sites)), bond_dim, n_outputs, rng)


def tree(sites: Sites, bond_dim: int, n_outputs: int, rng: Generator) -> Tree:
    return random_tree(sites, balanced(len(sites)), bond_dim, n_outputs, rng)


def graded(sites: Sites, bond_dim: int, n_outputs: int, rng: Generator) -> Graded:
    """Each bond has `bond_dim` channels for each degree."""
    degrees, n_sites = np.arange(sites.dim), len(sites)
    bonds = [np.repeat(degrees, bond_dim)] * (n_sites - 1)
    charges = [*[degrees] * n_sites, *bonds, np.zeros(n_outputs, int)]
    network = Graded.from_tree(mps(sites, bond_dim * sites.dim, n_outputs, rng), charges)
    return replace(network, weights=tuple(np.sqrt(sites.dim) * w for w in network.weights))


def ring(sites: Sites, bond_dim: int, n_outputs: int, rng: Generator) -> Ring:
    shape = bond_dim, sites.dim, bond_dim
    cores = [_normal(shape, rng) for _ in range(len(sites) - 1)]
    return Ring(sites, (*cores, np.sqrt(bond_dim) * _normal((*shape, n_outputs), rng)))


def shared(sites: Sites, bond_dim: int, n_outputs: int, rng: Generator) -> Shared:
    shapes = (1, bond_dim), (bond_dim, sites.dim, bond_dim), (bond_dim, n_outputs)
    return Shared(sites, tuple(_normal(shape, rng) for shape in shapes))


def tied(sites: Sites, bond_dim: int, n_outputs: int, rng: Generator) -> Tied:
    return Tied.from_tree(tree(sites, bond_dim, n_outputs, rng))


def mera(sites: Sites, bond_dim: int, n_outputs: int, rng: Generator) -> Mera:
    """The disentanglers are orthogonal."""

    def rotate(gate: Array) -> Array:
        size = gate.shape[0] * gate.shape[1]
        return np.linalg.qr(rng.normal(size=(size, size)))[0].reshape(gate.shape)

    weights = Mera.from_tree(tree(sites, bond_dim, n_outputs, rng)).weights
    return Mera(sites, tuple(rotate(w) if w.ndim == 4 else w for w in weights))


def _normal(shape: tuple[int, ...], rng: Generator) -> Array:
    return rng.normal(size=shape) / np.sqrt(np.prod(shape[:-1]))
