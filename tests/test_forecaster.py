"""What a caller of `Forecaster` can rely on, whatever shape the data come in."""

import gc
import pickle
import tracemalloc
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from plants import drive, logistic, quick, respond, tank, tank_model
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit
from sklearn.utils.estimator_checks import check_estimator

import polytangle as pt
from polytangle.models.neural import NeuralSettings
from polytangle.models.settings import Settings
from polytangle.program import interpreter

NAMES = """
    Forecaster InputError Polynomial PolynomialRegressor PolytangleWarning backtest classify
    density_matrix entanglement fit_each load read to_network to_polynomial truncate
    attractor_distance lyapunov_exponents valid_prediction_time
    NeuralForecaster sobol diagnose report compress validate
""".split()  # noqa: SIM905
U = drive(120)
Y = respond(U)
DAYS = pd.date_range("2024-01-01", periods=120)


def linear(**settings):
    return quick(**{"order": 1, "lags": 1, "input_lags": 2} | settings)


def test_exported_names():
    assert sorted(pt.__all__) == sorted(NAMES)
    assert all(callable(getattr(pt, name)) for name in NAMES)


def test_inputs_are_matched_by_name():
    model, u = tank_model(), tank(12, seed=1)[["a", "b"]]
    expected = model.forecast(10, u=u)
    assert_array_equal(model.forecast(10, u=u[["b", "a"]].assign(note="text")), expected)
    with pytest.raises(pt.InputError, match=r"lacks the columns \['b'\]"):
        model.forecast(10, u=u[["a"]])
    with pytest.raises(pt.InputError, match="9 rows, but needs 10"):
        model.forecast(10, u=u[:9])
    u.loc[4, "a"] += 0.1
    assert_array_equal(model.forecast(10, u=u) != expected, np.arange(10) >= 4)


@pytest.mark.parametrize("inputs", [1, 5])
def test_each_input_acts_at_its_own_lag(inputs):
    u, gains = drive(130, 1, inputs), np.arange(1, inputs + 1)
    y = respond(u, lambda y, u, t: 0.5 * y[t - 1] + u[t - 2] @ gains + u[t, 0])
    model = linear().fit(y[:120], u[:120])
    assert model.summary_.windows == 118
    assert_allclose(model.forecast(10, u=u[120:]), y[120:], atol=1e-9)
    assert_allclose(model.forecast(5, y[48:50], u[50:55], u[48:50]), y[50:55], atol=1e-9)
    assert_allclose(model.simulate(u, y[:2]), y, atol=1e-9)


def test_a_vector_and_a_column_give_one_model():
    flat, column = linear().fit(Y, U), linear().fit(Y[:, None], U[:, None])
    assert_array_equal(flat.forecast(3, u=U[:3])[:, None], column.forecast(3, u=U[:3]), strict=True)


def test_integers_act_as_their_float_copy():
    counts = (30_000 + 500 * Y).astype(np.int16)
    runs = [linear().fit(y, U).forecast(5, u=U[:5]) for y in (counts, counts.astype(float))]
    assert_array_equal(*runs)


@pytest.mark.parametrize(
    "y",
    [
        np.where(np.arange(100) == 49, np.nan, logistic(100)),
        pd.Series(logistic(100), DAYS[:100]).drop(DAYS[49]),
        pd.Series(logistic(100), DAYS[:100].astype(str)).drop("2024-02-19"),
        pd.Series(logistic(100), 0.1 * np.arange(100)).drop(0.1 * 49),
    ],
)
def test_no_window_holds_a_single_hole_and_a_history_may(y):
    model = quick(lags=3, order=2, network="terms").fit(y)
    assert model.summary_.windows == 93
    assert_allclose(model.forecast(3), logistic(103)[100:], atol=1e-6)
    history = y.iloc[:50] if isinstance(y, pd.Series) else y[:51]
    assert_allclose(model.forecast(3, history), logistic(54)[51:], atol=1e-6)


@pytest.mark.parametrize(
    "index",
    [
        pd.date_range("2024-03-01", periods=43, tz="Europe/Paris"),
        pd.date_range("2020-01-31", periods=43, freq="ME"),
        pd.date_range("1900-01-01", periods=43, freq="YS"),
        pd.bdate_range("2024-01-01", periods=43),
        pd.period_range("2010Q1", periods=43, freq="Q"),
        pd.timedelta_range("0s", periods=43, freq="20ms"),
        pd.Index(np.arange(43) / 10, name="t"),
        pd.RangeIndex(5, 220, 5),
    ],
)
def test_forecasts_continue_the_index(index):
    y = pd.Series(np.sin(np.arange(40)), pd.Index(list(index[:40]), name=index.name), name="x")
    forecast = quick(order=1, lags=2).fit(y).forecast(3)
    assert (list(forecast.index), forecast.name) == (list(index[40:]), "x")
    assert_allclose(forecast, np.sin([40, 41, 42]), atol=1e-8)


