"""Canonical forms of a tree, its Schmidt values, and truncation (eq 22, 33).

A tree is canonical about a node, its centre, when every other core is an isometry towards that
node. The norm is that of the coefficient tensor, with the output as one more leg. It is carried as
a logarithm, since that of a long chain can lie outside the range of a float.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import scipy.linalg

from polytangle.base import Array, InputError, real_number, whole_number
from polytangle.networks.tree import OverSites, Tree

ROUNDING = 1e-14  # singular values below this share of the norm are rounding error


class Move(NamedTuple):
    """A step between two nodes, along the bond that joins a leg of each."""

    source: int
    source_leg: int
    target: int
    target_leg: int

    def reversed(self) -> "Move":
        return Move(*self[2:], *self[:2])


def svd(matrix: Array) -> tuple[Array, Array, Array]:
    """The thin SVD. Where divide and conquer fails to converge, QR iteration takes over."""
    try:
        return np.linalg.svd(matrix, full_matrices=False)
    except np.linalg.LinAlgError:
        return scipy.linalg.svd(matrix, full_matrices=False, lapack_driver="gesvd")


def unfold(core: np.ndarray, leg: int) -> np.ndarray:
    """View a core as a (the other legs, leg) matrix."""
    return np.moveaxis(core, leg, -1).reshape(-1, core.shape[leg])


def tour(tree: Tree, start: int = -1) -> Iterator[tuple[Move, bool]]:
    """Walk depth first from a node, over every bond and back. Yields (move, is it a way back)."""
    exits: list[list[Move]] = [[] for _ in tree.children]
    for node, children in enumerate(tree.children):
        for leg, child in enumerate(children):
            if (below := child - len(tree.sites)) >= 0:
                exits[node].append(down := Move(node, leg, below, len(tree.children[below])))
                exits[below].append(down.reversed())
    stack = [(move, False) for move in reversed(exits[start])]
    while stack:
        move, back = stack.pop()
        yield move, back
        if not back:
            stack.append((move.reversed(), True))
            stack += [(on, False) for on in exits[move.target][::-1] if on.target != move.source]


def shift(cores: list[Array], move: Move, basis: Array) -> None:
    """Make the orthonormal `basis` the unfolded source core, and pass the rest to the target."""
    source, target = (np.moveaxis(cores[node], leg, -1) for node, leg in (move[:2], move[2:]))
    rest = source.reshape(len(basis), -1).T @ basis
    cores[move.source] = np.moveaxis(basis.reshape(*source.shape[:-1], -1), -1, move.source_leg)
    cores[move.target] = np.moveaxis(target @ rest, -1, move.target_leg)


def canonical(tree: Tree, node: int = -1) -> tuple[Tree, float]:
    """Bring a tree into canonical form, by QR along the path to each core.

    Args:
        tree: An MPS or a tree.
        node: The core about which all others are isometries. By default, the root.

    Returns:
        The tree of unit norm, and the log of the old norm.

    Example:
        >>> from polytangle.networks.canonical import canonical
        >>> mps = pt.to_network(pt.Polynomial.from_terms({(1, 1): 3.0}))
        >>> float(np.linalg.norm(canonical(mps)[0].cores[-1]).round(9))
        1.0
    """
    cores = list(tree.weights)
    log_norm = sum(_normalise(cores, k) for k in range(len(cores)))
    for move, back in tour(tree, node):
        if back:
            shift(cores, move, np.linalg.qr(unfold(cores[move.source], move.source_leg))[0])
            log_norm += _normalise(cores, move.target)
    return replace(tree, weights=tuple(cores)), log_norm


def schmidt_values(tree: Tree) -> list[Array]:
    """The Schmidt values across the bond above each node but the root. Their squares sum to 1.

    In an MPS, entry k has sites 0..k on its left. The output is on the root's side.

    Args:
        tree: An MPS or a tree.

    Returns:
        The values at each bond, largest first.

    Example:
        >>> from polytangle.networks.canonical import schmidt_values
        >>> mps = pt.to_network(pt.Polynomial.from_terms({(1, 1): 3.0}))
        >>> schmidt_values(mps)[0].round(9)
        array([1.])
    """
    return _cut(canonical(tree)[0], len)[1]


def truncate(
    tree: OverSites, tolerance: float | None = None, bond_dim: int | None = None
) -> tuple[Tree, float]:
    """Shrink the bonds as far as a relative error of `tolerance` allows, and to `bond_dim` at most.

    Args:
        tree: A tensor network, such as one from `to_network`.
        tolerance: The error to allow, relative to the norm of the coefficient tensor. By default
            only rounding error is dropped.
        bond_dim: The largest bond to keep, whatever the error.

    Returns:
        The new tree, and the discarded weight, which is the square of the relative error.

    Example:
        >>> f = pt.Polynomial.from_terms({(0, 0): 1.0, (1, 1): 0.003})
        >>> small, discarded = pt.truncate(pt.to_network(f), tolerance=0.01)
        >>> small.bond_dim, round(discarded**0.5, 6)
        (1, 0.001)
    """
    if not isinstance(tree, OverSites):
        raise InputError(
            f"truncate takes a tensor network, not a {type(tree).__name__}. "
            "Apply to_network to a Polynomial first, or shrink a fitted model with compress."
        )
    tree = tree.to_tree()
    error = 0 if tolerance is None else real_number("tolerance", tolerance)
    bond_dim = None if bond_dim is None else whole_number("bond_dim", bond_dim, 1)
    allowance = max(error**2 / max(len(tree.weights) - 1, 1), ROUNDING**2)
    dropped = 0.0

    def rank(values: Array) -> int:
        nonlocal dropped
        tails = np.cumsum(values[::-1] ** 2)[::-1]
        kept = max(int(np.count_nonzero(tails[:bond_dim] > allowance)), 1)
        dropped += float(values[kept:] @ values[kept:])
        return kept

    unit, log_norm = canonical(tree)
    share = np.exp(log_norm / len(tree.weights))
    cores = _cut(unit, rank)[0]
    return replace(tree, weights=tuple(share * core for core in cores)), dropped


def without_weakest(tree: Tree, bond_dim: int) -> Tree:
    """Drop the smallest Schmidt value of those beyond `bond_dim`, on whichever bond it lies."""
    least = min(
        (values[-1] for values in schmidt_values(tree) if len(values) > bond_dim), default=0
    )
    unit, log_norm = canonical(tree)
    cores, _ = _cut(unit, lambda v: len(v) - int(len(v) > bond_dim and v[-1] < least + 1e-10))
    return tree.with_cores(np.exp(log_norm / len(cores)) * core for core in cores)


def extrapolate(before: Tree, after: Tree, factor: float) -> Tree:
    """Go on past `after` by `factor` times the step between two nearby trees of one shape.

    All three are canonical about the root. The bonds of `before` are first rotated to match.
    """
    old, moves = list(before.weights), [move for move, back in tour(after) if back]
    for move in moves:
        basis = unfold(old[move.source], -1)
        shift(old, move, basis @ _polar(basis.T @ unfold(after.weights[move.source], -1)))
    cores = [new + factor * (new - core) for core, new in zip(old, after.weights, strict=True)]
    for move in moves:
        shift(cores, move, _polar(unfold(cores[move.source], -1)))
    return replace(after, weights=tuple(cores))


def _polar(matrix: Array) -> Array:
    """The nearest matrix with orthonormal columns."""
    left, _, right = svd(matrix)
    return left @ right


def _cut(tree: Tree, rank: Callable[[Array], int]) -> tuple[list[Array], list[Array]]:
    """Keep `rank(values)` Schmidt vectors at each bond of a tree that is canonical about its root.

    Bonds are cut on the way back up, so the errors are orthogonal and their squares add.
    """
    cores, spectra = list(tree.weights), {}
    for move, back in tour(tree):
        basis, values, _ = svd(unfold(cores[move.source], move.source_leg))
        if back:
            spectra[move.source], basis = values, basis[:, : rank(values)]
        shift(cores, move, basis)
    return cores, [spectra[node] for node in range(len(cores) - 1)]


def _normalise(cores: list[Array], node: int) -> float:
    norm = scipy.linalg.norm(cores[node].ravel())  # scales as it sums, so it cannot overflow
    cores[node] = cores[node] / (norm or 1)
    return float(np.log(norm)) if norm else -np.inf
