"""The periodic binary MERA (eq 80), wired so that each disentangler feeds two isometries."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import prod

import numpy as np

from polytangle.base import Array, row_blocks
from polytangle.networks.chains import apply_gate, factor
from polytangle.networks.sites import Sites
from polytangle.networks.tree import OverSites, Tree, open_chain


@dataclass(frozen=True, eq=False)
class Mera(OverSites):
    """Layers of disentanglers and isometries, each of which halves a ring of sites, and a top.

    In a layer, disentangler k acts on sites 2k-1 and 2k and has legs (in, in, out, out). Isometry k
    then joins sites 2k and 2k+1 and has legs (in, in, out). A layer of odd length is closed by a
    site of dimension 1. The weights list each layer's disentanglers, then its isometries, and end
    with the (in, in, outputs) top. Fitting does not keep the tensors orthogonal.

    Args:
        sites: How the variables are spread over the sites.
        weights: The tensors, from the sites up.

    Example:
        >>> from polytangle.networks.mera import Mera
        >>> f = pt.Polynomial.from_terms({(1, 0, 0, 1): 3.0})
        >>> Mera.from_tree(pt.to_network(f, "tree"))(np.ones((1, 4))).round(9)
        array([[3.]])
    """

    sites: Sites
    weights: tuple[Array, ...]

    @classmethod
    def from_tree(cls, tree: Tree) -> "Mera":
        """The MERA with identity disentanglers that equals a `balanced` tree."""
        dims, cores, weights = [tree.sites.dim] * len(tree.sites), iter(tree.weights), []
        while len(dims) > 2:
            isometries = [next(cores) for _ in range(len(dims) // 2)]
            if len(dims) % 2:
                isometries.append(np.eye(dims[-1])[:, None, :])
                dims.append(1)
            pairs = [(dims[k - 1], dims[k]) for k in range(0, len(dims), 2)]
            weights += [np.eye(a * b).reshape(a, b, a, b) for a, b in pairs] + isometries
            dims = [isometry.shape[-1] for isometry in isometries]
        return cls(tree.sites, (*weights, *cores))

    @property
    def width(self) -> int:
        """A bound on the size of the largest array that contracting one row builds."""
        bond = prod(max(max(u.shape) for u in gates) for gates, _ in self._layers())
        return bond**2 * max(self.weights[-1].shape)

    def __call__(self, x: Array) -> Array:
        blocks = row_blocks(len(x), self.width)
        return np.concatenate([self.contract(self.sites(x[rows])) for rows in blocks])

    def contract(self, site_vectors: list[Array]) -> Array:
        """Carry each row upwards as a periodic MPS with cores (row, left, right, site)."""
        rows, top = site_vectors[0].shape[0], self.weights[-1]
        ring = [vector[:, None, None, :] for vector in site_vectors]
        for gates, isometries in self._layers():
            pairs = [_join(ring[k - 1], ring[k]) for k in range(2, len(ring), 2)]
            pairs.insert(0, ring[0] if len(ring) % 2 else _join(ring[-1], ring[0]))
            ring = list(map(_coarsen, pairs, gates, isometries))
        state = ring[0].reshape(rows, -1, len(top))
        for core in ring[1:]:  # close the ring of two
            state = state.swapaxes(1, 2) @ core.swapaxes(1, 2).reshape(rows, -1, core.shape[3])
        return state.reshape(rows, -1) @ top.reshape(-1, top.shape[-1])

    def to_tree(self) -> Tree:
        """The same polynomial as an MPS, built from the top down with no dense tensor."""
        top = self.weights[-1]
        cores = [np.eye(len(top))[None], top] if top.ndim == 3 else [top[None]]
        for depth, (gates, isometries) in reversed(list(enumerate(self._layers()))):
            above, cores = cores, []
            for core, w in zip(above, isometries, strict=True):
                left, right = factor(
                    (w.reshape(-1, w.shape[2]) @ core).reshape(len(core), len(w), -1)
                )
                cores += [left, right.reshape(len(right), w.shape[1], -1)]
            for k in reversed(range(len(gates))):
                cores = apply_gate(cores, 2 * k, gates[k])
            if -(-len(self.sites) // 2**depth) % 2:  # the last site only closed an odd ring
                cores = [*cores[:-2], cores[-2] @ cores[-1][:, 0]]
        return open_chain(self.sites, np.ones(1), cores)

    def _layers(self) -> Iterator[tuple[tuple[Array, ...], tuple[Array, ...]]]:
        length, rest = len(self.sites), self.weights
        while length > 2:
            length = (length + 1) // 2
            yield rest[:length], rest[length : 2 * length]
            rest = rest[2 * length :]


def _matrix(gate: Array) -> Array:
    return gate.reshape(prod(gate.shape[:2]), -1)


def _join(first: Array, second: Array) -> Array:
    """Merge two neighbouring cores into (row, left, right, both sites)."""
    (rows, left, middle, site), right = first.shape, second.shape[2]
    pair = first.swapaxes(2, 3).reshape(rows, -1, middle) @ second.reshape(rows, middle, -1)
    return pair.reshape(rows, left, site, right, -1).swapaxes(2, 3).reshape(rows, left, right, -1)


def _coarsen(pair: Array, gate: Array, isometry: Array) -> Array:
    """Disentangle a pair and feed its second site to the isometry.

    The first site belongs to the previous isometry, so it becomes part of the bond between them.
    """
    (rows, left, right, both), (first, second) = pair.shape, gate.shape[2:]
    mixed = (pair.reshape(-1, both) @ _matrix(gate)).reshape(rows, left, right, first, second)
    core = mixed.swapaxes(2, 3).reshape(-1, second) @ isometry.reshape(second, -1)
    return core.reshape(rows, left * first, -1, isometry.shape[2])
