"""A long series is searched by a sample, fitted on every row, and never copied."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import polytangle as pt
from polytangle.data.sampling import extremes
from polytangle.data.series import Series, ages

FORM = {"network": "terms", "order": 2, "lags": 1, "input_lags": 1, "effort": "quick", "n_jobs": 1}


@pytest.fixture(autouse=True)
def small_samples(monkeypatch):
    monkeypatch.setattr("polytangle.selection.task.STRETCH", 100)


def plant(rows, noise):
    rng = np.random.default_rng(0)
    u = rng.uniform(-1, 1, rows)
    return np.convolve(u**2, [1, 0.5])[:-1] + noise * rng.normal(size=rows), u


@pytest.mark.parametrize("form", [np.asarray, pd.Series])
def test_memory_grows_by_less_than_the_data(form, monkeypatch):
    monkeypatch.setattr("polytangle.base.BLOCK_NUMBERS", 2**19)
    peaks = []
    for rows in (1000, 110_000, 1_100_000):  # the first fit imports what it needs
        y, u = map(form, plant(rows, 0.1))
        tracemalloc.start()
        model = pt.Forecaster(**FORM).fit(y, u)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] - peaks[1] < 0.7 * (y.nbytes + u.nbytes)
    assert model.summary_.windows == rows - 1
    assert_array_equal(y, plant(rows, 0.1)[0])


def test_the_last_fit_is_least_squares_on_every_row():
    y, u = plant(50_000, 0.1)
    y[[7, 30_000]] = np.nan
    x = np.column_stack([np.ones(len(u)), u, u**2])
    best = np.linalg.lstsq(x[~np.isnan(y)], y[~np.isnan(y)])[0]
    model = pt.Forecaster(**FORM | {"lags": 0, "input_lags": 0}).fit(y, u)
    assert_allclose(model.forecast(100, u=u[:100]), x[:100] @ best, atol=1e-3)  # a sample: 1e-2


def test_a_state_model_says_how_many_rows_it_saw():
    model = pt.Forecaster("state", order=1, warmup=5, effort="quick").fit(*plant(20_000, 0.1))
    assert 1500 < model.summary_.windows < 1900


def test_one_long_record_among_short_ones_is_found():
    y = np.random.default_rng(0).normal(size=10_090)
    records = [*y[:4060].reshape(-1, 20), y[4060:4150], *y[4150:].reshape(-1, 20)]
    with pytest.warns(pt.PolytangleWarning, match="too short"):
        assert pt.Forecaster(order=1, lags=[1, 25], effort="quick").fit(records).warmup_ == 25


def test_sweeps_take_a_bounded_number_of_rows(monkeypatch):
    monkeypatch.setattr("polytangle.models.settings.SWEPT_ROWS", 3000)
    x = np.random.default_rng(0).uniform(-1, 1, (20_000, 2))
    y = x[:, 0] * x[:, 1] + 0.01 * np.random.default_rng(1).normal(size=len(x))
    model = pt.PolynomialRegressor("mps", "dual", order=1, effort="quick").fit(x, y)
    assert model.summary_.windows == 3000
    assert_allclose(model.predict(x), x[:, 0] * x[:, 1], atol=3e-3)


@pytest.mark.parametrize("seed", range(5))
def test_the_sample_holds_every_extreme(seed):
    rng = np.random.default_rng(seed)
    series = Series.of(*rng.standard_cauchy(size=(2, 10_007, 6)))
    sample = series.select(extremes(series, 50))
    assert len(sample) <= 2500
    for end in (np.min, np.max):
        assert_array_equal(end([sample.y, sample.u], axis=1), end([series.y, series.u], axis=1))


@pytest.mark.parametrize("seed", range(5))
def test_times_after_a_warmup_match_a_mask(seed):
    rng = np.random.default_rng(seed)
    series = Series(np.zeros((200, 1)), np.zeros((200, 0)), ages(rng.random(200) < 0.2))
    times, expected = series.times_after(seed), np.flatnonzero(series.age >= seed)
    assert_array_equal(times[:], expected)
    assert_array_equal(times[np.array([9, 0, 4])], expected[[9, 0, 4]])


def test_a_long_regular_index_goes_on():
    y, _ = plant(100_001, 0.1)
    index = pd.date_range("2020-01-01", periods=len(y) + 2, freq="min", tz="Europe/Paris")
    model = pt.Forecaster(order=1, lags=1, effort="quick").fit(pd.Series(y, index[:-2]))
    assert model.forecast(2).index.equals(index[-2:])
