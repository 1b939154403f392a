"""Whole jobs through the command line."""

import io
import os
import re
import runpy
import shlex
import signal
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from plants import drive, tank, tank_model

import polytangle as pt
from polytangle.cli import main
from polytangle.reporting.page import Report

EXACT = "--dynamics lags --lags 1 --input-lags 1 --order 2 --network terms --effort quick --jobs 1"
LINEAR = "--dynamics lags --lags 2 --order 1 --jobs 1"
DATA = tank(142).set_axis(pd.date_range("2024-01-01", periods=140, freq="h", name="Date"))
MAIN = [sys.executable, "-c", "from polytangle.cli import main; main()"]


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    def command(words, status=0):
        monkeypatch.setattr(sys, "argv", ["polytangle", *shlex.split(words)])
        with pytest.raises(SystemExit) as ended, warnings.catch_warnings():
            main()
        said = capsys.readouterr()
        assert ended.value.code == status, said.err
        return said

    monkeypatch.chdir(tmp_path)
    DATA[:120].to_csv("train.csv", sep=";", decimal=",")
    DATA[120:].to_csv("test.csv")
    tank_model().save("tank.ptm")
    return command


def table(said):
    return pd.read_csv(io.StringIO(said.out), index_col=0)


def test_smoothing_fills_a_hole_and_drops_a_sentinel(run):
    dirty = DATA.copy()
    dirty.loc[DATA.index[[40, 80]], "level"] = [np.nan, -999]
    dirty.to_csv("dirty.csv")
    run(f"fit train.csv --input a b --model plant.ptm {EXACT}")
    smoothed = table(run("smooth plant.ptm dirty.csv"))
    assert list(smoothed.index) == list(DATA.index.astype(str))
    assert_allclose(smoothed["level"], DATA["level"], atol=1e-4)


def test_validation_tells_a_right_model_from_a_linear_one(run):
    assert run("validate tank.ptm train.csv --strict --steps 5").out.startswith("Passed")
    tank(400).to_csv("long.csv", index=False)
    run(f"fit long.csv --input a b --model linear.ptm {LINEAR} --effort quick")
    assert "lacks a nonlinearity" in run("validate linear.ptm long.csv --strict", status=1).out


def test_a_table_with_no_time(run):
    rows = pd.DataFrame(drive(60, 0, 2), columns=["time", "month"]).assign(name="run", w=1)
    rows.assign(cost=2 * rows["time"] - rows["month"]).to_csv("runs.csv")
    rows[::-1].to_csv("new.csv", index=False)
    said = run("regress runs.csv --output Cost --weight w --model f.ptm --effort quick --jobs 1")
    assert "outputs: cost; inputs: time, month" in said.err
    predicted = table(run("predict f.ptm new.csv --std")).reset_index()
    assert_allclose(predicted["cost"], (2 * rows["time"] - rows["month"])[::-1], atol=1e-8)
    assert predicted["cost_std"].max() < 1e-8
    assert re.search(r"time +0\.[78]", run("sobol f.ptm").out)
    assert run("show f.ptm --digits 3").out.startswith("cost = -1.0*month + 2.0*time")
    run("export f.ptm f.c")
    assert "Use predict" in run("forecast f.ptm --steps 3", 2).err
    assert "Use forecast" in run("predict tank.ptm new.csv", 2).err
    rows.assign(month=np.nan).to_csv("new.csv")
    assert "no month in row 1" in run("predict f.ptm new.csv", 2).err


def test_a_whole_job(run):
    said = run(f"fit train.csv --input A b --model plant.ptm {EXACT}")
    assert "outputs: level; inputs: a, b; time: Date" in said.err
    assert said.out == run("show plant.ptm").out
    assert (
        "- 0.1*level[t-1]**2 + 0.6*level[t-1]" in run("show plant.ptm --equations --digits 4").out
    )
    forecast = table(run("forecast plant.ptm --future test.csv"))
    assert list(forecast.index) == list(DATA.index[120:].astype(str))
    assert_allclose(forecast["level"], DATA["level"][120:], atol=1e-8)
    said = run("simulate plant.ptm test.csv --warmup 5 --to run.csv")
    assert float(said.out.split()[-1]) < 1e-8
    assert_allclose(pt.read("run.csv")["level"], DATA["level"][120:], atol=1e-8)
    run("export plant.ptm plant.py --history test.csv --rows :4")
    y = runpy.run_path("plant.py")["run"](DATA[["a", "b"]][124:])
    assert_allclose(y[:, 0], DATA["level"][124:], atol=1e-8)
    run("update plant.ptm test.csv --rows :3 --to plant.ptm")
    assert_allclose(
        table(run("forecast plant.ptm --future test.csv --rows 3:")), forecast[3:], atol=1e-8
    )
    said = run(f"backtest train.csv --input a b --horizon 6 --folds 2 --to all.csv {EXACT}")
    assert "6 runs of up to 6 steps, from 2 fits" in said.out
    assert_allclose(pd.read_csv("all.csv")["truth"], DATA["level"][84:120])


