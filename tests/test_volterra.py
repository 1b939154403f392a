"""Volterra systems, whose terms outnumber the rows."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from plants import drive, quick
from scipy.signal import lfilter
from scipy.stats import zscore

import polytangle as pt
from polytangle.data.series import Series
from polytangle.identification.problem import Problem
from polytangle.identification.protocol import TrainingSet
from polytangle.identification.volterra import less_entangled, memory_of
from polytangle.models.settings import Settings
from polytangle.solvers.volterra import Growth, Products, Wiener

pytestmark = pytest.mark.filterwarnings("ignore:The run left the range")


def filters(u, count, memory):
    """Return (count, rows) sums of the inputs through random taps."""
    taps = np.random.default_rng(1).normal(size=(count, u.shape[1], memory)) / np.sqrt(memory)
    return np.array([sum(map(lfilter, own, [1] * len(own), u.T)) for own in taps])


def training(y, u):
    problem = Problem.of(Settings(), Series.of(zscore(y)[:, None], zscore(u)))
    return TrainingSet(problem, np.zeros(len(y), bool))


def test_the_default_finds_order_memory_and_rank_with_two_inputs(tmp_path):
    u = drive(700, inputs=2)
    y = np.prod(1 + filters(u, 6, 5) / 3, axis=0) - 1
    quick(dynamics="auto").fit(y[:500], u[:500]).save(tmp_path / "model.ptm")
    model = pt.load(tmp_path / "model.ptm")
    choice = model.summary_.choice
    assert (choice.network, choice.order, choice.bond_dim) == ("mps", 6, 1)
    assert (choice.lags, choice.input_lags) == ((), (0, 1, 2, 3, 4))
    large = 3 * drive(200, 1, 2)  # an exact fit has no clamps
    truth = np.prod(1 + filters(large, 6, 5) / 3, axis=0) - 1
    assert_allclose(model.simulate(large, truth[:10]), truth, atol=1e-8)


def test_each_output_has_its_own_filters():
    u = drive(700, inputs=1)
    z = filters(u, 2, 16)
    y = np.column_stack([z[0] ** 5 - z[0], z[1] ** 2 + z[1] ** 3])
    model = quick(dynamics="auto", noise="gaussian").fit(y[:500], u[:500])
    assert_allclose(model.forecast(200, u=u[500:]), y[500:], atol=1e-9)


def test_a_memory_polynomial_is_kept_sparse():
    u = drive(800, inputs=1)
    y = sum(filters(u**k, k, 15)[-1] for k in (1, 2, 3))
    y = np.roll(y, 1)
    model = quick(dynamics="auto", feedthrough=False).fit(y[:600], u[:600])
    assert model.summary_.n_weights < 70
    assert_allclose(model.forecast(200, u=u[600:]), y[600:], atol=1e-9)


@pytest.mark.parametrize("kind", [Products, Wiener])
def test_under_noise_the_rank_is_found_and_the_error_is_that_of_the_true_form(kind):
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, (1600, 12))
    z = x[:, :8] @ rng.normal(size=(8, 6)) / 3
    forms = {
        Products: np.prod(1 + z[:, :3], axis=1) - np.prod(1 + z[:, 3:], axis=1),
        Wiener: z[:, 0] ** 3 + z[:, 0] * z[:, 1] + z[:, 1],
    }
    truth = zscore(forms[kind])[:, None]
    growth = Growth(x[:600], truth[:600] + 0.05 * rng.normal(size=(600, 1)), np.ones((600, 1)), 1)
    bank = growth.grown(kind.start(4, rng), 0.1, 300, 20, rng)
    assert bank.filters.shape == (8, 6 if kind is Products else 2)
    matrix, network, constant = bank.parts()
    found = network(x[:, :8] @ (matrix if kind is Wiener else np.diag(matrix))) + constant
    assert np.std(found[600:] - truth[600:]) < 1.5 * 0.05 * np.sqrt(bank.size / 600)


def test_entanglement_tells_local_terms_from_products_of_filters():
    u = drive(800, inputs=1)
    local, product = filters(u + u**2, 1, 15)[0], np.prod(1 + filters(u, 3, 15), axis=0)
    assert less_entangled(training(local, u), 15) == "dual"
    assert less_entangled(training(product, u), 15) == "original"


def test_a_plant_that_remembers_too_long_is_passed_over():
    u = drive(1500, inputs=1)
    assert memory_of(training(lfilter([1], [1, -0.995], u[:, 0]), u)) is None
    assert memory_of(training(lfilter(np.ones(25), 1, u[:, 0]), u)) == 25


def test_an_exact_model_is_not_wild_for_leaving_far_worse_ones_behind():
    u = drive(700, inputs=1)
    y = filters(u, 1, 10)[0] ** 7
    model = quick(dynamics="auto", noise="gaussian").fit(y[:500], u[:500])
    assert_allclose(model.forecast(200, u=u[500:]), y[500:], atol=1e-7)
