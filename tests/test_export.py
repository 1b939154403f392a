"""Exported code and equations, run without the library and compared with it."""

import ctypes
import json
import re
import runpy
import shutil
import subprocess
import sys

import numpy as np
import pytest
import sympy
from numpy.testing import assert_allclose
from plants import drive, every_model, logistic, quick, respond, tank, tank_model

import polytangle as pt
from polytangle.export import source
from polytangle.export.files import exported
from polytangle.program.trace import trace_function

pytestmark = pytest.mark.filterwarnings("ignore::polytangle.PolytangleWarning")


def run_c(path, u, outputs):
    if not shutil.which("gcc"):
        pytest.skip("needs gcc")
    strict = "-std=c99 -pedantic -Wall -Wextra -Werror -O1 -shared -fPIC".split()  # noqa: SIM905
    subprocess.run(["gcc", *strict, path, "-o", path.with_suffix(".so"), "-lm"], check=True)
    library = ctypes.CDLL(str(path.with_suffix(".so")))
    name, size = re.search(r"(\w+)_states = (\d+)", path.read_text()).groups()
    state = np.array((ctypes.c_double * int(size)).in_dll(library, f"{name}_start"))
    y = np.empty((len(u), outputs))
    for row, out in zip(u, y, strict=True):
        library[f"{name}_step"](state.ctypes, row.copy().ctypes, out.ctypes)
    return y


def run_python(path, u, outputs):
    assert re.findall(r"^(?:import|from) \w+", path.read_text(), re.MULTILINE) == ["import numpy"]
    return runpy.run_path(str(path))["run"](u)


def run_onnx(path, u, outputs):
    import onnx
    import onnxruntime

    onnx.checker.check_model(path, full_check=True)
    session = onnxruntime.InferenceSession(path)
    state, y = np.array(json.loads(session.get_modelmeta().custom_metadata_map["start"])), []
    for row in u:
        feed = {name: x for name, x in {"state": state, "u": row}.items() if len(x)}
        *states, out = session.run(None, feed)
        state, y = states[0] if states else state, [*y, out]
    return np.array(y)


RUNNERS = {".c": run_c, ".py": run_python, ".onnx": run_onnx}


def assert_exports_match(model, folder, u, stem="plant", history=None, u_history=None):
    expected = np.reshape(model.forecast(len(u), history, u, u_history), (len(u), -1))
    for suffix, run in RUNNERS.items():
        model.export(path := folder / (stem + suffix), history, u_history)
        assert_allclose(run(path, u, expected.shape[1]), expected, rtol=0, atol=1e-9)


@pytest.mark.parametrize("kind", every_model(), ids="-".join)
def test_exports_match_the_library(kind, tmp_path):
    u = drive(200, 5, 2) * np.linspace(0.5, 3, 200)[:, None]  # grows until the clamps act
    past = tank(100, 3)
    assert_exports_match(tank_model(*kind), tmp_path, u, "plant", past["level"], past[["a", "b"]])


@pytest.mark.parametrize("kind", [("lags", "terms"), ("lags", "mps")], ids="-".join)
@pytest.mark.parametrize("column", [0, 1])
def test_a_missing_input_gives_nan(kind, column, tmp_path):
    u = drive(6, 5, 2)
    u[2, column] = np.nan
    for suffix, run in RUNNERS.items():
        tank_model(*kind).export(path := tmp_path / f"plant{suffix}")
        assert np.isnan(run(path, u, 1)[:, 0]).tolist() == [False] * 2 + [True] * 4


@pytest.mark.parametrize("suffix", [".c", ".py"])
@np.errstate(all="ignore")
def test_a_clamp_stops_an_overflow_but_not_a_missing_input(suffix, tmp_path):
    program = trace_function(lambda x: (x**4 - x**3).clip(-1, 1), 1)
    path, u = tmp_path / f"guard{suffix}", np.array([[0.5], [1e200], [np.nan]])
    path.write_bytes(exported(path, program, ("y",), ("u",), np.empty(0)))
    assert_allclose(RUNNERS[suffix](path, u, 1), [*program(u[:2]), [np.nan]])


def test_large_stages_become_loops(tmp_path, monkeypatch):
    monkeypatch.setattr(source, "UNROLLED", 2)
    for network in ("powers", "mps"):
        assert_exports_match(tank_model("lags", network), tmp_path, drive(20, 0, 2), network)
    assert all(loop in (tmp_path / "powers.c").read_text() for loop in ("i++) v[", ", &v["))


