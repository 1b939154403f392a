"""Exact least squares by blocked QR. Normal equations would lose half the digits."""

from collections.abc import Callable

import numpy as np
from scipy.linalg.lapack import dtrtrs

from polytangle.base import Array, Rows, require_memory, row_blocks
from polytangle.solvers.device import block_factor, put
from polytangle.solvers.lapack import update_r_factor


class RidgePath:
    """Minimises mean |features(x) w - y|^2 + |ridge * penalty w|^2, for any ridge and prefix.

    One pass over the rows serves them all. `penalty` is upper triangular, so the solution on the
    first k features is a leading block of the whole factorisation. `weights` multiply the rows.
    """

    def __init__(
        self,
        features: Callable[[Array], Array],
        x: Rows,
        y: Rows,
        penalty: Array,
        device: str | None = None,
        weights: Rows | None = None,
    ) -> None:
        terms, size = len(penalty), len(penalty) + y.shape[1]
        require_memory(4 * size**2, f"Least squares on {size:,} terms", "Lower the order or lags.")
        r_factor = None
        for rows in row_blocks(len(x), max(size, 256) // block_factor(device), least=2 * size):
            block = np.vstack([features(put(x[rows], device)).T, y[rows].T]).T
            if weights is not None:
                block = block * weights[rows][:, None]
            r_factor = update_r_factor(r_factor, block)
        self.r_factor, self.penalty = np.asarray(r_factor), np.zeros((terms, size), order="F")
        self.penalty[:, :terms] = penalty * np.sqrt(len(x))
        self.rows = len(x)
        self._penalised: dict[float, Array] = {}

    def add(self, rows: Array) -> None:
        """Take in further rows of [features, y], before any solution is asked for."""
        self.r_factor = update_r_factor(self.r_factor, rows)

    def balanced(self, ridge: float, prefix: int | None = None) -> Array:
        """As `solve`, but an output with ten times less noise has a ridge ten times smaller."""
        terms = len(self.penalty)
        noise = np.linalg.norm(self.r_factor[min(terms, self.rows // 2) :, terms:], axis=0) + 1e-100
        decades = np.floor(np.log10(noise.max() / noise))
        ridges = np.maximum(ridge / 10**decades, min(ridge, 1e-15))
        solutions = {own: self.solve(own, prefix) for own in set(ridges)}
        return np.array([solutions[own][k] for k, own in enumerate(ridges)])

    def solve(self, ridge: float, prefix: int | None = None) -> Array:
        """Return the (outputs, prefix) weights."""
        terms = len(self.penalty)
        if ridge not in self._penalised:
            r_factor = self.r_factor.copy("F")
            self._penalised[ridge] = update_r_factor(r_factor, ridge * self.penalty, True)
        both, kept = self._penalised[ridge], min(prefix or terms, terms)
        return dtrtrs(both[:, :kept], both[:kept, terms:])[0].T  # these columns need no copy