def test_separate_records_share_no_window():
    u = [drive(rows, rows) for rows in (2, 100, 101)]
    y = [respond(part) for part in u]
    copies = [part.copy() for part in y + u]
    with pytest.warns(pt.PolytangleWarning, match=r"too short for a warm-up of 3: 1\..* 195 "):
        model = linear(lags=3).fit(y, u)
    batch = model.forecast(
        4, [x[:50] for x in y[1:]], [x[50:54] for x in u[1:]], [x[:50] for x in u[1:]]
    )
    assert_allclose(batch, [x[50:54] for x in y[1:]], atol=1e-7)
    assert_array_equal(batch[1], model.forecast(4, y[2][:50], u[2][50:54], u[2][:50]))
    assert_array_equal(np.concatenate(y + u), np.concatenate(copies))


def long_table(rates):
    parts = [
        pd.DataFrame({"unique_id": key, "ds": DAYS[:rows], "y": np.sin(rate * np.arange(rows))})
        for key, (rate, rows) in rates.items()
    ]
    return pd.concat(parts).sample(frac=1, random_state=0)


def test_a_long_table_gives_a_long_forecast():
    table = long_table({"a": (0.5, 40), "b": (0.5, 31)})
    model = quick(order=1, lags=2).fit(table)
    forecast = model.forecast(2, table).sort_values(["unique_id", "ds"])
    assert list(forecast["unique_id"]) == ["a", "a", "b", "b"]
    assert list(forecast["ds"]) == list(DAYS[[40, 41, 31, 32]])
    assert_allclose(forecast["y"], np.sin(0.5 * np.array([40, 41, 31, 32])), atol=1e-8)
    with pytest.raises(pt.InputError, match="several series"):
        model.forecast(2)


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_one_model_each_reports_a_failure_by_id(n_jobs):
    rates = {f"s{k}": (0.3 + 0.1 * k, 40) for k in range(6)}
    with pytest.warns(pt.PolytangleWarning, match="Record 'short': left out. Too few rows"):
        models = pt.fit_each(
            quick(order=1, lags=2, n_jobs=n_jobs), long_table(rates | {"short": (1, 3)})
        )
    assert models.keys() == rates.keys()
    for key, (rate, _) in rates.items():
        assert_allclose(models[key].forecast(1)["y"], np.sin(40 * rate), atol=1e-8)


def test_a_run_from_far_outside_stays_finite_and_spares_the_others():
    x = logistic(300)
    model = quick(lags=1).fit(x)
    with pytest.warns(pt.PolytangleWarning, match=r"step 0.*y is 1\.5") as caught:
        wild, tame = model.forecast(100, [np.array([1.5]), x[:100]])
    assert len(caught) == 1
    assert np.isfinite(wild).all()
    assert_allclose(wild[:3], logistic(4, 1.5)[1:], rtol=1e-6)  # the law, as it is printed
    assert_allclose(tame[:10], x[100:110], atol=1e-6)
    assert all(word in str(model.summary_) for word in ("1 step", "runs", "linear", "last value"))


def test_a_trend_goes_on():
    with pytest.warns(pt.PolytangleWarning, match="left the range"):
        forecast = quick().fit(3.0 * np.arange(60)).forecast(200)
    assert_allclose(forecast, 3.0 * np.arange(60, 260), rtol=1e-6)


def test_scales_and_offsets_do_not_matter():
    data = tank(140)
    y, u = 1e-6 * data["level"].to_numpy(), data[["a", "b"]].to_numpy() + np.array([1e6, 0])
    model = quick(lags=1, input_lags=1, order=2, network="terms").fit(y[:120], u[:120])
    assert_allclose(model.forecast(18, u=u[120:]), y[120:], atol=1e-14)


@pytest.mark.parametrize(
    ("y", "u", "settings"),
    [
        (np.full(120, 7.0), None, {}),
        (np.column_stack([Y, Y]), U, {"lags": 1, "input_lags": 2}),
        (Y, np.column_stack([U, U, 0 * U]), {"lags": 1, "input_lags": 2}),
        (respond(np.sign(U)), np.sign(U), {"order": 5, "lags": 1, "input_lags": 2}),
    ],
    ids=["constant", "repeated output", "repeated and constant inputs", "two levels"],
)
def test_degenerate_data_are_fitted(y, u, settings):
    model = quick(**settings).fit(y[:110], None if u is None else u[:110])
    assert_allclose(model.forecast(10, u=None if u is None else u[110:]), y[110:], atol=1e-3)


@pytest.mark.filterwarnings("ignore::polytangle.PolytangleWarning")
def test_a_bond_far_beyond_the_data_is_capped():
    model = quick(network="mps", bond_dim=50, lags=2, order=2).fit(logistic(20))
    assert model.summary_.n_weights < 30
    assert np.isfinite(model.forecast(50)).all()


