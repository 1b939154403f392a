"""What the caller knows of a plant holds exactly in the model, or the fit says that it cannot."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from plants import drive, logistic, quick, respond
from scipy.signal import lfilter
from test_equations import run_text

import polytangle as pt
from polytangle import constants
from polytangle.cli.fitting import _forecaster
from polytangle.cli.options import Choices

pytestmark = pytest.mark.filterwarnings("ignore::polytangle.PolytangleWarning")
U = drive(100).repeat(3)


@pytest.fixture(autouse=True)
def short_search(monkeypatch):
    monkeypatch.setattr(constants, "WORK", constants.WORK / 8)


def noisy(y, level=0.01):
    return y + level * y.std() * drive(len(y), 9)


def reloaded(model, tmp_path):
    model.save(tmp_path / "model.ptm")
    loaded = pt.load(tmp_path / "model.ptm")
    assert vars(loaded.checked()) == vars(model.checked())
    return loaded


def motor(u):
    return lfilter([0, 0.1, 0.05], np.poly([1, 0.6]), u + 0.3 * u**2 - 0.1)


@cache
def small_motor():
    known = {"states": 2, "integrator": True, "feedthrough": False}
    return quick(dynamics="state", **known).fit(noisy(motor(U)), U)


def test_states_integrator_and_feedthrough_are_exact(tmp_path):
    model = reloaded(small_motor(), tmp_path)
    assert len(model.stepper().state) == 2
    for state in drive(3, 1, 2):
        A, _, _, D = model.jacobians(state, 0.4)
        assert np.abs(np.linalg.eigvals(A) - 1).min() < 1e-14
        assert not D.any()
    assert_allclose(np.sort(np.linalg.eigvals(model.linearize(u=0.5).A)), [0.6, 1], atol=0.1)
    slope = np.diff(model.step_response(0, 0.5, 40)["y"])[-1]
    assert slope == pytest.approx(np.diff(motor(np.full(40, 0.5)))[-1], rel=0.1)
    assert model.static_curve([0.5])["y"].isna().all()


def test_a_few_states_give_a_few_equations_that_are_the_model():
    model, u = small_motor(), drive(10, 3)
    text = model.equations()
    assert len(text.splitlines()) <= 12 < 2 * len(model.equations(expand=False).splitlines())
    columns = {f"state{k}": {0: x} for k, x in enumerate(model.stepper().state, 1)}
    y = run_text(text, columns | {"u": u, "y": {}}, range(10))["y"]
    assert_allclose(list(y.values()), model.forecast(10, u=u), atol=1e-9)


def test_compress_keeps_the_knowledge():
    small = pt.compress(small_motor(), 1, noisy(motor(U)), U)
    A, _, _, D = small.jacobians([0.1, 0.2], 0.4)
    assert small.summary_.n_weights < small_motor().summary_.n_weights
    assert np.abs(np.linalg.eigvals(A) - 1).min() < 1e-14
    assert not D.any()


def test_a_named_output_integrates_at_any_level(tmp_path):
    speed = respond(U, lambda y, u, t: 0.5 * y[t - 1] + u[t - 1] - 0.2 * u[t - 1] ** 2)
    y = pd.DataFrame({"place": speed.cumsum(), "speed": speed})
    model = quick(integrator="place", lags=1, input_lags=1, order=2, network="terms")
    model = reloaded(model.fit(y[:250], U[:250]), tmp_path)
    far = y[250:] + np.array([1e3, 0])
    assert_allclose(model.simulate(U[250:], far[:2]), far, atol=1e-5)


def test_lags_and_dead_times_by_channel(tmp_path):
    u = pd.DataFrame(drive(300, 0, 2), columns=["a", "b"])
    y = lfilter([1], [1, -0.5], 2 * u["a"].shift(7, fill_value=0) - u["b"].shift(fill_value=0))
    y[100] = -999
    known = {"dead_time": {"a": 7}, "feedthrough": False, "lags": {"y": 1, "a": 7}}
    model = reloaded(quick(order=1, input_lags={"b": [1]}, **known).fit(y, u), tmp_path)
    assert set(model.plain_polynomial()[2]) == {"y[t-1]", "a[t-7]", "b[t-1]"}
    assert model.equations(digits=4).startswith("y[t] = 2.0*a[t-7] - 1.0*b[t-1] + 0.5*y[t-1]\n")
    assert model.outliers_["time"].tolist() == [100]


def test_a_category_keeps_the_lags_and_the_dead_time_of_its_channel():
    u = pd.DataFrame({"mode": np.digitize(drive(200), [-0.3, 0.3]), "b": drive(200, 1)})
    y = np.roll(np.array([0, 3, 1])[u["mode"]], 4) + u["b"]
    known = {"channels": {"mode": "category"}, "dead_time": {"mode": 4}, "lags": 0}
    model = quick(order=1, input_lags={"mode": 4, "b": 0}, **known).fit(y, u)
    assert_allclose(model.simulate(u, y[:4]), y, atol=1e-6)


def test_a_hidden_state_waits_out_a_long_dead_time(tmp_path):
    y = lfilter(np.append(np.zeros(61), 0.2), [1, -0.8], U)
    model = reloaded(
        quick(dynamics="auto", states=1, order=1, dead_time=60).fit(noisy(y), U), tmp_path
    )
    response = model.step_response(0, 1, 70)["y"].to_numpy()
    assert_allclose(response[:60], response[0], atol=1e-12)
    assert_allclose(response[60:], 1 - 0.8 ** np.arange(10), atol=0.02)
    assert model.equations().count("u[t-60]") == len(model.equations().splitlines()) == 2


def test_stability_is_imposed_and_kept_by_an_update():
    y = noisy(lfilter([0, 1], [1, -1.004], U))
    settings = {"order": 1, "lags": 1, "input_lags": [1]}
    assert quick(stable=False, **settings).fit(y, U).linearize().A > 1
    model = quick(stable=True, **settings).fit(y, U)
    assert 0.9 < model.linearize().A < 1
    before = model.linearize().A
    with pytest.warns(pt.PolytangleWarning, match="would go against stable"):
        model.update([lfilter([0, 1], [1, -1.01], U)], [U])
    assert_array_equal(model.linearize().A, before)


def test_an_unstable_equilibrium_between_stable_ones_counts():
    y = respond(U, lambda y, u, t: 1.2 * y[t - 1] - 0.2 * y[t - 1] ** 3 + 0.4 * u[t - 1])
    settings = {"order": 3, "lags": 1, "input_lags": [1], "network": "terms"}

    def stable(model):
        points = [model.linearize(u=u) for u in (-0.1, 0, 0.1)]
        return all(own.stable for point in points for own in (point, *point.others))

    assert not stable(quick(**settings).fit(y, U))
    assert stable(quick(stable=True, **settings).fit(y, U))


def test_an_exact_map_that_is_unstable_does_not_end_the_search():
    assert quick(stable=True).fit(logistic(40)).linearize().stable


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"states": 2, "lags": 1}, "a model of lags has none"),
        ({"states": 2, "grid": 4}, "one rule for all points"),
        ({"states": 0}, "states=0"),
        ({"integrator": True, "stable": True}, "on the unit circle"),
        ({"integrator": "z"}, "the outputs are"),
        ({"stable": "yes"}, "True, False or None"),
        ({"feedthrough": True, "dead_time": 2}, "act at once"),
        ({"feedthrough": True, "dead_time": {"u": 2}}, "every input has a dead time"),
        ({"feedthrough": True, "input_lags": []}, "leaves out lag 0"),
        ({"feedthrough": False, "input_lags": [0, 1]}, "from lag 1 on"),
        ({"feedthrough": False, "dynamics": "rnn"}, "cannot have"),
        ({"dead_time": 5, "input_lags": 2}, "from lag 5 on"),
        ({"dead_time": {"u": 5}, "input_lags": 2}, "from lag 5 on"),
        ({"dead_time": {"v": 5}}, "the inputs are"),
        ({"dead_time": 1.5}, "whole number"),
        ({"dead_time": 300}, "No record is longer"),
        ({"dead_time": 20, "warmup": 10}, "Raise warmup"),
        ({"lags": {"u": 1}, "input_lags": 1}, "Both lags and input_lags"),
        ({"lags": {"y": [0]}}, "1 or more"),
        ({"lags": 0, "input_lags": 1, "order": 1, "stable": False}, "No model .* stable=False"),
    ],
)
def test_what_cannot_be_is_refused(settings, message):
    with pytest.raises(pt.InputError, match=message):
        quick(**{"dynamics": "auto"} | settings).fit(respond(U), U)


def test_the_options_of_the_command_line():
    choices = Choices(lags=["y=1,3"], dead_time=["a=4"], integrating=["y"], feedthrough=False)
    model = _forecaster(choices)
    assert (model.lags, model.dead_time) == ({"y": [1, 3]}, {"a": 4})
    assert (model.integrator, model.feedthrough) == (["y"], False)
    assert _forecaster(Choices(grid="32,16")).checked().grid == (32, 16)


def test_a_curve_with_no_state_is_stable():
    u = np.random.default_rng(0).uniform(-1, 1, 60)
    model = pt.Forecaster(order=2, lags=0, input_lags=0, stable=True, effort="quick", n_jobs=1)
    assert model.fit(u**2, u).forecast(1, u=[0.5]) == pytest.approx([0.25])
