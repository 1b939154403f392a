"""Two LAPACK routines, called so that other threads keep running: SciPy's wrappers hold the GIL."""

from ctypes import CFUNCTYPE, c_void_p

import numpy as np
from numba.extending import get_cython_function_address

from polytangle.base import Array, Indices


def _call(name: str, *arguments: np.ndarray | int) -> None:
    arrays = [np.array(a, np.intc) if isinstance(a, int) else a for a in arguments]
    address = get_cython_function_address("scipy.linalg.cython_lapack", name)
    CFUNCTYPE(None, *[c_void_p] * len(arrays))(address)(*(a.ctypes.data for a in arrays))


def update_triangle(triangle: Array, rows: Array, trapezoidal: bool = False) -> Array:
    """Return R from the QR of `triangle` stacked on `rows`. Both may be overwritten."""
    if not isinstance(rows, np.ndarray):  # they are on another device, which has its own LAPACK
        return np.linalg.qr(np.vstack([triangle, rows]), "r")
    triangle, rows = (np.require(a, float, ["F", "W"]) for a in (triangle, rows))
    m, n = rows.shape
    triangle, block = triangle.reshape(n, n, order="F"), min(n, 32)
    reflectors, work = np.empty((2, block * n))
    zeros = min(m, n) if trapezoidal else 0
    _call("dtpqrt", m, n, zeros, block, triangle, n, rows, m, reflectors, block, work, 0)
    return triangle


def pivoted_cholesky(gram: Array, tolerance: float) -> tuple[Indices, Array]:
    """Return pivots p and a triangle U with U'U = gram[p][:, p], down to pivots of `tolerance`."""
    n = len(gram)
    factor = np.require(gram.T, float, ["F", "W"]).reshape(n, n, order="F")
    pivots, rank, upper = np.empty(n, np.intc), np.array(0, np.intc), np.array(b"U")
    _call("dpstrf", upper, n, factor, n, pivots, rank, np.array(tolerance), np.empty(2 * n), 0)
    return pivots[:rank] - 1, np.triu(factor[:rank, :rank])
