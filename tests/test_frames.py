"""Polars, Arrow and Dask data give what pandas data gives, in the caller's library."""

import narwhals as nw
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from plants import drive, quick, respond

import polytangle as pt
from polytangle.cli import using
from polytangle.cli.options import Roles
from polytangle.io.layout import Layout

pl = pytest.importorskip("polars")
pytestmark = pytest.mark.filterwarnings("ignore:The run left")
DAYS = pd.date_range("2024-01-01", periods=90, unit="ms")


def rows(seed=0):
    u = drive(90, seed, 2)
    y = respond(u, lambda y, u, t: 0.5 * y[t - 1] + u[t, 0] - 2 * u[t, 1])
    return pd.DataFrame({"ds": DAYS, "y": y, "a": u[:, 0], "b": u[:, 1]})[2:]


ROWS = rows()
LONG = pd.concat([rows(k).assign(unique_id=name) for k, name in enumerate(["north", "south"])])
PAST, COMING = LONG[LONG["ds"] < DAYS[-3]], LONG[LONG["ds"] >= DAYS[-3]]
Y, U = ["unique_id", "ds", "y"], ["unique_id", "ds", "a", "b"]


def linear():
    return quick(order=1, lags=1, input_lags=0)


def arrow(frame):
    return pa.Table.from_pandas(frame, preserve_index=False).replace_schema_metadata()


@pytest.fixture(params=[pl.from_pandas, arrow], ids=["polars", "arrow"])
def convert(request):
    return request.param


def assert_same(result, expected):
    assert type(result) is type(expected)
    result, expected = nw.from_native(result), nw.from_native(expected)
    assert result.schema == expected.schema
    pd.testing.assert_frame_equal(result.to_pandas(), expected.to_pandas(), atol=1e-7)


def test_names_and_stamps_are_kept(convert, tmp_path):
    past, coming = ROWS[:-3], ROWS[-3:]
    model = linear().fit(convert(past[["ds", "y"]]), convert(past[["ds", "a", "b"]]))
    model.save(tmp_path / "m.ptm")
    u, truth = convert(coming[["b", "ds", "a"]]), convert(coming[["ds", "y"]])
    loaded = pt.load(tmp_path / "m.ptm")
    for result in (model.forecast(3, u=u), loaded.forecast(3, u=u), *model.interval(3, 0.5, u=u)):
        assert_same(result, truth)
    assert_same(model.simulate(u, convert(coming[["ds", "y"]][:1])), truth)
    assert pt.valid_prediction_time(truth, model.forecast(3, u=u)) == 3
    with pytest.raises(pt.InputError, match=r"lacks the columns \['b'\]"):
        model.forecast(3, u=convert(coming[["ds", "a"]]))
    with pytest.raises(pt.InputError, match="of the future inputs should be"):
        model.forecast(3, u=convert(past[-3:]))


def test_a_series_goes_with_inputs_that_have_stamps_or_none(convert):
    past, coming = convert(ROWS[:-3]), convert(ROWS[-3:])
    for names in (["a", "b"], ["ds", "a", "b"]):
        model = linear().fit(past["y"], past.select(names))
        ahead = model.forecast(3, u=coming.select(["b", "a"]))
        assert type(ahead) is type(past["y"])
        assert_allclose(ahead, coming["y"], atol=1e-7)
    assert model.linearize().dt == 86400


def test_every_use_of_new_rows_matches_columns_by_name(convert):
    model = linear().fit(ROWS[["ds", "y"]], ROWS[["ds", "a", "b"]])
    y, u = convert(rows(1)[["ds", "y"]]), convert(rows(1)[["ds", "b", "a"]])
    assert model.score(y, u) > -1e-7
    assert pt.compress(model, 0.1, y, u).score(y, u) > -1e-6
    assert model.update(y, u).score(y, u) > -1e-7


