"""Fitting tensor networks to samples."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from polytangle.base import InputError
from polytangle.networks import draw
from polytangle.networks.sites import Sites
from polytangle.networks.tree import chain
from polytangle.program.weights import weights_of, with_weights
from polytangle.solvers import core_fit, environments
from polytangle.solvers.split import Split, refine_early_stopped
from polytangle.solvers.sweeps import SweepSettings, SweepState, sweep
from polytangle.solvers.tensor import NETWORKS, fit_tensor_network, largest_affordable_bond

FORMS = [(name, representation) for name in NETWORKS for representation in NETWORKS[name]]
ERRATIC = ("mera", "dual"), ("shared", "original")  # a cold start often ends in a local minimum


def uniform(rows, variables):
    return np.random.default_rng(0).uniform(-1, 1, (rows, variables))


def fit(name, x, y, representation="dual", order=2, **settings):
    y = y.reshape(len(x), -1)
    return fit_tensor_network(name, x, y, representation=representation, order=order, **settings)


def fresh_error(name, truth, rows, variables, noise=0.0, **settings):
    """Fit `truth` at unit RMS. Returns the network and its RMS error on fresh rows."""
    x = uniform(rows + 500, variables)
    y = truth(x).reshape(len(x), -1)
    y = y / np.sqrt(np.mean(y**2))
    noisy = y + noise * np.random.default_rng(1).normal(size=y.shape)
    network = fit(name, x[:rows], noisy[:rows], **settings)
    return network, np.sqrt(np.mean((network(x[rows:]) - y[rows:]) ** 2))


def largest_bond(network):
    return max(core.shape[-1] for core in network.to_tree().weights[:-1])


@pytest.mark.parametrize(("name", "representation"), [f for f in FORMS if f not in ERRATIC])
def test_recovers_its_own_form(name, representation):
    sites = Sites("dual", 4, 2) if representation == "dual" else Sites("original", 2, 3)
    truth = getattr(draw, name)(sites, 2, 2, np.random.default_rng(2))
    settings = {"representation": representation, "order": sites.order, "bond_dim": 2}
    network, error = fresh_error(name, truth, 400, sites.n_variables, **settings)
    assert type(network) is type(truth)
    assert error < 1e-8


def test_wider_bonds_lead_out_of_the_local_minima_of_original_sites():
    truth = draw.mps(Sites("original", 8, 4), 2, 1, np.random.default_rng(1000))
    network, error = fresh_error(
        "mps", truth, 600, 8, representation="original", order=4, bond_dim=2
    )
    assert (network.bond_dim, error < 1e-8) == (2, True)


@pytest.mark.parametrize("name", ["shared", "tied", "mera"])
def test_converges_from_near_the_truth(name):
    rng, x = np.random.default_rng(0), uniform(300, 2)
    truth = getattr(draw, name)(Sites("original", 2, 4), 2, 1, rng)
    start = with_weights(truth, weights_of(truth) * rng.normal(1, 0.05, truth.n_weights))
    assert refine_early_stopped(start, Split.of(x, truth(x), rng), 100, 1e-3).error < 1e-16


def test_ranks_are_found_on_a_long_chain():
    def truth(x):
        return np.sum(x[:, :-1] * x[:, 1:] ** 2, axis=1) + np.prod(1 + 0.2 * x, axis=1)

    network, error = fresh_error("mps", truth, 4000, 16)
    assert error < 1e-8
    assert largest_bond(network) == 4


@pytest.mark.parametrize("name", ["mps", "tree", "graded"])
def test_finds_distant_pairs_that_no_single_variable_hints_at(name):
    assert fresh_error(name, lambda x: x[:, 0] * x[:, 9] + x[:, 2] * x[:, 6], 1000, 10)[1] < 1e-8


@pytest.mark.parametrize("name", ["mps", "tree", "graded"])
def test_noise_is_not_fitted(name):
    def truth(x):
        return x[:, 0] + x[:, 3] * x[:, 4] - x[:, 7] ** 2

    assert fresh_error(name, truth, 200, 10, noise=0.3)[1] < 0.3


@pytest.mark.parametrize("name", ["mps", "tree"])
def test_bond_dim_is_a_cap(name):
    network, _ = fresh_error(name, lambda x: np.sin(x.sum(axis=1) ** 2), 300, 5, bond_dim=2)
    assert largest_bond(network) <= 2


X = uniform(20, 3)
DEGENERATE = {
    "constant column": (X * [1, 0, 1], X[:, 0]),
    "all constant": (0 * X, X[:, 0]),
    "duplicated column": (X[:, [0, 0, 1]], X[:, 0] * X[:, 1]),
    "two levels": (np.sign(X), X[:, 0]),
    "zero target": (X, 0 * X),
    "one variable": (X[:, :1], X[:, 0] ** 2),
    **{f"{rows} rows": (X[:rows], X[:rows, :2]) for rows in (1, 2, 3)},
}


@pytest.mark.parametrize("case", DEGENERATE)
@pytest.mark.parametrize(("name", "representation"), FORMS)
def test_degenerate_data_give_a_tame_fit(name, representation, case):
    x, y = DEGENERATE[case]
    order = 1 if case == "one variable" else 5 if name in ("mps", "tree") else 2
    network = fit(name, x, y, representation, order, bond_dim=50, effort=0.05)
    assert np.abs(network(uniform(50, x.shape[1]))).max() < 100
    assert np.mean((network(x) - y.reshape(len(x), -1)) ** 2) <= 1.5 * np.mean(y**2) + 1e-12


def swept(sweeps=2):
    x, rng = uniform(600, 12), np.random.default_rng(0)
    data = Split.of(x, x[:, :2] * x[:, 1:3] + x[:, 10:], rng)
    state = SweepState.zero(Sites("dual", 12, 2), chain(12), data, graded=False)
    for _ in range(sweeps):
        state = sweep(state, data, SweepSettings(4, probes=rng))
    return state


def test_recomputed_messages_equal_cached_ones(monkeypatch):
    expected = swept().network()(uniform(9, 12))
    monkeypatch.setattr(environments, "CACHE_NUMBERS", 0)
    assert_allclose(swept().network()(uniform(9, 12)), expected, atol=1e-9)


def test_large_cores_need_no_gram_matrix(monkeypatch):
    monkeypatch.setattr(core_fit, "MAX_GRAM", 0)
    assert swept(4).error < 1e-3


def test_a_seed_repeats_across_threads_and_spares_global_state():
    x = uniform(100, 4)
    before = np.random.get_state()[1].copy()  # noqa: NPY002
    with ThreadPoolExecutor(2) as pool:
        fits = pool.map(lambda _: fit("mps", x, np.sin(x.sum(axis=1)), effort=0.2), range(2))
    assert_array_equal(*map(weights_of, fits))
    assert_array_equal(np.random.get_state()[1], before)  # noqa: NPY002


def test_a_mera_of_16_sites_at_bond_4_is_within_the_limit():
    assert largest_affordable_bond("mera", Sites("dual", 16, 4), 4, 1) == 4


@pytest.mark.parametrize(
    ("name", "variables", "settings", "message"),
    [
        ("peps", 3, {}, "network='peps' is not available"),
        ("graded", 3, {"representation": "original"}, "Choose from: dual"),
        ("tied", 3, {}, "Choose from: original"),
        ("mps", 3, {"order": 0}, "order=0"),
        ("mps", 3, {"bond_dim": 0}, "bond_dim=0"),
        ("mera", 200, {}, "200 sites.*too large"),
        ("mera", 40, {"representation": "original", "order": 4}, "dimension 41 is too large"),
        ("tree", 2000, {"representation": "original"}, "dimension 2,001"),
    ],
)
def test_refusals_name_the_cause(name, variables, settings, message):
    with pytest.raises(InputError, match=message):
        fit(name, uniform(5, variables), np.ones(5), **settings)
