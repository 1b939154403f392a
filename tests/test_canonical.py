"""Canonical forms, Schmidt values and truncation, against the dense tensor."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from polytangle.base import InputError
from polytangle.networks.canonical import (
    canonical,
    extrapolate,
    schmidt_values,
    tour,
    truncate,
    unfold,
)
from polytangle.networks.sites import Sites
from polytangle.networks.tree import balanced, chain, random_tree

shapes = pytest.mark.parametrize("shape", [chain, balanced])


def example(shape, n_sites=7, bond_dim=3):
    sites = Sites("dual", n_sites, 1)
    return random_tree(sites, shape(n_sites), bond_dim, 2, np.random.default_rng(0))


def dense(tree):
    grid = np.indices([2] * len(tree.sites))
    return tree.contract([np.eye(2)[k.ravel()] for k in grid]).reshape(*grid.shape[1:], -1)


@pytest.mark.parametrize("n_sites", range(1, 12))
def test_balanced_uses_each_site_and_node_once(n_sites):
    children = balanced(n_sites)
    assert sorted(sum(children, ())) == list(range(n_sites + len(children) - 1))


@shapes
@pytest.mark.parametrize("node", [0, 3, -1])
def test_canonical_form_keeps_the_tensor(shape, node):
    tree = example(shape)
    unit, log_norm = canonical(tree, node)
    assert_allclose(np.exp(log_norm) * dense(unit), dense(tree), atol=1e-13)
    for move in (move for move, back in tour(tree, node) if back):
        basis = unfold(unit.weights[move.source], move.source_leg)
        assert_allclose(basis.T @ basis, np.eye(basis.shape[1]), atol=1e-13)


@shapes
def test_schmidt_values_match_dense_svd(shape):
    tree = example(shape)
    tensor, below = dense(tree), [[site] for site in range(7)]
    for children, values in zip(tree.children, schmidt_values(tree), strict=False):
        below.append(sites := [site for child in children for site in below[child]])
        matrix = np.moveaxis(tensor, sites, range(len(sites))).reshape(2 ** len(sites), -1)
        expected = np.linalg.svd(matrix / np.linalg.norm(matrix), compute_uv=False)
        assert_allclose(np.pad(values, (0, len(expected) - len(values))), expected, atol=1e-13)


@shapes
@pytest.mark.parametrize("limit", [{}, {"tolerance": 0.5}, {"bond_dim": 2}])
def test_truncation_reports_its_error(shape, limit):
    tree = example(shape, bond_dim=5)
    small, dropped = truncate(tree, **limit)
    error = np.linalg.norm(dense(small) - dense(tree)) / np.linalg.norm(dense(tree))
    assert_allclose(dropped, error**2, atol=1e-13)
    assert error <= limit.get("tolerance", 1)
    assert max(core.shape[-1] for core in small.weights) <= limit.get("bond_dim", 5)


@shapes
def test_extrapolation_ignores_the_gauge(shape):
    tree = example(shape)
    before, after = (
        canonical(replace(tree, weights=tuple(core + step for core in tree.weights)))[0]
        for step in (-1e-6, 0)
    )
    rotated = canonical(truncate(before)[0])[0]
    expected = 3 * dense(after) - 2 * dense(before)
    assert_allclose(dense(extrapolate(rotated, after, 2)), expected, atol=1e-8)


@pytest.mark.parametrize("scale", [1e-30, 1e30])
def test_long_chains_neither_overflow_nor_vanish(scale):
    tree = example(chain, 200)
    scaled = replace(tree, weights=tuple(scale * core for core in tree.weights))
    assert_allclose(schmidt_values(truncate(scaled)[0])[100], schmidt_values(tree)[100])


def test_zero_truncates_to_zero():
    tree = example(chain)
    small, dropped = truncate(replace(tree, weights=tuple(0 * core for core in tree.weights)))
    assert dropped == 0 and not dense(small).any()


def test_a_failed_svd_falls_back(monkeypatch):
    def fail(*args, **options):
        raise np.linalg.LinAlgError

    expected = schmidt_values(example(chain))[3]
    monkeypatch.setattr(np.linalg, "svd", fail)
    assert_allclose(schmidt_values(example(chain))[3], expected)


def test_bad_limits_are_refused():
    with pytest.raises(InputError, match="bond_dim=0"):
        truncate(example(chain), bond_dim=0)