def test_a_fit_is_compressed_and_reported(run):
    words = f"fit train.csv --input a b {EXACT.replace('order 2', 'order 3')} --model"
    run(f"{words} whole.ptm")
    said = run(f"{words} small.ptm --compress 0.1 --report page.html")
    whole, small = (pt.load(name).summary_.n_weights for name in ("whole.ptm", "small.ptm"))
    assert small < whole
    assert f"compressed from {whole} weights" in said.out
    assert "before the model was compressed" in Path("page.html").read_text("utf-8")
    forecast = table(run("forecast small.ptm --future test.csv"))
    assert_allclose(forecast["level"], DATA["level"][120:], atol=1e-6)


def test_the_command_that_a_diagnosis_prints_runs(run):
    DATA[:130].rename(columns={"a": "inlet valve"}).to_csv("rig's log.csv", sep=";", decimal=",")
    words = "--input 'inlet valve' b --rows :120 --lags 2 --input-lags 1 --order 2"
    printed = run(f'diagnose "rig\'s log.csv" {words}').out.splitlines()[-1]
    assert printed.startswith("polytangle fit ")
    run(printed.removeprefix("polytangle "))
    forecast = pt.load("model.ptm").forecast(20, u=DATA[["a", "b"]][120:].to_numpy())
    assert_allclose(forecast["level"], DATA["level"][120:], atol=1e-6)


def test_channels_under_other_names_and_in_separate_files(run):
    np.savez("u.npz", valve=DATA["a"], pump=DATA["b"])
    np.savez("y.npz", height=DATA["level"])
    said = run("simulate tank.ptm u.npz y.npz --output height --input valve pump")
    assert_allclose(table(said).index, DATA["level"], atol=1e-8)


@pytest.mark.parametrize("each", ["", "--each"])
def test_a_long_table(run, each):
    parts = {
        key: pd.DataFrame({"t": range(n), "y": np.sin(np.arange(n))})
        for key, n in [("=a/b", 30), ("07", 40)]
    }
    pd.concat(parts, names=["rig"]).droplevel(1).sort_values("t").to_csv("long.csv")
    run(f"fit long.csv --id rig --model rigs {each} {LINEAR}")
    forecast = table(
        run(f"forecast rigs --steps 1 --id rig {'' if each else '--history long.csv'}")
    )
    assert forecast["rig"].to_dict() == {30: "'=a/b", 40: "07"}
    assert_allclose(forecast["y"], np.sin(forecast.index), atol=1e-8)


def test_a_folder_holds_the_records_that_can_be_named_and_fitted(run):
    waves = pd.DataFrame({"rig": ["a"] * 30 + ["short"] * 2, "y": np.sin(np.arange(32))})
    waves.to_csv("long.csv", index=False)
    run(f"fit long.csv --id rig --each --model rigs {LINEAR}")
    assert os.listdir("rigs") == ["a.ptm"]
    waves.replace("short", "x" * 300).to_csv("long.csv", index=False)
    assert "Cannot name a file" in run("fit long.csv --id rig --each --model more", 2).err
    assert not Path("more").exists()


