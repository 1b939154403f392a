"""Gauss-Newton from several starts. Each network's starts are drawn with a swept fit as guide."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from math import ceil

import numpy as np
from numpy.random import Generator

from polytangle.base import Array
from polytangle.networks import draw
from polytangle.networks.canonical import truncate, without_weakest
from polytangle.networks.mera import Mera
from polytangle.networks.tree import OverSites, Tree, random_tree
from polytangle.program.weights import weights_of, with_weights
from polytangle.solvers.split import EXACT, Refined, Split, refine_early_stopped

MOST_WIDENED = 600  # weights; a start from so many takes a few seconds


def ring(mps: Tree, bond_dim: int, rng: Generator) -> Iterator[OverSites]:
    """The MPS with its closing bond barely open, then random rings."""
    cores = list(truncate(mps, bond_dim=bond_dim)[0].weights)
    cores[0] = cores[0][None]
    cores[-1] = cores[-1][:, :, None]
    yield _near(draw.ring(mps.sites, bond_dim, cores[-1].shape[-1], rng), cores, 0.1)
    while True:
        yield draw.ring(mps.sites, bond_dim, cores[-1].shape[-1], rng)


def shared(mps: Tree, bond_dim: int, rng: Generator) -> Iterator[OverSites]:
    """Cores near the identity, whose powers neither vanish nor explode."""
    first = np.eye(1, bond_dim)
    identity = [first, np.eye(bond_dim)[:, None, :], first.T]
    while True:
        network = draw.shared(mps.sites, bond_dim, mps.weights[-1].shape[-1], rng)
        yield _near(network, identity, 1 / np.sqrt(len(mps.sites)))
        yield network


def tied(tree: Tree, bond_dim: int, rng: Generator) -> Iterator[OverSites]:
    while True:
        yield draw.tied(tree.sites, bond_dim, tree.weights[-1].shape[-1], rng)


def mera(tree: Tree, bond_dim: int, rng: Generator) -> Iterator[OverSites]:
    """The tree with identity disentanglers, then random ones."""
    yield Mera.from_tree(truncate(tree, bond_dim=bond_dim)[0])
    while True:
        yield draw.mera(tree.sites, bond_dim, tree.weights[-1].shape[-1], rng)


def redrawn(network: OverSites, rng: Generator) -> Iterator[OverSites]:
    """The network itself, then random ones of its shape and scale."""
    yield network
    scales = np.concatenate([np.full(w.size, np.sqrt(np.mean(w**2))) for w in network.weights])
    while True:
        yield with_weights(network, scales * rng.normal(size=len(scales)))


def narrowed(tree: Tree, error: float, data: Split, rng: Generator) -> Iterator[Tree]:
    """Fit wider bonds, which have few local minima, and cut one Schmidt vector at a time.

    It ends when wider bonds are too costly, or do not clearly beat the tree's held-out `error`.
    """
    while True:
        wide = random_tree(tree.sites, tree.children, tree.bond_dim + 2, data.y.shape[1], rng)
        if wide.n_weights > min(MOST_WIDENED, data.n_train):
            return
        rows = replace(data, n_train=min(data.n_train, 2 * wide.n_weights))
        wide = rows.refine(rows.refine(wide, 30, 1.0), 30, 0.03).to_tree()
        if data.error(wide) > error / 3:
            return
        while wide.bond_dim > tree.bond_dim:
            wide = rows.refine(without_weakest(wide, tree.bond_dim), 20, 1.0).to_tree()
        yield wide


def best_of(starts: Iterator[OverSites], data: Split, effort: float, precision: float) -> Refined:
    """Refine one start after another, and keep the one with the least held-out error."""
    results, work = [], data.budget(effort)
    for start in islice(starts, ceil(40 * effort)):
        cost = data.step_work(start)
        results.append(
            refine_early_stopped(start, data, int(np.clip(work / cost, 8, 250)), precision)
        )
        work -= results[-1].steps * cost
        if work <= 0 or results[-1].error <= EXACT:
            break
    return min(results, key=lambda result: result.error)


def _near(random: OverSites, arrays: list[Array], spread: float) -> OverSites:
    """Shrink a random network by `spread`, and add `arrays` to the corners of its weights."""
    network = with_weights(random, spread * weights_of(random))
    for target, array in zip(network.weights, arrays, strict=True):
        target[tuple(map(slice, array.shape))] += array
    return network
