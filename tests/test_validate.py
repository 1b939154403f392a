"""`validate` passes a right model on most fresh records, and names what a wrong one lacks."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from plants import drive, quick, respond, saved_model
from scipy.signal import lfilter
from scipy.stats import kstest

import polytangle as pt
from polytangle.analysis.residuals import _score_test

FORMS = {
    "right": {"order": 2, "lags": 2},
    "linear": {"order": 1, "lags": 2},
    "short": {"order": 2, "lags": 1},
}


def plant(rows, seed, gain=0.0):
    """Second order, with a square of the input. With a `gain` it is in closed loop."""
    u, noise = drive(rows, seed), 0.05 * np.random.default_rng(seed + 999).normal(size=rows)

    def rule(y, u, t):
        now = 1.1 * y[t - 1] - 0.5 * y[t - 2] + 0.4 * u[t - 1] + 0.15 * u[t - 1] ** 2 + noise[t]
        u[t] = 0.2 * u[t] - gain * now if gain else u[t]
        return now

    return respond(u, rule), u


@cache
def fitted(form="right"):
    return quick(network="terms", input_lags=[1], **FORMS[form]).fit(*plant(500, 0))


def test_p_values_are_uniform_for_estimated_weights_and_errors_of_changing_size():
    rng, found = np.random.default_rng(0), []
    for _ in range(300):
        x, noise = rng.normal(size=(600, 4)), rng.normal(size=600)
        y = x[:, 0] + (0.5 + np.abs(x[:, 1])) * noise
        errors = y - x[:, :2] @ np.linalg.lstsq(x[:200, :2], y[:200])[0]
        found += [_score_test(errors[200:], x[200:], np.ones((400, 1)), 0, 3, 2)[1]]
    assert kstest(found, "uniform").statistic < 0.1


def test_a_right_model_passes_on_fresh_records_and_in_closed_loop():
    assert sum(pt.validate(fitted(), *plant(400, k)).passed for k in range(1, 11)) >= 9
    closed = pt.validate(fitted(), *plant(1000, 1, gain=0.8))
    assert closed.passed and closed.correlations["lag"].min() == 1  # u[t] knows of y[t]


@pytest.mark.parametrize(
    ("form", "verdict", "test"),
    [("linear", "lacks a nonlinearity. Try a higher", "u²"), ("short", "lacks dynamics", "u")],
)
def test_a_wrong_model_fails_and_is_told_why(form, verdict, test):
    found = pt.validate(fitted(form), *plant(500, 1))
    assert not found.passed and verdict in found.verdict and f"y fails on {test}," in str(found)
    own = found.correlations[found.correlations["test"] == test]
    assert (own["correlation"].abs() > own["band"]).any()


def test_the_fit_is_that_of_the_models_own_runs():
    model, (y, u) = fitted(), plant(50, 1)
    fit = pt.validate(model, y, u, steps=3).fit
    ahead = [model.forecast(3, y[:t], u[t : t + 3], u[:t])[-1] for t in range(2, 48)]
    pairs = (ahead, y[4:]), (model.simulate(u, y[:2])[2:], y[2:])
    expected = [
        100 - 100 * np.mean((run - truth) ** 2) ** 0.5 / truth.std() for run, truth in pairs
    ]
    assert list(fit) == [3, "free run"]
    assert_allclose(fit.loc["y"], expected, rtol=1e-3)


def test_holes_and_spikes_fail_no_model_and_hide_no_fault():
    y, u = plant(900, 2)
    y[[100, 400]], y[300:360], u[200] = -999, np.nan, np.nan
    y[np.random.default_rng(0).choice(np.arange(500, 900), 40)] = np.nan
    dates = pd.date_range("2024-01-01", periods=900, freq="h")
    y, u = ([pd.Series(x, dates)[:450], pd.Series(x, dates)[450:]] for x in (y, u))
    found = pt.validate(fitted(), y, u)
    assert found.passed and found.fit.loc["y", 1] > 85
    spikes = found.outliers[found.outliers["value"] == -999]
    assert list(spikes["time"]) == list(dates[[100, 400]])
    assert not pt.validate(fitted("linear"), y, u).passed


def test_inputs_beyond_the_training_range_are_listed():
    y, u = plant(100, 1)
    u, (_, seen) = 0.9 * u, plant(500, 0)
    u[[40, 70]] = 1.5, -2
    found = pt.validate(fitted(), y, u)
    assert_allclose(found.outside[["time", "bound"]], [[40, seen.max()], [70, seen.min()]])
    assert "u leaves its training range in 2 of the rows, first at 40. It reaches -2" in str(found)


def test_each_of_several_outputs_is_tested_without_inputs():
    def series(seed):
        a, b = np.random.default_rng(seed).normal(size=(2, 500))
        return pd.DataFrame({"a": lfilter([1], [1, -0.5], a), "b": lfilter([1], [1, -1.2, 0.6], b)})

    assert pt.validate(quick(order=1, lags=2, horizon=1).fit(series(0)), series(1)).passed
    tests = pt.validate(quick(order=1, lags=1, horizon=1).fit(series(0)), series(1)).tests
    assert tests[~tests["passed"]][["output", "test"]].to_numpy().tolist() == [["b", "whiteness"]]


def test_uneven_times_are_followed():
    def ring(seed, pace=1.0):
        rng = np.random.default_rng(seed)
        t = rng.uniform(0.05, 0.4, 200).cumsum()
        return np.c_[np.cos(pace * t), -np.sin(pace * t)] + 0.01 * rng.normal(size=(200, 2)), t

    (y, t), (fresh, times) = ring(0), ring(1)
    model = quick(dynamics="flow", order=1).fit(y, t=t)
    assert pt.validate(model, fresh, t=times).passed
    assert not pt.validate(model, fresh, t=1.1 * times).passed


@pytest.mark.parametrize("name", ["lags", "state"])
def test_a_model_of_format_1_has_its_noise_estimated(name):
    model = saved_model(name)
    low, high = model.saved_.fitted.support.range[:, model.saved_.outputs.count :]
    u = np.random.default_rng(0).uniform(low, high, (400, len(low)))
    y = np.asarray(model.forecast(400, u=u)).reshape(400, -1)
    assert pt.validate(model, y, u).passed  # its own run leaves nothing to explain
    y = y + 0.05 * y.std(axis=0) * np.random.default_rng(1).normal(size=y.shape)
    assert pt.validate(model, y, u).passed
    assert not pt.validate(model, np.roll(y, 1, axis=0), u).passed


def test_bad_arguments_are_named():
    y, u = plant(100, 1)
    for arguments, steps, message in [
        ((pt.Forecaster(), y, u), 1, "Call fit"),
        ((y, u), 1, "takes a forecaster"),
        ((fitted(), y), 1, "has inputs"),
        ((fitted(), y[:20], u[:20]), 1, "too few to test"),
        ((fitted(), y * np.nan, u), 1, "Give more rows"),
        ((fitted(), y, u), [1, 0], "steps"),
    ]:
        with pytest.raises(pt.InputError, match=message):
            pt.validate(*arguments, steps=steps)
