"""Exported code, run without the library and compared with it."""

import ctypes
import json
import re
import runpy
import shutil
import subprocess
import sys
from copy import copy
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from plants import drive, quick, respond, saved_model

import polytangle as pt
from polytangle.export import c_source
from polytangle.export.files import WRITERS
from polytangle.export.schedule import Schedule
from polytangle.export.source import Interface
from polytangle.export.symbolic import to_casadi
from polytangle.models.dynamics import Delayed, Ensemble
from polytangle.program.trace import SCALAR_OPERATIONS, trace_function
from polytangle.program.weights import weights_of, with_weights

pytestmark = pytest.mark.filterwarnings("ignore::polytangle.PolytangleWarning")

KINDS = ["lags", "graded", "ring", "mera", "state", "rnn", "tethered", "dead_time"]
STRICT = ["-pedantic", "-Wall", "-Wextra", "-Wdouble-promotion", "-Werror"]


def need(program):
    return shutil.which(program) or pytest.skip(f"needs {program}")


def compiled(path):
    library = path.with_suffix(".so")
    options = ["-std=c99", *STRICT, "-shared", "-fPIC"]
    subprocess.run([need("gcc"), *options, path, "-o", library, "-lm"], check=True)
    name, size = re.search(r"(\w+)_states = (\d+)", path.read_text()).groups()
    return ctypes.CDLL(str(library)), name, int(size)


def run_c(path, u, outputs, real=ctypes.c_double):
    library, name, size = compiled(path)
    state = np.array((real * size).in_dll(library, f"{name}_start"))
    y = np.empty((len(u), outputs), real)
    for row, out in zip(u.astype(real), y, strict=True):
        library[f"{name}_step"](state.ctypes, row.copy().ctypes, out.ctypes)
    return y


@np.errstate(all="ignore")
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


def run_octave(folder, runs):
    """Run each function on its inputs, in one process since Octave is slow to start."""
    script = []
    for name, u in runs.items():
        script.append(
            f"state = {name}(); u = reshape({u.ravel().tolist()}, {list(u.shape[::-1])});"
        )
        script.append(f"for t = 1:{len(u)} [state, y] = {name}(state, u(:, t));")
        script.append("printf('%.17g ', y); end; printf('\\n');")
    (folder / "main.m").write_text("\n".join(script))
    command = [need("octave-cli"), "--norc", "--no-history", "main.m"]
    lines = subprocess.check_output(command, cwd=folder, text=True).splitlines()
    return {name: np.array(line.split(), float) for name, line in zip(runs, lines, strict=True)}


RUNNERS = {".c": run_c, ".py": run_python, ".onnx": run_onnx}


def experiment(model, rows=40):
    """Return inputs that grow until the clamps act, and the library's response."""
    u = drive(rows, 5, len(model.summary_.inputs)) * np.linspace(0.5, 3, rows)[:, None]
    return u, np.reshape(model.forecast(rows, u=u if u.size else None), (rows, -1))


def assert_exports_match(model, folder, stem="plant"):
    u, expected = experiment(model)
    for suffix, run in RUNNERS.items():
        model.export(path := folder / (stem + suffix))
        assert_allclose(run(path, u, expected.shape[1]), expected, rtol=0, atol=1e-9)


def written(path, program, **options):
    names = ("y",) * program.n_outputs, ("u",) * program.n_inputs
    interface = Interface(path.stem, *names, np.empty(0), 1.0, np.zeros(program.n_inputs))
    path.write_bytes(WRITERS[path.suffix](Schedule.of(program), interface, **options))
    return path


def c_jacobians(path, state, u, outputs):
    library, name, n = compiled(path)
    blocks = [np.full((i, j), np.nan) for i in (n, outputs) for j in (n, len(u))]
    library[f"{name}_jacobian"](state.ctypes, u.ctypes, *(x.ctypes for x in blocks))
    return np.block([blocks[:2], blocks[2:]])


def differences(function, x):
    return np.array([function(x + h) - function(x - h) for h in 1e-6 * np.eye(len(x))]).T / 2e-6


@pytest.mark.parametrize("kind", KINDS)
def test_exports_match_the_library(kind, tmp_path):
    assert_exports_match(saved_model(kind), tmp_path)


def test_matlab_matches_the_library(tmp_path):
    runs = {f"plant_{kind}": experiment(saved_model(kind)) for kind in KINDS}
    for kind in KINDS:
        saved_model(kind).export(tmp_path / f"plant_{kind}.m")
    runs["every"] = EVERY_U, EVERY(EVERY_U)
    runs["guard"] = GUARD_U, GUARD_Y
    written(tmp_path / "every.m", EVERY), written(tmp_path / "guard.m", GUARD)
    for name, y in run_octave(tmp_path, {name: u for name, (u, _) in runs.items()}).items():
        assert_allclose(y, runs[name][1].ravel(), rtol=0, atol=1e-9)


