"""`diagnose` on generated problems whose structure is known."""

import shlex
from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.signal import lfilter
from typer.testing import CliRunner

import polytangle as pt
from polytangle.cli.commands import app
from polytangle.diagnosis.diagnose import diagnose
from polytangle.solvers.ordering import site_order

pytestmark = pytest.mark.filterwarnings("ignore::polytangle.PolytangleWarning")
STATIC = {"lags": 0, "input_lags": 0}
U, NOISE = np.random.default_rng(0).normal(size=(2, 600))


def henon(rows=600):
    y = [0.1, 0.1]
    while len(y) < rows + 100:
        y.append(1 - 1.4 * y[-1] ** 2 + 0.3 * y[-2])
    return np.array(y[100:])


def uniform(rows, variables, seed=0):
    return np.random.default_rng(seed).uniform(-1, 1, (rows, variables))


def chain(x):
    return (x[:, :-1] * x[:, 1:] ** 2).sum(axis=1)


def shuffled(x):
    return pd.DataFrame(x).sample(frac=1, axis=1, random_state=0).add_prefix("x")


@cache
def shuffled_chain():
    x = uniform(2000, 12)
    y = chain(x)
    y += 0.02 * y.std() * np.random.default_rng(1).normal(size=len(y))
    return y, shuffled(x), diagnose(y, shuffled(x), **STATIC)


def test_a_shuffled_chain_is_put_in_order_and_obeys_an_area_law():
    *_, d = shuffled_chain()
    places = [int(site[1:-3]) for site in d.sites]
    assert places in (list(range(12)), list(range(11, -1, -1)))
    assert (d.kind, d.order, d.law, max(d.ranks), max(d.ceiling)) == ("nonlinear", 3, "area", 3, 14)
    assert {frozenset(pair[:2]) for pair in d.pairs} == set(
        map(frozenset, zip(d.sites, d.sites[1:], strict=False))
    )
    # Each term has variance 1/15, of which x (z^2 - 1/3) has 4/135.
    assert_allclose([share for *_, share in d.pairs], 4 / 9 / 11, rtol=0.2)


def test_the_recommendation_works_when_pasted():
    y, u, d = shuffled_chain()
    assert d.settings["representation"] == "dual" and d.reached <= d.target
    model = eval(d.code).fit(y, u)
    order = np.abs(model.plain_polynomial()[0].input_map.matrix).argmax(axis=0)
    assert tuple(u.columns[order] + "[t]") == d.sites
    fresh = uniform(500, 12, seed=2)
    errors = model.simulate(shuffled(fresh), chain(fresh)[:1]) - chain(fresh)
    assert errors.std() < d.target * y.std() and model.summary_.n_weights < 455


def test_the_command_fits_the_same_model(tmp_path):
    frame = pd.DataFrame({"flow rate": lfilter([0, 0, 1], [1, -0.5], U**2), "valve": U})
    frame.to_csv(file := tmp_path / "it's.csv", index=False)
    d = diagnose(frame["flow rate"], frame["valve"])
    line = d.command(
        file, "--output", "flow rate", "--input", "valve", "--model", tmp_path / "m.ptm"
    )
    assert CliRunner().invoke(app, shlex.split(line)[1:]).exit_code == 0
    choice = pt.load(tmp_path / "m.ptm").summary_.choice
    assert (choice.lags, choice.input_lags, choice.order) == ((1,), (2,), 2)


def test_noise():
    d = diagnose(NOISE, U)
    assert (d.kind, d.entanglement, d.pairs) == ("noise", None, []) and "noise" in repr(d)


@pytest.mark.parametrize("noise", [0, 0.3])
def test_a_linear_system_with_dead_time(noise):
    d = diagnose(lfilter([1], [1, -1.2, 0.5], np.pad(U, (11, 0))[:600] + noise * NOISE), U)
    assert (d.kind, d.lags, d.input_lags, d.pairs) == ("linear", (1, 2), (11,), [])
    assert "hidden state" in d.verdict