def test_long_tables_and_lists(convert):
    y, u, future = convert(PAST[Y]), convert(PAST[U]), convert(COMING[U])
    model = linear().fit(y, u)
    assert_same(model.forecast(3, y, future, u), convert(COMING[Y]))
    south = convert(rows(1)[-3:])
    assert_same(pt.fit_each(linear(), y, u)["south"].forecast(3, u=south), south.select(Y[1:]))
    past = convert(rows(1)[:-3])
    [ahead] = model.forecast(3, [past], [south], [past])
    assert_same(ahead, south.select(Y[1:]))


def test_a_backtest_comes_back_in_the_same_library(convert):
    expected, result = (
        pt.backtest(linear(), form(LONG[Y]), form(LONG[U]), horizon=3, folds=1)
        for form in (pd.DataFrame, convert)
    )
    assert_same(result.forecasts, convert(expected.forecasts))
    by = ["unique_id", "step"]
    assert_same(result.rmse(by), convert(expected.rmse(by).reset_index()))
    assert repr(result) == repr(expected)


@pytest.mark.parametrize("dtype", [pl.Date, pl.Datetime("ns", "Asia/Tokyo"), pl.Int64])
def test_the_type_of_the_stamps_is_kept(dtype):
    table = pl.DataFrame({"ds": DAYS, "y": np.sin(np.arange(90))}).cast({"ds": dtype})
    assert_same(quick(order=1, lags=2).fit(table[:-3].lazy()).forecast(3), table[-3:])


def test_the_command_line_runs_a_model_of_polars_data(tmp_path):
    table = pl.DataFrame({"day": DAYS, "y": np.sin(np.arange(90))})
    quick(order=1, lags=2).fit(table[:-3]).save(tmp_path / "m.ptm")
    using.forecast(tmp_path / "m.ptm", 3, to=tmp_path / "y.csv", roles=Roles(), layout=Layout())
    written = pt.read(tmp_path / "y.csv")
    assert list(written.index) == list(DAYS[-3:])
    assert_allclose(written["y"], table["y"][-3:], atol=1e-7)


def test_a_long_dask_frame_is_read_by_id():
    dd = pytest.importorskip("dask.dataframe")
    past = dd.from_pandas(PAST.reset_index(drop=True), npartitions=2)  # an id in each
    model = linear().fit(past[Y], past[U])
    ahead = model.forecast(3, past[Y], COMING[U], past[U])
    assert list(ahead["unique_id"]) == list(COMING["unique_id"])
    assert_allclose(ahead["y"], COMING["y"], atol=1e-6)
    with pytest.raises(pt.InputError, match="several series"):
        model.forecast(3, u=ROWS[-3:])
    assert list(pt.fit_each(linear(), past[Y], past[U])) == ["north", "south"]
    errors = pt.backtest(linear(), past[Y], past[U], horizon=3, folds=1).rmse("unique_id")
    assert errors["model"].to_dict() == pytest.approx({"north": 0, "south": 0}, abs=1e-7)


def test_the_regressor_notices_swapped_columns(convert):
    x = convert(ROWS[["a", "b"]])
    regressor = pt.PolynomialRegressor(order=1, effort="quick", n_jobs=1).fit(x, x["a"])
    assert regressor.summary_.inputs == ("a", "b")
    assert_allclose(regressor.predict(x), ROWS["a"], atol=1e-7)
    with pytest.raises(ValueError, match="same order"):
        regressor.predict(x.select(["b", "a"]))


@pytest.mark.parametrize("form", [np.array, list, pd.Series, pd.DataFrame])
def test_complex_data_is_told_how_to_split(form):
    z = form(np.exp(1j * np.arange(50)))
    with pytest.raises(pt.InputError, match="real and imaginary parts"):
        quick().fit(z)
    with pytest.raises(pt.InputError, match="real and imaginary parts"):
        pt.PolynomialRegressor().fit(drive(50, 0, 2), np.array(z))
