"""Backtests, updates, stepping and linearisation, against plants with known equations."""

from copy import copy

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from plants import DYNAMICS, drive, logistic, quick, tank, tank_model
from scipy import signal

import polytangle as pt

pytestmark = pytest.mark.filterwarnings("ignore::polytangle.PolytangleWarning")
INPUTS = ["a", "b"]
ACCURATE = ["lags", "state"]  # those whose quick fit finds the plant, which is a map
EXACT = {"lags": 1, "input_lags": 1, "order": 2, "network": "terms"}


def test_a_backtest_covers_each_row_once():
    data = tank(102)
    y = data["level"].to_numpy()
    result = pt.backtest(quick(**EXACT), y, data[INPUTS], horizon=7, folds=1, test=0.2)
    table = result.forecasts
    assert list(table["time"]) == list(range(80, 100))
    assert list(table["step"]) == [*range(1, 8), *range(1, 8), *range(1, 7)]
    assert_allclose(table["model"], y[80:], atol=5e-3)
    held = np.repeat(y[[79, 86, 93]], 7)[:20]
    assert result.rmse().loc["y", "last value"] == pytest.approx(
        np.sqrt(((held - y[80:]) ** 2).mean())
    )
    assert 1e-3 < result.rmse().loc["y", "linear"] < 0.2
    assert "3 runs of up to 7 steps" in repr(result)


def test_a_backtest_sees_nothing_from_its_future_in_any_record():
    def forecasts(factor):
        y = [pd.Series(logistic(100, start) + 0.01 * drive(100)) for start in (0.3, 0.4)]
        y[1].index += 20
        y = [part * np.where(part.index >= 90, factor, 1) for part in y]
        table = pt.backtest(
            quick(lags=1, warmup=1, order=2, network="terms"), y, horizon=10, folds=3, test=0.25
        ).forecasts
        return table.loc[table["fold"] == 1, ["time", "model", "linear", "last value"]]

    usual = forecasts(1)
    assert list(usual["time"]) == 2 * list(range(90, 100))
    assert_array_equal(usual, forecasts(1000))


@pytest.mark.parametrize("dynamics", ACCURATE)
def test_an_update_follows_a_changed_plant(dynamics):
    model, new, test = copy(tank_model(dynamics)), tank(300, 1, 0.8), tank(200, 2, 0.8)
    before = model.score(test["level"], test[INPUTS])
    after = model.update([new["level"]], [new[INPUTS]]).score(test["level"], test[INPUTS])
    assert 0.3 * before < after <= 0


def test_a_few_noisy_rows_do_not_spoil_a_good_model():
    model, new, test = copy(tank_model()), tank(32, 1), tank(200, 2)
    model.update([new["level"] + 0.05 * drive(30)], [new[INPUTS]])
    assert model.score(test["level"], test[INPUTS]) > -0.03


@pytest.mark.parametrize("stamps", [None, pd.date_range("2024-01-01", periods=65)])
def test_an_update_by_single_rows_moves_the_origin(stamps):
    y = pd.Series(np.sin(np.arange(65)), stamps)
    model = quick(order=1, lags=2).fit(y[:60])
    model.update(y[60:61]).update(y[61:62].to_numpy())
    pd.testing.assert_series_equal(model.forecast(3), y[62:], check_freq=False, atol=1e-8)


@pytest.mark.parametrize("dynamics", DYNAMICS)
def test_a_stepper_repeats_the_forecast(dynamics):
    model, u = tank_model(dynamics), tank(22, 1)[INPUTS]
    step = model.stepper()
    stepped = [step({"b": b, "a": a}) for a, b in u[:10].to_numpy()] + [
        *map(step, u[10:].to_numpy())
    ]
    assert_array_equal(stepped, model.forecast(20, u=u))
    for bad in ([0.1], [0.1, np.nan], {"a": 0.1}):
        with pytest.raises(pt.InputError, match=r"each of \['a', 'b'\]"):
            step(bad)


def test_linearisation_gives_the_derivatives_of_the_plant():
    import control

    found = tank_model().linearize(u={"a": 0.2, "b": 0.5})
    level = max(np.roots([0.1, 0.4, -0.2 * 1.15]))
    pole = 0.6 - 0.2 * level
    assert_allclose(found.y, level, atol=1e-8)
    assert_allclose(
        control.dcgain(control.ss(*found.system)), np.array([[1.15, 0.06]]) / (1 - pole), atol=1e-7
    )
    assert max(abs(np.linalg.eigvals(tank_model().linearize(0.5, [0, 0]).A))) == pytest.approx(0.5)


@pytest.mark.parametrize("dynamics", ACCURATE)
def test_linearisation_predicts_small_movements(dynamics):
    model, du = tank_model(dynamics), 1e-7 * drive(30, 0, 2)
    found, step = model.linearize(u=[0.1, 0.2]), model.stepper()
    step.state = found.state
    settled = [step(found.u) for _ in range(10)][-1]
    assert_allclose(found.y, settled, atol=1e-8)
    moved = [step(found.u + row) - settled for row in du]
    assert_allclose(signal.dlsim(found.system, du)[1][:, 0], moved, atol=1e-10)


def test_an_unstable_equilibrium_is_found_and_the_step_is_kept():
    x = pd.Series(logistic(200), pd.date_range("2024-01-01", periods=200, freq="min"))
    found = quick(lags=1, order=2, network="terms").fit(x).linearize()
    assert_allclose([found.y[0], found.A[0, 0], found.dt], [1 - 1 / 3.9, -1.9, 60])