def test_files_are_separate_records(run):
    for name, phase in (("one.txt", 0), ("two.txt", 2)):
        np.savetxt(name, np.sin(phase + np.arange(30)))
    assert "fitted to 56 rows" in run(f"fit one.txt two.txt --model m.ptm {LINEAR}").out
    assert_allclose(table(run("forecast m.ptm --steps 2")).index, np.sin([32, 33]), atol=1e-8)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("fit absent.csv --model m", "Cannot read absent.csv: No such file"),
        ("fit tank.ptm --model m", "not text"),
        ("fit train.csv --model m --input c", "no column 'c'. Choose from: Date, level, a, b"),
        ("fit train.csv --model m --input a --output a", "a is named twice"),
        ("fit train.csv --model m --input level a b", "no column left"),
        ("fit train.csv --model m --output Date", "line 2, column 'Date'.*not a number"),
        ("fit train.csv --model m --rows :4", "Too few rows"),
        ("fit train.csv --model m --rows 500:", "no rows to use"),
        ("fit train.csv --model m --lags x", "Cannot read the lags 'x'"),
        ("fit train.csv --model m --network peps", "Choose from"),
        ("fit train.csv --model m --each", "--id"),
        ("fit train.csv --model train.csv", "would replace an input"),
        ("fit train.csv --model absent/m", "folder that exists"),
        ("fit train.csv --model m --report ./m", "Writing m would replace"),
        ("fit train.csv --model m --compress -1", "tolerance=-1"),
        ("backtest train.csv --test 30", "not a share"),
        ("forecast tank.ptm --steps 3", "--future"),
        ("forecast tank.ptm --future test.csv --steps 21", "20 rows, but needs 21"),
        ("forecast train.csv --steps 3", "not a polytangle model"),
        ("simulate tank.ptm test.csv --warmup 0", "needs at least 1"),
        ("simulate tank.ptm test.csv --input a", "a column for each"),
        ("export tank.ptm tank.f90", r"\.c, \.py"),
    ],
)
def test_bad_input_ends_in_one_message(run, words, message):
    before = sorted(Path().iterdir())
    said = run(words, status=2)
    assert re.match(f"Error: .*{message}", said.err.splitlines()[-1])
    assert (said.out, sorted(Path().iterdir())) == ("", before)


def shell(words, feed="", **environment):
    line, environment = f"{feed} {shlex.join(MAIN)} {words}", os.environ | environment
    return subprocess.run(line, shell=True, capture_output=True, env=environment)


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


FORECAST = "forecast tank.ptm --future test.csv"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (f"{FORECAST} --to other.ptm", "other than a table"),
        (f"{FORECAST} --to model.csv", "other than a table"),
        (f"{FORECAST} --to notes.txt", "other than a table"),
        (f"{FORECAST} --to train.csv", "other than a table"),
        (f"{FORECAST} --to test.csv", "an input file"),
        (f"{FORECAST} --to link.csv", "an input file"),
        (f"{FORECAST} --to more.csv", "measurements of a"),
        (f"{FORECAST} --to locked.csv", "it is read-only"),
        (f"{FORECAST} --to loop", "Cannot write loop"),
        ("update tank.ptm test.csv --to more.csv", "other than a model"),
        ("fit --model more.csv train.csv", "other than a model"),
        ("fit train.csv --model m --report other.ptm", "other than a report"),
        ("fit train.csv --model locked/m", "folder is read-only"),
        ("fit train.csv more.csv --each --model locked/m", "folder is read-only"),
        (f"fit train.csv --model {'m' * 300}", "too long"),
        ("fit train.csv --model /dev/fd/999", "Bad file descriptor"),
        ("backtest train.csv --to other.ptm", "other than a table"),
        ("export tank.ptm main.c", "other than an exported model"),
        ("demo --picture more.csv", "other than a PNG"),
    ],
    ids=lambda text: text[-30:],
)
def test_no_file_is_lost_and_no_work_is_wasted(run, words, message):
    for name in ("other.ptm", "model.csv"):
        tank_model().save(name)
    DATA.to_csv("more.csv")
    for name, text in {"notes.txt": "Call Ann\nBuy oil\n", "main.c": "int x;\n"}.items():
        Path(name).write_text(text)
    Path("locked.csv").touch(0o444)
    Path("locked").mkdir(0o555)
    Path("link.csv").symlink_to("test.csv")
    Path("loop").symlink_to("loop")
    before = contents()
    assert re.fullmatch(f"Error: .*{message}.*\n", run(words, status=2).err)
    assert contents() == before


def test_a_file_replaces_its_own_kind(run):
    Path("empty.csv").touch()
    for words in (f"{FORECAST} --to empty.csv", "simulate tank.ptm test.csv --to empty.csv"):
        run(words)
    run(f"{FORECAST} --steps 1 --to empty.csv")
    assert len(pd.read_csv("empty.csv")) == 1
    for name in ("m.c", "m.py", "m.onnx") * 2:
        run(f"export tank.ptm {name}")


def test_python_loses_no_file_either(run):
    model, page = tank_model(), Report("", "<!doctype html><footer>Made with polytangle", {})
    for save, name in {model.save: "m.ptm", model.export: "m.py", page.save: "m.html"}.items():
        DATA.to_csv(name)
        with pytest.raises(pt.InputError, match="would be lost"):
            save(name)
        assert Path(name).read_text() == DATA.to_csv()
        Path(name).unlink()
        save(name)
        save(name)
        Path(name).chmod(0o444)
        with pytest.raises(pt.InputError, match="read-only"):
            save(name)