@pytest.mark.parametrize("kind", ["mera", "state", "tethered", "dead_time"])
def test_casadi_and_the_jacobian_in_c_match_the_library(kind, tmp_path):
    casadi = pytest.importorskip("casadi")
    model = saved_model(kind)
    step, start, u = model.to_casadi(), model.stepper().state, experiment(model)[0][0]

    def library(x):
        stepper = model.stepper()
        stepper.state = x[: len(start)]
        y = stepper(x[len(start) :])
        return np.append(stepper.state, y)

    point, x = np.append(start, u), casadi.SX.sym("x", len(start) + len(u))
    results = casadi.vertcat(*step(*casadi.vertsplit(x, [0, len(start), len(point)])))
    values, jacobian = casadi.Function("f", [x], [results, casadi.jacobian(results, x)])(point)
    assert_allclose(values.full()[:, 0], library(point), atol=1e-12)
    assert_allclose(jacobian.full(), differences(library, point), atol=1e-6)
    model.export(path := tmp_path / "plant.c", jacobian=True)
    assert_allclose(
        c_jacobians(path, start, u, len(values.full()) - len(start)), jacobian, atol=1e-12
    )


def _every_operation(x):
    a, b = x[:, :1], x[:, 1:]
    return np.concatenate([op(*(a * b, b)[: op.nin]) for op in SCALAR_OPERATIONS], axis=1)


EVERY, EVERY_U = trace_function(_every_operation, 2), np.array([[0.5, 0.7], [1.5, 0.3]])
GUARD = trace_function(lambda x: (x**4 - x**3).clip(-1, 1), 1)
GUARD_U, GUARD_Y = np.array([[0.5], [1e200], [np.nan]]), np.array([[-0.0625], [-1], [np.nan]])


def test_every_operation_is_spelt_and_differentiated(tmp_path):
    expected, u = _every_operation(EVERY_U), EVERY_U[0]
    for suffix, run in RUNNERS.items():
        path = written(tmp_path / f"every{suffix}", EVERY)
        assert_allclose(run(path, EVERY_U, EVERY.n_outputs), expected)
    path = written(tmp_path / "jacobian.c", EVERY, jacobian=True)
    jacobian = differences(lambda x: _every_operation(x[None])[0], u)
    assert_allclose(c_jacobians(path, np.empty(0), u, EVERY.n_outputs), jacobian, atol=1e-8)
    pytest.importorskip("casadi")
    assert_allclose(to_casadi(Schedule.of(EVERY))([], u)[1].full()[:, 0], expected[0])


@pytest.mark.parametrize("suffix", RUNNERS)
def test_a_clamp_stops_an_overflow_but_not_a_missing_input(suffix, tmp_path):
    assert_allclose(GUARD(GUARD_U[:2]), GUARD_Y[:2])
    assert_allclose(
        RUNNERS[suffix](written(tmp_path / f"guard{suffix}", GUARD), GUARD_U, 1), GUARD_Y
    )


def test_the_arctangent_finds_every_quadrant(tmp_path):
    program, angles = trace_function(lambda x: np.arctan2(x[:, :1], x[:, 1:]), 2), np.arange(-3, 4)
    points = 2 * np.column_stack([np.sin(angles), np.cos(angles)])
    assert_allclose(program(points)[:, 0], angles, atol=1e-14)
    for suffix, run in RUNNERS.items():
        found = run(written(tmp_path / f"angle{suffix}", program), points, 1)
        assert_allclose(found[:, 0], angles, atol=1e-14)


def test_a_missing_input_gives_nan_from_when_it_arrives(tmp_path):
    model = saved_model("dead_time")
    u, y = experiment(model)
    u[2] += 1
    arrived = np.maximum.accumulate(np.ravel(model.forecast(len(u), u=u)) != y[:, 0])
    u[2] = np.nan
    for suffix, run in RUNNERS.items():
        model.export(path := tmp_path / f"plant{suffix}")
        assert np.isnan(run(path, u, 1)[:, 0]).tolist() == arrived.tolist()


def test_large_stages_become_loops(tmp_path, monkeypatch):
    monkeypatch.setattr(c_source, "UNROLLED", 2)
    for kind in ("powers", "mps"):
        assert_exports_match(saved_model(kind), tmp_path, kind)
    assert all(loop in (tmp_path / "powers.c").read_text() for loop in ("i++) v[", ", &v["))


def test_a_model_with_no_state_is_exported(tmp_path):
    u = drive(100, 0, 1)
    assert_exports_match(quick(lags=[], input_lags=0, order=1).fit(3 * u, u), tmp_path)


