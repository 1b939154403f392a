"""The product prior, and what a regressor offers, against closed forms and dense algebra."""

import runpy
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
import sympy
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import polytangle as pt
from polytangle.networks.kernel import ProductKernel
from polytangle.solvers.evidence import ProductPrior, negative_log_evidence, posterior_mean
from polytangle.spaces.bases import basis

ANGLES = np.random.default_rng(0).uniform(-np.pi, np.pi, (1120, 3))
X = np.random.default_rng(1).uniform(-1, 1, (1200, 3))
NOISE = np.random.default_rng(2).normal(size=1200)


def quick(*form, **settings):
    return pt.PolynomialRegressor(*form, effort="quick", n_jobs=1, **settings)


def rms(x):
    return np.sqrt(np.mean(x**2, axis=0))


def ishigami(x):
    return np.sin(x[:, 0]) * (1 + 0.1 * x[:, 2] ** 4) + 7 * np.sin(x[:, 1]) ** 2


@cache
def surrogate():
    return quick().fit(ANGLES[:120], ishigami(ANGLES[:120]))


@cache
def two_outputs():
    """An exact quadratic and a noisy line, of features that have units and names."""
    x = pd.DataFrame(X * [1, 10, 1e-3] + [0, 500, 0], columns=["a1", "heat", "gap"])
    y = pd.DataFrame({"exact": x.a1 * x.heat, "noisy": 1e3 * x.gap + 0.3 * NOISE})
    return quick().fit(x[:80], y[:80]), x[80:], y[80:]


def test_the_evidence_and_the_posterior_mean_match_dense_formulas():
    x, y, weights = X[:25], NOISE[:25], 1 + X[25:50, 0] / 2
    prior = ProductPrior(np.add([-1, -1, 0, 0], NOISE[:12].reshape(3, 4) / 3), 5, 0.05)
    values = basis("legendre", x.T, 5).transpose(1, 2, 0)

    def dense(prior):
        terms = np.einsum("ni,nj,nk->nijk", *values).reshape(25, -1)
        kernel = terms * np.einsum("i,j,k", *prior.variances).ravel() @ terms.T
        covariance = kernel + np.diag(prior.noise / weights**2)
        solved = np.linalg.solve(covariance, y)
        return -stats.multivariate_normal(cov=y @ solved / 25 * covariance).logpdf(
            y
        ), kernel @ solved

    step = 1e-6 * NOISE[20:32].reshape(3, 4)
    moved = ProductPrior(prior.parameters + step, 5, prior.noise * np.exp(1e-6))
    loss, by_parameters, by_noise = negative_log_evidence(prior, values, y, weights)
    change = dense(moved)[0] - dense(prior)[0]
    assert_allclose(negative_log_evidence(moved, values, y, weights)[0] - loss, change, rtol=1e-4)
    assert_allclose((by_parameters * step).sum() + 1e-6 * by_noise, change, rtol=1e-4)
    fit = posterior_mean(prior, x, y[:, None], weights, 25)
    assert_allclose(fit(x)[:, 0], dense(prior)[1], atol=1e-6)


def test_few_rows_choose_the_product_prior_and_give_the_gradient():
    model, x = surrogate(), ANGLES[120:]
    assert model.summary_.choice.network == "product"
    assert rms(model.predict(x) - ishigami(x)) < 0.01
    a, b, c = x.T
    gradients = np.c_[np.cos(a) * (1 + 0.1 * c**4), 7 * np.sin(2 * b), 0.4 * np.sin(a) * c**3]
    assert rms(model.gradient(x) - gradients).max() < 0.05


def test_intervals_cover_new_measurements_and_widen_away_from_the_rows():
    y = np.sin(3 * X[:, 0]) * X[:, 1] + 0.1 * NOISE
    model = quick("product").fit(X[:200, :2], y[:200])
    mean, std = model.predict(X[200:, :2], return_std=True)
    assert 0.85 < np.mean(np.abs(mean - y[200:]) < 1.645 * std) < 0.95
    points = [[1.4, 1.4], [1.4, 1.39], [0, 0]]
    covariance = model.predict(points, return_cov=True)[1]
    assert_allclose(covariance.diagonal(), model.predict(points, return_std=True)[1] ** 2)
    assert covariance[0, 1] > 0.5 * covariance[0, 0] > 2 * covariance[2, 2]
    assert np.linalg.eigvalsh(covariance).min() > 0


def test_each_output_has_its_own_order_and_noise():
    model, x, y = two_outputs()
    assert [choice.order for choice in model.summary_.choices] == [2, 1]
    mean, std = model.predict(x, return_std=True)
    assert rms(mean - y).iloc[0] < 1e-8 and std[:, 0].max() < 1e-6
    assert_allclose(np.median(std[:, 1]), 0.3, rtol=0.25)
    assert_allclose(model.gradient(x)[:, 0], np.c_[x.heat, x.a1, 0 * x.gap], atol=1e-6)
    assert model.predict(x[:4], return_cov=True)[1].shape == (4, 4, 2)


