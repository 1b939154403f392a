"""A saved model gives the same forecasts anywhere, and any other file gives a plain error."""

import json
import os
import re
import subprocess
import sys
from copy import copy
from dataclasses import fields, replace
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from plants import every_model, tank_model
from safetensors.numpy import save_file

import polytangle as pt
from polytangle.io import model_file
from polytangle.io.schema import KINDS
from polytangle.io.storage import read_model
from polytangle.program.weights import parts_of

FORECAST = """
import json, sys, polytangle as pt
print(json.dumps([pt.load(path).forecast(5, u=[[0.1, 0.2]] * 5).tolist() for path in sys.argv[1:]]))
assert not {"sklearn", "sympy", "matplotlib", "torch"} & set(sys.modules)
"""


def test_every_model_loads_in_a_new_process(tmp_path):
    models = {tmp_path / f"{k}.ptm": tank_model(*kind) for k, kind in enumerate(every_model())}
    for path, model in models.items():
        model.save(path)
    printed = subprocess.check_output([sys.executable, "-c", FORECAST, *models])
    expected = [model.forecast(5, u=[[0.1, 0.2]] * 5) for model in models.values()]
    assert_array_equal(json.loads(printed), expected)


def inconsistent(path):
    model = copy(tank_model())
    fitted = model.saved_.fitted
    dynamics = replace(fitted.model.dynamics, n_inputs=5)
    model.saved_ = replace(
        model.saved_, fitted=replace(fitted, model=replace(fitted.model, dynamics=dynamics))
    )
    model.save(path)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda path: path.unlink(), "Cannot read"),
        (lambda path: path.write_bytes(b""), "cut short"),
        (lambda path: path.write_bytes(path.read_bytes()[:-9]), "cut short"),
        (lambda path: path.write_text("t,y\n1,2\n"), "not a polytangle model"),
        (lambda path: save_file({"w": np.ones(2)}, path), "not a polytangle model"),
        (lambda path: path.write_bytes(path.read_bytes()[:-1] + b"!"), "checksum"),
        (lambda path: save_file({}, path, {"polytangle": "99"}), "format 99.*Upgrade"),
        (lambda path: model_file.write(path, (1, 2)), "inconsistent"),
        (inconsistent, "inconsistent"),
    ],
)
def test_other_files_are_refused(tmp_path, spoil, message):
    tank_model().save(path := tmp_path / "model.ptm")
    spoil(path)
    with pytest.raises(pt.InputError, match=message):
        pt.load(path)


def test_an_interrupted_save_leaves_the_old_file(tmp_path, monkeypatch):
    def interrupt(descriptor):
        raise KeyboardInterrupt

    tank_model("lags", "powers").save(path := tmp_path / "model.ptm")
    old = path.read_bytes()
    monkeypatch.setattr(os, "fsync", interrupt)
    with pytest.raises(KeyboardInterrupt):
        tank_model().save(path)
    assert (list(tmp_path.iterdir()), path.read_bytes()) == ([path], old)


def golden_models():
    for path in sorted(Path(__file__).parent.glob("models/*/results.json")):
        for name, results in json.loads(path.read_text()).items():
            yield pytest.param(path.parent / name, results, id=f"{path.parent.name}/{name}")


@pytest.mark.filterwarnings("ignore::polytangle.PolytangleWarning")
@pytest.mark.parametrize(("path", "results"), list(golden_models()))
def test_a_file_of_any_format_gives_its_results_and_saves_again(path, results, tmp_path):
    pt.load(path).save(tmp_path / "again.ptm")
    rtol = 1e-4 if path.stem == "neural" else 1e-6  # a layer computes in float32
    given = results["given"]
    for model in pt.load(path), pt.load(tmp_path / "again.ptm"):
        forecast = model.forecast(12, **given)
        assert_allclose(np.ravel(forecast), results["forecast"], rtol)
        if results["last_stamp"]:
            assert str(forecast.index[-1]) == results["last_stamp"]
        bounds = model.interval(3, 0.8, **{name: rows[:3] for name, rows in given.items()})
        assert_allclose(np.reshape(bounds, (2, -1)), [results["lower"], results["upper"]], rtol)
        assert (str(model.summary_), model.warmup_) == (results["summary"], results["warmup"])


def test_a_migrated_model_runs_as_before_up_to_its_reset_and_then_smoothly():
    folder = Path(__file__).parent / "models" / "1"
    before = json.loads((folder / "results.json").read_text())["tethered.ptm"]["before_reset"]
    with pytest.warns(pt.PolytangleWarning, match="left the range"):
        run = pt.load(folder / "tethered.ptm").forecast(600).to_numpy()
    assert_allclose(run[before["steps"] - 1], before["last"], 1e-6)
    assert np.abs(np.diff(run, 2, axis=0)).max() < 0.1


def test_a_saved_regressor_gives_its_results():
    model = pt.load(Path(__file__).parent / "models" / "2" / "regressor.ptm")
    mean, std = model.predict([[0.3, -0.6]], return_std=True)
    assert_allclose(mean, [[-0.46999617, 0.21026867]], 1e-6)
    assert_allclose(std, [[1.495e-07, 0.06399]], 1e-3, 1e-7)


def test_the_golden_models_hold_every_kind():
    paths = Path(__file__).parent.glob("models/*/*.ptm")
    held = {type(part) for path in paths for part in parts_of(read_model(path))}
    assert held == {kind.cls for kind in KINDS.values()}


@pytest.mark.parametrize("name", KINDS)
def test_every_field_is_stored_and_documented(name):
    cls, attributes = KINDS[name]
    assert {field.name for field in fields(cls)} - {"held_out", "recent"} == set(
        attributes.values()
    )
    manual = (Path(__file__).parents[1] / "docs" / "model-file.md").read_text()
    [row] = re.findall(rf"(?m)^\| (?:`\w+`, )*`{name}`[^|]*\|(.*)", manual)
    assert set(attributes) <= set(re.findall(r"`(\w+)`", row))
