"""Networks without loops: trees (eq 81-83, 87-88) and the MPS (eq 15, 78-79), a tree in a line.

Every other tensor network converts to a tree, so their base class is here too.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self, TypeVar

import numpy as np

from polytangle.base import Array, extra
from polytangle.networks.sites import Sites

if TYPE_CHECKING:
    from quimb.tensor import TensorNetwork

Value = TypeVar("Value")


def same(x: Value) -> Value:
    return x


def absorb(core: Array, vectors: list[Array]) -> Array:
    """Contract each leading leg of `core` with a (rows, leg) vector; return (rows, the rest)."""
    first, *others = vectors
    result = first @ core.reshape(first.shape[1], -1)
    for vector in others:
        result = (vector[:, None, :] @ result.reshape(*vector.shape, -1))[:, 0]
    return result


class OverSites(ABC):
    """A network that is a contraction of its weights with one vector per site."""

    sites: Sites
    weights: tuple[Array, ...]

    @property
    def n_variables(self) -> int:
        return self.sites.n_variables

    @property
    def n_weights(self) -> int:
        return sum(array.size for array in self.weights)

    @property
    def bond_dim(self) -> int:
        """The largest bond. Below the root, a core of up to three legs ends in one."""
        return max((core.shape[-1] for core in self.weights[:-1] if core.ndim <= 3), default=1)

    def __call__(self, x: Array) -> Array:
        return self.contract(self.sites(x))

    def with_cores(self, cores: Iterable[Array]) -> Self:
        """Return the same wiring with other `weights`."""
        return replace(self, weights=tuple(cores))  # type: ignore[type-var]

    @abstractmethod
    def contract(self, site_vectors: list[Array]) -> Array:
        """Map a (rows, dim) vector for each site to (rows, outputs)."""

    @abstractmethod
    def to_tree(self) -> "Tree":
        """Return the same polynomial as a tree."""


@dataclass(frozen=True, eq=False)
class Tree(OverSites):
    """Cores listed from the leaves to the root, each with legs (*children, parent).

    Of a node's `children`, one below `len(sites)` is that site, and any other is the node numbered
    `child - len(sites)`. The root's parent leg is the output. In an MPS the first node has site 0
    alone, and each later core is (left, site, right).

    Args:
        sites: How the variables are spread over the sites.
        children: Those of each node.
        weights: The core of each node.

    Example:
        >>> mps = pt.to_network(pt.Polynomial.from_terms({(1, 1): 3.0}))
        >>> mps.children, mps(np.array([[1.0, 2.0]])).round(9)
        (((0,), (2, 1)), array([[6.]]))
    """

    sites: Sites
    children: tuple[tuple[int, ...], ...]
    weights: tuple[Array, ...]

    def contract(
        self, site_vectors: list[Array], at_nodes: Callable[[Array], Array] = same
    ) -> Array:
        """With a function `at_nodes` this is no polynomial, but the model of eq 84 and 89."""
        vectors = list(site_vectors)
        for core, children in zip(self.weights, self.children, strict=True):
            vectors.append(at_nodes(absorb(core, [vectors[child] for child in children])))
        return vectors[-1]

    def to_tree(self) -> "Tree":
        return self

    @property
    def cores(self) -> list[Array]:
        """The `weights` as a list. In an MPS each is (left, site, right), the first too."""
        first, *others = self.weights
        return [first[None] if self.children == chain(len(self.sites)) else first, *others]

    def to_quimb(self) -> "TensorNetwork":
        """Copy the coefficient tensor to quimb, which is installed apart.

        Returns:
            A network with the indices k0, k1, ... for the sites, and "output" if there are several.
            An MPS with one output is a `MatrixProductState`.

        Example:
            >>> pt.to_network(pt.Polynomial.from_terms({(1, 1): 3.0})).to_quimb().outer_inds()
            ('k0', 'k1')
        """
        extra("quimb", "to_quimb")
        import quimb.tensor as qtn

        n = len(self.sites)
        bonds = [qtn.rand_uuid() for _ in self.weights[1:]]
        legs = [*(f"k{site}" for site in range(n)), *bonds, "output"]
        network = qtn.TensorNetwork(
            qtn.Tensor(core.copy(), [legs[leg] for leg in (*own, n + node)], f"I{node}")
            for node, (core, own) in enumerate(zip(self.weights, self.children, strict=True))
        )
        if self.weights[-1].shape[-1] > 1:
            return network
        network = network.isel({"output": 0})
        if self.children != chain(n):
            return network
        names = {"site_tag_id": "I{}", "site_ind_id": "k{}"}
        return network.view_as(qtn.MatrixProductState, L=n, cyclic=False, **names)


def chain(n_sites: int) -> tuple[tuple[int, ...], ...]:
    """The children of an MPS."""
    return ((0,), *((n_sites + site - 1, site) for site in range(1, n_sites)))


def open_chain(sites: Sites, start: Array, cores: list[Array]) -> Tree:
    """The MPS with (left, site, right) cores, whose first left leg is closed by `start`."""
    return Tree(sites, chain(len(sites)), (np.tensordot(start, cores[0], 1), *cores[1:]))


def balanced(n_sites: int) -> tuple[tuple[int, ...], ...]:
    """The children of a binary tree that pairs neighbours layer by layer. An odd one out waits."""
    layer = list(range(n_sites))
    children: list[tuple[int, ...]] = []
    while len(layer) > 1:
        pairs = list(zip(layer[::2], layer[1::2], strict=False))
        first = n_sites + len(children)
        children += pairs
        layer = [*range(first, first + len(pairs)), *layer[2 * len(pairs) :]]
    return tuple(children) or ((0,),)


def split_sites(tree: Tree, channels: int) -> Tree:
    """Give each variable its own dual site, where `channels` of them lay end to end on each."""
    order, n = tree.sites.order // channels, len(tree.sites) * channels
    children: list[tuple[int, ...]] = []
    cores = []
    for site in range(n):  # a chain gathers the variables of each former site
        size = 1 + site % channels * order
        core = np.zeros((size, 1 + order, size + order))
        core[:, 0, :size], core[0, 1:, size:] = np.eye(size), np.eye(order)
        children.append((n + site - 1, site) if size > 1 else (site,))
        cores.append(core if size > 1 else core[0])
    moved = [*range(n + channels - 1, 2 * n, channels), *range(2 * n, 2 * n + len(tree.children))]
    children += [tuple(moved[child] for child in own) for own in tree.children]
    return Tree(Sites("dual", n, order), tuple(children), (*cores, *tree.weights))


def random_tree(
    sites: Sites,
    children: tuple[tuple[int, ...], ...],
    bond_dim: int,
    n_outputs: int,
    rng: np.random.Generator,
) -> Tree:
    """Draw normal cores, scaled so that the coefficient tensor of each output has norm near 1."""
    dims = [sites.dim] * len(sites) + [bond_dim] * (len(children) - 1) + [n_outputs]
    shapes = [[dims[leg] for leg in (*own, len(sites) + k)] for k, own in enumerate(children)]
    cores = (rng.normal(size=shape) / np.sqrt(np.prod(shape[:-1])) for shape in shapes)
    return Tree(sites, children, tuple(cores))