@pytest.mark.parametrize("form", [("product",), ("terms", "auto", 2)])
def test_weights_discount_noisy_rows(form):
    noise = np.where(np.arange(80) % 2, 1, 0.01)
    y = X[:, 0] * X[:, 1]
    model = quick(*form).fit(X[:80], y[:80] + noise * NOISE[:80], noise**-2)
    assert rms(model.predict(X) - y) < 0.02


@pytest.mark.parametrize("weights", [[1, 2], [1, -1, 1], [1, np.nan, 1], [0, 0, 1], "heavy"])
def test_wrong_weights_are_refused(weights):
    with pytest.raises(pt.InputError, match="sample_weight"):
        quick().fit(X[:3], NOISE[:3], weights)


def test_sobol_indices_of_ishigami():
    found = pt.sobol(surrogate(), [stats.uniform(-np.pi, 2 * np.pi)] * 3)
    first, pair = np.array([(1 + 0.1 * np.pi**4 / 5) ** 2 / 2, 49 / 8, 0]), 0.08 * np.pi**8 / 225
    variance = first.sum() + pair
    assert_allclose([found.mean, found.variance], [3.5, variance], rtol=1e-3)
    assert_allclose(found.first_order, first / variance, atol=1e-3)
    assert_allclose(found.total, (first + pair * np.array([1, 0, 1])) / variance, atol=1e-3)
    assert_allclose(found.pairwise, np.fliplr(np.diag([pair, 0, pair])) / variance, atol=1e-3)
    assert "x0 with x2: 0.244" in str(found)


@pytest.mark.parametrize("network", ["product", "powers"])
def test_sobol_errors_cover_the_g_function(network, monkeypatch):
    monkeypatch.setattr("polytangle.analysis.sensitivity.STAND_IN_ROWS", 100)
    a = np.array([0, 1, 9])
    y = ((2 * np.abs(X[:100]) + a) / (1 + a)).prod(axis=1) + 0.05 * NOISE[:100]
    found = pt.sobol(quick(network).fit(X[:100], y), [stats.uniform(-1, 2)] * 3)
    own = 1 / 3 / (1 + a) ** 2
    variance = (1 + own).prod() - 1
    assert (np.abs(found.first_order - own / variance) < 2.5 * found.first_order_error).all()
    total = own / (1 + own) * (1 + variance) / variance
    assert (np.abs(found.total - total) < 2.5 * found.total_error).all()
    assert abs(found.variance - variance) < 3 * found.variance_error
    assert found.total_error.max() < (0.05 if network == "product" else 0.25)


def test_sobol_follows_the_marginals_given():
    model = two_outputs()[0]
    marginals = {"a1": stats.norm(0, 0.2), "heat": stats.triang(0.5, 491, 18)}
    found, heat = pt.sobol(model, marginals, output=0), 18**2 / 24
    assert_allclose(found.variance, 0.04 * (500**2 + heat), rtol=1e-4)
    assert_allclose(found.pairwise[0, 1], heat / (500**2 + heat), rtol=1e-4)
    wrong = {"hot": stats.norm()}, [stats.norm()], {"a1": stats.norm}, {"heat": stats.norm()}, 3
    for marginals in wrong:
        with pytest.raises(pt.InputError, match="marginal"):
            pt.sobol(model, marginals, output=0)
    with pytest.raises(pt.InputError, match="output"):
        pt.sobol(model)


def test_sobol_warns_of_correlated_columns():
    x = X[:60] + X[:60, :1] * [0, 0, 2]
    with pytest.warns(pt.PolytangleWarning, match="x0 and x2 are correlated"):
        pt.sobol(quick(order=1).fit(x, x.sum(axis=1)))


def test_a_regressor_is_saved_exported_and_written_down(tmp_path):
    model, x, _ = two_outputs()
    for fitted, rows in (model, x[:9]), (surrogate(), ANGLES[-9:]):
        fitted.save(tmp_path / "model.ptm")
        loaded = pt.load(tmp_path / "model.ptm")
        assert loaded.get_params() == fitted.get_params()
        assert_allclose(loaded.predict(rows, True), fitted.predict(rows, True), rtol=1e-6)
        fitted.export(tmp_path / "model.py")
        step = runpy.run_path(tmp_path / "model.py")["step"]
        exported = [step(np.empty(0), row)[1] for row in np.array(rows)]
        assert_allclose(np.squeeze(exported), fitted.predict(rows), atol=1e-6)
    *steps, last = model.equations("sympy", expand=False)
    assert sympy.Symbol("a1") not in [step.lhs for step in steps] and str(last.lhs) == "noisy"
    assert model.equations(digits=3).startswith("exact = 1.0*a1*heat\n")


