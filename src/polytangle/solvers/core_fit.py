"""The linear problem at the centre of a sweep: fit one core, with the others fixed."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import cholesky
from scipy.linalg.lapack import dtrtri
from scipy.sparse import diags_array

from polytangle.base import Array
from polytangle.solvers.environments import blocks, correlate, product, send

MAX_GRAM = 2048  # a larger Gram matrix is replaced by its diagonal
FLOOR = 0.1  # the least prior variance of an entry, over the variance that noise alone gives it


def fit_core(
    core: Array,
    free: NDArray[np.bool_],
    messages: Sequence[Array],
    residual: Array,
    noise: float,
    strength: float,
) -> Array:
    """Fit the `free` entries by preconditioned conjugate gradients.

    The rows fitted are those of `residual`, and `strength` scales the prior's penalty. No design
    matrix is formed. With few rows the preconditioner is exact, and one step suffices.
    """
    n, flat = len(residual), free.ravel()

    def spread(entries: Array) -> Array:
        full = np.zeros(core.shape)
        full[free] = entries
        return full

    def transposed(values: Array) -> Array:
        return correlate(messages[:-1], messages[-1:], values).ravel()[flat]

    entries, gradient = core[free], transposed(residual)
    ridge = strength * noise / _variance(spread(entries + gradient / n), free, noise / n)[free]
    white = whitener(messages, flat, n, ridge)
    gradient = white @ (gradient - ridge * entries)
    direction, size, gained = gradient, float(gradient @ gradient), 0.0
    for _ in range(20):
        if size <= 1e-2 * gained:
            break
        step = white.T @ direction
        curved = transposed(send(spread(step), messages)[0, :n]) + ridge * step
        length = size / float(step @ curved)
        entries, gradient = entries + length * step, gradient - length * (white @ curved)
        gained, size, before = gained + length * size, float(gradient @ gradient), size
        direction = gradient + size / before * direction
    return spread(entries)


def whitener(
    messages: Sequence[Array], free: NDArray[np.bool_], n: int, ridge: Array | float
) -> Array:
    """A matrix W with W (G + ridge) W' near the identity.

    G is the Gram matrix over `n` rows of the `free` products of the messages. It is estimated from
    the first few rows per product, so the rows must be in random order.
    """
    size = int(free.sum())
    sample = min(n, 4 * size + 1000)
    parts = (product(messages, rows)[free] for rows in blocks(messages[0], sample, len(free)))
    if size > MAX_GRAM:
        diagonal = n / sample * np.asarray(sum(np.einsum("in,in->i", part, part) for part in parts))
        return diags_array((diagonal + ridge + 1e-13 * np.max(diagonal) + 1e-30) ** -0.5)
    gram = np.asarray(sum(part @ part.T for part in parts)) * (n / sample)
    gram.flat[:: size + 1] += ridge + 1e-14 * np.trace(gram) + 1e-30
    return dtrtri(cholesky(gram, lower=True, overwrite_a=True, check_finite=False), lower=True)[0]


def _variance(estimate: Array, free: NDArray[np.bool_], scatter: float) -> Array:
    """The prior variance of each entry: that of the weakest slice through it, less the noise's.

    Slices of the centre are Schmidt vectors, degrees or variables, so the prior shrinks whichever
    of these the data do not support and leaves the rest alone.
    """
    variance = np.full(estimate.shape, np.inf)
    for leg in range(estimate.ndim):
        others = tuple(axis for axis in range(estimate.ndim) if axis != leg)
        counts = np.maximum(free.sum(others, keepdims=True), 1)
        variance = np.minimum(variance, (estimate**2).sum(others, keepdims=True) / counts)
    return np.maximum(variance - scatter, FLOOR * scatter)
