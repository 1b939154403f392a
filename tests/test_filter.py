"""The filter, the smoother and what rests on them, against statsmodels and known truths."""

import pickle
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import lfilter
from statsmodels.tsa.statespace.kalman_smoother import KalmanSmoother

import polytangle as pt
from polytangle import base
from polytangle.data.series import Series
from polytangle.models import disturbed
from polytangle.models.narx import Narx, Window
from polytangle.models.noise import NoiseModel
from polytangle.models.state_space import StateSpace
from polytangle.models.tracking import Tracks
from polytangle.networks.bounded import Linear
from polytangle.program.filter import Filter, noise_of
from polytangle.program.trace import trace, with_constant_weights

pytestmark = pytest.mark.filterwarnings("ignore::polytangle.PolytangleWarning")


def linear_plant(rng, n, k):
    """Return a stable plant with one input, and its matrices."""
    a = rng.normal(size=(n, n))
    a *= 0.9 / np.abs(np.linalg.eigvals(a)).max()
    b, c, d = rng.normal(size=(n, 1)), rng.normal(size=(k, n)), rng.normal(size=(k, 1))
    matrix = np.block([[a - np.eye(n), b, np.zeros((n, 1))], [c, d, np.zeros((k, 1))]])
    return StateSpace((matrix, np.empty((0, n + 2))), np.ones(n)), a, b, c, d


def test_constant_weights_leave_the_derivatives_by_the_state():
    rng = np.random.default_rng(0)
    program, u = trace(linear_plant(rng, 3, 2)[0]), rng.normal(size=(9, 1))
    [(_, y, dy)] = program.sensitivities(np.ones(3), u)
    [(_, same, by_state)] = with_constant_weights(program).sensitivities(np.ones(3), u)
    assert_allclose(same, y)
    assert_allclose(by_state, dy[..., -3:])


@pytest.mark.parametrize(("n", "k"), [(1, 1), (4, 2), (40, 3)])
def test_a_linear_plant_agrees_with_statsmodels(n, k, monkeypatch):
    monkeypatch.setattr(base, "BLOCK_NUMBERS", 1)  # the smoother then works in several blocks
    rng = np.random.default_rng(n)
    plant, a, b, c, d = linear_plant(rng, n, k)
    y, u, root = rng.normal(size=(60, k)), rng.normal(size=(60, 1)), rng.normal(size=(n, n))
    y[rng.random(y.shape) < 0.3] = np.nan
    measurement, process, state = rng.uniform(0.1, 1, k), root @ root.T / n, rng.normal(size=n)
    peer = KalmanSmoother(k, n, design=c, transition=a, selection=np.eye(n), state_cov=process)
    peer.bind(y)
    peer["obs_cov"] = np.diag(measurement)
    peer["state_intercept"], peer["obs_intercept"] = b @ u.T, d @ u.T
    peer.initialize_known(state, np.eye(n))
    truth = peer.smooth()

    ours = Filter.of(with_constant_weights(trace(plant)))
    belief = ours.belief(state, np.eye(n))
    smoothed, cells = ours.smooth(noise_of(measurement, process[None]), belief, y, u)
    variances = np.einsum("ij,jkt,ik->ti", c, truth.predicted_state_cov[..., :-1], c) + measurement
    assert_allclose(cells.predictions, truth.predicted_state.T[:-1] @ c.T + u @ d.T, atol=1e-8)
    assert_allclose(cells.variances, variances, rtol=1e-8)
    assert_allclose(cells.log_densities.sum(axis=1), truth.llf_obs, atol=1e-8)
    assert_allclose(cells.weights, np.isfinite(y))
    assert_allclose(smoothed, truth.smoothed_state.T @ c.T + u @ d.T, atol=1e-8)
    assert_allclose(belief.state, truth.predicted_state[:, -1], atol=1e-8)
    assert_allclose(belief.covariance[0], truth.predicted_state_cov[..., -1], atol=1e-8)


@pytest.mark.parametrize("work", [1e9, 1.0], ids=["one block", "a block for each output"])
def test_a_narx_model_is_filtered_as_an_autoregression_with_noise(work, monkeypatch):
    monkeypatch.setattr(disturbed, "COVARIANCE_WORK", work)
    rng, poles, ones = np.random.default_rng(0), np.array([0.9, 0.5, -0.7]), np.ones(3)
    function = Linear((np.hstack([np.diag(poles), 0.1 * np.eye(3)]), 0 * ones))
    model = Narx(Window((1, 3), ()), function, 1e9 * np.array([-ones, ones]), 0)
    y = rng.normal(size=(150, 3))
    y[rng.random(y.shape) < 0.2] = np.nan
    rows = Series.of(y, np.empty((150, 0)))
    tracks = Tracks.of(model, [NoiseModel(0.5 * ones, ones, 0 * ones)], rows)
    tracks.tracks[0].noise.jumps[:] = 0
    smoothed, cells = tracks.smooth(rows.y, rows.u)
    for k, pole in enumerate(poles):
        transition = np.vstack([[pole, 0, 0.1], np.eye(2, 3)])
        peer = KalmanSmoother(1, 3, 1, design=[[1, 0, 0]], transition=transition)
        peer.bind(y[:, k].copy())
        peer["selection"], peer["state_cov"], peer["obs_cov"] = np.eye(3, 1), [[1]], [[0.5]]
        peer.initialize_known(np.zeros(3), np.eye(3))
        truth = peer.smooth()
        assert_allclose(cells.log_densities[80:, k], truth.llf_obs[80:], atol=1e-8)
        assert_allclose(smoothed[80:, k], truth.smoothed_state[0, 80:], atol=1e-8)