def test_exports_with_no_inputs_or_no_state(tmp_path):
    autonomous = quick(lags=[1, 3]).fit(np.column_stack([logistic(200), logistic(200, 0.4)]))
    assert_exports_match(autonomous, tmp_path, np.empty((8, 0)), "free")
    u = drive(100, 0, 1)
    assert_exports_match(quick(lags=[], input_lags=0, order=3).fit(u**3, u), tmp_path, u, "static")


def test_any_name_is_safe(tmp_path):
    names = ['*/ #error "', "a\n'''\\", "??/ {u} é% \\input"]
    data = tank(60).set_axis(names, axis=1)
    model = quick(order=1, lags=1, input_lags=0).fit(data[names[:1]], data[names[1:]])
    assert_exports_match(model, tmp_path, drive(5, 0, 2), "2nd plänt")
    assert runpy.run_path(str(tmp_path / "2nd plänt.py"))["INPUTS"] == tuple(names[1:])
    assert len(model.equations().splitlines()) == 1
    assert r"\{u\} é\% \textbackslash{}" in model.equations("latex")


def test_export_errors_name_the_remedy(tmp_path, monkeypatch):
    with pytest.raises(pt.InputError, match=r"\.c, \.py, \.onnx"):
        tank_model().export(tmp_path / "plant.m")
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(pt.InputError, match=r'pip install "polytangle\[onnx\]"'):
        tank_model().export(tmp_path / "plant.onnx")
    assert not list(tmp_path.iterdir())


def run_text(text, columns, times):
    """Execute printed equations as Python, on columns that are dictionaries by time."""
    space = {"Min": min, "Max": max, "sqrt": np.sqrt} | columns
    code = compile(text, "equations", "exec")
    for t in times:
        exec(code, space | {"t": t})
    return columns


@pytest.mark.parametrize("kind", [k for k in every_model() if k[0] != "flow"], ids="-".join)
def test_printed_steps_are_the_model(kind):
    model, past, u = tank_model(*kind), tank(300), 2 * drive(20, 5, 2)
    columns = {name: {-1: past[name].iloc[-1]} for name in past}
    for name, values in zip("ab", u.T, strict=True):
        columns[name] |= enumerate(values)
    columns |= {f"state{k}": {0: x} for k, x in enumerate(model.stepper().state, 1)}
    level = run_text(model.equations(expand=False, max_terms=2000), columns, range(20))["level"]
    assert_allclose([level[t] for t in range(20)], model.forecast(20, u=u), atol=1e-9)


def test_a_polynomial_is_expanded_in_the_units_of_the_data():
    u = 100 * np.append(0, drive(319))
    y = respond(u, lambda y, u, t: 0.9 * y[t - 1] + 1e-5 * u[t - 1] ** 3)
    model = quick(lags=1, input_lags=[1], order=3, network="terms").fit(y[:300], u[:300])
    found = run_text(model.equations(), {"y": {299: y[299]}, "u": u}, range(300, 320))["y"]
    assert_allclose(list(found.values())[1:], model.forecast(20, u=u[300:]), atol=1e-9)
    short = model.equations(digits=6)
    assert short.startswith("y[t] = 1.0e-5*u[t-1]**3 + 0.9*y[t-1]\n")
    assert "Shortened to 6 digits" in short
    assert r"\text{y}_{t} &= 1.0 \cdot 10^{-5} \text{u}_{t-1}^{3}" in model.equations(
        "latex", digits=6
    )
    [equation] = model.equations("sympy")
    assert float(equation.rhs.coeff(sympy.Symbol("u[t-1]"), 3)) == pytest.approx(1e-5)


def test_an_expansion_that_rounding_would_ruin_is_shown_as_steps():
    x = 1e6 + logistic(200)
    model = quick(lags=1, order=2, network="terms").fit(x)
    found = run_text(model.equations(), {"y": {199: x[-1]}}, [200])["y"][200]
    assert found == pytest.approx(model.forecast(1)[0], abs=1e-7)


def test_an_enormous_model_gives_its_structure():
    model = quick(lags=30, order=8, network="powers", horizon=1).fit(drive(400))
    text = model.equations(max_terms=20)
    assert all(part in text for part in ("Too large", "48,903,492 terms", "network powers"))
    with pytest.raises(pt.InputError, match="Too large"):
        model.equations("sympy", max_terms=20)
