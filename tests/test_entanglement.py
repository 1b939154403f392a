"""Entanglement against reference values, dense tensors and quadrature."""

import json
import time
from dataclasses import dataclass, replace
from functools import reduce
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import entr
from threadpoolctl import threadpool_limits

from polytangle.base import InputError, PolytangleWarning
from polytangle.entropy.marginals import Marginals
from polytangle.entropy.measure import density_matrix, entanglement
from polytangle.networks import draw
from polytangle.networks.bounded import AffineMap, Bounded, Linear
from polytangle.networks.convert import to_network, to_polynomial
from polytangle.networks.sites import Sites
from polytangle.networks.symmetric import Powers, Terms
from polytangle.spaces.bases import exponents
from polytangle.spaces.dimensions import mode_rank_bounds, particle_rank_bounds
from polytangle.spaces.polynomial import Polynomial
from polytangle.spaces.tensors import to_dual, to_original

REFERENCE = json.loads(Path(__file__).with_name("reference-values.json").read_text())
HENON = Polynomial.from_terms({(2, 0): -1.4, (0, 1): 0.3, (0, 0): 1.0})


def generic(n, order, seed=0):
    powers = exponents(n, order)
    return Polynomial.from_arrays(powers, np.random.default_rng(seed).normal(size=len(powers)))


def unfold(tensor, subset):
    moved = np.moveaxis(tensor, subset, range(len(subset)))
    return moved.reshape(np.prod(moved.shape[: len(subset)]), -1) / np.linalg.norm(tensor.ravel())


def entropy(tensor, subset):
    return entr(np.linalg.svd(unfold(tensor, subset), compute_uv=False) ** 2).sum()


def on_grid(function, columns):
    """The values at every combination of the columns' entries."""
    points = np.stack(np.meshgrid(*columns, indexing="ij"), axis=-1)
    return function(points.reshape(-1, len(columns))).reshape(points.shape[:-1])


@pytest.mark.parametrize("case", REFERENCE["cases"], ids=lambda case: case["name"])
def test_reference_values(case):
    f = Polynomial.from_terms({tuple(a): c for a, c in case["terms"]}, case["order"])
    pairs = [(entanglement(f, "mode", name), truth) for name, truth in case["mode"].items()]
    for e, truth in [*pairs, (entanglement(f, "particle"), case["particle"])]:
        assert e.ranks == truth["ranks"]
        assert_allclose(e.entropies, truth["entropies"], rtol=0, atol=REFERENCE["entropy_atol"])
        assert e.norm2 == pytest.approx(truth["norm2"], rel=1e-12)


@pytest.mark.parametrize("form", list(product(["mps", "tree"], ["dual", "original"])))
def test_the_result_depends_on_the_function_and_not_on_its_storage(form):
    f = generic(4, 3)
    names = ["legendre", "hermite_centred", "monomial", "bargmann", "fock", "monomial_site0"]
    for choice in [("particle",), *(("mode", name) for name in names)]:
        e, truth = entanglement(to_network(f, *form), *choice), entanglement(f, *choice)
        assert e.ranks == truth.ranks
        assert_allclose(e.entropies, truth.entropies, atol=1e-10)


@pytest.mark.parametrize("make", ["mps", "tree", "ring", "shared", "mera", "graded", "tied"])
def test_every_network_matches_quadrature(make):
    sites = Sites("original" if make == "tied" else "dual", 6, 3)
    network = getattr(draw, make)(sites, 2, 2, np.random.default_rng(0))
    nodes, weights = np.polynomial.legendre.leggauss(4)
    state = on_grid(lambda x: network(x)[:, 1], [nodes] * 6)
    state *= reduce(np.multiply.outer, [np.sqrt(weights / 2)] * 6)
    e = entanglement(network, output=1)
    assert_allclose(e.entropies, [entropy(state, range(k)) for k in range(1, 6)], atol=1e-10)
    assert_allclose(e.norm2, (state**2).sum())
    for subset in ([4, 1], [2], [0, 2, 3, 5], [5]):
        found = entanglement(network, subset=subset, output=1).entropies
        assert_allclose(found, [entropy(state, subset)], atol=1e-10)


