"""The two ways to spread a polynomial over the sites of a tensor network (eq 76-77)."""

from dataclasses import dataclass

import numpy as np

from polytangle.base import Array
from polytangle.spaces.bases import basis


@dataclass(frozen=True)
class Sites:
    """Maps a row of variables to one vector per site. Each vector starts with the constant 1.

    "original" sites are `order` copies of [1, x]. "dual" sites are one per variable: its
    orthonormal Legendre polynomials up to degree `order`.

    Args:
        representation: "original" or "dual".
        n_variables: The columns of a row.
        order: The total degree, or on dual sites that in each variable.

    Example:
        >>> from polytangle.networks.sites import Sites
        >>> Sites("original", 1, 2)(np.array([[5.0]]))
        [array([[1., 5.]]), array([[1., 5.]])]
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