def test_many_variables_at_a_high_order_stay_small():
    y = drive(600)
    tracemalloc.start()
    model = quick(lags=30, order=8, network="symmetric", horizon=1).fit(y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100e6  # one number for each monomial would take 390 MB
    assert model.summary_.choice.order == 8


def test_a_long_run_is_one_compiled_call(monkeypatch):
    waves = np.sin(np.outer(np.arange(100_100), [0.3, 0.5, 0.7]))
    model = quick(order=1, lags=2).fit(waves[:100])
    monkeypatch.setattr(interpreter, "run", loop := Mock(wraps=interpreter.run))
    model.forecast(1)
    calls = loop.call_count
    assert_allclose(model.forecast(100_000), waves[100:], atol=1e-5)
    assert loop.call_count <= 2 * calls <= 4


def test_repeated_fits_keep_no_memory():
    def held_after(fits):
        for _ in range(fits):
            linear().fit(Y, U)
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    first, later = held_after(2), held_after(5)
    tracemalloc.stop()
    assert later - first < 100_000


STAMPS = np.arange(120.0)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: quick().fit(drive(3, 0, 500)), "3 rows and 500 channels.*transpose"),
        (lambda: quick().fit(Y[:5]), "Too few rows.*has 5. Give more"),
        (lambda: quick().fit([]), "no rows"),
        (lambda: quick().fit(np.full(50, np.nan)), "No row is complete"),
        (lambda: quick().fit([*Y, np.inf]), "'inf' in row 121"),
        (lambda: quick().fit(pd.DataFrame({"x": ["1", "two"]})), "'two' in row 2, column 'x'"),
        (lambda: quick().fit(np.zeros((4, 50, 2))), r"shape \(4, 50, 2\).*list"),
        (lambda: quick().fit(Y, U[:-1]), "119 rows, but needs 120"),
        (lambda: quick().fit([Y, Y], [U, U[1:]]), "Record 1: u has 119 rows"),
        (lambda: quick().fit([Y, Y], U), "2 records; the inputs have 1"),
        (lambda: quick().fit(pd.Series(Y, DAYS), pd.Series(U)), "different indexes"),
        (lambda: quick().fit(pd.Series(Y, STAMPS.clip(1))), "row 2 repeats that of row 1"),
        (lambda: quick().fit(pd.Series(Y, STAMPS + 0.5 * (STAMPS > 8))), "row 10 is off"),
        (lambda: quick().fit([pd.Series(Y, STAMPS / k) for k in (2, 4)]), "steps of 0.25, not"),
        (lambda: quick(lags=30, order=8, network="terms").fit(drive(900)), "memory.*Lower"),
        (lambda: quick().fit(pd.Series(Y, [STAMPS // 60, STAMPS % 60])), "several levels"),
        (lambda: quick(order=2.5).fit(Y), "order=2.5"),
        (lambda: quick().forecast(3), "not been fitted"),
        (lambda: quick().set_params(lag=3), "No setting is named lag"),
        (lambda: linear().fit(Y, U).forecast(3), r"inputs \['u'\], so u needs 3 rows"),
        (lambda: linear().fit(Y, U).forecast(2, u=[0, np.nan]), "u is missing in row 2"),
        (lambda: linear().fit(Y, U).forecast(1, Y[:1], U[:1], U[:1]), "from 2 .* ends with 1"),
        (lambda: linear().fit(Y, U).forecast(10**12), "memory.*shorter"),
        (lambda: linear().fit(Y, U).simulate(pd.Series(U)[2:], pd.Series(Y)[:2]), "Include"),
        (
            lambda: linear().fit(pd.Series(Y, DAYS), U).forecast(1, u=pd.Series([0], DAYS[:1])),
            "should be 2024-04-30",
        ),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(pt.InputError, match=message):
        call()


def test_a_seed_repeats_and_leaves_the_global_generator_alone():
    def run(n_jobs):
        np.random.rand()  # noqa: NPY002
        before = pickle.dumps(np.random.get_state())  # noqa: NPY002
        model = quick(network="mps", lags=2, order=2, n_jobs=n_jobs).fit(logistic(80))
        assert pickle.dumps(np.random.get_state()) == before  # noqa: NPY002
        return model.forecast(5)

    assert_array_equal(run(1), run(2))


def test_clone_pickle_and_grid_search():
    model = linear().fit(Y, U)
    copy = pickle.loads(pickle.dumps(model))
    assert_array_equal(copy.forecast(3, u=U[:3]), model.forecast(3, u=U[:3]))
    assert vars(clone(model)) == model.get_params()
    search = GridSearchCV(linear(), {"input_lags": [0, 2, 1]}, cv=TimeSeriesSplit(2)).fit(Y, U)
    assert search.best_params_ == {"input_lags": 2}
    assert search.best_score_ == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize(
    ("estimator", "settings"), [(pt.Forecaster, Settings), (pt.NeuralForecaster, NeuralSettings)]
)
def test_a_forecaster_takes_every_setting_and_inherits_none(estimator, settings):
    assert list(estimator().get_params().items()) == list(vars(settings()).items())
    assert not issubclass(estimator, settings)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_the_regressor_keeps_the_scikit_learn_contract():
    regressor = pt.PolynomialRegressor(network="terms", order=2, effort="quick", n_jobs=1)
    results = check_estimator(regressor, on_fail=None)
    assert [(r["check_name"], r["exception"]) for r in results if r["status"] == "failed"] == []
