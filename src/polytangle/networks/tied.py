"""Networks that use one core in several places: the shared MPS and the tied tree (eq 91)."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from polytangle.base import Array
from polytangle.networks.sites import Sites
from polytangle.networks.tree import OverSites, Tree, absorb, balanced, open_chain, same


@dataclass(frozen=True, eq=False)
class Shared(OverSites):
    """An MPS with the same core at every site, so its size does not depend on their number.

    The weights are a (1, bond) start, the (left, site, right) core and a (bond, outputs) end.

    Args:
        sites: How the variables are spread over the sites.
        weights: The start, the core and the end.

    Example:
        >>> from polytangle.networks.tied import Shared
        >>> from polytangle.networks.sites import Sites
        >>> sites, x = Sites("original", 1, 2), np.array([[2.0]])
        >>> Shared(sites, (np.ones((1, 1)), np.ones((1, 2, 1)), np.ones((1, 1))))(x)  # (1 + x)^2
        array([[9.]])
    """

    sites: Sites
    weights: tuple[Array, ...]

    def contract(self, site_vectors: list[Array]) -> Array:
        start, core, end = self.weights
        first, *others = site_vectors
        carried = first @ absorb(core, [start]).reshape(first.shape[1], -1)
        for vector in others:
            carried = absorb(core, [carried, vector])
        return carried @ end

    def to_tree(self) -> Tree:
        """The same polynomial as an MPS."""
        start, core, end = self.weights
        return open_chain(self.sites, start[0], [core] * (len(self.sites) - 1) + [core @ end])


@dataclass(frozen=True, eq=False)
class Diagonal(OverSites):
    """A shared MPS over original sites whose core is diagonal: the symmetric TT-RNN.

    It is a sum of powers. The weights are the (site, bond) diagonals and a (bond, outputs) end.

    Args:
        sites: Original sites.
        weights: The diagonals and the end.

    Example:
        >>> from polytangle.networks.tied import Diagonal
        >>> from polytangle.networks.sites import Sites
        >>> sites, x = Sites("original", 1, 2), np.array([[2.0]])
        >>> Diagonal(sites, (np.ones((2, 1)), np.ones((1, 1))))(x)  # (1 + x)^2
        array([[9.]])
    """

    sites: Sites
    weights: tuple[Array, ...]

    def contract(self, site_vectors: list[Array]) -> Array:
        diagonals, end = self.weights
        return (site_vectors[0] @ diagonals) ** len(site_vectors) @ end

    def to_tree(self) -> Tree:
        diagonals, end = self.weights
        core = np.eye(len(end))[:, None, :] * diagonals
        return Shared(self.sites, (np.ones((1, len(end))), core, end)).to_tree()


@dataclass(frozen=True, eq=False)
class Tied(OverSites):
    """A balanced tree over original sites, in which nodes above equally many sites share a core.

    Such nodes have equal values, so each is computed once, and only the symmetric part of a core
    with two like children counts. The weights follow the distinct `spans`, in order.

    Args:
        sites: Original sites.
        weights: A (left, right, parent) core for each distinct span.

    Example:
        >>> from polytangle.networks.tied import Tied
        >>> from polytangle.networks.sites import Sites
        >>> sites, x = Sites("original", 1, 2), np.array([[2.0]])
        >>> Tied(sites, (np.ones((2, 2, 1)),))(x)  # (1 + x)^2
        array([[9.]])
    """

    sites: Sites
    weights: tuple[Array, ...]

    @classmethod
    def from_tree(cls, tree: Tree) -> "Tied":
        """Keep one core of a `balanced` tree for each distinct span."""
        cores = dict(zip(spans(len(tree.sites)), tree.weights, strict=True))
        return cls(tree.sites, tuple(cores.values()))

    def contract(
        self, site_vectors: list[Array], at_nodes: Callable[[Array], Array] = same
    ) -> Array:
        values = {1: site_vectors[0]}
        for span, core in self._cores().items():
            values[sum(span)] = at_nodes(absorb(core, [values[size] for size in span]))
        return values[len(self.sites)]

    def to_tree(self) -> Tree:
        """The same polynomial as a tree, with symmetric cores where the children are alike."""
        cores = {
            span: np.add(core, core.swapaxes(0, 1)) / 2 if span[:1] == span[1:] else core
            for span, core in self._cores().items()
        }
        n_sites = len(self.sites)
        return Tree(self.sites, balanced(n_sites), tuple(cores[span] for span in spans(n_sites)))

    def _cores(self) -> dict[tuple[int, ...], Array]:
        return dict(zip(dict.fromkeys(spans(len(self.sites))), self.weights, strict=True))


def spans(n_sites: int) -> list[tuple[int, ...]]:
    """For each node of the balanced tree, the number of sites below each of its children."""
    sizes, found = [1] * n_sites, []
    for children in balanced(n_sites):
        found.append(tuple(sizes[child] for child in children))
        sizes.append(sum(found[-1]))
    return found
