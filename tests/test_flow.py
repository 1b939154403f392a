"""Flows, intervals and measures of chaos, against known equations and exponents."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
import sympy
from numpy.testing import assert_allclose
from plants import drive, quick
from scipy.integrate import solve_ivp
from scipy.signal import lfilter

import polytangle as pt
from polytangle.solvers.ordering import site_order

pytestmark = pytest.mark.filterwarnings("ignore::polytangle.PolytangleWarning")
TIMES = 0.02 * np.arange(2500)


def lorenz(time, s):
    return [10 * (s[1] - s[0]), s[0] * (28 - s[2]) - s[1], s[0] * s[1] - 8 / 3 * s[2]]


def ring(time, x):
    return (np.roll(x, -1) - np.roll(x, 2)) * np.roll(x, 1) - x + 8


def sampled(field, start, times):
    return solve_ivp(field, times[[0, -1]], start, "DOP853", times, rtol=1e-12, atol=1e-12).y.T


@cache
def orbit():
    return pd.DataFrame(sampled(lorenz, [-5, -7, 20], TIMES), TIMES, ["x", "y", "z"])


@cache
def lorenz_model():
    return quick(dynamics="flow").fit(orbit().iloc[:1500])


def assert_is_lorenz(model, rtol):
    symbols = sympy.symbols("x y z")
    for equation, truth in zip(model.equations("sympy"), lorenz(0, symbols), strict=True):
        found, wanted = (sympy.Poly(f, *symbols).as_dict() for f in (equation.rhs, truth))
        assert found.keys() == wanted.keys()
        assert_allclose(*(np.array([f[k] for k in found], float) for f in (found, wanted)), rtol)


def test_lorenz_comes_back_as_its_seven_terms():
    assert_is_lorenz(lorenz_model(), 1e-8)


def test_uneven_times():
    times = np.cumsum(np.random.default_rng(0).uniform(0.005, 0.04, 800))
    y = pd.DataFrame(sampled(lorenz, [-5, -7, 20], times), times, ["x", "y", "z"])
    model = quick(dynamics="auto").fit(y, t=times)
    assert_is_lorenz(model, 1e-7)
    ahead = sampled(lorenz, y.iloc[-1], np.median(np.diff(times)) * np.arange(21))
    assert_allclose(model.forecast(20), ahead[1:], atol=1e-6)
    with pytest.raises(pt.InputError, match="Only a flow"):
        quick().fit(y, t=times)
    with pytest.raises(pt.InputError, match="does not increase at row 2"):
        quick().fit(y, t=-times)


def test_noise_is_filtered_out_of_the_model_and_the_start():
    truth = orbit()
    noisy = truth + 0.1 * np.random.default_rng(0).normal(size=truth.shape)
    model = quick(dynamics="flow").fit(noisy.iloc[:2000])
    assert_is_lorenz(model, 0.015)
    misses = [
        model.forecast(1, noisy.iloc[:t]).values - truth.values[t] for t in range(2000, 2400, 20)
    ]
    assert np.sqrt(np.mean(np.square(misses))) < 0.05


def test_inputs_are_held_and_derivatives_become_states():
    u, states = drive(700), [np.zeros(2)]
    for force in u[:-1]:

        def duffing(time, s, force=force):
            return [s[1], 3 * force - 0.4 * s[1] - s[0] - s[0] ** 3]

        states.append(sampled(duffing, states[-1], np.array([0, 0.2]))[-1])
    y = np.array(states)[:, 0]
    model = quick(dynamics="flow", warmup=30).fit(y[:500], u[:500])
    assert model.summary_.choice.states > 1
    assert_allclose(model.simulate(u[500:], y[500:530]), y[500:], atol=0.02)


def test_each_of_many_shuffled_variables_finds_its_neighbours():
    rng = np.random.default_rng(0)
    y = sampled(ring, 4 * rng.normal(size=16), 0.05 * np.arange(620))[:, rng.permutation(16)]
    model = quick(dynamics="flow").fit(y[:600])
    assert model.summary_.n_weights == 16 * 4
    assert_allclose(model.forecast(20), y[600:], atol=1e-7)


def test_a_field_in_a_tensor_network():
    y = orbit().to_numpy()
    model = quick(dynamics="flow", network="mps", order=2).fit(y[:600])
    assert model.summary_.choice.bond_dim
    assert_allclose(model.forecast(30), y[600:630], atol=0.1)


def test_sites_are_ordered_along_a_shuffled_chain():
    rng = np.random.default_rng(0)
    x, shuffle = rng.uniform(-1, 1, (4000, 14)), rng.permutation(14)
    y = (x[:, :-1] * x[:, 1:] ** 2).sum(axis=1, keepdims=True)
    assert (np.abs(np.diff(shuffle[site_order(x[:, shuffle], y)])) == 1).all()
    assert (site_order(x, y) == np.arange(14)).all()


def test_lyapunov_exponents_of_lorenz_and_henon():
    exponents = pt.lyapunov_exponents(lorenz_model(), steps=20_000)
    assert_allclose([exponents[0], exponents.sum()], [0.9056, -41 / 3], rtol=0.02)
    x = [0.1, 0.1]
    while len(x) < 400:
        x.append(1 - 1.4 * x[-1] ** 2 + 0.3 * x[-2])
    exponents = pt.lyapunov_exponents(quick().fit(np.array(x)), steps=10_000)
    assert_allclose(exponents, [0.4192, np.log(0.3) - 0.4192], rtol=0.02)


def test_a_long_run_stays_on_the_attractor():
    run, truth = lorenz_model().forecast(50_000), orbit()
    assert pt.attractor_distance(truth, run) < 0.25 < pt.attractor_distance(truth, run + 8)


def test_valid_prediction_time_stops_at_the_first_miss():
    assert pt.valid_prediction_time(np.zeros(5), [0.1, 0.3, 0.5, 0, 0], scale=1) == 2


def test_intervals_cover_an_autoregression():
    y = lfilter([1], [1, -0.8], np.random.default_rng(0).normal(size=10_000))
    model = quick(order=1).fit(y)
    lower, upper = model.interval(30)
    deviation = np.sqrt(np.cumsum(0.64 ** np.arange(30)))
    assert_allclose((upper - lower) / 2, 1.645 * deviation, rtol=0.09)  # 87% to 93%
    inner, _ = model.interval(30, level=0.5)
    assert (inner > lower).all()
    lower, upper = model.interval(5000)
    assert_allclose((upper - lower)[1000:].mean() / 2, 1.645 * deviation[-1], rtol=0.09)
    with pytest.raises(pt.InputError, match="held-out runs"):
        quick(order=1).fit(y[:25]).interval(1, level=0.99)


def test_intervals_from_a_short_record_in_every_form():
    y = lfilter([1], [1, -0.7], np.random.default_rng(0).normal(size=40))
    lower, upper = quick(order=1).fit(y).interval(5, history=[y, y[:30]])
    assert np.shape(lower) == (2, 5) and 1 < np.subtract(upper, lower).min() < 8
    long = pd.concat(pd.DataFrame({"unique_id": k, "ds": range(40), "y": y}) for k in "ab")
    lower, upper = quick(order=1).fit(long).interval(2, history=long)
    assert list(lower["ds"]) == [40, 41] * 2 and (lower["y"] < upper["y"]).all()


def test_a_backtest_runs_through_uneven_times():
    t = np.cumsum(np.random.default_rng(0).uniform(0.05, 0.2, 100))
    y = np.column_stack([np.sin(t), np.cos(t)])
    result = pt.backtest(quick(dynamics="auto", order=1), y, t=t, folds=1)
    assert result.rmse()["model"].max() < 1e-8
    assert_allclose(result.forecasts["time"].unique(), t[70:])


def test_a_model_without_memory_has_no_exponents():
    model = quick(lags=0, input_lags=0, order=1).fit(drive(50), drive(50))
    with pytest.raises(pt.InputError, match="no memory"):
        pt.lyapunov_exponents(model, drive(50))


@pytest.mark.parametrize("seed", range(2))
def test_random_walks_are_forecast_to_stay_near(seed):
    y = np.cumsum(np.random.default_rng(seed).normal(size=(120, 6)), axis=0)
    assert np.abs(quick(dynamics="auto").fit(y).forecast(200) - y[-1]).max() < 30


def test_every_variable_may_drive_every_other_linearly():
    coupling = 0.2 * np.random.default_rng(0).normal(size=(14, 14))
    y = sampled(lambda t, x: ring(t, x) + (coupling - coupling.T) @ x, coupling[0], 2 * TIMES[:620])
    model = quick(dynamics="auto", noise="gaussian").fit(y[:600])
    assert_allclose(model.forecast(20), y[600:], atol=1e-7)


def test_an_mps_carries_an_output_that_joins_all_the_variables():
    def field(time, x):
        return ring(time, x) + 3 * np.prod(0.77 + 0.1 * x) * np.eye(10)[0]

    y = sampled(field, np.arange(10.0), 2 * TIMES[:1200])
    model = quick(dynamics="flow", noise="gaussian").fit(y)
    assert model.summary_.choice.network == "sparse and mps"
    ours, linear, _ = model.summary_.one_step[:, 0]
    assert ours < 1e-3 * linear  # the product has 1,024 terms, and an equation at most 60
