"""The ways to cut one model down. Each leaves it near what it was, ready to be refitted."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from scipy.linalg import block_diag, solve_triangular

from polytangle.base import Array, Indices
from polytangle.models.dynamics import Dynamics
from polytangle.models.starting import Estimated
from polytangle.models.state_space import StateSpace
from polytangle.networks.canonical import truncate
from polytangle.networks.kernel import ProductKernel
from polytangle.networks.symmetric import Powers, Terms
from polytangle.networks.tree import OverSites
from polytangle.program.weights import map_parts, parts_of, weights_of, with_weights
from polytangle.solvers.lapack import update_r_factor
from polytangle.solvers.run_error import RunError

if TYPE_CHECKING:
    from polytangle.program.weights import Part

Sums = Terms | Powers | ProductKernel  # whose terms or centres can be left out


def thinned(model: Dynamics, runs: RunError, share: float, stiffness: float) -> Dynamics:
    """Keep a share of the terms, centres or bond dimension of each network.

    The terms that go are those that the other weights make up for best, on `runs`. Moving a weight
    by 1 counts as an error of `stiffness`.
    """
    weights = weights_of(model)
    parts = parts_of(with_weights(model, np.arange(len(weights), dtype=float)))
    groups = [own for p in parts if isinstance(p, Sums) for own in p.weights[0].T]
    if len(groups) > 1:
        prior = stiffness * np.eye(len(weights), len(weights) + 1)
        r_factor = update_r_factor(runs.r_factor(weights), prior)[:-1, :-1]
        weights = _surgery(r_factor, weights, np.array(groups, int), int(share * len(groups)))
    return map_parts(with_weights(model, weights), lambda part: _cut(part, share))


def without_a_state(model: Dynamics, runs: RunError) -> Dynamics:
    """Balanced truncation: drop the direction of the state that moves and shows the least."""
    if not (isinstance(model, Estimated) and isinstance(old := model.stepper, StateSpace)):
        return model
    network = old.network
    if old.n_state < 2 or old.summed or not isinstance(network, Terms | Powers | None):
        return model
    n, m, k = old.n_state, old.n_inputs, len(model.noise)
    point = np.append(weights_of(model), np.asarray(runs.states))
    shown = np.nan_to_num(replace(runs, states=None).linearised(point).gram.local.sum(axis=0))
    kept = np.linalg.eigh(model.root @ shown @ model.root.T)[1][:, 1:]
    lift = block_diag(kept.T @ model.root, np.eye(m + 1))  # from the new [h, u, 1] to the old
    lift[-1, :n], rate = model.mean, np.full(n - 1, old.rate.mean())
    down = block_diag(old.rate[:, None] * np.linalg.pinv(model.root) @ kept / rate, np.eye(k)).T
    first = max(old.first - 1, 0)
    if network is not None:
        last = old.first + len(network.weights[0])
        mixed = down[first : last - 1, old.first : last] @ network.weights[0]
        network = replace(network, weights=(mixed,))
    weights = down @ old.weights[0] @ lift.T, old.weights[1] @ lift.T
    new = replace(old, weights=weights, rate=rate, network=network, first=first)
    return Estimated(new, model.warmup, np.zeros(n - 1), np.eye(n - 1), model.noise)


def _surgery(r_factor: Array, weights: Array, groups: Indices, keep: int) -> Array:
    """Zero all but `keep` groups of weights, at the least cost in |r_factor @ change|."""
    root = solve_triangular(np.nan_to_num(r_factor), np.eye(len(weights)), check_finite=False)
    gone = np.empty(0, int)
    while len(groups) > keep:
        rows, own = root[groups], weights[groups]
        grams = rows @ rows.swapaxes(1, 2)
        costs = (own[:, None] @ np.linalg.pinv(grams, hermitian=True) @ own[..., None]).ravel()
        dropped, left = np.split(
            np.argsort(costs), [min(len(groups) // 40 + 1, len(groups) - keep)]
        )
        lost, groups = groups[dropped].ravel(), groups[left]
        basis, factor = np.linalg.qr(root[lost].T)
        weights = weights - root @ basis @ np.linalg.lstsq(factor.T, weights[lost])[0]
        root, gone = root - root @ basis @ basis.T, np.append(gone, lost)
    weights[gone] = 0
    return weights


def _cut(part: "Part", share: float) -> "Part":
    """Truncate a tensor network's widest bonds, or leave out what has no weight left."""
    if isinstance(part, OverSites):
        return truncate(part.to_tree(), bond_dim=max(int(share * part.bond_dim), 1))[0]
    if isinstance(part, StateSpace) and isinstance(part.network, Terms):
        terms = _weighted(part.network)
        if isinstance(terms, Terms) and (used := terms.exponents.any(axis=0)).any():
            terms = replace(terms, exponents=terms.exponents[:, used])
            return replace(part, weights=(part.weights[0], part.weights[1][used]), network=terms)
    return _weighted(part) if isinstance(part, Sums) else part


def _weighted(part: Sums) -> Sums:
    """Keep the terms or centres that have a weight."""
    kept = np.flatnonzero(part.weights[0].any(axis=0)).tolist() or [0]
    weights = (np.ascontiguousarray(part.weights[0][:, kept]),)
    if isinstance(part, Terms):
        return replace(part, exponents=part.exponents[kept], weights=weights)
    if isinstance(part, ProductKernel):
        return replace(part, centres=part.centres[kept], weights=weights)
    return replace(part, centres=np.ascontiguousarray(part.centres[:, kept]), weights=weights)
