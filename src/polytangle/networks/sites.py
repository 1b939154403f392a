"""The two ways to spread a polynomial over the sites of a tensor network (eq 76-77)."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from polytangle.base import Array
from polytangle.spaces.bases import basis

if TYPE_CHECKING:
    from polytangle.networks.tree import Tree


@dataclass(frozen=True)
class Sites:
    """Maps a row of variables to one vector per site. Each vector starts with the constant 1.

    "original" sites are `order` copies of [1, x]. "dual" sites are one per variable: its
    orthonormal Legendre polynomials up to degree `order`.
    """

    representation: str
    n_variables: int
    order: int

    def __len__(self) -> int:
        return self.n_variables if self.representation == "dual" else self.order

    @property
    def dim(self) -> int:
        return 1 + (self.order if self.representation == "dual" else self.n_variables)

    def __call__(self, x: Array) -> list[Array]:
        """Return the (rows, dim) vectors of each site."""
        if self.representation == "dual":
            values = basis("legendre", x.T, self.order)  # (degree, variable, row)
            return [values[:, site].T for site in range(len(self))]
        return [np.concatenate([x[:, :1] ** 0, x], axis=1)] * len(self)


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

    @abstractmethod
    def contract(self, site_vectors: list[Array]) -> Array:
        """Map a (rows, dim) vector for each site to (rows, outputs)."""

    @abstractmethod
    def to_tree(self) -> "Tree":
        """Return the same polynomial as a tree."""