def rms(errors):
    return np.sqrt(np.mean(np.square(errors)))


def plant(seed, rows=600, disturbance=0.0):
    """Return the outputs with noise of 0.02, the inputs, and the outputs without it."""
    rng = np.random.default_rng(seed)
    u = rng.uniform(-1, 1, rows // 5).repeat(5)
    clean = lfilter([0, 0.2], [1, -1.5, 0.7], u + disturbance * rng.normal(size=rows))
    return clean + 0.02 * rng.normal(size=rows), u, clean


def linear(**settings):
    return pt.Forecaster(order=1, effort="quick", n_jobs=1, **settings)


@cache
def fitted(dynamics, disturbance=0.0):
    return linear(dynamics=dynamics, warmup=20).fit(*plant(0, disturbance=disturbance)[:2])


def tracked(model, y, u, first=50):
    """Return the one-step forecasts of the rows from `first` on, and the tracker after them."""
    tracker, forecasts = model.filter(y[:first], u[:first]), []
    for measured, drive in zip(y[first:], u[first:], strict=True):
        forecasts.append(tracker.forecast(1, [drive])[0])
        tracker.update(measured, drive)
    return np.array(forecasts), tracker


each_dynamics = pytest.mark.parametrize("dynamics", ["lags", "state"])


@each_dynamics
def test_a_tracker_passes_over_holes_and_spikes(dynamics):
    y, u, clean = plant(1)
    y[60::7], y[64::50], y[300:330] = np.nan, 3.0, -999
    forecasts, tracker = tracked(fitted(dynamics), y, u)
    assert np.abs(forecasts - clean[50:]).max() < 0.1
    copied = pickle.loads(pickle.dumps(tracker))
    for own in tracker, copied:
        own.update({"y": 0.1}, np.nan)
    assert_array_equal(copied.forecast(5, u[:5]), tracker.forecast(5, u[:5]))
    assert tracker.state.shape == fitted(dynamics).stepper().state.shape
    assert np.linalg.eigvalsh(tracker.covariance).min() > -1e-12


@each_dynamics
@pytest.mark.parametrize("size", [0.1, 0.5, 3.0])
def test_a_sensor_offset_is_followed(dynamics, size):
    y, u, clean = plant(2)
    offset = size * (np.arange(600) >= 200)
    forecasts, tracker = tracked(fitted(dynamics), (y + offset)[:500], u[:500])
    assert rms((forecasts - (clean + offset)[50:500])[200:]) < 0.03
    assert rms(tracker.forecast(100, u[500:]) - clean[500:] - size) < 0.04
    assert_allclose(tracker.offset, size, atol=0.04)


@each_dynamics
def test_the_smoother_removes_noise_and_spikes_and_keeps_a_step(dynamics):
    y, u, clean = plant(3)
    step = 0.5 * (np.arange(600) >= 300)
    y[11::5], y[40::100] = np.nan, -999
    index = pd.date_range("2020", periods=600, freq="h")
    smoothed = fitted(dynamics).smooth(pd.Series(y + step, index), pd.Series(u, index))
    assert smoothed.index.equals(index)
    assert rms(smoothed - clean - step) < 0.02 and np.abs(smoothed - clean - step).max() < 0.1


@each_dynamics
@pytest.mark.parametrize("value", [np.nan, 1.0, -999])
def test_a_run_starts_past_bad_cells(dynamics, value):
    y, u, clean = plant(4)
    y[[96, 99]] = value
    model = fitted(dynamics)
    run = model.forecast(20, y[:100], u[100:120], u[:100])
    assert rms(run - clean[100:120]) < 0.03
    assert_array_equal(model.simulate(u[:120], y[:100])[100:], run)
    assert model.stepper(y[:100], u[:100])(u[100]) == run[0]


def test_a_noisier_history_is_not_taken_for_spikes():
    y, u, clean = plant(5)
    noisy = clean + 20 * (y - clean)
    assert rms(fitted("state").smooth(noisy, u) - clean) < 0.1


def test_process_noise_gives_the_best_one_step_forecasts():
    y, u, _ = plant(6, disturbance=0.3)
    model = fitted("state", 0.3)
    forecasts = [model.forecast(1, y[:t], u[t : t + 1], u[:t])[0] for t in range(100, 600, 5)]
    assert rms(forecasts - y[100::5]) < 0.09 < rms(np.diff(y)) / 2  # the optimum is 0.073
    assert model.summary_.one_step[0] < 0.1


def test_an_offset_is_found_only_where_there_is_one():
    y, u, _ = plant(7, 2000)
    drift = 0.005 * np.random.default_rng(0).normal(size=2000).cumsum()
    [noise] = fitted("state").saved_.fitted.uncertainty.noise
    assert not noise.offset.any()
    forecasts, _ = tracked(linear(dynamics="state", warmup=20).fit(y + drift, u), y + drift, u)
    assert rms(forecasts - (y + drift)[50:]) < 0.025  # the optimum is 0.0227


def test_intervals_and_samples_follow_the_level():
    rng = np.random.default_rng(0)
    u = rng.uniform(1, 10, 100).repeat(10)
    model = linear(lags=0, input_lags=0).fit(u * (1 + 0.05 * rng.normal(size=1000)), u)
    lower, upper = model.interval(2, u=[2, 9])
    assert_allclose((upper - lower) / 2, 1.645 * 0.05 * np.array([2, 9]), rtol=0.25)
    paths = model.sample(2, 4000, u=[2, 9])
    assert_allclose(((lower < paths) & (paths < upper)).mean(axis=0), 0.9, atol=0.02)


def test_samples_have_the_correlation_of_the_series():
    y = lfilter([1], [1, -0.8], np.random.default_rng(0).normal(size=3000))
    model = linear(lags=1).fit(y)
    paths = model.sample(30, 2000)
    assert_allclose(np.corrcoef(paths[:, -1], paths[:, -2])[0, 1], 0.8, atol=0.05)
    assert_array_equal(model.sample(30, 2000), paths)
    assert not np.array_equal(model.sample(30, 2000, random_state=1), paths)


def test_a_model_that_ends_in_a_hole_is_saved_with_its_noise(tmp_path):
    y, u, clean = plant(0)
    y[498:500] = np.nan
    model = linear(dynamics="lags", warmup=10).fit(y[:500], u[:500])
    model.save(tmp_path / "model.ptm")
    bounds = pt.load(tmp_path / "model.ptm").interval(20, u=u[500:520])
    assert_array_equal(bounds, model.interval(20, u=u[500:520]))
    assert rms(np.mean(bounds, axis=0) - clean[500:520]) < 0.03


def test_a_model_of_format_1_asks_for_a_new_fit():
    model = pt.load(Path(__file__).parent / "models" / "1" / "flow.ptm")
    for call in model.filter, lambda: model.smooth(np.zeros((9, 3))), lambda: model.sample(3):
        with pytest.raises(pt.InputError, match="Fit it again"):
            call()


@pytest.mark.parametrize(("y", "u"), [([1, 2], 0), (np.inf, 0), ("high", 0), (1, None)])
def test_a_wrong_row_leaves_the_tracker_as_it_was(y, u):
    tracker = fitted("lags").filter()
    before = tracker.state
    with pytest.raises(pt.InputError, match="not one sample"):
        tracker.update(y, u)
    assert_array_equal(tracker.state, before)


def henon(rows):
    x = np.full(rows, 0.1)
    for t in range(2, rows):
        x[t] = 1 - 1.4 * x[t - 1] ** 2 + 0.3 * x[t - 2]
    return x


def test_noisy_chaos_is_smoothed_and_found_again_after_a_long_gap():
    x = henon(1000)
    y = x + 0.005 * np.random.default_rng(0).normal(size=1000)
    model = pt.Forecaster("lags", "terms", order=2, lags=2, effort="quick", n_jobs=1).fit(y)
    y[500:600], y[25::50] = np.nan, 3
    errors = model.smooth(y) - x
    assert rms(errors[10:495]) < 0.003 and rms(errors[620:]) < 0.003
    assert np.abs(errors).max() < 10


def test_a_filter_that_is_held_at_a_clamp_comes_back():
    ones = np.ones(1)
    model = Narx(
        Window((1,), ()), Linear((np.array([[3.0]]), 0 * ones)), np.array([-ones, ones]), 0
    )
    rows = Series.of(np.append(np.ones(20), np.full(20, 2.0))[:, None], np.empty((40, 0)))
    noise = NoiseModel(1e-6 * ones, 1e-6 * ones, 0 * ones, outliers=1e-3)
    weights = Tracks.of(model, [noise], rows).run(rows.y, rows.u).weights
    assert weights[20] < 0.01 and weights[21:32].max() > 0.9


def test_smoothing_and_validation_pass_over_a_bad_input_and_a_stuck_sensor():
    rng = np.random.default_rng(0)
    u = rng.normal(size=60).repeat(10)
    truth = lfilter([0, 0.3], [1, -0.7], u)
    y = truth + 0.01 * rng.normal(size=600)
    model = pt.Forecaster(order=1, lags=1, input_lags=[1], effort="quick").fit(y, u)
    u[205], y[400:425] = -999, y[400]
    assert np.abs(model.smooth(y, u) - truth)[5:].max() < 0.05
    check = pt.validate(model, y, u)
    assert check.fit.to_numpy().min() > 97 and len(check.outliers) >= 24