def test_redirected_streams(run):
    Path("log.txt").write_text("earlier\n")
    assert (
        shell("simulate tank.ptm - --to /dev/stdout >> log.txt", "cat test.csv |").returncode == 0
    )
    assert Path("log.txt").read_text() == "earlier\n" + run("simulate tank.ptm test.csv").out
    before = contents()
    assert b"an input file" in shell("backtest - --to test.csv < test.csv").stderr
    assert b"an input file" in shell("backtest - --to test.csv", "cat test.csv |").stderr
    assert contents() == before


def test_a_named_pipe_stays_one(run):
    os.mkfifo("pipe")
    with open(os.open("pipe", os.O_RDONLY | os.O_NONBLOCK)) as pipe:
        run(f"{FORECAST} --to pipe")
        assert pipe.read() == run(FORECAST).out
    run(f"{FORECAST} --to {os.devnull}")


def test_any_terminal_and_no_compiler(run):
    ringing = np.sin(np.arange(32)) * 0.9 ** np.arange(32)
    pd.DataFrame({"Δp": ringing[:30]}).to_csv("p.csv", index=False)
    odd = {"PYTHONIOENCODING": "cp1252", "NUMBA_DISABLE_JIT": "1"}
    assert b"\\u0394p" in shell(f"fit p.csv --model p.ptm {LINEAR} --effort quick", **odd).stdout
    written = pd.read_csv(io.BytesIO(shell("forecast p.ptm --steps 2", **odd).stdout))
    assert_allclose(written["Δp"], ringing[30:], atol=1e-8)


def test_help_imports_nothing_heavy():
    imported = subprocess.run(
        [MAIN[0], "-X", "importtime", *MAIN[1:], "fit", "--help"], capture_output=True, text=True
    )
    assert "--date-format" in imported.stdout
    assert not re.search(r"\| +(pandas|numba|scipy)$", imported.stderr, re.MULTILINE)


def test_ctrl_c_leaves_no_file(tmp_path):
    np.save(tmp_path / "noise.npy", drive(20_000))
    # A background job inherits an ignored SIGINT, which a terminal's foreground job never does.
    listen = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler); "
    words = [*MAIN[:2], listen + MAIN[2], "fit", "noise.npy", "--model", "m.ptm", "--jobs", "1"]
    with subprocess.Popen(words, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as process:
        assert process.stderr.readline().startswith("Read 20,000 rows")
        process.send_signal(signal.SIGINT)
        assert "Traceback" not in process.stderr.read()
    assert process.returncode == 130
    assert [path.name for path in tmp_path.iterdir()] == ["noise.npy"]


def test_a_forecast_with_bounds(run):
    pd.DataFrame({"y": drive(80)}).to_csv("noise.csv", index=False)
    run(f"fit noise.csv --model noise.ptm {LINEAR}")
    written = pd.read_csv(io.StringIO(run("forecast noise.ptm --steps 5 --level 0.9").out))
    assert list(written) == ["y", "y_lower", "y_upper"]
    assert_allclose(written.iloc[:, 1:], np.hstack(pt.load("noise.ptm").interval(5)))
    assert "level=90" in run("forecast noise.ptm --steps 5 --level 90", 2).err


def test_a_flow_takes_an_uneven_time_column(run):
    t = np.cumsum(np.random.default_rng(0).uniform(0.05, 0.2, 100))
    pd.DataFrame({"time": t, "a": np.sin(t), "b": np.cos(t)}).to_csv("ring.csv", index=False)
    assert "dynamics='flow'" in run("fit ring.csv --model ring.ptm", 2).err
    run("fit ring.csv --model ring.ptm --dynamics flow --order 1 --effort quick --jobs 1")
    forecast = table(run("forecast ring.ptm --steps 5"))
    assert_allclose(forecast.index, t[-1] + np.median(np.diff(t)) * np.arange(1, 6))
    assert_allclose(forecast["a"], np.sin(forecast.index), atol=1e-8)


def test_discover_prints_the_law_in_the_names_of_the_file(run):
    t = np.linspace(0, 6, 40)
    pd.DataFrame({"time": t, "yeast": 5 / (1 + 49 * np.exp(-2 * t))}).to_csv("a.csv", index=False)
    printed = run("discover a.csv --model law.ptm").out
    assert "dyeast/dt = -0.4*yeast**2 + 2.0*yeast" in printed and "std_error" in printed
    assert_allclose(pt.load("law.ptm").forecast(99).iloc[-1], 5)
    assert r"\text{yeast}^{2}" in run("discover a.csv --latex --term yeast --term yeast^2").out
    assert "not allowed in a formula" in run("discover a.csv --feature 'sin(flour)'", 2).err