def test_long_data_is_sampled_and_the_model_goes_on_from_its_end():
    y = pd.Series(henon(30_000), name="level")
    d = diagnose(y.iloc[:-1])
    assert (d.lags, d.order) == ((1, 2), 2) and "of the 29,999 rows" in d.verdict
    assert type(d.model) is pt.Forecaster and d.model.summary_.windows <= 8000
    pd.testing.assert_series_equal(d.model.forecast(1), y.iloc[-1:], atol=1e-6)


def test_surplus_lags_and_units_change_nothing():
    first = diagnose(y := henon())
    assert (first.lags, first.order, first.ranks, first.pairs) == ((1, 2), 2, [2], [])
    share = 1 / (1 + np.var(0.3 * y) / np.var(1.4 * y**2))
    entropy = -share * np.log(share) - (1 - share) * np.log(1 - share)
    for d in first, diagnose(1e6 - 1e3 * y, lags=8), diagnose(1e-9 * y, order=6):
        assert d.settings == first.settings and d.verdict == first.verdict
        assert_allclose(d.entanglement.entropies, entropy, rtol=0.01)


def test_records_gaps_and_several_outputs():
    y = henon()
    frame = pd.DataFrame({"x": y[1:], "z": 0.3 * y[:-1]})
    frame.iloc[100, 0] = np.nan
    d = diagnose([frame.iloc[:300], frame.iloc[350:]])
    assert (d.sites, d.order, d.output) == (("x[t-1]", "z[t-1]"), 2, "x") and d.reached < 1e-6


def test_a_system_that_changes_is_undetermined():
    y = np.concatenate([lfilter([1], [1, a], part) for a, part in ((0.7, U), (-0.7, NOISE))])
    d = diagnose(y, order=2)
    assert d.kind == d.law == "undetermined" and "halves" in d.verdict and d.entanglement is None


def test_variables_that_move_together_leave_the_entanglement_open():
    x = uniform(600, 1) + 0.02 * uniform(600, 8, seed=1)
    d = diagnose(x.sum(axis=1) + 0.2 * NOISE, x, **STATIC, order=1)
    assert (d.kind, d.entanglement) == ("linear", None) and "move together" in d.verdict


def test_a_product_with_no_trace_at_low_orders():
    d = diagnose((x := uniform(600, 4)).prod(axis=1), x, **STATIC)
    assert (d.order, d.law, d.ranks) == (4, "disentangled", [1, 1, 1])


def test_a_power_of_a_sum_gets_original_sites():
    x = uniform(800, 10)
    d = diagnose((x @ np.linspace(1, 2, 10)) ** 3, x, **STATIC)
    assert d.settings["representation"] == "original" and d.reached <= d.target


def test_all_pairs_reach_the_ceiling_and_are_no_area_or_volume_law():
    x, couplings = uniform(1000, 14), np.random.default_rng(1).uniform(1, 3, (14, 14))
    d = diagnose((x @ np.triu(couplings) * x).sum(axis=1), x, **STATIC)
    assert max(d.ranks) == max(d.ceiling) == 9 and d.law in ("log", "undetermined")


def test_sites_are_ordered_by_terms_of_three_variables():
    x, shuffle = uniform(2000, 24), np.random.default_rng(0).permutation(24)
    y = (x[:, :-2] * x[:, 1:-1] * x[:, 2:]).sum(axis=1, keepdims=True)
    assert (np.abs(np.diff(shuffle[site_order(x[:, shuffle], y)])) == 1).all()


@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        (U[:30], {}, "needs 50"),
        (U[:100], {"lags": 80}, "fewer lags"),
        (np.ones(100), {}, "y is constant"),
        (np.full(100, np.nan), {}, "No row is complete"),
        (U, {"error": 5}, "error=5"),
        (U, {"order": 0}, "order=0"),
        (U, {"lags": 0}, "nothing to predict from"),
        (U, {"input_lags": 2}, "no inputs"),
    ],
)
def test_bad_input_is_refused(y, options, message):
    with pytest.raises(pt.InputError, match=message):
        diagnose(y, **options)