def test_a_compressed_regressor_keeps_its_error():
    y = np.exp(X[:, 0]) * X[:, 1] + 0.05 * NOISE
    model = quick("product").fit(X[:60, :2], y[:60])
    small = pt.compress(model, 0.1, y[:60], X[:60, :2])
    assert small.summary_.n_weights < model.summary_.n_weights / 2
    assert rms(small.predict(X[:, :2]) - y) < 1.15 * rms(model.predict(X[:, :2]) - y)


@pytest.mark.parametrize("form", [("mps", "dual"), ("tree", "dual"), ("mps", "original")])
def test_the_network_of_a_regressor_takes_the_callers_units(form):
    model, x, _ = two_outputs()
    network = pt.to_network(model, *form)
    assert_allclose(network(x[x.columns[::-1]]), model.predict(x), atol=1e-8)
    assert_allclose(pt.truncate(network)[0](x), model.predict(x), atol=1e-8)
    assert_allclose(pt.to_polynomial(network, 0).terms[1, 1, 0], 1, rtol=1e-6)


def test_a_product_kernel_becomes_an_mps():
    kernel = ProductKernel(ProductPrior.initial(3, 4).variances, X[:30])
    kernel = replace(kernel, weights=(NOISE[:60].reshape(2, 30),))
    assert_allclose(pt.to_network(kernel)(X), kernel(X), atol=1e-10)
    assert_allclose(
        pt.to_network(surrogate())(ANGLES)[:, 0], surrogate().predict(ANGLES), atol=1e-5
    )


def test_the_network_of_a_forecaster_maps_its_lags():
    u, y = 5 + X[:80, 0], np.zeros(80)
    for t in range(1, 80):
        y[t] = 0.5 * y[t - 1] + u[t] * u[t - 1]
    model = pt.Forecaster("lags", "terms", order=2, lags=1, input_lags=1, effort="quick", n_jobs=1)
    network = pt.to_network(model.fit(y, u))
    assert network.variables == ("y[t-1]", "u[t]", "u[t-1]")
    assert_allclose(network([[40, 4.5, 5.5]]), [[20 + 4.5 * 5.5]])


def test_a_fitted_site_order_is_kept():
    rng = np.random.default_rng(0)
    x, order = rng.uniform(-1, 1, (500, 8)), rng.permutation(8)
    y = (x[:, order[1:]] * x[:, order[:-1]]).sum(axis=1)
    model = quick("mps", "dual", 1).fit(x, y)
    network = pt.to_network(model)
    assert_allclose(network(x)[:, 0], y, atol=1e-6)
    assert pt.truncate(network, 1e-6)[0].bond_dim == 3
    assert network.site_order in (tuple(order), tuple(order[::-1]))
    assert pt.entanglement(network).sites == pt.entanglement(model).sites
    assert_allclose(pt.sobol(model).pairwise[order[1:], order[:-1]], 1 / 7, atol=0.005)


def test_cores_go_in_and_out():
    rng = np.random.default_rng(0)
    cores = [rng.normal(size=shape) for shape in [(1, 4, 2), (2, 4, 3), (3, 4, 1)]]
    tensor, s = np.einsum("aib,bjc,ckd->ijk", *cores), np.c_[X[:, :1] ** 0, X]
    network = pt.to_network(cores, "mps", "original")
    assert_allclose(network(X)[:, 0], np.einsum("ijk,ni,nj,nk->n", tensor, s, s, s))
    assert_array_equal(network.cores[1], cores[1])
    with pytest.raises(pt.InputError, match="make no MPS"):
        pt.to_network(cores[::-1])
    qtn = pytest.importorskip("quimb.tensor")
    assert isinstance(pt.to_network(cores).to_quimb(), qtn.MatrixProductState)
    for shape in "mps", "tree":
        dense = pt.to_network(cores, shape).to_quimb().contract(output_inds=["k0", "k1", "k2"])
        assert_allclose(dense.data, tensor, atol=1e-12)


def test_a_skewed_output_is_fitted_through_its_logarithm_and_stays_a_polynomial():
    x = np.random.default_rng(3).uniform(0, 1, (560, 6))
    y = -((1 + x @ np.geomspace(0.5, 0.1, 6)) ** -4)
    model = pt.PolynomialRegressor("product", effort="quick", n_jobs=1).fit(x[:60], y[:60])
    assert np.std(model.predict(x[60:]) - y[60:]) < 0.03 * y.std()  # y itself gives 0.1
    assert_allclose(pt.sobol(model).mean, y.mean(), rtol=0.05)
