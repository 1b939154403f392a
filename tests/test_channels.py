"""Angles, growth, counts and categories, against series whose truth is known."""

import runpy
from functools import cache

import numpy as np
import pandas as pd
import pytest
import sympy
from numpy.testing import assert_allclose
from plants import logistic, quick
from scipy.signal import lfilter
from typer.testing import CliRunner

import polytangle as pt
from polytangle.cli.commands import app
from polytangle.data.transforms import Angle, Log, Positive, Real
from polytangle.selection.recognition import recognised_angle, recognised_level

pytestmark = pytest.mark.filterwarnings("ignore::polytangle.PolytangleWarning")

T = np.arange(300)
NOISE = np.random.default_rng(0).normal(size=300)
SWING = np.sin(np.pi * T / 12)
GROWTH = np.exp(0.01 * T + 0.2 * SWING)
COUNTS = np.random.default_rng(0).poisson(0.05 + 6 * np.maximum(SWING, 0) ** 2)
KIND = np.random.default_rng(0).integers(0, 3, 300)
PROMOTION = pd.DataFrame({"promotion": np.array(["none", "radio", "mail"])[KIND]})
SALES = pd.Series(lfilter([1], [1, -0.5], np.array([0, 5, -2.0])[KIND]), name="sales")


def around(angles):
    return (np.asarray(angles) + 180) % 360 - 180


@cache
def fitted(name):
    """A model of the first 250 rows, and the inputs of the rest."""
    if name == "category":
        model = quick(order=1, lags=1, input_lags=0).fit(SALES[:250], PROMOTION[:250])
        return model, PROMOTION[250:]
    y = {"angle": (37.0 * T + NOISE) % 360, "log": GROWTH * np.exp(0.02 * NOISE), "counts": COUNTS}
    return quick(order=1, lags=6 if name == "angle" else [1, 24, 25]).fit(y[name][:250]), None


@pytest.mark.parametrize("spoilt", [False, True])
@pytest.mark.parametrize(
    ("x", "expected"),
    [
        ((350 + 25 * SWING + 3 * NOISE) % 360, Angle(360, 0)),
        (np.angle(np.exp(0.7j * T + 0.02j * NOISE)), Angle(2 * np.pi, -np.pi)),
        (GROWTH * (1 + 0.03 * NOISE), Log()),
        (COUNTS, Positive()),
        (30 - 0.09 * T + 0.1 * NOISE, Real()),
        (180 + 179 * np.sin(2.6 * T) + 0.3 * NOISE, Real()),
        (np.repeat(np.random.default_rng(0).uniform(0, 360, 60), 5), Real()),
        (GROWTH + 0.1 * NOISE, Real()),
        (1.01**T, Real()),
        (logistic(300), Real()),
    ],
)
def test_recognition(x, expected, spoilt):
    x = x.astype(float)
    if spoilt:
        x[[40, 170]], x[7::31] = x.max() + 5 * x.std(), np.nan
    assert (recognised_angle(x, T) or recognised_level(x, T, np.empty((300, 0)))) == expected


@pytest.mark.parametrize(("value", "expected"), [(-999, Positive()), (-4, Real())])
def test_only_a_sentinel_may_lie_below_a_floor(value, expected):
    assert recognised_level(np.where(T == 99, value, COUNTS), T, np.empty((300, 0))) == expected


def test_an_angle_goes_round_and_is_judged_on_the_circle():
    model, truth = fitted("angle")[0], 37.0 * T % 360
    ahead, (low, high) = model.forecast(50), model.interval(50)
    assert np.abs(around(ahead - truth[250:])).max() < 3
    assert 0 <= ahead.min() <= ahead.max() <= 360
    assert 2 < (high - low).min() <= (high - low).max() < 15
    assert "y is an angle from 0 to 360" in str(model.summary_)
    assert 0.8 < model.summary_.one_step[0, 0] < 1.6
    assert model.score(truth) > -0.03
    assert np.abs(around(model.smooth((truth + NOISE) % 360) - truth)).mean() < 0.6
    assert np.abs(around(model.sample(3, 20) - truth[250:253])).max() < 8
    errors = pt.backtest(model, (truth + NOISE) % 360, horizon=1, folds=1).rmse()
    assert_allclose(errors[["model", "last value"]], [[1.1, 37]], rtol=0.3)


def test_growth_has_proportional_errors_and_bounds():
    model = fitted("log")[0]
    ahead, (low, high) = model.forecast(24), model.interval(24)
    assert_allclose(ahead, GROWTH[250:274], rtol=0.1)
    assert_allclose(low * high, ahead**2)
    with pytest.raises(pt.InputError, match="logarithm"):
        model.forecast(1, -GROWTH)


