"""Networks without loops: trees (eq 81-83, 87-88) and the MPS (eq 15, 78-79), a tree in a line."""

from dataclasses import dataclass

from polytangle.base import Array
from polytangle.networks.sites import Sites


def absorb(core: Array, vectors: list[Array]) -> Array:
    """Contract each leading leg of `core` with a (rows, leg) vector; return (rows, the rest)."""
    first, *others = vectors
    result = first @ core.reshape(first.shape[1], -1)
    for vector in others:
        result = (vector[:, None, :] @ result.reshape(len(vector), vector.shape[1], -1))[:, 0]
    return result


@dataclass(frozen=True, eq=False)
class Tree:
    """Cores listed from the leaves to the root, each with legs (*children, parent).

    Of a node's `children`, one below `len(sites)` is that site, and any other is the node numbered
    `child - len(sites)`. The root's parent leg is the output. In an MPS the first node has site 0
    alone, and each later core is (left, site, right).
    """

    sites: Sites
    children: tuple[tuple[int, ...], ...]
    weights: tuple[Array, ...]

    @property
    def n_variables(self) -> int:
        return self.sites.n_variables

    def __call__(self, x: Array) -> Array:
        return self.contract(self.sites(x))

    def contract(self, site_vectors: list[Array]) -> Array:
        vectors = list(site_vectors)
        for core, children in zip(self.weights, self.children, strict=True):
            vectors.append(absorb(core, [vectors[child] for child in children]))
        return vectors[-1]


def chain(n_sites: int) -> tuple[tuple[int, ...], ...]:
    """The children of an MPS."""
    return ((0,), *((n_sites + site - 1, site) for site in range(1, n_sites)))
