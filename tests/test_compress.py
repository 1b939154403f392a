"""A compressed model is smaller, and keeps its promise on rows that nothing has seen."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from plants import drive, quick, tank, tank_model
from scipy.signal import lfilter

import polytangle as pt
from polytangle.identification.reduction import _surgery

pytestmark = pytest.mark.filterwarnings("ignore::polytangle.PolytangleWarning")


def measured(rows, seed):
    data = tank(rows, seed)
    return data["level"] + 0.02 * drive(len(data), seed + 50), data[["a", "b"]]


def saturating(rows, seed):
    u = 2 * drive(rows // 5, seed, 2).repeat(5, axis=0)
    y = lfilter([0, 0.2], [1, -1.5, 0.7], np.tanh(u.sum(axis=1)))
    return y + 0.03 * drive(rows, seed + 50), u


@pytest.mark.parametrize(
    ("plant", "settings"),
    [
        (measured, {"network": "terms", "order": 4, "lags": 2, "input_lags": 1}),
        (measured, {"network": "powers", "order": 4, "lags": 3, "input_lags": 2}),
        (saturating, {"dynamics": "state", "warmup": 20}),
    ],
    ids=["terms", "powers", "state"],
)
def test_smaller_and_nearly_as_good(plant, settings, tmp_path):
    data, fresh = plant(600, 0), plant(2000, 1)
    model = quick(**settings).fit(*data)
    before = model.forecast(5, u=[[0.1, 0.2]] * 5)
    pt.compress(model, 0.1, *data).save(tmp_path / "small.ptm")
    small = pt.load(tmp_path / "small.ptm")
    assert small.summary_.n_weights < model.summary_.n_weights / 2
    assert small.score(*fresh) > 1.25 * model.score(*fresh)
    assert "compressed from" in str(small.summary_)
    assert_array_equal(model.forecast(5, u=[[0.1, 0.2]] * 5), before)


def test_bonds_that_carry_little_are_cut():
    u = drive(1500, inputs=5)
    y = np.prod(1 + 0.5 * u, axis=1) + 0.02 * u[:, 0] * u[:, 4] ** 2 + 0.02 * drive(1500, 1)
    model = quick(lags=0, input_lags=0, network="mps", representation="dual", order=2).fit(y, u)
    small = pt.compress(model, 0.3, y, u)
    assert small.summary_.choice.bond_dim < model.summary_.choice.bond_dim
    assert small.score(y, u) > 1.4 * model.score(y, u)


def test_surgery_is_least_squares_without_the_cheapest_column():
    rng = np.random.default_rng(0)
    x, weights = rng.normal(size=(30, 6)) + rng.normal(size=(30, 1)), rng.normal(size=6)
    fits = [np.linalg.lstsq(np.delete(x, k, 1), x @ weights) for k in range(6)]
    k = int(np.argmin([fit[1] for fit in fits]))
    cut = _surgery(np.linalg.qr(x, "r"), weights, np.arange(6)[:, None], 5)
    assert_allclose(cut, np.insert(fits[k][0], k, 0), atol=1e-10)


@pytest.mark.parametrize(
    ("tolerance", "rows", "message"),
    [(-1, 99, "tolerance=-1"), ("1%", 99, "10%"), (0.1, 20, "40 rows")],
)
def test_refusals(tolerance, rows, message):
    with pytest.raises(pt.InputError, match=message):
        pt.compress(tank_model(), tolerance, *measured(rows, 0))
