"""Odd data, huge requests, damaged files, threads and read-only installs."""

import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from plants import drive, logistic, quick, respond, tank_model
from safetensors.numpy import save_file
from threadpoolctl import threadpool_info, threadpool_limits

import polytangle as pt
from polytangle import base
from polytangle.io import formats, model_file
from polytangle.models.settings import Settings

pytestmark = pytest.mark.filterwarnings("ignore::polytangle.PolytangleWarning")
MODELS = Path(__file__).parent / "models" / "1"
FUTURE = [[0.1, 0.2]] * 5


def odd_columns(rng, rows, count):
    """Channels of degenerate kinds, which may repeat, at any scale and offset."""
    t = np.arange(rows)
    kinds = np.array(
        [t * 0 + 0.1, t % 2, t == rows // 2, t > 0.9 * rows, rng.normal(size=rows), logistic(rows)]
    )
    scales = rng.choice([1e-150, 1, 1e90], count)
    return (kinds[rng.integers(len(kinds), size=count)].T + rng.choice([0, 1e9], count)) * scales


@pytest.mark.parametrize("seed", range(16))
def test_odd_data_give_a_sound_model(seed, tmp_path):
    rng = np.random.default_rng(seed)
    rows, network = rng.choice([16, 30, 60]), ["terms", "powers", "mps", "tree"][seed % 4]
    y, u = (odd_columns(rng, rows, rng.integers(1, 4)) for _ in "yu")
    y[rng.integers(rows - 2), 0] = np.nan
    model = quick(network=network, order=2, lags=1, input_lags=0).fit(y, u)
    model.save(tmp_path / "model.ptm")
    forecast = pt.load(tmp_path / "model.ptm").forecast(10, u=u[:10])
    assert_array_equal(forecast, model.forecast(10, u=u[:10]))
    constant = np.nanmin(y, axis=0) == np.nanmax(y, axis=0)
    assert_allclose(forecast[:, constant], y[-1:, constant].repeat(10, axis=0), rtol=1e-14)
    bounds = model.interval(1, 0.5, u=u[:1])
    later = model.update(y[::-1][:1], u[:1]).forecast(10, u=u[:10])
    assert np.isfinite([*forecast, *later, *np.vstack(bounds), *model.summary_.free_run]).all()
    assert np.isfinite(model.score(y, u))


@pytest.mark.parametrize(("dynamics", "order"), [("lags", 2), ("state", 1), ("flow", 1)])
def test_extreme_scales_change_no_digit(dynamics, order):
    def forecast(y_scale, u_scale):
        lags = {"lags": 1, "input_lags": 2, "network": "terms"} if dynamics == "lags" else {}
        model = quick(dynamics=dynamics, order=order, **lags).fit(y_scale * y, u_scale * u)
        return model.forecast(10, u=u_scale * u[:10]) / y_scale

    u = drive(100)
    y = respond(u) + 0.1 * drive(100, 1)
    assert_allclose(forecast(2.0**-500, 2.0**320), forecast(1, 1), rtol=1e-9)


@pytest.mark.parametrize(
    "dtype", [bool, "uint8", "float16", object, str, "Int64", "boolean", "category"]
)
def test_any_type_of_number_acts_as_its_float_copy(dtype):
    y = pd.DataFrame(drive(40, 0, 2) > 0).astype(int)
    typed = y.astype({0: dtype})
    if dtype not in (bool, "uint8"):
        y, typed = (x.mask(np.arange(80).reshape(40, 2) == 20) for x in (y, typed))
    assert_array_equal(*(quick(order=1, lags=1).fit(x).forecast(3) for x in (typed, y)))


def test_the_time_step_may_be_tiny():
    y = pd.Series(logistic(30), 1e-300 * np.arange(30))
    assert_allclose(quick(order=1, lags=1).fit(y).forecast(2).index, [30e-300, 31e-300])


def zeros(*shape):
    return np.broadcast_to(0.0, shape)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: quick().fit([1, 10**400]), "'1000.*' in row 2"),
        (lambda: quick().fit(np.array([1, 2j], object)), "'2j' in row 2"),
        (lambda: quick().fit(pd.Series([1, 2], [0, np.inf])), "inf in row 2 is not finite"),
        (lambda: quick().fit(zeros(10**9, 2)), "2,000,000,000 numbers.*Dask"),
        (lambda: quick().fit(zeros(1100, 1100)), "1,100 outputs.*limits are 1,024"),
        (lambda: quick(lags=5000, network="mps").fit(zeros(6000)), "5,000 variables"),
        (lambda: pt.PolynomialRegressor().fit(zeros(9, 5000), zeros(9)), "5,000 variables"),
        (lambda: quick(lags=30, order=4, network="terms").fit(zeros(99)), "order 4 in 30.*memory"),
        (lambda: quick(lags=120, network="terms").fit(zeros(3 * 10**6)), r"3\.0 hours"),
        (lambda: quick(network="mps", order=500).fit(zeros(99)), "order=500.*limit of 64"),
        (lambda: quick(dynamics="flow", order=200).fit(zeros(99)), "order=200.*limit of 16"),
        (lambda: Settings(horizon=10**6).require_affordable(10**7, 2, 0), "horizon=.*memory"),
    ],
)
def test_a_request_is_refused_with_its_cause(call, message):
    with pytest.raises(pt.InputError, match=message):
        call()


