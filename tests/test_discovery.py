"""Equation discovery, against the equations that made the data."""

from dataclasses import replace
from functools import cache
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
import sympy
from numpy.testing import assert_allclose
from scipy.integrate import odeint
from scipy.linalg import expm
from scipy.signal import lfilter
from test_export import assert_exports_match

import polytangle as pt
from polytangle.identification.laws.discovery import discover
from polytangle.identification.laws.evidence import Law
from polytangle.identification.laws.library import Units
from polytangle.identification.laws.request import Request
from polytangle.identification.laws.trajectories import Trajectories
from polytangle.models.integrators import Integrator
from polytangle.networks.formulas import WithFeatures
from polytangle.networks.symmetric import Terms
from polytangle.program.trace import trace_function
from polytangle.solvers.sparse import SubsetSearch

pytestmark = pytest.mark.filterwarnings("ignore::polytangle.PolytangleWarning")
PREY = {("x", "x"): 1.1, ("x", "x*y"): -0.4, ("y", "y"): -0.9, ("y", "x*y"): 0.3}
SWING = {("x", "v"): 1, ("v", "v"): -0.2, ("v", "sin(x)"): -4}


def prey(time, x, y):
    return 1.1 * x - 0.4 * x * y, 0.3 * x * y - 0.9 * y


def swing(time, x, v):
    return v, -4 * np.sin(x) - 0.2 * v


def solved(field, start, t, names="xy", noise=0.0, seed=0):
    x = odeint(lambda s, time: field(time, *s), start, t, rtol=1e-12, atol=1e-16, mxstep=10**5)
    x += noise * x.std(axis=0) * np.random.default_rng(seed).normal(size=x.shape)
    return pd.DataFrame(x, t, list(names))


def fit(y, u=None, dynamics="flow", **settings):
    return pt.Forecaster(dynamics, n_jobs=1, **settings).fit(y, u)


def laws_of(y, u=None, gap=1.0, insist=True, **request):
    """Search one record, with none of the selection."""
    y, u = np.asarray(y), np.empty((len(y), 0)) if u is None else u
    data = Trajectories.of(y, u, np.full(len(y), gap), np.arange(len(y)) == 0, np.ones(y.shape))
    request = Request(tuple("xy"[: y.shape[1]]), ("u",) * u.shape[1], **request)
    n = y.shape[1] + u.shape[1]
    fits = discover(data, request, Units(np.zeros(n), np.ones(n)), 1e6, insist)
    return fits and Law.of(fits, request)


def assert_terms(model, wanted, rtol):
    found = model.terms_.set_index(["output", "term"])["coefficient"].to_dict()
    assert found.keys() == wanted.keys()
    assert_allclose([found[key] for key in wanted], list(wanted.values()), rtol)


@cache
def pendulum():
    y = solved(swing, [2.5, 0], np.linspace(0, 12, 150), "xv", 0.005)
    return fit(y, features=["sin(x)", "exp(-v**2)"])


@pytest.mark.parametrize(
    ("dynamics", "rows", "noise", "rtol"), [("auto", 30, 0, 1e-8), ("flow", 80, 0.03, 0.05)]
)
def test_a_short_record_gives_a_law_that_runs_from_one_row(dynamics, rows, noise, rtol):
    t = np.linspace(0, 14, rows)
    model, other = (
        fit(solved(prey, [1, 1], t, noise=noise), None, dynamics),
        solved(prey, [7, 2], t),
    )
    assert_terms(model, PREY, rtol)
    assert model.warmup_ == 1
    assert_allclose(model.forecast(rows - 1, other.iloc[:1]), other.iloc[1:], atol=20 * rtol)


def test_records_with_uneven_times_holes_and_spikes():
    rng = np.random.default_rng(0)
    t = np.sort(rng.uniform(0, 10, (2, 90)))
    y = np.vstack([solved(prey, [1, 1 + k], t[k], noise=0.01, seed=k) for k in range(2)])
    y[rng.random(y.shape) < 0.1] = np.nan
    y += 20 * (rng.random(y.shape) < 0.03)
    gaps, first = np.diff(t, append=11).ravel(), np.arange(180) % 90 == 0
    data = Trajectories.of(y, np.empty((180, 0)), gaps, first, np.ones(y.shape))
    best, *_ = discover(data, Request(("x", "y")), Units(np.zeros(2), np.ones(2)), 1e6)
    assert_allclose(best.coefficients[best.active], list(PREY.values()), 0.02)


