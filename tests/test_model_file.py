"""A saved model gives the same forecasts anywhere, and any other file gives a plain error."""

import json
import os
import subprocess
import sys
from copy import copy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from plants import every_model, tank_model
from safetensors.numpy import save_file

import polytangle as pt
from polytangle.io import model_file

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

    (path := tmp_path / "model.ptm").write_text("old")
    monkeypatch.setattr(os, "fsync", interrupt)
    with pytest.raises(KeyboardInterrupt):
        tank_model().save(path)
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "old")


@pytest.mark.parametrize("version", range(1, model_file.VERSION + 1))
def test_files_of_every_format_give_their_forecasts(version):
    folder = Path(__file__).parent / "models" / str(version)
    for name, expected in json.loads((folder / "forecasts.json").read_text()).items():
        rtol = 1e-5 if name == "neural.ptm" else 1e-6  # a layer computes in float32
        assert_allclose(pt.load(folder / name).forecast(5, u=[[0.1, 0.2]] * 5), expected, rtol)