@pytest.mark.parametrize("kind", ["lags", "rnn"])
def test_float32_is_close(kind, tmp_path):
    u, expected = experiment(model := saved_model(kind))
    model.export(path := tmp_path / "plant.c", dtype=np.float32, jacobian=True)
    assert "double" not in path.read_text()
    assert_allclose(run_c(path, u, 1, ctypes.c_float), expected, atol=2e-5)


@pytest.mark.parametrize(("compiler", "standard"), [("gcc", "c99"), ("g++", "c++11")])
def test_a_header_links_from_two_source_files(compiler, standard, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(c_source, "UNROLLED", 20)
    model = saved_model("powers")
    model.export("plant.h", jacobian=True)
    model.export("plant.c")
    (tmp_path / "first.c").write_text("""
        #include "plant.h"
        #include "plant.h"
        void first(double *state, double *y) { double u[] = {0.1, 0.2}; plant_step(state, u, y); }
    """)
    (tmp_path / "main.c").write_text("""
        #include <stdio.h>
        #include "plant.h"
        void first(double *state, double *y);
        int main(void) {
            double state[plant_states] = {plant_start[0]}, u[] = {0.3, 0.4}, y, before;
            first(state, &before);
            plant_step(state, u, &y);
            printf("%.17g %.17g", before, y);
        }
    """)
    sources = ["first.c", "main.c", "plant.c"]
    subprocess.run([need(compiler), f"-std={standard}", *STRICT, *sources, "-lm"], check=True)
    y = np.array(subprocess.check_output(["./a.out"]).split(), float)
    assert_allclose(y, model.forecast(2, u=[[0.1, 0.2], [0.3, 0.4]]))


@cache
def noisy_model(dynamics):
    """A quadratic plant with two outputs and a dead time, and a record with faults for it."""
    u, rng = drive(500), np.random.default_rng(1)
    x = respond(u, lambda y, u, t: 0.7 * y[t - 1] - 0.05 * y[t - 1] ** 2 + u[t - 2])
    y = np.column_stack([x, 5 - np.roll(x, 1)]) + 0.02 * rng.normal(size=(500, 2))
    settings = {"lags": 1, "input_lags": 2, "order": 2, "network": "terms"}
    model = quick(dynamics=dynamics, **settings if dynamics == "lags" else {"order": 1})
    model.fit(y[:400], u[:400])
    y[410, 0], y[420:425, 1], y[430], u[440] = -999, np.nan, np.nan, np.nan
    y[450:, 0] += 1
    return model, y[400:], u[400:, None]


def as_ensemble(model):
    model, fitted = copy(model), model.saved_.fitted
    inner = fitted.model.dynamics
    members = tuple(with_weights(inner, weights_of(inner) * factor) for factor in (1, 0.98, 1.01))
    scaled = replace(fitted.model, dynamics=Delayed(Ensemble(members), (1,)))
    model.saved_ = replace(model.saved_, fitted=replace(fitted, model=scaled))
    return model


@pytest.mark.parametrize(
    ("dynamics", "ensemble", "dtype", "tolerance"),
    [
        ("lags", False, "float64", 1e-8),
        ("state", True, "float64", 1e-8),
        ("lags", False, "float32", 1e-3),
    ],
)
def test_the_filter_in_c_follows_the_tracker(dynamics, ensemble, dtype, tolerance, tmp_path):
    model, y, u = noisy_model(dynamics)
    model = as_ensemble(model) if ensemble else model
    model.export(path := tmp_path / "plant.c", dtype=dtype, filter=True)
    subprocess.run([need("g++"), "-fsyntax-only", *STRICT, path], check=True)
    (library, _, n), tracker, memory = compiled(path), model.filter(), np.zeros(10_000, dtype)
    library.plant_filter_init(memory.ctypes)
    for measured, given in zip(y, u, strict=True):
        assert_allclose(memory[: n + 2], np.append(tracker.state, tracker.offset), atol=tolerance)
        tracker.update(measured, given)
        library.plant_filter_update(
            memory.ctypes, measured.astype(dtype).ctypes, given.astype(dtype).ctypes
        )
    assert tracker.offset.any()


def test_transformed_channels_reach_every_export_and_the_filter_in_c(tmp_path):
    model = pt.load(Path(__file__).parent / "models" / "2" / "channels.ptm")
    u = np.column_stack([np.arange(12) % 3, drive(12)])
    step = model.stepper()
    y = np.array([step(row) for row in u])
    for suffix, run in RUNNERS.items():
        model.export(path := tmp_path / f"plain{suffix}")
        assert_allclose(run(path, u, 3), y, atol=1e-9)
    model.export(path := tmp_path / "plant.c", filter=True)
    (library, _, n), tracker, memory = compiled(path), model.filter(), np.zeros(1000)
    library.plant_filter_init(memory.ctypes)
    for measured, given in zip(1.01 * y, u, strict=True):
        tracker.update(measured, given)
        library.plant_filter_update(memory.ctypes, measured.ctypes, given.ctypes)
    assert_allclose(memory[:n], tracker.state, atol=1e-8)


def renamed(outputs, inputs):
    model = copy(saved_model("lags"))
    fitted = model.saved_.fitted
    summary = replace(fitted.summary, outputs=outputs, inputs=inputs)
    model.saved_ = replace(model.saved_, fitted=replace(fitted, summary=summary))
    return model


def test_any_name_is_safe(tmp_path):
    fmpy = pytest.importorskip("fmpy")
    from fmpy.validation import validate_fmu

    names = '*/ #error "<&', "a\n'''\\\0%}", "??/ {{u}} é% \\input"
    model = renamed(names[:1], names[1:])
    assert_exports_match(model, tmp_path, "2nd plänt")
    assert runpy.run_path(str(tmp_path / "2nd plänt.py"))["INPUTS"] == names[1:]
    assert model.equations().count("\n") == saved_model("lags").equations().count("\n")
    assert r"\{\{u\}\} é\% \textbackslash{}" in model.equations("latex")
    model.export(path := str(tmp_path / "2nd plänt.fmu"))
    assert validate_fmu(path) == []
    found = [variable.name for variable in fmpy.read_model_description(path).modelVariables]
    assert found == [r"a\n'''\\x00%}", names[2], names[0]]
    u, expected = experiment(model, 3)
    model.export(tmp_path / "plant.m")
    assert_allclose(run_octave(tmp_path, {"plant": u})["plant"], expected[:, 0])


@pytest.mark.parametrize("kind", ["lags", "tethered", "dead_time"])
def test_an_fmu_is_valid_and_matches_the_library(kind, tmp_path):
    fmpy = pytest.importorskip("fmpy")
    from fmpy.validation import validate_fmu

    need("cc")
    u, expected = experiment(model := saved_model(kind))
    model.export(path := str(tmp_path / "plant.fmu"))
    assert validate_fmu(path) == []
    dt, names = model.saved_.span, model.summary_
    signals = np.rec.fromarrays([dt * np.arange(len(u)), *u.T], names=["time", *names.inputs])
    result = fmpy.simulate_fmu(path, stop_time=dt * len(u), output_interval=dt, input=signals)
    assert_allclose(np.transpose([result[y][1:] for y in names.outputs]), expected, atol=1e-9)


def test_an_fmu_takes_any_step_and_rolls_back(tmp_path):
    fmpy = pytest.importorskip("fmpy")
    need("cc")
    (model := saved_model("lags")).export(path := str(tmp_path / "plant.fmu"))
    folder = fmpy.extract(path, tmp_path / "plant")
    fmu = fmpy.instantiate_fmu(folder, fmpy.read_model_description(path))
    fmu.setupExperiment(startTime=7)
    expected = model.forecast(4, u=[[0.1, 0.2], *[[0.3, 0.4]] * 3]).to_numpy()
    fmu.setReal([0, 1], [0.1, 0.2])
    assert_allclose(fmu.getReal([2]), expected[0])  # before any step
    fmu.doStep(7, 0.25)
    saved = fmu.getFMUstate()
    for _ in range(2):
        fmu.setReal([0, 1], [0.3, 0.4])
        assert_allclose(fmu.getReal([2]), expected[0])  # held until the next sample
        fmu.doStep(7.25, 3.75)
        assert_allclose(fmu.getReal([2]), expected[3])
        fmu.setFMUstate(saved)
    fmu.freeFMUstate(saved)
    fmu.freeInstance()


@pytest.mark.parametrize("suffix", [".h", ".m", ".fmu"])
def test_an_export_replaces_only_an_export(suffix, tmp_path):
    need("cc")
    for _ in range(2):
        saved_model("linear").export(path := tmp_path / f"plant{suffix}")
    path.write_bytes(other := path.read_bytes().replace(b"polytangle", b"other tool"))
    with pytest.raises(pt.InputError, match="would be lost"):
        saved_model("linear").export(path)
    assert path.read_bytes() == other


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("plant.f90", {}, r"\.c, \.py, \.onnx, \.h, \.m, \.fmu"),
        ("my plant.m", {}, r"Name it my_plant\.m"),
        ("plant.c", {"dtype": "int8"}, "float64, float32"),
        ("plant.py", {"jacobian": True}, "jacobian is an option of C"),
        ("plant.c", {"filter": True}, "needs a noise model"),
        ("plant.onnx", {}, r'pip install "polytangle\[onnx\]"'),
        ("plant.fmu", {}, "needs a C compiler"),
    ],
)
def test_export_errors_name_the_remedy(name, options, message, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CC", raising=False)
    with pytest.raises(pt.InputError, match=message):
        saved_model("lags").export(tmp_path / name, **options)
    assert not list(tmp_path.iterdir())