def test_a_constant_input_is_a_parameter():
    t = np.linspace(0, 12, 120)

    def record(mu):
        y = solved(lambda _, x, y: (y, mu * (1 - x**2) * y - x), [0.5, 0], t)
        return y, pd.DataFrame({"mu": mu}, t)

    model, (y, u) = fit(*map(list, zip(*map(record, (0.3, 0.8, 1.2)), strict=True))), record(2.0)
    assert_terms(
        model, {("x", "y"): 1, ("y", "x"): -1, ("y", "y*mu"): 1, ("y", "x**2*y*mu"): -1}, 1e-7
    )
    assert_allclose(model.simulate(u, y.iloc[:1]), y, atol=1e-5)


@pytest.mark.parametrize("held", [False, True])
def test_the_data_say_whether_an_input_is_held(held, tmp_path):
    t = 0.2 * np.arange(150)

    def force(time):
        return np.sin(1.3 * time) + np.cos(0.4 * time)

    x = np.zeros((150, 1))
    for k in range(149):
        field = lambda x, s, k=k: force(t[k] if held else s) - 0.5 * x - x**3  # noqa: E731
        x[k + 1] = odeint(field, x[k], t[k : k + 2], rtol=1e-12, atol=1e-12)[1]
    y, u = pd.DataFrame(x, t, ["x"]), pd.DataFrame({"f": force(t)}, t)
    model = fit(y, u)
    assert_terms(model, {("x", "x"): -0.5, ("x", "f"): 1, ("x", "x**3"): -1}, 1e-4)
    assert_allclose(model.simulate(u, y.iloc[:1]), y, atol=1e-7 if held else 0.01)
    model.save(tmp_path / "m.ptm")
    assert_exports_match(pt.load(tmp_path / "m.ptm"), tmp_path)


def test_stiff_kinetics_with_a_conserved_total():
    def rates(time, a, b, c):
        return 2e3 * b * c - 0.1 * a, 0.1 * a - 2e3 * b * c - 1e6 * b**2, 1e6 * b**2

    y = solved(rates, [1, 0, 0], np.append(0, np.geomspace(1e-4, 300, 120)), "abc")
    wanted = {("a", "a"): -0.1, ("a", "b*c"): 2e3, ("c", "b**2"): 1e6}
    model = fit(y)
    assert_terms(model, wanted | {("b", "a"): 0.1, ("b", "b**2"): -1e6, ("b", "b*c"): -2e3}, 1e-3)
    assert model.score(y) > -1e-3


def test_the_implicit_integrator_takes_steps_that_no_explicit_one_could():
    matrix, start = np.array([[-1e6, 1e6], [0, -0.1]]), np.array([[1.0, 1.0]])
    end = Integrator(np.empty((0, 0)), 1, 5).advance(lambda x, _: x @ matrix.T, start, None)
    assert_allclose(end, start @ expm(matrix).T, 1e-6)


def test_features_run_print_save_and_export(tmp_path):
    model = pendulum()
    assert_terms(model, SWING, 0.02)
    sides = sympy.lambdify(sympy.symbols("t x v"), [e.rhs for e in model.equations("sympy")])
    printed = solved(sides, [-1, 3], np.linspace(0, 12, 150), "xv")
    assert_allclose(model.forecast(149, printed.iloc[:1]), printed.iloc[1:], atol=1e-3)
    assert "sin(" in model.equations(expand=False) and r"\sin" in model.equations("latex")
    model.save(tmp_path / "m.ptm")
    loaded = pt.load(tmp_path / "m.ptm")
    assert loaded.terms_.equals(model.terms_)
    assert_exports_match(loaded, tmp_path)
    poles = np.log(np.linalg.eigvals(model.linearize(y=[0, 0]).A)) * 149 / 12
    assert_allclose(np.sort_complex(poles), np.sort_complex(np.roots([1, 0.2, 4])), 0.01)