@pytest.mark.parametrize(
    ("settings", "rows", "outputs"),
    [({}, 20_000, 400), ({}, 10**7, 2), ({"network": "mps", "order": 8, "lags": 30}, 10**5, 1)],
)
def test_real_use_is_within_the_limits(settings, rows, outputs):
    Settings(**settings).checked().require_affordable(rows, outputs, 0)


def test_a_run_of_hours_is_refused(monkeypatch):
    model, u = tank_model(), zeros(10**5, 2)
    monkeypatch.setattr(base, "MAX_HOURS", 1e-6)
    for call in (lambda: model.forecast(len(u), u=u), lambda: pt.lyapunov_exponents(model, u)):
        with pytest.raises(pt.InputError, match=r"hours.*fewer steps"):
            call()


def test_a_small_file_that_unpacks_past_the_limit_is_refused(tmp_path, monkeypatch):
    np.savez_compressed(tmp_path / "y.npz", y=zeros(2**18))
    pd.DataFrame({"y": zeros(2**18)}).to_parquet(tmp_path / "y.parquet")
    monkeypatch.setattr(formats, "MAX_BINARY", 2**20)
    monkeypatch.setattr(base, "MAX_NUMBERS", 2**17)
    for name, message in (("y.npz", "holds 2 MiB"), ("y.parquet", "needs 262,144 numbers")):
        with pytest.raises(pt.InputError, match=message):
            pt.read(tmp_path / name)


def test_a_flipped_bit_or_a_cut_never_changes_a_forecast(tmp_path):
    rng, whole = np.random.default_rng(0), (MODELS / "lags.ptm").read_bytes()
    path, expected = tmp_path / "model.ptm", pt.load(MODELS / "lags.ptm").forecast(5, u=FUTURE)
    for k, at in enumerate(rng.integers(len(whole), size=300)):
        rest = bytes([whole[at] ^ 1 << k % 8]) + whole[at + 1 :]
        path.write_bytes(whole[:at] + rest * (k % 5 > 0))
        try:
            assert_array_equal(pt.load(path).forecast(5, u=FUTURE), expected)
        except pt.InputError as error:
            assert str(path) in str(error)


def places(tree):
    for key in tree if isinstance(tree, dict) else range(len(tree)):
        yield tree, key
        if isinstance(tree[key], dict | list):
            yield from places(tree[key])


@pytest.mark.parametrize("name", ["lags", "state", "rnn", "flow"])
def test_a_faulty_field_under_a_right_checksum_is_refused_or_harmless(name, tmp_path):
    rng, path, refused = np.random.default_rng(0), tmp_path / "model.ptm", 0
    for _ in range(60):
        metadata, arrays = model_file._open(MODELS / f"{name}.ptm")
        found = list(places(tree := json.loads(metadata["model"])))
        (part, key), k = found[rng.integers(len(found))], rng.integers(6)
        if key == "array":
            x = np.atleast_1d(arrays[part[key]])
            arrays[part[key]] = np.array([x[:-1], x[None], 0 * x][k % 3])
        elif k:
            part[key] = [None, -1, "x", [], np.nan][k - 1]
        else:
            del part[key]
        text = json.dumps(tree)
        metadata |= {"model": text, "sha256": model_file._digest(text, arrays)}
        save_file(arrays, path, metadata)
        try:
            model = pt.load(path)
            assert np.isfinite(model.interval(2, 0.5, u=FUTURE[:2])).all()
            assert "Held-out" in str(model.summary_)
        except pt.InputError:
            refused += 1
    assert refused > 30


def test_threads_give_the_serial_results_and_restore_the_blas_limits():
    def job(k):
        network, shared = ["terms", "mps", "powers"][k % 3], models[k % 2]
        model = quick(network=network, lags=2, order=2).fit(logistic(60, 0.1 + k / 10))
        return [*model.forecast(20), *shared.forecast(5, u=FUTURE)]

    with threadpool_limits(2, "blas"):
        results, before = [], threadpool_info()
        for threads in (1, 6):
            models = [pt.load(MODELS / name) for name in ("state.ptm", "flow.ptm")]
            with ThreadPoolExecutor(threads) as pool:
                results.append(list(pool.map(job, range(6))))
        assert all(library in threadpool_info() for library in before)
    assert_array_equal(*results)


def test_an_install_works_with_nowhere_to_write(tmp_path):
    ignore = shutil.ignore_patterns("__pycache__")
    package = shutil.copytree(Path(pt.__file__).parent, tmp_path / "polytangle", ignore=ignore)
    for folder in package.glob("*/"):
        (blocked := folder / "__pycache__").touch()  # a file stops even root
    homes = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(blocked))
    script = f"""
import polytangle as pt
assert pt.__file__.startswith({str(package)!r})
import polytangle.selection.fitting  # and with it, every compiled loop
print(pt.load({str(MODELS / "lags.ptm")!r}).forecast(1, u=[[0.1, 0.2]]).item())
"""
    command = [sys.executable, "-B", "-c", script]
    printed = subprocess.check_output(command, cwd=tmp_path, env=os.environ | homes)
    assert float(printed) == pytest.approx(
        pt.load(MODELS / "lags.ptm").forecast(1, u=[[0.1, 0.2]]).item()
    )
    assert not list(tmp_path.rglob("*.nbi"))
