"""Bad cells are discounted and listed; real bursts and limits are kept."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import lfilter

import polytangle as pt
from polytangle.data.series import Series
from polytangle.selection.suspects import suspects


def plant(seed, rows=600, noise=0.02):
    rng = np.random.default_rng(seed)
    u = rng.uniform(-2, 2, rows // 5).repeat(5)
    return lfilter([0, 0.2], [1, -1.5, 0.7], u) + noise * rng.normal(size=rows), u


def linear(**settings):
    return pt.Forecaster(order=1, lags=4, input_lags=4, effort="quick", n_jobs=1, **settings)


def screened(y, u=None):
    """The rows and the channels of the suspects."""
    series = Series.of(y[:, None], np.empty((len(y), 0)) if u is None else u[:, None])
    return np.divmod(suspects(series, None), 1 if u is None else 2)


def test_spikes_sentinels_a_stuck_sensor_and_gross_inputs_are_suspects():
    y, u = plant(0)
    y[[0, 50, 51, 599]] += 30, 9, 9, 30
    y[100:110], y[300:340], u[[200, 450, 451, 452]] = -999, y[300], -999
    rows, channels = screened(y, u)
    assert_array_equal(rows[channels == 0], np.r_[0, 50, 51, 100:110, 301:340, 599])
    assert_array_equal(rows[channels == 1], [200, 450, 451, 452])


def signals():
    rng, t = np.random.default_rng(0), np.arange(1200)
    noise, pulses = rng.normal(size=1200), 5.0 * (rng.random(1200) < 0.01)
    yield "spike train", 30.0 * (t % 30 == 7) + 0.1 * noise, None
    yield "holiday", 10 * np.sin(2 * np.pi * t / 7) + 3 * noise + 150 * (t % 365 == 100), None
    yield "saturation", np.minimum(np.sin(0.05 * t) + 0.01 * noise, 0.4), None
    yield "rare counts", rng.poisson(0.05, 1200).astype(float), None
    yield "steep start", np.exp(-t) + 1e-3 * noise, None
    yield "pulses", lfilter([0, 1], [1, -0.5], pulses) + 0.05 * noise, pulses + 0.01 * noise[::-1]
    level, neuron = 0.0, []
    for drive in rng.uniform(0, 0.06, 1200):
        level = 0 if level > 1 else level + drive
        neuron.append(20 if level > 1 else level)
    yield "neuron", np.array(neuron) + 0.01 * noise, None


@pytest.mark.parametrize(("name", "y", "u"), list(signals()), ids=lambda x: str(x)[:0])
def test_signal_is_no_suspect(name, y, u):
    assert not len(screened(y, u)[0]), name


def test_outliers_are_listed_by_time_and_saved(tmp_path):
    (y, u), times = plant(0), pd.date_range("2024", periods=600, freq="h", tz="Europe/Paris")
    dirty, drive = pd.Series(y.copy(), times, name="level"), pd.Series(u.copy(), times, name="pump")
    dirty.iloc[[70, 400]], drive.iloc[597] = [-999, y[400] + 0.8], 9999
    with pytest.warns(pt.PolytangleWarning, match="bridged: 1"):
        model = linear().fit(dirty.drop(times[20]), drive.drop(times[20]))
    table = model.outliers_
    assert table["time"].tolist() == times[[70, 400, 597]].tolist()
    assert table["channel"].tolist() == ["level", "level", "pump"]
    assert_allclose(table["value"], [-999, y[400] + 0.8, 9999])
    assert_allclose(table["expected"], [y[70], y[400], u[597]], atol=0.08)
    assert "Outliers discounted: 3" in str(model.summary_)
    clean = linear().fit(y, u)
    assert_allclose(model.forecast(30, u=u[:30]), clean.forecast(30, u=u[:30]), atol=0.05)
    model.save(tmp_path / "model.ptm")
    pd.testing.assert_frame_equal(pt.load(tmp_path / "model.ptm").outliers_, table)


def test_an_outlier_names_its_record():
    (first, u), (second, v) = plant(0, 200), plant(1, 200)
    second[30] = 50
    table = linear().fit([first, second], [u, v]).outliers_
    assert table[["unique_id", "time"]].to_numpy().tolist() == [[1, 30]]


def test_gaussian_noise_discounts_nothing_and_a_clean_record_needs_no_choice():
    y, u = plant(0)
    robust, plain = (linear(noise=noise).fit(y, u) for noise in ("robust", "gaussian"))
    assert robust.outliers_.empty
    assert robust.equations() == plain.equations()
    y[70] = -999
    assert linear(noise="gaussian").fit(y, u).outliers_.empty
    with pytest.raises(pt.InputError, match="noise"):
        linear(noise="cauchy").fit(y, u)


def test_a_holiday_is_kept_even_by_a_model_that_cannot_predict_it():
    y = next(y for name, y, _ in signals() if name == "holiday")
    assert pt.Forecaster(order=1, lags=7, effort="quick", n_jobs=1).fit(y).outliers_.empty


def test_misfit_at_a_kink_is_no_outlier():
    u = np.random.default_rng(0).normal(size=1000)
    model = pt.Forecaster("lags", order=3, lags=1, input_lags=1, effort="quick", n_jobs=1)
    assert model.fit(lfilter([0, 1], [1, -0.5], u.clip(-2.2, 2.2)), u).outliers_.empty


def test_a_regressor_leaves_out_its_outliers():
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, (200, 2))
    truth = x[:, 0] * x[:, 1] + x[:, 0]
    y = truth + 0.02 * rng.normal(size=200)
    y[[3, 90, 150]] += -999, 1, 5
    regressor = pt.PolynomialRegressor("terms", effort="quick", n_jobs=1).fit(x, y)
    assert regressor.outliers_["row"].tolist() == [3, 90, 150]
    assert np.std(regressor.predict(x) - truth) < 0.02
    assert regressor.set_params(noise="gaussian").fit(x, y).outliers_.empty


def test_partitions_and_updates_discount_outliers_too():
    dd = pytest.importorskip("dask.dataframe")
    y, u = plant(0, 3000)
    clean = linear().fit(y, u).forecast(30, y[:50], u[50:80], u[:50])
    y[[100, 2500]] = -999
    frame = dd.from_pandas(pd.DataFrame({"y": y, "u": u}), npartitions=3)
    model = linear().fit(frame["y"], frame["u"])
    assert model.outliers_["time"].tolist() == [100, 2500]
    with pytest.warns(pt.PolytangleWarning, match="new rows: 1"):
        model.update(y[:600], u[:600])
    assert_allclose(model.forecast(30, y[:50], u[50:80], u[:50]), clean, atol=0.03)


def test_heavy_tails_do_not_restore_a_stuck_sensor():
    rng = np.random.default_rng(0)
    u = rng.normal(size=600)
    y = lfilter([0, 1], [1, -0.7], u + 0.06 * rng.normal(size=600) ** 3)
    y[300:325] = y[300]
    model = pt.Forecaster(order=1, lags=1, input_lags=[1], effort="quick").fit(y, u)
    assert set(range(301, 325)) <= set(model.outliers_["time"])