def test_every_function_has_its_value_and_its_derivative():
    texts = "sin(x0)", "cos(c0*x0)", "tan(x0)", "exp(-x0)", "log(x0)", "sqrt(x0)", "tanh(x0)"
    texts += "abs(x0-1)", "x0^-2", "x0**1.5"
    picks = Terms(np.eye(11, dtype=int)[1:], (np.eye(10),), "monomial")
    program = trace_function(WithFeatures(picks, texts, np.zeros(1), np.ones(1), (np.ones(1),)), 1)
    x = sympy.Symbol("x", positive=True)
    truth = [sympy.sympify(text, {"x0": x, "c0": 1}) for text in texts]
    assert_allclose(program(np.array([[0.7]]))[0], [float(f.subs(x, 0.7)) for f in truth])
    by_x = replace(program, n_state=0, n_weights=program.n_weights + 1, n_inputs=0)
    [(_, _, dy)] = by_x.with_weights(np.append(program.weights, 0.7)).sensitivities(
        np.empty(0), np.empty((1, 0))
    )
    assert_allclose(dy[0, :, -1], [float(f.diff(x).subs(x, 0.7)) for f in truth])


def test_the_search_finds_a_sine_and_a_saturation_by_itself():
    assert_terms(fit(solved(swing, [2.5, 0], np.linspace(0, 8, 80), "xv")), SWING, 1e-7)
    y = solved(lambda _, x: [0.4 - 2 * x / (0.5 + x)], [3], np.linspace(0, 4, 60), "x")
    [side] = (equation.rhs for equation in fit(y).equations("sympy"))
    assert_allclose(float(side.subs("x", 20)), 0.4 - 40 / 20.5, 1e-6)


def test_it_finds_a_root_and_quadratic_drag_too():
    t = np.linspace(0, 6, 61)
    model = fit(pd.DataFrame({"h": (2 - t / 4) ** 2}, t), terms=["sqrt(h)"])
    assert_allclose(model.forecast(40)["h"].iloc[[9, -1]], [1 / 16, 0], atol=1e-3)  # it runs empty
    root = laws_of(solved(lambda _, x: [0.3 - x**0.6], [4], t, "x"), gap=0.1).fit
    assert_allclose(root.weights[root.free], [0.6, 0.3, -1], 1e-6)
    drag = laws_of(solved(lambda _, x, v: (v, -x - 0.3 * v * abs(v)), [3, 0], 3 * t), gap=0.3).fit
    assert drag.library.formulas == ("abs(x1)",)
    assert_allclose(drag.weights[drag.free], [1, -1, -0.3], 1e-3)


def test_features_multiply_each_other():
    y = solved(lambda _, x: [np.sin(x) * (2 * np.cos(x) - 1)], [3], np.linspace(0, 6, 61), "x")
    law = laws_of(y, gap=0.1, features=["sin(x)", "cos(x)"]).fit
    assert law.library.exponents[law.active[0]].tolist() == [[0, 1, 0], [0, 1, 1]]
    assert_allclose(law.weights[law.free], [-1, 2], 1e-6)


@pytest.mark.parametrize("rows", [40, 400])
def test_the_defaults_prefer_a_linear_law_to_an_exact_lag_map(rows):
    t = np.linspace(0, 30, rows)
    model = fit(pd.DataFrame({"x": 20 - 50 * np.exp(-t / 10)}, t), None, "auto")
    assert_terms(model, {("x", "1"): 2, ("x", "x"): -0.1}, 1e-8)
    assert model.warmup_ == 1


def test_no_law_is_fitted_where_none_is_in_sight():
    u = np.random.default_rng(0).uniform(-1, 1, (100, 1)).repeat(5, axis=0)
    assert not laws_of(lfilter([0] * 8 + [0.3], [1, -0.8], u, axis=0), u, insist=False)