@pytest.mark.parametrize("subset", [[0], [2, 0], [1, 2, 3], [3, 0, 1]])
def test_density_matrices_are_partial_traces(subset):
    f = Polynomial.from_terms({(4, 0, 0, 0): 1, (0, 1, 2, 1): -2, (1, 0, 1, 0): 3, (0,) * 4: 1})
    for choice, tensor in [
        (("mode", "monomial"), to_dual(f)),
        (("mode", "monomial_site0"), to_dual(f, site0=True)),
        (("particle",), to_original(f)),
    ]:
        matrix = unfold(tensor, subset)
        assert_allclose(density_matrix(f, subset, *choice), matrix @ matrix.T, atol=1e-13)
        found = entanglement(f, *choice, subset=subset).entropies
        assert_allclose(found, [entropy(tensor, subset)], atol=1e-12)


@pytest.mark.parametrize(("n", "order"), [(2, 5), (4, 4), (5, 3), (7, 2), (3, 1)])
def test_generic_polynomials_attain_the_rank_bounds_and_entropies_stay_below(n, order):
    f = generic(n, order)
    for e, bounds in [
        (entanglement(f), mode_rank_bounds(n, order)),
        (entanglement(f, inner_product="fock"), mode_rank_bounds(n, order, site0=True)),
        (entanglement(f, "particle"), particle_rank_bounds(n, order)),
    ]:
        assert e.ranks == bounds
        assert_allclose(e.renyi(0), np.log(bounds))
        assert_allclose(e.renyi(2), [-np.log((s**4).sum()) for s in e.spectra])
        ladder = [e.renyi(alpha) for alpha in (0, 0.5, 1, 2, 5000, np.inf)]
        assert (np.diff(ladder, axis=0) <= 1e-12).all()


@pytest.mark.parametrize("scale", [1, 1e-20, 1e200])
def test_scale_does_not_matter(scale):
    bell = Polynomial.from_terms({(0, 0): scale, (1, 1): scale})
    for choice in (("mode", "monomial"), ("mode", "hermite"), ("particle",)):
        assert entanglement(bell, *choice).ranks == ([3] if "particle" in choice else [2])
    assert_allclose(entanglement(bell, "mode", "hermite").entropies, [np.log(2)])
    assert entanglement(Polynomial.from_terms({(1, 1): scale})).entropies == [0]


def test_a_long_chain_is_fast_and_ignores_gauge_and_overflow():
    rng = np.random.default_rng(0)
    mps = draw.mps(Sites("dual", 200, 3), 16, 1, rng)
    start = time.process_time()
    with threadpool_limits(1):
        e = entanglement(mps, center=True)
    assert time.process_time() - start < 3  # generous, for a loaded machine
    assert max(e.ranks) == 16
    start = time.process_time()
    with threadpool_limits(1):
        pair, end = (entanglement(mps, center=True, subset=s) for s in ([190, 120], range(80, 200)))
    assert time.process_time() - start < 6
    assert pair.ranks == [16] and end.entropies == pytest.approx(e.entropies[79])
    cores = list(mps.weights)
    for k in range(199):
        gauge = rng.normal(size=(16, 16)) * 10 ** rng.uniform(-1, 1, 16)
        cores[k] = cores[k] @ gauge
        cores[k + 1] = np.tensordot(np.linalg.inv(gauge), cores[k + 1], 1)
    x = rng.uniform(-1, 1, (3, 200))
    assert_allclose(replace(mps, weights=tuple(cores))(x), mps(x), rtol=1e-6)
    huge = entanglement(replace(mps, weights=tuple(1e3 * core for core in cores)), center=True)
    assert_allclose(huge.entropies, e.entropies, atol=1e-8)
    assert huge.log_norm == pytest.approx(e.log_norm + 200 * np.log(1e3))


@pytest.mark.parametrize(("seed", "center"), list(product(range(4), [False, True])))
def test_product_test_allows_a_constant(seed, center):
    rng = np.random.default_rng(seed)
    factors = np.column_stack([np.ones(4), 0.1**seed * rng.normal(size=(4, 2))])
    powers, values = list(np.ndindex(3, 3, 3, 3)), reduce(np.kron, factors)
    values[0] += 7
    f = Polynomial.from_arrays(powers, values)
    assert entanglement(f, center=center).is_product
    values[-1] += 1e-3
    assert not entanglement(Polynomial.from_arrays(powers, values), center=center).is_product


