"""A sum of product kernels, which is an MPS over dual sites whose cores are diagonal."""

from dataclasses import dataclass
from functools import cached_property, reduce
from operator import mul

import numpy as np

from polytangle.base import Array
from polytangle.spaces.bases import basis


@dataclass(frozen=True, eq=False)
class ProductKernel:
    """A weighted sum over centres c of prod_i sum_j variances[i, j] P_j(c_i) P_j(x_i).

    P_j is the orthonormal Legendre polynomial of degree j.

    Args:
        variances: The (variables, order + 1) prior variances.
        centres: The (centres, variables) points.
        weights: One array, the (outputs, centres) coefficients.
        noise: The variance, on the kernel's scale, for which this is a posterior mean.

    Example:
        >>> from polytangle.networks.kernel import ProductKernel
        >>> kernel = ProductKernel(np.ones((1, 2)), np.ones((1, 1)), (np.ones((1, 1)),))
        >>> kernel(np.array([[2.0]])).round(9)  # 1 + 3 x
        array([[7.]])
    """

    variances: Array  # (variables, order + 1)
    centres: Array  # (centres, variables)
    weights: tuple[Array, ...] = ()
    noise: float = 0.0

    @property
    def n_variables(self) -> int:
        return len(self.variances)

    @property
    def order(self) -> int:
        """The highest degree in any one variable."""
        return self.variances.shape[1] - 1

    @cached_property
    def diagonals(self) -> list[Array]:
        """The (degrees, centres) diagonal of each core, up to the last degree that has variance."""
        values = basis("legendre", self.centres.T, self.order)  # (degree, variable, centre)
        kept = [np.trim_zeros(own, "b") for own in self.variances]
        return [own[:, None] * values[: len(own), site] for site, own in enumerate(kept)]

    def features(self, x: Array) -> Array:
        """Return the kernel between each row and each centre."""
        values = basis("legendre", x.T, self.order)
        cores = enumerate(self.diagonals)
        return reduce(mul, (values[: len(core), site].T @ core for site, core in cores))

    def __call__(self, x: Array) -> Array:
        return self.features(x) @ self.weights[0].T
