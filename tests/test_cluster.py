"""A real cluster of worker processes gives the results of one machine."""

import os
import signal

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from plants import drive, logistic, quick, respond, tank
from typer.testing import CliRunner

import polytangle as pt
from polytangle.cli.cluster import partitioned
from polytangle.cli.commands import app
from polytangle.cli.options import Roles
from polytangle.io.layout import Layout
from polytangle.selection import partitions

distributed = pytest.importorskip("distributed")
dd = pytest.importorskip("dask.dataframe")
pytestmark = pytest.mark.filterwarnings("ignore:The run left")
FORM = {"lags": 1, "input_lags": 1, "order": 2, "network": "terms"}
U = drive(30, 5, 2) * [0.5, 1]


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with (
        distributed.LocalCluster(n_workers=2, **options) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Twelve noisy records of the tank."""
    folder = tmp_path_factory.mktemp("tank")
    for k in range(12):
        part = tank(2000, k)
        part["level"] += 0.02 * np.random.default_rng(100 + k).normal(size=len(part))
        part.to_parquet(folder / f"part.{k}.parquet")
    return folder


@pytest.fixture(scope="module")
def expected(folder):
    """The forecast of a fit to the folder on this machine alone."""
    frame = dd.read_parquet(folder)
    return quick(**FORM).fit(frame["level"], frame[["a", "b"]]).forecast(30, u=U)


def noisy(rows):
    data = tank(rows)
    return data["level"] + 0.01 * drive(len(data), 9), data[["a", "b"]]


@pytest.mark.parametrize("dynamics", ["lags", "state"])
def test_the_search_is_the_same_on_workers(client, dynamics):
    here, there = (
        quick(dynamics=dynamics, warmup=4).fit(*noisy(150), client=c) for c in (None, client)
    )
    assert there.summary_.choice == here.summary_.choice
    assert_allclose(there.forecast(30, u=U), here.forecast(30, u=U), atol=1e-6)


def test_one_bad_series_spares_the_rest(client):
    records = [respond(drive(60, k)) for k in range(3)]
    records[1] = records[1][:3]
    with pytest.warns(pt.PolytangleWarning, match="Record 1: left out. Too few rows"):
        models = pt.fit_each(quick(order=1), records, client=client)
    assert list(models) == [0, 2]
    assert_allclose(models[2].forecast(5), quick(order=1).fit(records[2]).forecast(5))


def test_every_partition_counts(client, folder, monkeypatch):
    monkeypatch.setattr(partitions, "SAMPLE", 800)
    frame, clean = dd.read_parquet(folder), tank(500, 99)
    sample = pd.read_parquet(folder / "part.0.parquet")[:800]
    here, there, few = (
        quick(**FORM).fit(rows["level"], rows[["a", "b"]], client=c)
        for rows, c in ((frame, None), (frame, client), (sample, None))
    )
    assert_allclose(there.forecast(30, u=U), here.forecast(30, u=U), atol=1e-9)
    assert there.summary_.windows > 23_000
    runs = (model.simulate(clean[["a", "b"]], clean["level"][:1]) for model in (there, few))
    errors = [(run - clean["level"]).abs().median() for run in runs]
    assert errors[0] < 0.4 * errors[1]
    last = pd.read_parquet(folder / "part.11.parquet")
    assert_allclose(there.forecast(30, u=U), there.forecast(30, last["level"], U, last[["a", "b"]]))


def test_the_command_line_leaves_a_folder_to_the_workers(client, folder, expected, tmp_path):
    flags = "--input a --input b --lags 1 --input-lags 1 --order 2 --network terms --effort quick"
    where = ["--cluster", client.scheduler.address, "--model", tmp_path / "m.ptm"]
    CliRunner().invoke(
        app, ["fit", *flags.split(), *map(str, [folder, *where])], catch_exceptions=False
    )
    assert_allclose(np.ravel(pt.load(tmp_path / "m.ptm").forecast(30, u=U)), expected, atol=1e-9)


def test_an_id_may_be_in_the_names_of_the_folders(tmp_path):
    sites = {"a": tank(60, 0), "b c/d": tank(70, 1)}
    table = pd.concat(part.assign(site=site) for site, part in sites.items())
    table.to_parquet(tmp_path, partition_cols=["site"], index=False)
    y, u = partitioned(tmp_path, Roles(input=["a", "b"]), Layout(id="Site"))
    assert list(y.compute()["unique_id"]) == list(table["site"])
    assert_allclose(u.compute()[["a", "b"]], table[["a", "b"]])
    sites["a"].to_parquet(tmp_path / "stray.parquet")
    with pytest.raises(pt.InputError, match=r"stray\.parquet is in no folder named site="):
        partitioned(tmp_path, Roles(), Layout(id="site"))


def test_a_killed_worker_costs_only_time(client, folder, expected):
    victims = dict(
        zip(["NARX polynomials", "all 12"], sorted(client.run(os.getpid).values()), strict=True)
    )

    def progress(what, done, total):
        for stage in [stage for stage in victims if what.startswith(stage)]:
            os.kill(victims.pop(stage), signal.SIGTERM)

    frame = dd.read_parquet(folder)
    data = frame["level"], frame[["a", "b"]]
    hurt = quick(**FORM).fit(*data, client=client, progress=progress)
    assert not victims
    assert_allclose(hurt.forecast(30, u=U), expected, atol=1e-9)


def test_partitions_may_be_dated_gappy_tiny_or_empty():
    y = pd.Series(logistic(1500), pd.date_range("2024", periods=1500, freq="h"), name="x")
    y.iloc[[700, *range(1200, 1240)]] = np.nan
    pieces = [y[:0], y[:900], y[900:902], y[902:], y[:0]]
    series = dd.from_map(lambda k: pieces[k], range(5), meta=y[:0])
    with pytest.warns(pt.PolytangleWarning, match="long holes, which split the data: 40"):
        ahead = quick(dynamics="auto").fit(series).forecast(5)
    assert ahead.index[0] == y.index[-1] + pd.Timedelta("1h")
    assert_allclose(ahead, logistic(1505)[-5:], atol=1e-6)


def test_partitions_are_refused_by_name(folder):
    frame = dd.read_parquet(folder)
    with pytest.raises(pt.InputError, match="needs the rows in memory"):
        quick(dynamics="state").fit(frame["level"], frame[["a"]])
    with pytest.raises(pt.InputError, match="partitioned differently"):
        quick().fit(frame["level"], frame[["a"]].repartition(npartitions=2))
    spoilt = frame["level"].map_partitions(lambda y: y * np.inf)
    with pytest.raises(pt.InputError, match="must be real numbers"):
        quick().fit(spoilt)
