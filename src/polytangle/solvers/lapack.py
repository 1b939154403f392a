"""LAPACK routines, called so that other threads keep running: SciPy's wrappers hold the GIL."""

from ctypes import CFUNCTYPE, c_void_p

import numpy as np
from numba.extending import get_cython_function_address

from polytangle.base import Array, Indices


def _call(name: str, *arguments: np.ndarray | int) -> None:
    arrays = [np.array(a, np.intc) if isinstance(a, int) else a for a in arguments]
    address = get_cython_function_address("scipy.linalg.cython_lapack", name)
    CFUNCTYPE(None, *[c_void_p] * len(arrays))(address)(*(a.ctypes.data for a in arrays))


def update_triangle(triangle: Array | None, rows: Array, trapezoidal: bool = False) -> Array:
    """Return R from the QR of `triangle`, if any, stacked on `rows`. Both may be overwritten."""
    m, n = rows.shape
    if not isinstance(rows, np.ndarray):  # they are on another device, which has its own LAPACK
        return np.linalg.qr(
            np.vstack([np.zeros((n, n)) if triangle is None else triangle, rows]), "r"
        )
    rows, block = np.require(rows, float, ["F", "W"]), min(n, 32 if n < 1000 else 64)
    reflectors, work = np.empty((2, block * n))
    if triangle is None and m >= n:
        _call("dgeqrt", m, n, block, rows, m, reflectors, block, work, 0)
        return np.tril(rows[:n].T).T
    triangle = np.zeros((n, n)).T if triangle is None else np.require(triangle, float, ["F", "W"])
    triangle, zeros = triangle.reshape(n, n, order="F"), min(m, n) if trapezoidal else 0
    _call("dtpqrt", m, n, zeros, block, triangle, n, rows, m, reflectors, block, work, 0)
    return triangle


def pivoted_cholesky(gram: Array, tolerance: float, most: int) -> tuple[Indices, Array]:
    """Return up to `most` pivots p above `tolerance`, and a triangle U with U'U = gram[p][:, p]."""
    n = len(gram)
    factor = np.require(gram.T, float, ["F", "W"]).reshape(n, n, order="F")
    pivots, rank, upper = np.empty(n, np.intc), np.array(0, np.intc), np.array(b"U")
    _call("dpstrf", upper, n, factor, n, pivots, rank, np.array(tolerance), np.empty(2 * n), 0)
    most = min(most, int(rank))
    return pivots[:most] - 1, np.tril(factor.T[:most, :most]).T
