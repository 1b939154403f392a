"""Polynomials, their tensors and boson states, against brute force."""

from itertools import permutations, product
from math import factorial, sqrt

import numpy as np
import pytest
from numpy.testing import assert_allclose

from polytangle.base import InputError
from polytangle.spaces import bosons, dimensions, tensors
from polytangle.spaces.bases import exponents
from polytangle.spaces.polynomial import Polynomial

HENON = Polynomial.from_terms({(2, 0): -1.4, (0, 1): 0.3, (0, 0): 1.0})


def contract(tensor, vectors):
    for vector in vectors:
        tensor = np.tensordot(vector, tensor, 1)
    return tensor


def test_evaluates_rows_and_single_points():
    assert_allclose(HENON([[1, 2], [0, 0]]), [0.2, 1])
    assert HENON([1, 2]) == pytest.approx(0.2)
    assert HENON.order == 2


@pytest.mark.parametrize("seed", range(8))
def test_every_form_has_the_same_values_and_round_trips(seed):
    rng = np.random.default_rng(seed)
    n, order = rng.integers(1, 5, size=2).tolist()
    powers = rng.permutation(exponents(n, order))[:12]
    f = Polynomial.from_arrays(powers, rng.normal(size=len(powers)), order)
    x = rng.normal(size=n)
    s = np.append(1, x)
    w, v, v0 = tensors.to_original(f), tensors.to_dual(f), tensors.to_dual(f, site0=True)
    assert_allclose(contract(w, [s] * order), f(x))
    assert_allclose(contract(v, np.vander(x, order + 1, increasing=True)), f(x))
    assert_allclose(contract(v0, np.vander(s, order + 1, increasing=True)), f(x))
    fock = bosons.to_fock(f)
    assert_allclose(np.linalg.norm(list(fock.values())), np.linalg.norm(w.ravel()))
    back = tensors.from_original(w), tensors.from_dual(v), tensors.from_dual(v0, site0=True)
    for g in (*back, bosons.from_fock(fock)):
        assert g.terms == pytest.approx(f.terms)
        assert g.order == order


@pytest.mark.parametrize("order", [1, 2, 3, 4])
def test_symmetrising_is_the_average_over_permutations_and_removes_the_gauge(order):
    rng = np.random.default_rng(order)
    w, other = rng.normal(size=(2, *[3] * order))
    average = sum(w.transpose(p) for p in permutations(range(order))) / factorial(order)
    assert_allclose(tensors.symmetrise(w), average)
    moved = w + tensors.gauge_part(other)
    assert_allclose(tensors.symmetrise(moved), average)
    assert_allclose(*(contract(t, [[1, 0.3, -2]] * order) for t in (w, moved)))


def test_ladder_operators_obey_the_commutation_relations():
    state = bosons.to_fock(HENON)
    for i, j in product(range(3), repeat=2):
        first = bosons.annihilate(bosons.create(state, j), i)
        second = bosons.create(bosons.annihilate(state, i), j)
        for key in {*first, *second, *state}:
            commutator = first.get(key, 0) - second.get(key, 0)
            assert commutator == pytest.approx((i == j) * state.get(key, 0))


def test_ladder_operators_multiply_and_differentiate():
    state = bosons.to_fock(HENON)
    assert_allclose(bosons.from_fock(bosons.create(state, 2))([2, 5]), sqrt(3) * 5 * HENON([2, 5]))
    assert bosons.from_fock(bosons.annihilate(state, 1)).terms == {
        (1, 0): pytest.approx(-2.8 / sqrt(2))
    }
    assert bosons.create(bosons.create(bosons.vacuum(1), 1), 1) == {(0, 2): sqrt(2)}


def test_dimension_counts():
    assert dimensions.original_dimension(2, 2) == tensors.to_original(HENON).size
    assert dimensions.symmetric_dimension(4, 3) == len(exponents(4, 3))
    assert dimensions.dual_dimension(1, 6, site0=True) == 49
    assert [dimensions.mode_rank_bounds(20, p)[9] for p in (2, 3, 4, 6)] == [12, 22, 77, 352]


def test_sympy_round_trip():
    sympy = pytest.importorskip("sympy")
    x, y = sympy.symbols("x y")
    assert Polynomial.from_sympy((x + y) ** 2 / 2).terms == {(2, 0): 0.5, (1, 1): 1, (0, 2): 0.5}
    assert Polynomial.from_sympy(HENON.to_sympy()).terms == HENON.terms
    assert Polynomial.from_sympy(x, [y, x], order=3).to_sympy([y, x]) == 1.0 * x
    for bad in ((sympy.sin(x),), (1 / x, [x]), (x * y, [x]), (sympy.I * x,)):
        with pytest.raises(InputError, match="not a real polynomial"):
            Polynomial.from_sympy(*bad)


WIDE = Polynomial.from_terms({(1,) * 40: 1.0})


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Polynomial.from_terms({}), "at least one term"),
        (lambda: Polynomial.from_terms({(1,): 1, (1, 2): 1}), "one exponent per variable"),
        (lambda: Polynomial.from_terms({(-1,): 1}), "integers from 0"),
        (lambda: Polynomial.from_terms({(0.5,): 1}), "integers from 0"),
        (lambda: Polynomial.from_terms({(1,): np.nan}), "real and finite"),
        (lambda: Polynomial.from_terms({(3,): 1}, order=2), "Use 3 or more"),
        (lambda: HENON([1, 2, 3]), r"\(rows, 2\)"),
        (lambda: tensors.from_original(np.ones((2, 3))), "every leg"),
        (lambda: tensors.to_original(WIDE), "about 1e65 numbers"),
        (lambda: tensors.to_dual(WIDE), "to_network"),
        (lambda: bosons.create(bosons.vacuum(2), 3), "0 to 2"),
        (lambda: bosons.from_fock({(1, 0): 1, (1, 1): 1}), "one number"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(InputError, match=message):
        call()
