"""`NeuralForecaster`, as a user meets it."""

import subprocess
import sys
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from typer.testing import CliRunner

import polytangle as pt
from polytangle import NeuralForecaster
from polytangle.cli.commands import app

torch = pytest.importorskip("torch")
SMALL = {"hidden_size": 8, "warmup": 3, "horizon": 3, "learning_rate": 0.03, "n_jobs": 1}


def plant(rows, seed):
    """A product of inputs that no linear model follows, in units far from standard."""
    u, y = np.random.default_rng(seed).uniform(-1, 1, rows), np.zeros(rows)
    for t in range(1, rows):
        y[t] = 0.5 * y[t - 1] + u[t] * u[t - 1]
    index = pd.date_range("2020-01-01", periods=rows, freq="h")
    return pd.Series(300 + 50 * y, index, name="level"), pd.Series(u / 100, index, name="valve")


@cache
def trained(cell="ttlstm"):
    return NeuralForecaster(cell, updates=150, **SMALL).fit(*plant(800, 0))


def brief(**settings):
    return NeuralForecaster(**{"updates": 3} | SMALL | settings)


@pytest.mark.parametrize("cell", ["ttlstm", "ttrnn", "tensorized", "conv", "lstm"])
def test_each_cell_learns_a_plant_and_is_saved(cell, tmp_path):
    model, (y, u) = trained(cell), plant(200, 1)
    run = model.simulate(u, y[:3])
    assert (run - y).std() < 0.4 * y.std()
    model.save(tmp_path / "model.ptm")
    loaded = pt.load(tmp_path / "model.ptm")
    assert type(loaded) is NeuralForecaster and loaded.get_params() == model.get_params()
    pd.testing.assert_series_equal(loaded.simulate(u, y[:3]), run, check_exact=True)


def test_forecasts_continue_the_index_within_their_intervals():
    model, (y, u) = trained(), plant(860, 0)
    coming = u[800:]
    forecast, (lower, upper) = model.forecast(60, u=coming), model.interval(60, u=coming)
    assert forecast.index.equals(coming.index) and forecast.name == "level"
    assert_allclose(forecast, model.simulate(u[797:], y[797:800])[3:])
    assert_allclose(model.simulate(u[:3], y[:3]), y[:3])
    assert 0.75 < y[800:].between(lower, upper).mean() < 1


def test_the_summary_gives_the_error_on_the_last_fifth():
    model, (y, u) = trained(), plant(800, 0)
    assert_allclose(model.summary_.free_run[0, 0], -model.score(y[637:], u[637:]) * y.std(), 0.15)


def test_runs_from_far_outside_stay_finite():
    with pytest.warns(pt.PolytangleWarning, match="left the range"):
        assert np.isfinite(trained("conv").simulate(np.full(50, 1e60), np.full(3, 1e60))).all()


def test_a_seed_repeats_and_leaves_pytorch_alone():
    y, state, threads = np.sin(np.arange(99.0)), torch.get_rng_state(), torch.get_num_threads()
    first = brief().fit(y).forecast(5)
    assert torch.equal(state, torch.get_rng_state()) and threads == torch.get_num_threads()
    torch.rand(1)
    assert_array_equal(clone(brief()).fit(y).forecast(5), first)
    assert (brief(random_state=1).fit(y).forecast(5) != first).all()


def test_training_stops_early_on_noise():
    seen, noise = [], np.random.default_rng(0).normal(size=100)
    brief(cell="lstm", updates=200).fit(noise, progress=lambda *now: seen.append(now))
    assert seen[-1][0] == "the layer" and seen[-1][1] < 190


@pytest.mark.filterwarnings("ignore::polytangle.PolytangleWarning")
def test_short_records_constants_and_backtests():
    records = [np.column_stack([np.sin(np.arange(12.0) + k), np.full(12, 7)]) for k in range(9)]
    model = NeuralForecaster(updates=3).fit(records)
    assert_allclose(model.forecast(4, records[0])[:, 1], 7, atol=0.01)
    assert np.isfinite(pt.backtest(brief(), *plant(100, 0), folds=1).rmse()).all(axis=None)


def test_entanglement_of_a_trained_cell():
    layer = brief(hidden_size=2).fit(*plant(100, 0)).layer_
    assert len(pt.entanglement(layer.networks[0].to_network(), output=0).entropies) == 3


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda *data: brief(cell="gru").fit(*data), "cell='gru'.*ttlstm"),
        (lambda *data: brief(cell="lstm", order=3).fit(*data), "has no order"),
        (lambda *data: brief(lags=[1, 2]).fit(*data), r"lags=\[1, 2\]"),
        (lambda *data: brief(updates=None).fit(*data), "updates=None"),
        (lambda *data: brief(learning_rate=0).fit(*data), "learning_rate=0"),
        (lambda *data: brief(warmup=99).fit(*data), "Too few rows"),
        (lambda *data: brief().fit(*data, t=np.arange(100) ** 2), "uneven times needs"),
        (lambda *data: brief().forecast(1), "NeuralForecaster has not been fitted"),
        (lambda *data: trained().export("model.c"), "export needs a polynomial"),
        (lambda *data: trained().update(*data), "update needs a polynomial"),
        (lambda y, u: pt.lyapunov_exponents(trained(), u), "takes a fitted Forecaster"),
        (lambda *data: pt.entanglement(trained()), "NeuralForecaster has no entanglement"),
    ],
)
def test_what_cannot_work_is_refused_by_name(call, message):
    with pytest.raises(pt.InputError, match=message):
        call(*plant(100, 0))


def test_a_file_whose_weights_do_not_fit_is_refused(tmp_path):
    model = brief().fit(*plant(100, 0))
    fitted = model.saved_.fitted
    wrong = replace(fitted.neural, settings=replace(model.checked(), hidden_size=9))
    fitted = replace(fitted, model=replace(fitted.model, dynamics=wrong))
    model.saved_ = replace(model.saved_, fitted=fitted)
    model.save(tmp_path / "model.ptm")
    with pytest.raises(pt.InputError, match="inconsistent"):
        pt.load(tmp_path / "model.ptm")


def test_without_torch_a_neural_file_gives_the_install_line(tmp_path):
    trained().save(path := tmp_path / "model.ptm")
    code = "import sys; sys.modules['torch'] = None; from polytangle.cli import main; main()"
    ended = subprocess.run(
        [sys.executable, "-c", code, "show", path], capture_output=True, text=True
    )
    assert ended.returncode == 2 and ended.stderr.endswith("pip install torch\n")


@pytest.mark.filterwarnings("ignore::polytangle.PolytangleWarning")
def test_the_commands(tmp_path, monkeypatch):
    def run(line):
        return CliRunner().invoke(app, line.split(), catch_exceptions=False).stdout

    monkeypatch.chdir(tmp_path)
    pd.concat(plant(100, 0), axis=1).to_csv("plant.csv", index=False)
    fit = "fit plant.csv --input valve --model plant.ptm --updates 3"
    assert "ttrnn, network tree" in run(f"{fit} --cell ttrnn --network tree --lags 1")
    assert "ttrnn" in run("show plant.ptm")
    assert len(run("simulate plant.ptm plant.csv").splitlines()) == 101
    assert len(run("forecast plant.ptm --future plant.csv --steps 2").splitlines()) == 3
    for line, message in (
        (fit, "needs --cell"),
        (f"{fit} --cell lstm --effort quick", "not go with"),
    ):
        with pytest.raises(pt.InputError, match=message):
            run(line)
