"""Missing cells have no weight, and only long holes split a record."""

import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import lfilter

import polytangle as pt
from polytangle.data.holes import Filled
from polytangle.data.records import join
from polytangle.data.series import Series
from polytangle.selection.doubtful_inputs import bridged


def plant(seed, rows=600, noise=0.0):
    rng = np.random.default_rng(seed)
    u = rng.normal(size=rows)
    return lfilter([0, 0.2], [1, -1.5, 0.7], u) + noise * rng.normal(size=rows), u


def blanked(x, share, seed=0):
    return np.where(np.random.default_rng(seed).random(x.shape) < share, np.nan, x)


def linear(**settings):
    return pt.Forecaster(order=1, effort="quick", n_jobs=1, warmup=20, **settings)


def run_error(model):
    y, u = plant(99)
    return np.abs(model.simulate(u / 2, y[:20] / 2) - y / 2).max()


def test_only_long_holes_split():
    y, u = np.ones((300, 2)), np.ones((300, 1))
    y[10:20], y[50:150, 0], y[200:240], u[30:33], u[260:280] = (np.nan,) * 5
    series, kept = join([Series.of(y, u)])
    assert_array_equal(np.flatnonzero(~kept), np.r_[200:240, 260:280])
    assert len(series.records()) == 3


def test_a_stand_in_is_no_target_and_comes_from_its_own_record():
    y = np.array([[1, np.nan, 3, np.nan, np.nan, 9]]).T
    series, targets = Filled.of(Series(y, y[:, :0], np.array([0, 1, 2, 3, 0, 1])))
    assert_allclose(series.y[:, 0], [1, 2, 3, 3, 9, 9], atol=1e-6)
    assert_array_equal(targets, ~np.isnan(y))


@pytest.mark.parametrize("dynamics", ["lags", "state"])
def test_scattered_holes_leave_a_noiseless_plant_exact(dynamics):
    y, u = plant(0)
    assert run_error(linear(dynamics=dynamics).fit(blanked(y, 0.2), u)) < 1e-4


def test_outputs_that_are_never_measured_together():
    y, u = plant(0)
    both = np.column_stack([y, -2 * y])
    both[::2, 0], both[1::2, 1] = np.nan, np.nan
    model = linear().fit(both, u)
    assert_allclose(
        model.forecast(50, both[:500], u[500:550], u[:500])[:, 0], y[500:550], atol=1e-3
    )


def test_a_short_hole_in_an_input_is_bridged_and_reported():
    y, u = plant(0)
    u[[100, 101, 400, 599]] = np.nan
    with pytest.warns(pt.PolytangleWarning, match="inputs that were bridged: 4"):
        model = linear(lags=2, input_lags=1).fit(y, u)
    assert run_error(model) < 1e-4
    assert np.isfinite(model.forecast(3, u=np.zeros(3))).all()


@pytest.mark.parametrize("missing", [np.arange(600) % 5 > 0, np.arange(600) % 23 == 22])
def test_the_outputs_tell_when_a_held_input_changed(missing):
    u = np.random.default_rng(0).normal(size=120).repeat(5)
    y = lfilter([0, 0.2], [1, -1.5, 0.7], u)
    filled = bridged(Series.of(y[:, None], np.where(missing, np.nan, u)[:, None]))
    assert np.mean(np.isclose(filled[missing, 0], u[missing])) > 0.9


def test_deleting_rows_is_the_same_as_blanking_them():
    y = pd.Series(blanked(plant(0, noise=0.05)[0], 0.1), pd.date_range("2024", periods=600))
    first, second = (linear().fit(own) for own in (y, y.dropna()))
    pd.testing.assert_series_equal(first.forecast(5), second.forecast(5))
    pd.testing.assert_series_equal(first.smooth(y)[y.notna()], first.smooth(y.dropna()))


def test_new_rows_may_have_holes(tmp_path):
    model = linear(dynamics="lags").fit(*plant(0))
    y, u = plant(1)
    y = blanked(y, 0.2)
    assert model.score(y, u) > -1e-3
    forecasts = pt.backtest(linear(lags=2, input_lags=1), y, u, folds=1, horizon=10).forecasts
    assert len(forecasts) == np.isfinite(y[420:]).sum()
    assert_allclose(forecasts["model"], forecasts["truth"], atol=1e-3)
    assert run_error(pt.compress(model, 0.1, y, u)) < 1e-3
    assert not re.search(r"[ >]nan\b", pt.report(model, y, u).html)


def test_an_update_follows_a_changed_gain_through_holes():
    model = linear(lags=2, input_lags=1).fit(*plant(0))
    y, u = plant(1)
    model.update([blanked(0.8 * y, 0.1)], [u])
    assert model.score(0.8 * y, u) > -0.02


def test_a_smooth_input_is_bridged_by_a_curve():
    t = np.arange(400)
    u = np.sin(0.5 * t) + np.sin(0.21 * t)
    y = lfilter([0, 1], [1, -0.5], u) + 1e-3 * np.random.default_rng(0).normal(size=400)
    holed = np.where(t % 37 == 20, np.nan, u)
    assert_allclose(bridged(Series.of(y[:, None], holed[:, None]))[:, 0], u, atol=0.03)