def test_additive_maps_have_entropy_but_no_interaction():
    e = entanglement(HENON, center=True)
    assert e.entropies > 0.4 and e.interaction < 1e-14 and not e.is_product
    weak = Polynomial.from_terms({(1, 0): 1, (0, 1): 1, (1, 1): 1e-6, (2, 2): 1e-6})
    assert not entanglement(weak).is_product
    assert entanglement(Polynomial.from_terms({(0, 0): 3})).is_product


def test_data_inner_product_ignores_units():
    orbit = [0.1, 0.1]
    for _ in range(3000):
        orbit.append(1 - 1.4 * orbit[-1] ** 2 + 0.3 * orbit[-2])
    x = np.column_stack([orbit[101:], orbit[100:-1]])
    found = []
    for a, b in [(1, 0), (100, 0), (1.8, 32), (1e-9, 0)]:  # the map of a x + b
        constant = a + 0.7 * b - 1.4 * b * b / a
        terms = {(2, 0): -1.4 / a, (1, 0): 2.8 * b / a, (0, 1): 0.3, (0, 0): constant}
        found += [*entanglement(Polynomial.from_terms(terms), data=a * x + b).entropies]
    assert_allclose(found, found[0], atol=1e-10)
    assert found[0] == pytest.approx(0.295, abs=0.01)


@dataclass
class Model:
    network: object
    x: np.ndarray
    order: int

    def plain_polynomial(self):
        return self.network, Marginals.of(self.x, self.order), tuple("abc")


@pytest.mark.filterwarnings("ignore::polytangle.base.PolytangleWarning")
@pytest.mark.parametrize("levels", [None, 1, 2, 7])
@pytest.mark.parametrize("kind", ["linear", "terms", "whitened", "powers", "dual", "original"])
def test_fitted_models_match_the_sum_over_all_combinations_of_samples(kind, levels):
    rng = np.random.default_rng(0)
    order = 20 if levels is None or kind != "whitened" else 8
    x = rng.standard_t(5, size=(24, 3))
    x[:, 1] = x[:, 1] if levels is None else rng.normal(size=levels)[np.arange(24) % levels]
    powers = exponents(3, order)
    decaying = rng.normal(size=(2, len(powers))) * 0.7 ** powers.sum(axis=1)
    network = {
        "powers": Powers(rng.normal(size=(4, 30)), order, False, (rng.normal(size=(2, 30)),)),
        "dual": draw.mps(Sites("dual", 3, order), 3, 2, rng),
        "original": draw.tree(Sites("original", 3, order), 3, 2, rng),
    }.get(kind, Terms(powers, (decaying,)))
    centre = x.mean(axis=0) + 0.1
    matrix = np.ones(3) if kind in ("terms", "dual") else rng.normal(size=(3, 3))
    matrix = matrix / np.abs(AffineMap(centre, matrix, np.inf)(x)).max(axis=0)
    linear = Linear((rng.normal(size=(2, 3)), rng.normal(size=2)))
    free, clamped = (
        linear
        if kind == "linear"
        else Bounded(linear, AffineMap(centre, matrix, limit), network, np.array([2, 3.0]), limit)
        for limit in (np.inf, 0.1)
    )
    values = on_grid(lambda rows: free(rows)[:, 1], x.T)
    values -= values.mean()
    e = entanglement(Model(clamped, x, order), output=1)
    assert (e.sites, e.inner_product, e.center) == (("a", "b", "c"), "data", True)
    assert_allclose(e.entropies, [entropy(values, [0]), entropy(values, [0, 1])], atol=1e-9)
    assert_allclose(e.norm2, values.var(), rtol=1e-9)
    alone = values.mean(axis=(1, 2)).var() + values.mean(axis=0).var()
    assert_allclose(e.interaction[0], 1 - alone / values.var(), atol=1e-9)
    middle = entanglement(Model(clamped, x, order), subset=["b"], output=1)
    assert_allclose(middle.entropies, [entropy(values, [1])], atol=1e-9)
    assert middle.ranks[0] <= (levels or 21)


