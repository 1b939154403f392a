"""A flow follows the times that it is given, against the closed form of an oscillator."""

from copy import copy
from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from plants import quick, tank, tank_model
from typer.testing import CliRunner

import polytangle as pt
from polytangle.cli.commands import app
from polytangle.reporting.evaluation import evaluate

T = np.cumsum(np.random.default_rng(0).uniform(0.02, 0.25, 200))
LATER = T[-1] + np.array([0.001, 0.3, 0.31, 9, 120])
DAY = pd.Timestamp("2024-03-01", tz="Europe/Berlin")


def ring(t, pace=1.0):
    return pd.DataFrame({"x": np.cos(pace * t), "v": -np.sin(pace * t)}, t)


def dated(t):
    return DAY + pd.to_timedelta(t, "h")


def lag(t, u):
    """dx/dt = u - x, with u held."""
    x = [0.0]
    for gap, held in zip(np.diff(t), u, strict=False):
        x.append(held + (x[-1] - held) * np.exp(-gap))
    return pd.Series(x, t, name="x")


@cache
def fitted(how="index"):
    model = quick(dynamics="flow", order=1)
    if how == "arrays":
        return model.fit(ring(T).to_numpy(), t=T)
    return model.fit(
        {
            "index": ring(T),
            "even": ring(np.linspace(0, T[-1], 200)),
            "dates": ring(T).set_axis(dated(T)),
        }[how]
    )


@pytest.mark.parametrize("how", ["index", "arrays", "even", "dates"])
def test_forecasts_at_any_times_also_after_loading(how, tmp_path):
    fitted(how).save(tmp_path / "model.ptm")
    model, t = pt.load(tmp_path / "model.ptm"), dated(LATER) if how == "dates" else LATER
    ahead, (low, high) = model.forecast(t=t), model.interval(t=t)
    assert_allclose(ahead, ring(LATER), atol=1e-5)
    assert np.all((low <= ahead) & (ahead <= high) & (high - low < 0.1))
    assert how == "arrays" or (ahead.index == t).all()
    usual = ring(T[-1] + model.saved_.span / (3600 if how == "dates" else 1) * np.arange(1, 3))
    assert_allclose(model.forecast(2), usual, atol=1e-6)
    assert_allclose(model.stepper()(), usual.iloc[0], atol=1e-6)


@pytest.mark.parametrize("how", ["index", "even"])
@pytest.mark.parametrize("t", [T, 7 * T[:40], 50 * T[:20], np.arange(30) * 0.17])
def test_new_rows_are_taken_at_their_own_times(how, t):
    model, y = fitted(how), ring(t)
    assert model.score(y) == model.score(y.to_numpy(), t=t) > -1e-4
    assert_allclose(model.simulate(None, y[:5].to_numpy(), t=t), y, atol=1e-4)
    ahead = model.forecast(history=y.iloc[:9].to_numpy(), t_history=t[:9], t=t[9:])
    assert_allclose(ahead, y.iloc[9:], atol=1e-4)


@pytest.mark.filterwarnings("ignore:The run left")
def test_inputs_are_held_over_their_own_gaps():
    u = pd.Series(np.random.default_rng(1).uniform(-1, 1, 200), T, name="u")
    model = quick(dynamics="flow", order=1).fit(lag(T, u), u)
    t = 30 * T[:30]
    u = (u.iloc[:30] / 2).set_axis(t)
    y = lag(t, u)
    assert_allclose(model.simulate(u, y.iloc[:3]), y, atol=1e-5)
    ahead = model.forecast(27, y.iloc[:3], u.iloc[3:], u.iloc[:3])
    pd.testing.assert_series_equal(ahead, y.iloc[3:], atol=1e-5, check_names=False)


@pytest.mark.filterwarnings("ignore::polytangle.PolytangleWarning")
def test_an_update_learns_from_uneven_rows_and_moves_the_origin():
    t = T[-1] + 10 + 2 * T
    model = copy(fitted()).update(ring(t, 1.02))
    assert_allclose(model.forecast(t=t[-1:] + 5), ring(t[-1:] + 5, 1.02), atol=0.02)  # before, 0.1
    model = copy(fitted("arrays")).update(ring(LATER[:1]).to_numpy(), t=LATER[:1])
    assert_allclose(model.forecast(t=LATER[1:]), ring(LATER[1:]), atol=1e-5)


def test_a_smooth_input_crosses_a_long_gap_in_a_straight_line():
    u = pd.Series(np.sin(T) + np.sin(0.37 * T), T, name="u")
    y = sum((np.sin(w * T) - w * np.cos(w * T)) / (1 + w * w) for w in (1, 0.37))
    model = quick(dynamics="flow", order=1).fit(pd.Series(y, T), u)
    t = np.array([0, 10, 25.0])  # on the ramp u = t / 25, x lags it by 1
    assert_allclose(model.simulate(t / 25, [-1 / 25], t=t), (t - 1) / 25, atol=0.01)


def test_times_that_cannot_be_followed_are_explained():
    with pytest.raises(pt.InputError, match="does not come after the history"):
        fitted().forecast(t=[1.0])
    with pytest.raises(pt.InputError, match="t_history"):
        fitted().forecast(history=ring(T).to_numpy(), t=LATER)
    with pytest.raises(pt.InputError, match="steps=2 does not match"):
        fitted().forecast(2, t=LATER)
    with pytest.raises(pt.InputError, match="cannot be compared"):
        fitted().forecast(t=dated(LATER))
    with pytest.raises(pt.InputError, match="unit of the times"):
        fitted().forecast(t=[1e15])
    with pytest.warns(pt.PolytangleWarning, match="Pass t"):
        fitted().score(ring(T).to_numpy())
    data = tank(202)
    with pytest.raises(pt.InputError, match=r"fixed steps.*dynamics='flow'"):
        tank_model().score(data["level"], data[["a", "b"]], t=T)
    with pytest.raises(pt.InputError, match="fixed steps"):
        tank_model().forecast(u=data[:2], t=[400, 401.5])


def test_a_report_judges_new_rows_at_their_times():
    assert evaluate(fitted(), ring(40 * T[:60]), None).rmse("model").max() < 1e-4


def test_the_commands_follow_the_times(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fitted().save("m.ptm")
    ring(3 * T).to_csv("new.csv", index_label="time")
    for line in (
        "simulate m.ptm new.csv --to run.csv",
        "update m.ptm new.csv --to new.ptm",
        "forecast new.ptm --at 90 --at 95.5 --level 0.9 --to ahead.csv",
    ):
        CliRunner().invoke(app, line, catch_exceptions=False)
    assert_allclose(pd.read_csv("run.csv")["x"], np.cos(3 * T), atol=1e-5)
    assert_allclose(pd.read_csv("ahead.csv")["x"], np.cos([90, 95.5]), atol=1e-5)


def test_smoothing_and_sampling_follow_the_times():
    holed = ring(T)
    holed.iloc[[50, 51]] = np.nan
    assert_allclose(fitted().smooth(holed), ring(T), atol=1e-5)
    paths = fitted().sample(4, paths=3, t=LATER[:4])
    assert_allclose(paths, [ring(LATER[:4])] * 3, atol=1e-4)
