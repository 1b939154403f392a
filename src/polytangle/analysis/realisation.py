"""The minimal realisation of a linear system."""

import numpy as np

from polytangle.analysis.control import Jacobians
from polytangle.base import Array, require_memory, require_time

TOLERANCE = 1e-6  # on the gain, or this share of a gain below 1
SLOWEST = 1 - 1e-4  # Gramians discount time so that no pole is slower than this
DOUBLINGS = 19  # of the steps that a Gramian sums, after which such a pole has died out


def observed(A: Array, C: Array) -> np.ndarray:
    """Mark the states from which a chain of nonzero entries leads to an output.

    That leaves out the members of an ensemble that the median passes over.
    """
    marked = new = np.asarray(C.any(axis=0))
    while new.any():
        new = A[new].any(axis=0) & ~marked
        marked = marked | new
    return marked


def spectral_radius(A: Array) -> float:
    require_time(1e-8 * len(A) ** 3, f"Analysing {len(A):,} states", "Fit fewer lags.")
    return float(np.abs(np.linalg.eigvals(A)).max(initial=0))


def minimal(A: Array, B: Array, C: Array, states: int | None) -> tuple[Array, Array]:
    """Return L and R such that (L A R, L B, C R, D) is the system with the fewest states.

    Inputs and outputs must have sizes of about 1. Balanced truncation keeps the frequency response
    within `TOLERANCE`, unless `states` asks for fewer. States that are all needed stay as they are.
    """
    B = B if B.shape[1] else np.eye(len(A))  # without inputs, every state can be excited
    kept = observed(A, C) & observed(A.T, B.T)
    A, B, C, selection = A[np.ix_(kept, kept)], B[kept], C[:, kept], np.eye(len(A))[kept]
    if not kept.any():
        return selection, selection.T
    A = A / max(spectral_radius(A) / SLOWEST, 1)
    reachable, observable = _gramian_root(A.T, B.T), _gramian_root(A, C)
    left, hankel, right = np.linalg.svd(observable @ reachable.T, full_matrices=False)
    bounds = 2 * hankel[::-1].cumsum()  # on the error, if the last states are dropped
    order = int((bounds > max(TOLERANCE * min(hankel[0], 1), 1e-13 * hankel[0])).sum())
    order = min(order, states or order)
    if order == len(A):
        return selection, selection.T
    scales = hankel[:order] ** -0.5
    L, R = (left[:, :order] * scales).T @ observable, reachable.T @ right[:order].T * scales
    return L @ selection, selection.T @ R


def _gramian_root(A: Array, C: Array) -> Array:
    """Return R such that R'R is the observability Gramian, by Smith's squared iteration.

    Working on the root keeps twice the digits that solving for the Gramian would.
    """
    for _ in range(DOUBLINGS):
        C, A = np.asarray(np.linalg.qr(np.vstack([C, C @ A]), mode="r")), A @ A
        if np.abs(A).max() < 1e-16:
            break
    return C


@np.errstate(all="ignore")  # the response at a pole is infinite
def transfer(system: Jacobians, z: np.ndarray) -> np.ndarray:
    """Return C (zI - A)^-1 B + D for each z, by back substitution in the Schur form."""
    from scipy.linalg import schur

    A, B, C, D = system
    kept = observed(A, C)
    if not kept.any():
        return np.tile(D.astype(complex), (len(z), 1, 1))
    require_memory(2 * len(z) * B.size, "The frequency response", "Ask for fewer frequencies.")
    T, Q = schur(A[np.ix_(kept, kept)], "complex")
    x = (Q.conj().T @ B[kept])[:, None].repeat(len(z), axis=1)  # (states, z, inputs)
    for i in reversed(range(len(T))):
        x[i] = (x[i] + np.tensordot(T[i, i + 1 :], x[i + 1 :], 1)) / (z - T[i, i])[:, None]
    return np.tensordot(C[:, kept] @ Q, x, 1).swapaxes(0, 1) + D