@pytest.mark.filterwarnings("ignore::polytangle.base.PolytangleWarning")
def test_reordered_dual_sites_are_cut_in_their_own_order():
    rng, order = np.random.default_rng(0), np.array([2, 0, 1])
    x, network = rng.normal(size=(12, 3)) * [1, 2, 3], draw.mps(Sites("dual", 3, 3), 2, 1, rng)
    input_map = AffineMap(rng.normal(size=3), np.array([0.3, 0.2, 0.1]), np.full(3, 9.0)).reordered(
        order
    )
    linear = Linear((rng.normal(size=(1, 3)), np.ones(1)))
    f = Bounded(linear, input_map, network, np.ones(1), np.full(1, 1e9))
    e, values = entanglement(Model(f, x, 3)), on_grid(f, x.T)
    values -= values.mean()
    assert e.sites == ("c", "a", "b")
    assert_allclose(e.entropies, [entropy(values, [2]), entropy(values, [2, 0])], atol=1e-9)


def test_a_model_that_explodes_away_from_its_data_warns():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(500, 1)) + 1e-3 * rng.normal(size=(500, 3))
    whitening = np.linalg.inv(np.linalg.cholesky(np.cov(x.T))).T / 4
    input_map, linear = (
        AffineMap(np.zeros(3), whitening, np.ones(3)),
        Linear((np.ones((1, 3)), np.ones(1))),
    )
    network = Terms(exponents(3, 3), (np.ones((1, 20)),))
    with pytest.warns(PolytangleWarning, match="extrapolates"):
        entanglement(Model(Bounded(linear, input_map, network, np.ones(1), np.full(1, 9.0)), x, 3))


TWO_OUTPUTS = Linear((np.ones((2, 3)), np.ones(2)))
NORMALISED = Powers(np.ones((3, 1)), 2, True, (np.ones((1, 1)),))


@pytest.mark.parametrize(
    ("f", "options", "message"),
    [
        ([1, 2], {}, "Give a Polynomial"),
        (HENON, {"partition": "modes"}, "mode, particle"),
        (HENON, {"inner_product": "l2"}, "legendre, hermite"),
        (HENON, {"partition": "particle", "inner_product": "legendre"}, "fock"),
        (HENON, {"inner_product": "data"}, "needs samples"),
        (HENON, {"data": [[1, np.nan]]}, "1 missing"),
        (HENON, {"data": np.ones((5, 2))}, "constant"),
        (HENON, {"subset": [0, 1]}, "some but not all"),
        (HENON, {"subset": ["x3"]}, "x1, x2"),
        (HENON, {"cutoff": -1}, "0 to below 1"),
        (Polynomial.from_terms({(1, 1): 0}), {}, "zero"),
        (Polynomial.from_terms({(1, 1): 0}), {"partition": "particle"}, "zero"),
        (Polynomial.from_terms({(0, 0): 3}), {"center": True}, "constant"),
        (TWO_OUTPUTS, {}, "from 0 to 1"),
        (TWO_OUTPUTS, {"output": 2}, "from 0 to 1"),
        (NORMALISED, {}, 'network="mps".*diagnose'),
    ],
)
def test_bad_input_is_refused(f, options, message):
    with pytest.raises(InputError, match=message):
        entanglement(f, **options)


@pytest.mark.parametrize("make", [draw.mps, draw.tree])
@pytest.mark.parametrize(
    "choice",
    [("mode", "hermite"), ("mode", "monomial"), ("particle", "fock"), ("particle", "fock_centred")],
)
def test_original_sites_are_measured_from_their_cores_as_from_their_terms(
    make, choice, monkeypatch
):
    network = make(Sites("original", 5, 4), 2, 2, np.random.default_rng(0))
    expected = entanglement(to_polynomial(network, 1), *choice)
    monkeypatch.setattr("polytangle.networks.convert.FEW_TERMS", 0)
    monkeypatch.setattr("polytangle.networks.convert.MAX_TERMS", 0)
    found = entanglement(network, *choice, output=1)
    assert found.ranks == expected.ranks
    assert_allclose([*found.entropies, found.log_norm], [*expected.entropies, expected.log_norm])


def test_a_product_of_forms_has_binomial_ranks_however_many_its_terms():
    network = draw.mps(Sites("original", 40, 5), 1, 1, np.random.default_rng(0))  # 1.2 million
    assert max(entanglement(network).ranks) == 2**5
    assert entanglement(network, "particle").ranks == [5, 10, 10, 5]