def test_a_declared_logarithm_is_exact_and_linearised_in_the_channels_units():
    u = np.random.default_rng(1).uniform(-1, 1, 200)
    y = np.exp(lfilter([1], [1, -0.5], u))
    model = quick(order=1, lags=1, input_lags=0, channels={"y": "log"}).fit(y[:150], u[:150])
    point = model.linearize(u=0.5)
    assert_allclose([point.y[0], point.D[0, 0], point.A[0, 0]], [np.e, np.e, 0.5], rtol=1e-6)
    assert_allclose(model.update(y[150:190], u[150:190]).stepper()(u[190]), y[190], rtol=1e-6)
    assert pt.compress(model, 0.1, y, u).score(y, u) > -1e-5
    assert "<html" in pt.report(model, y, u)._repr_html_().replace("&lt;", "<")


def test_counts_are_never_negative_unless_declared_real():
    model = fitted("counts")[0]
    assert min(model.interval(48)[0].min(), model.sample(24, 10).min()) == 0
    real = quick(order=1, lags=[1, 24, 25], channels={"y": "real"}).fit(COUNTS[:250])
    assert real.interval(48)[0].min() < 0
    assert_allclose(model.forecast(48), np.maximum(real.forecast(48), 0))


def test_categories_are_encoded_and_an_unseen_one_is_refused():
    model, u = fitted("category")
    assert_allclose(model.forecast(50, u=u), SALES[250:], atol=1e-6)
    assert_allclose(model.simulate(u.to_numpy(), SALES[250:251].to_numpy()), SALES[250:], atol=1e-6)
    assert_allclose(model.stepper()(u.iloc[0]), SALES[250], atol=1e-6)
    assert_allclose(model.static_curve()["sales"], [-4, 0, 10], atol=1e-6)
    for use in (lambda: model.forecast(1, u=u[:1] + "!"), lambda: model.stepper()("tv")):
        with pytest.raises(pt.InputError, match=r"category.*'mail', 'none', 'radio'"):
            use()


def test_numbers_may_be_declared_categories():
    model = quick(order=1, lags=1, input_lags=0, channels={"u": "category"})
    model.fit(SALES[:250].to_numpy(), 10 * KIND[:250])
    assert_allclose(model.forecast(50, u=10 * KIND[250:]), SALES[250:], atol=1e-6)
    with pytest.raises(pt.InputError, match="category '15'"):
        model.forecast(1, u=[15])


@pytest.mark.parametrize(
    ("channels", "message"),
    [
        ({"x": "log"}, "names 'x'"),
        ({"y": "wide"}, "wide"),
        ({"y": "category"}, "cannot be"),
        ({"y": "log"}, "no logarithm"),
        ("angle", "no mapping"),
    ],
)
def test_wrong_declarations(channels, message):
    with pytest.raises(pt.InputError, match=message):
        quick(channels=channels).fit(NOISE)


@pytest.mark.parametrize("name", ["angle", "log", "counts", "category"])
def test_files_and_exports_keep_the_transform(name, tmp_path):
    model, u = fitted(name)
    expected = model.forecast(50, u=u)
    model.save(tmp_path / "model.ptm")
    assert_allclose(pt.load(tmp_path / "model.ptm").forecast(50, u=u), expected)
    model.export(tmp_path / "model.py")
    exported = runpy.run_path(str(tmp_path / "model.py"))
    codes = 50 if u is None else np.array([[1], [2], [0]])[KIND[250:]]
    assert_allclose(exported["run"](codes)[:, 0], expected, atol=1e-9)
    assert exported["CHANNELS"] == model.summary_.channels != ()


def test_equations_show_the_transforms():
    def last(model, known):
        values = {sympy.Symbol(name): value for name, value in known.items()}
        for equation in model.equations("sympy"):
            values[equation.lhs] = value = float(equation.rhs.xreplace(values))
        return value

    model, past = fitted("log")[0], {f"log_y[t-{k}]": np.log(GROWTH[-k]) for k in (1, 24, 25)}
    assert_allclose(last(model, past), model.forecast(1, GROWTH[-25:]))
    assert_allclose(last(fitted("category")[0], {"sales[t-1]": 2, "promotion[t]": 2}), 6)
    assert "atan2" in fitted("angle")[0].equations()
    assert "reported_y[t] = Max(0" in fitted("counts")[0].equations()


def test_the_command_line_takes_categories_and_declarations(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    PROMOTION.assign(sales=np.exp(SALES / 10))[:250].to_csv("past.csv", index=False)
    PROMOTION[250:].to_csv("coming.csv", index=False)
    for line in (
        "fit past.csv --model m.ptm --input promotion --channel sales=log --order 1 --lags 1 "
        "--input-lags 0 --jobs 1 --effort quick",
        "forecast m.ptm --future coming.csv --to out.csv",
    ):
        CliRunner().invoke(app, line, catch_exceptions=False)
    assert_allclose(pd.read_csv("out.csv")["sales"], np.exp(SALES[250:] / 10), rtol=1e-5)
