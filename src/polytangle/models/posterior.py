"""How far a function of rows may be off, as the covariance of a Gaussian process."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from polytangle.base import Array, row_blocks
from polytangle.networks.bounded import AffineMap
from polytangle.networks.kernel import ProductKernel
from polytangle.spaces.bases import basis


@dataclass(frozen=True, eq=False)
class Posterior:
    """The covariance of new measurements, given noisy ones at the centres of a kernel.

    It does not depend on the measured values. `scale` takes it to each standardised output's size.
    """

    input_map: AffineMap  # of the standardised features
    kernel: ProductKernel  # its `noise` is that of a row of weight 1
    precision: Array  # (centres,): the weight of the measurement at each
    scale: Array  # (outputs,)

    def variance(self, x: Array) -> Array:
        """Return (rows,) variances, before `scale`."""
        width = len(self.precision) + self.kernel.variances.size
        return np.concatenate([self._variance(x[rows]) for rows in row_blocks(len(x), width)])

    def covariance(self, x: Array) -> Array:
        """Return the (rows, rows) covariance, before `scale`."""
        z = self.input_map(x)
        explained = self._explained(z)
        covariance = replace(self.kernel, centres=z).features(z) - explained @ explained.T
        np.fill_diagonal(covariance, self.variance(x))
        return (covariance + covariance.T) / 2

    def _variance(self, x: Array) -> Array:
        z, kernel = self.input_map(x), self.kernel
        squares = basis("legendre", z.T, kernel.order) ** 2
        prior = np.einsum("jin,ij->in", squares, kernel.variances).prod(axis=0)
        return np.maximum(prior - (self._explained(z) ** 2).sum(axis=1), 0) + kernel.noise

    def _explained(self, z: Array) -> Array:
        from scipy.linalg import solve_triangular

        return solve_triangular(self._root, self.kernel.features(z).T, lower=True).T

    @cached_property
    def _root(self) -> Array:
        from scipy.linalg import cholesky

        gram = self.kernel.features(self.kernel.centres)
        rounding = len(gram) * np.finfo(float).eps * gram.diagonal()
        return cholesky(gram + np.diag(self.kernel.noise / self.precision + rounding), lower=True)
