"""Conversions among polynomials and networks keep the function and round-trip."""

from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose

from polytangle.base import InputError
from polytangle.networks import draw
from polytangle.networks.bounded import AffineMap, Bounded, Linear
from polytangle.networks.convert import to_dense, to_network, to_polynomial
from polytangle.networks.sites import Sites
from polytangle.networks.symmetric import Powers, Terms
from polytangle.networks.tree import random_tree
from polytangle.spaces.bases import exponents
from polytangle.spaces.polynomial import Polynomial

FORMS = list(product(["mps", "tree"], ["dual", "original"]))
DUAL, ORIGINAL = Sites("dual", 5, 2), Sites("original", 3, 5)
RNG = np.random.default_rng(0)
NETWORKS = {
    f"{make.__name__}-{sites.representation}": make(sites, 2, 2, RNG)
    for make in (draw.mps, draw.tree, draw.ring, draw.shared, draw.mera)
    for sites in (DUAL, ORIGINAL)
} | {
    "graded": draw.graded(DUAL, 1, 2, RNG),
    "tied": draw.tied(ORIGINAL, 2, 2, RNG),
    "shuffled": random_tree(DUAL, ((3, 0), (4, 1), (5, 2, 6)), 2, 2, RNG),
    "terms": Terms(exponents(3, 4), (RNG.normal(size=(2, 35)),)),
    "powers": Powers(RNG.normal(size=(4, 6)), 4, False, (RNG.normal(size=(2, 6)),)),
}


@pytest.mark.parametrize(("form", "seed"), list(product(FORMS, range(6))))
def test_polynomial_round_trips(form, seed):
    rng = np.random.default_rng(seed)
    n, order = seed + 1, int(rng.integers(1, 6))
    powers = rng.permutation(exponents(n, order))[:15]
    f = Polynomial.from_arrays(powers, rng.normal(size=len(powers)))
    network, x = to_network(f, *form), rng.uniform(-1, 1, (20, n))
    assert_allclose(network(x)[:, 0], f(x), atol=1e-12)
    assert to_polynomial(network).terms == pytest.approx(f.terms, abs=1e-10)


@pytest.mark.parametrize("name", NETWORKS)
def test_every_network_converts_to_every_form(name):
    network = NETWORKS[name]
    x = np.random.default_rng(1).uniform(-1, 1, (20, network.n_variables))
    assert_allclose(to_polynomial(network, output=1)(x), network(x)[:, 1], atol=1e-10)
    for form in FORMS:
        assert_allclose(to_network(network, *form)(x), network(x), atol=1e-10)
    if hasattr(network, "sites"):
        value = to_dense(network)
        for vector in network.sites(x):
            value = np.tensordot(vector[0], value, 1)
        assert_allclose(value, network(x)[0], atol=1e-10)


@pytest.mark.parametrize("form", FORMS)
def test_sixty_variables_need_no_dense_tensor(form):
    eye = np.eye(60, dtype=int)
    f = Polynomial.from_arrays(eye[1:] + eye[:-1], np.arange(1, 60))
    network = to_network(f, *form)
    assert to_polynomial(network).terms == pytest.approx(f.terms)
    if form == ("mps", "dual"):
        assert max(core.shape[-1] for core in network.weights) == 3


@pytest.mark.parametrize("form", FORMS)
def test_zero_converts(form):
    assert to_polynomial(to_network(Polynomial.from_terms({(1, 1, 0): 0}), *form)).terms == {}


def test_what_cannot_be_converted_is_refused():
    long = draw.mps(Sites("dual", 200, 2), 4, 1, np.random.default_rng(0))
    wide = draw.mps(Sites("original", 60, 8), 2, 1, np.random.default_rng(0))
    for call, message in [
        (lambda: to_dense(long), "numbers in memory"),
        (lambda: to_polynomial(long), "Keep it as a network"),
        (lambda: to_network(wide), "Expanding 8 original sites"),
        (
            lambda: to_network(Powers(np.ones((61, 1)), 8, False, (np.ones((1, 1)),))),
            "7,392,009,768 terms",
        ),
        (lambda: to_polynomial(NETWORKS["terms"]), "from 0 to 1"),
        (lambda: to_dense(NETWORKS["terms"]), "no sites"),
        (lambda: to_network(long, "ring"), "mps, tree"),
    ]:
        with pytest.raises(InputError, match=message):
            call()


def test_reordered_dual_sites_keep_their_high_total_degree():
    rng = np.random.default_rng(0)
    network = draw.mps(Sites("dual", 4, 2), 2, 1, rng)
    input_map = AffineMap(rng.normal(size=4), rng.uniform(1, 2, 4), np.full(4, 99.0))
    linear = Linear((rng.normal(size=(1, 4)), np.ones(1)))
    f = Bounded(
        linear, input_map.reordered(np.array([2, 0, 3, 1])), network, np.ones(1), np.full(1, 1e9)
    )
    x = rng.uniform(-1, 1, (20, 4))
    assert_allclose(to_polynomial(f)(x).ravel(), f(x).ravel(), rtol=1e-9)