@pytest.mark.parametrize(("numerator", "whole"), [([0, 0.2], True), ([0.05, 0.15], False)])
def test_a_law_is_conclusive_only_if_its_residuals_do_not_follow_the_input(numerator, whole):
    rng = np.random.default_rng(0)
    u = rng.uniform(-1, 1, (100, 1)).repeat(5, axis=0)
    y = lfilter(numerator, [1, -0.8], u, axis=0) + 0.1 * rng.normal(size=u.shape)
    law = laws_of(y, u, terms=["x", "u"], second_order=False)
    assert law.unpolished.explains and law.conclusive == whole


def test_held_out_rows_do_not_choose_the_terms_of_their_fold():
    t = np.linspace(0, 8, 81)
    y = solved(lambda _, x: [x - 1e-3 * x**2], [0.1], t, "x")
    law = laws_of(y + 0.02 * np.random.default_rng(0).normal(size=y.shape), gap=0.1, order=2)
    assert law.conclusive and law.fit.active.sum() == 2
    assert law.without(t > 3).fit.active.sum() == 1


def test_positions_alone_give_a_second_order_law():
    truth = solved(lambda _, x, y: (y, -0.3 * y - x - x**3), [2, 0], np.linspace(0, 20, 200))[["x"]]
    model = fit(truth.iloc[:150], None, "auto")
    assert_terms(
        model, {("x", "x'"): 1, ("x'", "x"): -1, ("x'", "x'"): -0.3, ("x'", "x**3"): -1}, 1e-7
    )
    assert_allclose(model.forecast(50), truth.iloc[150:], atol=1e-6)


def test_a_second_order_law_starts_from_uneven_noisy_rows():
    t = np.sort(np.random.default_rng(0).uniform(0, 12, 150))
    model = fit(solved(swing, [2.5, 0], t, "xv", 0.01)[["x"]], terms=["sin(x)", "x'"])
    run = model.forecast(20)["x"]
    assert_allclose(run, solved(swing, [2.5, 0], np.r_[t[0], run.index], "xv")["x"][1:], atol=0.02)


def test_listed_terms_get_their_coefficients(tmp_path):
    def drag(time, x, v):
        return v, -4 * np.sin(x) - 0.1 * v * abs(v)

    y = solved(drag, [2, 0], np.linspace(0, 12, 150), "xv", 0.005)[["x"]]
    model = fit(
        y.rename(columns={"x": "tilt (rad)"}),
        terms=["sin(tilt (rad))", "abs(tilt (rad)')*tilt (rad)'"],
    )
    assert_allclose(sorted(model.terms_["coefficient"]), [-4, -0.1, 1], 0.02)
    y = solved(prey, [1, 1], np.linspace(0, 14, 80), noise=0.01)
    assert_terms(fit(y, terms=["1", "x", "y", "x*y"]), PREY, 0.02)
    fit(y, terms={"x": ["x", "y*x", "1"]}).save(tmp_path / "m.ptm")
    table = (model := pt.load(tmp_path / "m.ptm")).terms_.set_index("term")
    assert abs(table.loc["1", "coefficient"]) < 4 * table.loc["1", "std_error"] < 0.1
    assert len(table) == 5 == len(model.fit(y).terms_)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"features": ["open('made', 'w')"]}, "not allowed"),
        ({"features": ["x.real"]}, "not allowed"),
        ({"features": ["sin(z)"]}, "'z' is not allowed"),
        ({"features": ["x1"]}, "No channel is named x1"),
        ({"features": ["sin(x"]}, "no formula"),
        ({"features": ["x+" * 200 + "x"]}, "characters"),
        ({"features": ["log(x - 3)"]}, "not finite"),
        ({"features": [np.sin]}, "no list of formulas"),
        ({"terms": {"z": ["x"]}}, "no output"),
        ({"terms": ["x"], "dynamics": "lags"}, "belong to a sparse flow"),
    ],
)
def test_bad_formulas_are_refused(settings, message):
    with pytest.raises(pt.InputError, match=message):
        fit(solved(prey, [1, 1], np.linspace(0, 14, 40)), **settings)


