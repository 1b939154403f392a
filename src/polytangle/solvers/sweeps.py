"""One sweep over a tree, an MPS or a graded MPS: fit each core in turn, and choose each bond."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.fft import dct

from polytangle.base import Array, Indices
from polytangle.networks.canonical import Move, shift, svd, tour, unfold
from polytangle.networks.graded import Graded, allowed
from polytangle.networks.sites import Sites
from polytangle.networks.tree import Tree
from polytangle.solvers.core_fit import fit_core, whitener
from polytangle.solvers.environments import Environments, correlate, product, send
from polytangle.solvers.split import EXACT, Split

GROWTH = 2  # the most directions that the residual adds to a bond at one visit


class SweepState(NamedTuple):
    """A tree that is canonical about its root, with its outputs in the `output_basis`."""

    tree: Tree
    charges: tuple[Indices, ...]  # see `graded.allowed`
    error: float  # the mean squared error on the held-out rows
    training_error: float

    @classmethod
    def zero(
        cls, sites: Sites, children: tuple[tuple[int, ...], ...], data: Split, graded: bool
    ) -> "SweepState":
        """The zero function, with one channel on each bond for each charge."""
        degrees = np.arange(sites.dim) if graded else np.zeros(sites.dim, int)
        bonds = [np.unique(degrees)] * (len(children) - 1)
        charges = (*[degrees] * len(sites), *bonds, np.zeros(data.y.shape[1], int))
        masks = [allowed(Tree(sites, children, ()), charges, k) for k in range(len(children))]
        cores = [
            1.0 * mask * (unfold(mask, -1).cumsum(0) == 1).reshape(mask.shape) for mask in masks
        ]
        errors = (max(float(np.mean(data.y[rows] ** 2)), EXACT) for rows in (data.held, data.train))
        return cls(Tree(sites, children, (*cores[:-1], 0 * cores[-1])), charges, *errors)

    def network(self) -> Tree | Graded:
        """The network in the caller's outputs."""
        *cores, root = self.tree.weights
        tree = replace(self.tree, weights=(*cores, root @ output_basis(root.shape[-1])))
        return Graded.from_tree(tree, self.charges) if self.charges[0].any() else tree


def output_basis(n_outputs: int) -> Array:
    """Orthogonal rows of unit RMS, of which the first is constant, as on any other site."""
    return np.sqrt(n_outputs) * dct(np.eye(n_outputs), axis=0, norm="ortho")


@dataclass(frozen=True)
class SweepSettings:
    """How a sweep treats the bonds."""

    bond_dim: int  # the most Schmidt vectors to keep, for each charge
    strength: float = 1.0  # scales the penalty, and the evidence needed to keep or add a direction
    prune: float = 0.0  # also drop directions that weigh less than this share of the error
    probes: np.random.Generator | None = None  # if given, the bonds also grow


def sweep(state: SweepState, data: Split, rule: SweepSettings) -> SweepState:
    """Take the centre from the root over every bond and back, fitting wherever it stands."""
    sweeper = _Sweeper(state, data, rule)
    for move, _ in tour(state.tree):
        sweeper.fit(move.source)
        sweeper.cross(move)
    sweeper.fit(len(state.tree.children) - 1)
    tree = replace(state.tree, weights=tuple(sweeper.env.cores))
    training_error = max(float(np.mean(sweeper.residual**2)), EXACT)
    return SweepState(tree, tuple(sweeper.charges), sweeper.noise, training_error)


