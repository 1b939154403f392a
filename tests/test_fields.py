"""A field is learned as the local rule that made it, and runs on grids of other sizes."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import polytangle as pt
from polytangle import constants
from polytangle.data.series import Series
from polytangle.identification.fields import identifier
from polytangle.identification.fields.identifier import FIELDS
from polytangle.identification.fields.regression import Sample, Structure
from polytangle.identification.problem import Problem
from polytangle.identification.protocol import Budget, TrainingSet
from polytangle.models.dynamics import free_runs
from polytangle.models.settings import Settings
from polytangle.program.trace import trace_function
from polytangle.selection import uncertainty
from polytangle.selection.grids import with_grid

pytestmark = pytest.mark.filterwarnings("ignore::polytangle.PolytangleWarning")


def mixed(x, mode, axis=-1):
    padded = np.pad(np.moveaxis(x, axis, 0), [(1, 1)] + [(0, 0)] * (x.ndim - 1), mode)
    return 0.8 * x + np.moveaxis(0.12 * padded[2:] + 0.08 * padded[:-2], 0, axis)


def lattice(step, shape, rows, u=None):
    x = [np.random.default_rng(0).uniform(0.2, 0.8, shape)]
    for t in range(rows - 1):
        x.append(step(x[-1]) if u is None else step(x[-1], u[t]))
    return np.reshape(x, (rows, -1))


def maps(points, rows=100, mode="wrap"):
    return lattice(lambda x: mixed(3.9 * x * (1 - x), mode), points, rows)


def two_species(shape, rows):
    """Hénon maps on a cylinder, with a second species in other units."""

    def step(x):
        new = mixed(mixed(1 - 1.4 * x[0] ** 2, "wrap", 0), "symmetric", 1) + x[1] / 1000
        return np.stack([new, 100 * x[0]])

    return lattice(step, (2, *shape), rows)


def fit(*data, **settings):
    return pt.Forecaster(effort="quick", n_jobs=1, **settings).fit(*data)


@cache
def ring_model():
    return fit(maps(16))


def problem_of(y, u=None, **settings):
    series = Series.of(y, y[:, :0] if u is None else u)
    return Problem.of(Settings(**settings).checked(), series)


def first_proposal(y, u=None, **settings):
    """Return it, and its largest error in three steps through rows that it was not fitted to."""
    problem, start = problem_of(y, u, **settings), len(y) - 3
    training = TrainingSet(problem, np.arange(len(y)) >= start)
    candidate = next(iter(FIELDS.propose(training, None)))
    model = candidate.fit(training, Budget(400, 0, 0, 0, 0, True)).at(()).model
    return candidate.key, abs(
        free_runs(model, problem.series, np.array([start]), 3) - y[start:]
    ).max()


def test_a_ring_is_recognised_and_runs_on_another_length():
    model, longer = ring_model(), maps(37, 20)
    assert (model.summary_.choice.network, model.summary_.n_weights) == ("field", 12)
    assert_allclose(model.forecast(10, history=longer[:10]), longer[10:], atol=1e-8)
    lower, upper = model.interval(2, history=pd.DataFrame(longer[:10]).add_prefix("x"))
    assert lower.columns[-1] == "x36"
    assert_allclose(upper - lower, 0, atol=1e-6)


def test_logarithms_are_kept_on_another_length(tmp_path):
    y, longer = (pd.DataFrame(np.exp(maps(n, 40))).add_prefix("x") for n in (6, 9))
    model = fit(y, grid=6, order=2, lags=1, channels=dict.fromkeys(y, "log"))
    assert_allclose(model.forecast(3, longer[:-3]), longer[-3:], 1e-8)
    assert model.score(longer[:5]) > -1e-8
    model.resized(9).save(tmp_path / "longer.ptm")
    assert pt.load(tmp_path / "longer.ptm").summary_.channels[-1].startswith("y8 is modelled by")


def test_the_equations_are_the_rule_of_one_point():
    assert ring_model().equations(digits=4).splitlines()[0] == (
        "y0[t,i] = -0.468*y0[t-1,i+1]**2 + 0.468*y0[t-1,i+1] - 0.312*y0[t-1,i-1]**2"
        " + 0.312*y0[t-1,i-1] - 3.12*y0[t-1,i]**2 + 3.12*y0[t-1,i]"
    )


def test_the_rule_of_layers_species_and_inputs_gives_the_forecast(monkeypatch):
    monkeypatch.setattr(identifier, "surroundings", lambda _: (("periodic",) * 2, False))
    monkeypatch.setattr(identifier, "STARTS", [(1, 1, 1, 0, 2, 0.1)])
    monkeypatch.setattr(identifier.FieldCandidate, "neighbours", lambda *_: [])
    monkeypatch.setattr(uncertainty, "FIELD_FILTER", 0)
    u = np.random.default_rng(1).uniform(5, 6, (40, 1))
    y = lattice(lambda x, u: np.roll(x[::-1], 2, 2) * [[[0.02]], [[49]]] + u, (2, 3, 4), 40, u)
    y += np.random.default_rng(2).normal(size=y.shape).cumsum(axis=0)
    model = fit(y, u, grid=(3, 4), order=1)
    known = dict(zip(["y0[t-1", "y12[t-1"], y[-1].reshape(2, 3, 4), strict=True))
    known |= {"u[t-1]": u[-1, 0], "u[t]": 5.5}

    def read(symbol):
        name, *places = symbol.name.split(",")
        shifts = [-int(place.strip("ij]") or 0) for place in places]
        return np.roll(known[name], shifts, (0, 1)) if places else known[name]

    for left, right in (equation.args for equation in model.equations("sympy")):
        terms = right.as_coefficients_dict().items()
        known[left.name.split(",")[0]] = sum(float(c) * (x == 1 or read(x)) for x, c in terms)
    assert "guess1_y12[t" in known
    assert_allclose(np.ravel([known["y0[t"], known["y12[t"]]), model.forecast(1, u=[5.5])[0])


def test_a_frame_with_further_columns_is_no_longer_field():
    frame = pd.DataFrame(maps(12, 40)).add_prefix("x")
    model = fit(frame, grid=12, order=2, lags=1)
    assert model.forecast(1, history=frame.assign(weather=1.0)).shape == (1, 12)
    assert model.forecast(1, history=frame.assign(x12=0.5)).shape == (1, 13)


def test_two_species_in_two_dimensions_with_no_filter(monkeypatch, tmp_path):
    monkeypatch.setattr(uncertainty, "FIELD_FILTER", 0)
    y, other = two_species((8, 6), 60), two_species((5, 11), 12)
    model = fit(y[:50], grid=(8, 6))
    assert "periodic and half mirror" in str(model.summary_)
    history = y[:55].copy()
    history[-1, 7] = history[-2, 60] = np.nan
    assert_allclose(model.forecast(5, history), y[55:], atol=1e-6)
    model.resized((5, 11)).save(tmp_path / "other.ptm")
    assert_allclose(pt.load(tmp_path / "other.ptm").forecast(4, other[:8]), other[8:], atol=1e-6)
    with pytest.raises(pt.InputError, match="too slow for a field of 96 columns"):
        model.smooth(y)
    with pytest.raises(pt.InputError, match=r"110 columns make no grid.*resized"):
        model.forecast(1, other)


def test_with_no_filter_the_points_share_their_quantiles(monkeypatch, tmp_path):
    monkeypatch.setattr(uncertainty, "FIELD_FILTER", 0)
    deviations = np.geomspace(1, 10, 12)
    y = deviations * np.random.default_rng(0).normal(size=(600, 12))
    fit(y, grid=12, order=1, lags=1).save(tmp_path / "noise.ptm")
    model = pt.load(tmp_path / "noise.ptm")
    assert model.saved_.fitted.calibration.widths.shape[-1] == 1
    lower, upper = model.interval(1, 0.9)
    assert_allclose((upper - lower)[0] / 2, 1.645 * deviations, rtol=0.25)
    lower, upper = model.interval(1, 0.9, y.repeat(2, axis=1))
    assert_allclose((upper - lower)[0] / 2, 1.645 * deviations.repeat(2), rtol=0.25)


def test_the_baseline_of_a_backtest_is_a_field_too(monkeypatch):
    monkeypatch.setattr("polytangle.models.settings.MAX_OUTPUTS", 8)
    model = pt.Forecaster(grid=12, order=2, lags=1, effort="quick", n_jobs=1)
    errors = pt.backtest(model, maps(12, 40), horizon=1, folds=1).rmse()
    assert errors["model"].max() < 1e-8 < errors["linear"].min()


@pytest.mark.parametrize(
    ("mode", "edge"), [("reflect", "mirror"), ("symmetric", "half mirror"), ("constant", "free")]
)
def test_edges_are_found(mode, edge):
    found, error = first_proposal(maps(14, 300, mode), grid=14)
    assert (found.edges, found.forced) == ((edge,), False)
    assert error < 1e-7


@pytest.mark.parametrize(
    ("inputs", "profile", "forced"),
    [(1, 1.0, False), (14, 1.0, False), (1, np.arange(14) / 14, True)],
)
def test_inputs_act_everywhere_or_as_a_field_or_through_a_profile(inputs, profile, forced):
    u = np.random.default_rng(1).uniform(0, 0.1, (200, inputs))
    y = lattice(lambda x, u: mixed(3.5 * x * (1 - x), "wrap") + profile * u, 14, 200, u)
    found, error = first_proposal(y, u, grid=14)
    assert (found.edges, found.forced) == (("periodic",), forced)
    assert error < 1e-7


def test_layers_correct_the_prediction_of_a_coarse_step():
    def lorenz96(x):
        return x + 0.01 * ((np.roll(x, -1) - np.roll(x, 2)) * np.roll(x, 1) - x + 8)

    y = lattice(lorenz96, 14, 1600)[400::4]
    problem = problem_of(y, grid=14)
    training, errors = TrainingSet(problem, np.zeros(len(y), bool)), []
    for layers in 1, 3:
        field, _ = Sample(
            Structure(("periodic",), order=2, span=2, layers=layers), training
        ).fitted()
        traced = trace_function(field, 14)(y[:-1])
        assert_allclose(traced, field(y[:-1]), atol=1e-9)
        errors.append((traced - y[1:]).std())
    assert errors[1] < 0.1 * errors[0]


def test_only_smooth_ordered_columns_shut_out_the_other_kinds():
    n, rng = constants.FEW_POINTS + 8, np.random.default_rng(0)
    spectrum = np.exp(-((np.arange(n // 2 + 1) / 4) ** 2))
    shocks = np.fft.irfft(spectrum * np.fft.rfft(rng.normal(size=(300, n))))
    smooth = lattice(lambda x, u: 0.95 * np.roll(x, 1) + u, n, 300, shocks)
    for y, suits, grid in [
        (smooth, True, (n,)),
        (smooth[:, rng.permutation(n)], False, None),
        (lattice(lambda x: 1 - 2 * (0.9 * x + 0.1 * np.roll(x, 1)) ** 2, n, 300), True, None),
    ]:
        problem = with_grid(problem_of((y - y.mean()) / y.std()))
        assert (FIELDS.suits(problem), problem.settings.grid) == (suits, grid)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fit(maps(16), grid=5), r"grid=\(5,\) does not suit 16 columns"),
        (lambda: fit(maps(16), grid=16, dynamics="flow"), "goes only with order"),
        (lambda: fit(maps(16), grid=16, stable=True), "goes only with order"),
        (lambda: fit(maps(16), grid=()), "does not suit 16 columns"),
        (lambda: fit(maps(4), grid=4, channels={"y1": "radians"}), "A grid has no angles"),
        (lambda: ring_model().resized((4, 4)), "Give 1 sides"),
        (lambda: ring_model().resized(20).forecast(1), "Give more history"),
        (lambda: fit(np.arange(30.0), order=1, lags=1).resized(8), "is no field"),
    ],
)
def test_what_does_not_suit_a_field_is_refused(call, message):
    with pytest.raises(pt.InputError, match=message):
        call()
