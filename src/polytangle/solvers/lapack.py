"""LAPACK routines, called so that other threads keep running: SciPy's wrappers hold the GIL."""

from ctypes import CFUNCTYPE, c_void_p

import numpy as np
from numba.extending import get_cython_function_address

from polytangle.base import Array, Indices


def _call(name: str, *arguments: np.ndarray | int) -> None:
    """Call a routine, with INFO added as its last argument. A negative INFO is a fault.

    A positive one is left to the caller: of these routines only dpstrf gives one, for a low rank.
    """
    info = np.array(0, np.intc)
    arrays = [np.array(a, np.intc) if isinstance(a, int | np.integer) else a for a in arguments]
    pointers = [array.ctypes.data for array in (*arrays, info)]
    address = get_cython_function_address("scipy.linalg.cython_lapack", name)
    CFUNCTYPE(None, *[c_void_p] * len(pointers))(address)(*pointers)
    if info < 0:
        raise ValueError(f"LAPACK's {name} refused its argument {-info}.")


def update_r_factor(r_factor: Array | None, rows: Array, trapezoidal: bool = False) -> Array:
    """Return R from the QR of `r_factor`, if any, stacked on `rows`. Both may be overwritten."""
    m, n = rows.shape
    if not isinstance(rows, np.ndarray):  # they are on another device, which has its own LAPACK
        return np.linalg.qr(
            np.vstack([np.zeros((n, n)) if r_factor is None else r_factor, rows]), "r"
        )
    if n == 0:
        return np.zeros((0, 0))
    rows, block = np.require(rows, float, ["F", "W"]), min(n, 32 if n < 1000 else 64)
    reflectors, work = np.empty((2, block * n))
    if r_factor is None and m >= n:
        _call("dgeqrt", m, n, block, rows, m, reflectors, block, work)
        return np.tril(rows[:n].T).T
    r_factor = np.zeros((n, n)).T if r_factor is None else np.require(r_factor, float, ["F", "W"])
    r_factor, zeros = r_factor.reshape(n, n, order="F"), min(m, n) if trapezoidal else 0
    _call("dtpqrt", m, n, zeros, block, r_factor, n, rows, max(m, 1), reflectors, block, work)
    return r_factor


def pivoted_cholesky(gram: Array, tolerance: float, most: int) -> tuple[Indices, Array]:
    """Return up to `most` pivots p above `tolerance`, and the R factor of gram[p][:, p]."""
    n = len(gram)
    factor = np.require(gram.T, float, ["F", "W"]).reshape(n, n, order="F")
    pivots, rank, upper = np.empty(n, np.intc), np.array(0, np.intc), np.array(b"U")
    _call("dpstrf", upper, n, factor, max(n, 1), pivots, rank, np.array(tolerance), np.empty(2 * n))
    most = min(most, int(rank))
    return pivots[:most] - 1, np.tril(factor.T[:most, :most]).T