class _Sweeper:
    """What changes during a sweep. The noise variance is taken to be the held-out error."""

    def __init__(self, state: SweepState, data: Split, rule: SweepSettings) -> None:
        self.tree, self.charges, self.noise = state.tree, list(state.charges), state.error
        (x, y), n_outputs = data.placed, data.y.shape[1]
        self.rule, self.y = rule, y.reshape(-1)
        self.n = data.n_train * n_outputs
        anchors = _anchors(state.tree.sites, n_outputs, rule.probes)
        self.env = Environments(state.tree, x, output_basis(n_outputs), anchors)

    def fit(self, node: int) -> None:
        cores, self.messages = self.env.cores, self.env.messages(node)
        self._measure(cores[node])
        free = allowed(self.tree, self.charges, node)
        cores[node] = fit_core(
            cores[node], free, self.messages, self.residual, self.noise, self.rule.strength
        )
        self._measure(cores[node])

    def cross(self, move: Move) -> None:
        """Choose a basis for the bond, one charge at a time, and move the centre across."""
        bond = self.env.bonds[move.source][move.source_leg]
        matrix = unfold(self.env.cores[move.source], move.source_leg)
        masks = [
            unfold(allowed(self.tree, self.charges, k), leg) for k, leg in (move[:2], move[2:])
        ]
        charges, firsts = np.unique(self.charges[bond], return_index=True)
        bases = []
        for charge, first in zip(charges, firsts, strict=True):
            rows, columns = (mask[:, first] for mask in masks)
            basis = self._basis(move, matrix[rows][:, self.charges[bond] == charge], rows, columns)
            bases.append(np.zeros((len(matrix), basis.shape[1])))
            bases[-1][rows] = basis
        self.charges[bond] = np.repeat(charges, [basis.shape[1] for basis in bases])
        shift(self.env.cores, move, np.hstack(bases))
        self.env.follow(move)

    def _measure(self, core: Array) -> None:
        errors = self.y - send(core, self.messages)[0, : len(self.y)]
        self.residual, held = errors[: self.n], errors[self.n :]
        if len(held):
            self.noise = max(float(np.mean(held**2)), EXACT)

    def _basis(
        self, move: Move, block: Array, rows: NDArray[np.bool_], columns: NDArray[np.bool_]
    ) -> Array:
        """The Schmidt vectors that stand above the noise and, when growing, some more directions.

        Whatever lies beyond a bond is seen only through its basis. With the constant in every
        basis, a term in a few neighbouring variables shows in the residual however long the chain.
        The random probe does the same, on average, for terms that couple distant variables.
        """
        rule = self.rule
        chance = rule.strength * (rows.sum() + columns.sum()) / self.n
        least = self.noise * max(4 * chance, rule.prune)
        if rule.probes is None:
            return _leading(block, least, 1, rule.bond_dim)
        near = [message for leg, message in enumerate(self.messages) if leg != move.source_leg]
        constant, probe = np.hsplit(np.asarray(product(near, slice(-2, None)))[rows], 2)
        constant = np.linalg.qr(constant)[0]
        found = [
            constant,
            _leading(block - constant @ (constant.T @ block), least, 0, rule.bond_dim),
        ]
        if spare := min(GROWTH, rule.bond_dim - found[1].shape[1]):
            far = self.env.beyond(move)
            values = _winsorised(self.residual, near + far)
            left = whitener(near, rows, self.n, rule.strength)
            right = whitener(far, columns, self.n, rule.strength)
            gradient = left @ correlate(near, far, values)[rows][:, columns] @ right.T
            found.append(
                left.T @ _leading(gradient, 4 * chance * float(np.mean(values**2)), 0, spare)
            )
        return np.linalg.qr(np.hstack([*found, probe]))[0]


def _leading(matrix: Array, least: float, fewest: int, most: int) -> Array:
    """The left singular vectors whose squared singular value exceeds `least`."""
    vectors, values, _ = svd(matrix)
    return vectors[:, : min(max(np.count_nonzero(values**2 > least), fewest), most)]


def _winsorised(residual: Array, messages: Sequence[Array]) -> Array:
    """Limit each row's influence on the gradient.

    Otherwise a new direction can be the product of one row's own messages. That grows exponentially
    along the chain, memorises the row at no cost in norm, and wrecks the fit when it is truncated.
    """
    squares = [np.einsum("in,in->n", message, message)[: len(residual)] for message in messages]
    influence = np.abs(residual) * np.sqrt(prod(squares))
    limit = 3 * float(influence.mean()) or 1.0
    return residual * limit / np.maximum(influence, limit)


def _anchors(sites: Sites, n_outputs: int, rng: np.random.Generator | None) -> list[Array]:
    """Two product functions, site by site: the constant, and a random probe close to it."""
    degrees = np.arange(sites.dim).clip(max=sites.order if sites.representation == "dual" else 1)
    anchors = []
    for scale in [2 * 0.5**degrees / np.sqrt(len(sites))] * len(sites) + [np.ones(n_outputs)]:
        anchors.append(np.outer(scale * (rng.normal(size=len(scale)) if rng else 0), [0.0, 1.0]))
        anchors[-1][0] = 1
    return anchors