def test_standard_errors_match_the_scatter_of_repeated_fits():
    t, terms, misses = np.linspace(0, 14, 60), {"x": ["x", "x*y"], "y": ["y", "x*y"]}, []
    for seed in range(8):
        table = fit(
            solved(prey, [1, 1], t, noise=0.03, seed=seed), terms=terms, effort="quick"
        ).terms_
        misses += [
            (row.coefficient - PREY[row.output, row.term]) / row.std_error
            for row in table.itertuples()
        ]
    assert 0.6 < np.std(misses) < 1.5


def test_rival_terms_are_shown():
    y = solved(lambda _, x: [-(x**2)], [1], np.linspace(0, 0.5, 40), "x", 0.05)
    _, rivals = str(fit(y).summary_).split("Other terms that fit about as well:")
    assert "  dx/dt: 1, x" in rivals.splitlines()


def test_no_law_is_claimed_where_there_is_none():
    y = np.random.default_rng(0).normal(size=(100, 3)).cumsum(axis=0)
    model = fit(y, effort="quick", order=2)
    assert "No sparse law" in str(model.summary_) and "No sparse law" in model.equations()
    with pytest.warns(pt.PolytangleWarning, match="No sparse law"):
        _ = model.terms_
    with pytest.raises(pt.InputError, match="no sum of a few terms"):
        _ = fit(y, None, "lags", order=1, lags=1).terms_


def test_discrete_maps_come_out_as_their_terms(tmp_path):
    x, u, y = np.full(200, 0.1), np.random.default_rng(0).uniform(0, 2, 200), np.zeros(200)
    for k in range(2, 200):
        x[k] = 1 - 1.4 * x[k - 1] ** 2 + 0.3 * x[k - 2]
        y[k] = 0.5 * y[k - 1] + u[k - 2] - 0.2 * y[k - 2] * u[k - 1]
    henon = fit(pd.Series(x, name="x"), None, "auto")
    assert_terms(henon, {("x", "1"): 1, ("x", "x[t-2]"): 0.3, ("x", "x[t-1]**2"): -1.4}, 1e-12)
    assert henon.equations(digits=3).startswith("x[t] = -1.4*x[t-1]**2 + 0.3*x[t-2] + 1\n")
    fit(y, u, "auto").save(tmp_path / "m.ptm")
    wanted = {("y", "y[t-1]"): 0.5, ("y", "u[t-2]"): 1, ("y", "y[t-2]*u[t-1]"): -0.2}
    assert_terms(pt.load(tmp_path / "m.ptm"), wanted, 1e-12)
    function, _, _ = henon.plain_polynomial()
    z = (x - x.mean()) / x.std()
    assert_allclose(function(np.column_stack([z[1:-1], z[:-2]]))[:, 0], z[2:], atol=1e-12)


@pytest.mark.parametrize(("shock", "digits"), [(0, 4), (0.002, 16)])
def test_a_rounded_or_disturbed_map_keeps_its_terms(shock, digits):
    x = [0.3]
    for own in np.random.default_rng(0).normal(0, shock, 100):
        x.append(3.7 * x[-1] * (1 - x[-1]) + own)
    model = fit(np.round(x, digits), None, "auto", effort="quick")
    assert_terms(model, {("y", "y[t-1]"): 3.7, ("y", "y[t-1]**2"): -3.7}, 2e-3)


@pytest.mark.parametrize("seed", range(5))
def test_the_subset_search_finds_what_trying_all_subsets_finds(seed):
    rng = np.random.default_rng(seed)
    columns = rng.uniform(0, 1, (40, 1)) ** np.arange(8)
    target = columns[:, rng.choice(8, 3)] @ rng.normal(size=3) + 1e-3 * rng.normal(size=40)

    def criterion(subset):
        return 40 * np.log(np.linalg.lstsq(columns[:, subset], target)[1][0]) + 6 * len(subset)

    best = min((s for size in range(1, 6) for s in combinations(range(8), size)), key=criterion)
    assert SubsetSearch.of(columns, target, np.full(8, 6.0), 40, 0).ranked(12, 5)[0] == best
