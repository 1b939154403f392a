"""A model runs as the equation it prints, and says where a run leaves the data or meets a clamp."""

import re
import warnings
from copy import copy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from plants import logistic, quick

import polytangle as pt
from polytangle.data.series import Series
from polytangle.models.dynamics import Delayed, Ensemble
from polytangle.models.narx import Narx, Window
from polytangle.models.support import Support
from polytangle.networks.bounded import Linear
from polytangle.program.clamps import Clamps
from polytangle.program.trace import trace

GOLDEN = Path(__file__).parent / "models" / "1"


def autoregression(*coefficients, bound=1e100, inputs=0):
    function = Linear((np.array([[*coefficients, *[1.0] * inputs]]), np.zeros(1)))
    window = Window(tuple(range(1, len(coefficients) + 1)), (0,) * inputs)
    return Narx(window, function, np.array([[-bound], [bound]]), inputs)


def first_clamped(model, steps=20):
    return Clamps.of(trace(model)).run(np.ones(model.n_state), np.empty((steps, 0)))[1]


def test_the_first_clamped_step_is_exact():
    assert first_clamped(autoregression(2.0, bound=100)) == 6  # the row of 2**7
    assert first_clamped(autoregression(-2.0, bound=100)) == 6
    assert first_clamped(autoregression(0.5, bound=100)) is None
    assert first_clamped(autoregression(1e10)) == 10


def test_a_clamp_in_an_outvoted_member_is_not_reported():
    members = autoregression(2.0, bound=100), autoregression(0.5), autoregression(0.4)
    assert first_clamped(Ensemble(members)) is None


@pytest.mark.parametrize("name", ["lags", "mps", "powers"])
def test_the_warning_names_the_step_of_the_clamp(name):
    u = np.zeros((9, 2))
    u[5:] = 40
    with pytest.warns(pt.PolytangleWarning, match="A clamp first acted at step 6"):
        pt.load(GOLDEN / f"{name}.ptm").forecast(9, u=u)


def test_a_growing_oscillation_never_jumps():
    t = np.arange(1500)[:, None]
    spiral = 1.0005**t * np.cos(0.3 * t + [0, 1.5])
    y = spiral[:400] + 0.001 * np.random.default_rng(0).normal(size=(400, 2))
    with pytest.warns(pt.PolytangleWarning, match="left the range seen in training at step"):
        assert_allclose(quick(dynamics="flow").fit(y).forecast(1100), spiral[400:], atol=0.05)


def test_a_run_at_a_fixed_point_stays_there_and_warns():
    model = quick(lags=1, order=2, network="terms").fit(logistic(600))
    with warnings.catch_warnings(action="error"):
        model.forecast(5000)
    support, y = model.saved_.fitted.support, logistic(1000)[:, None]
    assert support.departure(y) is None
    y[500:] = 1 - 1 / 3.9
    row, _, how = support.departure(y)
    assert (abs(row - 500) <= support.window, how) == (True, "comes to rest")


def test_a_slow_series_with_few_windows_warns_too():
    model = quick(lags=2, order=1).fit(np.sin(np.pi * np.arange(600) / 60))
    with warnings.catch_warnings(action="error"):
        model.forecast(5000)
    with pytest.warns(pt.PolytangleWarning, match="left the attractor.*comes to rest"):
        model.forecast(1000, history=[0.0, 0.0])


def test_a_false_cycle_is_a_departure():
    y = np.sin(np.arange(1000.0))[:, None]
    support = Support.of(Series.of(y, y[:, :0]), 50)
    assert support.departure(y[3:]) is None
    assert support.departure(0.45 + y / 2)[2] == "keeps to one part of its range"


def test_an_intercept_that_matters_to_the_smallest_record_is_printed():
    def record(level):
        return 1 + level * 0.9 ** np.arange(40.0)

    model = quick(order=1, lags=1).fit([record(level) for level in (1, 1e2, 1e5)])
    assert re.match(r"y\[t\] = 0.9\*y\[t-1\] \+ 0.1\n", model.equations(digits=3))


def test_the_exponents_of_nested_ensembles_are_those_of_the_plant():
    y = np.random.default_rng(0).normal(size=(2, 50))
    model = copy(quick(order=1, lags=3, input_lags=3).fit(*y))
    plant, padded = autoregression(0.8, inputs=1), autoregression(1.79, -0.792, inputs=1)
    nested = Ensemble((Ensemble((padded, padded)), Delayed(Ensemble((plant, plant)), (0,))))
    fitted = model.saved_.fitted
    fitted = replace(fitted, model=replace(fitted.model, dynamics=nested))
    model.saved_ = replace(model.saved_, fitted=fitted)
    assert_allclose(pt.lyapunov_exponents(model, np.zeros(200)), [np.log(0.8)])


@pytest.mark.parametrize("unit", [1, 1e60])
def test_exponents_of_a_growing_oscillation_end_before_the_overflow_guard(unit):
    t = np.arange(100)
    model = quick(order=1, lags=2).fit(unit * 1.02**t * np.sin(0.4 * t))
    with pytest.warns(pt.PolytangleWarning, match="diverges"):
        assert_allclose(pt.lyapunov_exponents(model), [np.log(1.02)] * 2, rtol=0.03)


@pytest.mark.parametrize("wrong", [pt.Forecaster(), np.ones(9), pt.PolynomialRegressor()])
def test_exponents_need_a_fitted_forecaster(wrong):
    with pytest.raises(pt.InputError, match="takes a fitted Forecaster"):
        pt.lyapunov_exponents(wrong)
