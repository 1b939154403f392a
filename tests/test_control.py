"""Equilibria, linear models and responses, on dynamics whose answers are known."""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from plants import drive, quick, saved_model
from scipy import signal, stats

import polytangle as pt
from polytangle.analysis.realisation import minimal
from polytangle.data.series import Scaling, Series
from polytangle.models.dynamics import Delayed, Ensemble, Scaled
from polytangle.models.support import Support

DT = 3600.0


@dataclass(frozen=True, eq=False)
class FirstOrder:
    """y[t] = x[t], and x[t+1] = rule(x[t], u[t]) within ±bound."""

    rule: Callable
    bound: float = 1e50
    n_state = n_inputs = warmup = 1

    def start(self, series, times):
        return series.y[times - 1]

    def step(self, state, u):
        return self.rule(state, u).clip(-self.bound, self.bound), state


def lag(pole, gain=1.0):
    return FirstOrder(lambda x, u: pole * x + (1 - pole) * gain * u)


def model_of(dynamics, last=0.3):
    """A model of "Δp" driven by "u", as if fitted to data within ±2 that ended at `last`."""
    model, unit = copy(saved_model("dead_time")), Scaling(np.zeros(1), np.ones(1))
    support = Support(np.array([[-2.0, -2], [2, 2]]), np.ones(1))
    fitted = replace(model.saved_.fitted, model=Scaled(dynamics, unit, unit), support=support)
    ending = Series.of(np.full((dynamics.warmup, 1), last), np.zeros((dynamics.warmup, 1)))
    model.saved_ = replace(model.saved_, fitted=fitted, ending=ending)
    return model


def test_outvoted_members_leave_no_trace_and_a_dead_time_stays():
    runaway = FirstOrder(lambda x, u: x + 1 + x * x)
    cycling = FirstOrder(lambda x, u: -9 - x)
    members = runaway, lag(0.5, 0.9), lag(0.8), lag(0.7, 1.1), cycling
    point = model_of(Delayed(Ensemble(members), (3,)), last=-4).linearize(u=1)
    omega = np.linspace(0, np.pi, 9) / DT
    z = np.exp(1j * omega * DT)
    assert (point.A.shape, point.stable, point.others) == ((4, 4), True, ())
    assert_allclose([point.y[0], max(abs(np.linalg.eigvals(point.A)))], [1, 0.8])
    assert_allclose(point.frequency_response(omega)[:, 0, 0], 0.2 / (z - 0.8) / z**3)


def test_members_that_agree_share_their_states():
    model = model_of(Ensemble((lag(0.8), lag(0.8, 2))))
    point, step = model.linearize(u=0.5), model.stepper()
    assert_allclose([point.A[0, 0], (point.C @ point.B)[0, 0]], [0.8, 0.3])
    step.state = point.state
    step(0.6)
    assert_allclose(point.projection @ (step.state - point.state), 0.1 * point.B[:, 0])


@pytest.mark.parametrize("last", [-0.3, 0.3])
def test_the_equilibrium_reached_is_returned_and_others_are_told_of(last):
    model = model_of(FirstOrder(lambda x, u: x + 0.1 * (x - x**3 + u)), last)
    with pytest.warns(pt.PolytangleWarning, match="can rest at y="):
        point = model.linearize(u=0)
    assert_allclose([point.y[0], point.A[0, 0]], [np.sign(last), 0.8])
    others = {other.y[0].round(9): (other.A[0, 0].round(9), other.stable) for other in point.others}
    assert others == {0: (1.1, False), -np.sign(last): (0.8, True)}
    curve = model.static_curve([-1.875, 0, 1.875])
    assert_allclose(curve["Δp"], [-1.5, np.sign(last), 1.5])


@pytest.mark.parametrize("bound", [3, 1e50])
def test_an_unstable_plant_gives_its_own_equilibrium_and_not_a_bound(bound):
    with pytest.warns(pt.PolytangleWarning, match="an unstable equilibrium"):
        point = model_of(FirstOrder(lambda x, u: 1.2 * x + u, bound)).linearize(u=0.1)
    assert_allclose([point.y[0], point.A[0, 0], point.stable], [-0.5, 1.2, False])


def test_an_integrator_has_no_equilibrium_under_a_steady_input():
    model = model_of(FirstOrder(lambda x, u: x + u))
    with pytest.raises(pt.InputError, match=r"no equilibrium.*Give y"):
        model.linearize(u=0.1)
    assert_allclose(model.linearize(y=1, u=0.1).A, [[1]])
    with pytest.warns(pt.PolytangleWarning, match="no equilibrium"):
        assert_allclose(model.static_curve([0, 0.1])["Δp"], [0.3, np.nan])


@pytest.mark.parametrize("radius", [0.5, 1, 1.3])
def test_a_realisation_loses_exactly_its_hidden_modes(radius):
    rng = np.random.default_rng(0)
    A, B, C = (
        np.diag([radius, 0.4, -0.3, 0.9, radius]),
        rng.normal(size=(5, 2)),
        rng.normal(size=(2, 5)),
    )
    B[3], C[:, 4], (Q, _) = 0, 0, np.linalg.qr(rng.normal(size=(5, 5)))
    A, B, C = Q @ A @ Q.T, Q @ B, C @ Q.T
    L, R = minimal(A, B, C, None)
    assert_allclose(np.sort(np.linalg.eigvals(L @ A @ R)), [-0.3, 0.4, radius])
    assert_allclose(C @ R @ (L @ A @ R) @ L @ B, C @ A @ B)


@pytest.mark.parametrize("kind", ["state", "rnn", "lags", "mps"])
def test_the_analyses_agree_with_runs_of_a_fitted_model(kind):
    model, u = saved_model(kind), np.array([0.1, 0.2])
    point, step = model.linearize(u=u), model.stepper()
    assert_allclose(point.y, model.forecast(500, u=np.tile(u, (500, 1))).iloc[-1])
    assert_allclose(model.static_curve({"a": [0, 0.1], "b": 0.2}).loc[(0.1, 0.2)], point.y)
    response = model.step_response(u, u + np.array([1e-6, 0]), 20)["level"]
    linear = signal.dstep(point.system, n=20)[1][0][:, 0]
    assert_allclose((response - point.y) / 1e-6, linear, atol=1e-5)
    start, (A, B, C, D) = step.state, model.jacobians(step.state, u)
    y, following, dx = step(u), step.state, 1e-7 * drive(len(start))
    step.state = start + dx
    assert_allclose(step(u + 1e-7) - y, C @ dx + 1e-7 * D.sum(), atol=1e-12)
    assert_allclose(step.state - following, A @ dx + 1e-7 * B.sum(axis=1), atol=1e-12)


def test_python_control_gets_the_names_and_the_same_response():
    pytest.importorskip("control")
    point = saved_model("state").linearize()
    system, table = point.to_control(), point.bode([0.1, 1])
    assert (system.input_labels, system.output_labels, system.dt) == (["a", "b"], ["level"], 1)
    for row in table.itertuples():
        expected = system[row.output, row.input](np.exp(1j * row.frequency))
        assert_allclose(row.gain * np.exp(1j * np.radians(row.phase)), expected)


def test_bands_hold_the_truth_and_a_long_model_can_be_cut_down():
    u, omega = drive(2000), np.array([0.1, 0.5, 1])
    taps = 0.5 ** np.arange(12)
    y = signal.lfilter(taps, 1, u) + 0.1 * np.random.default_rng(1).normal(size=len(u))
    model = quick(lags=[], input_lags=11, order=1).fit(y, u)
    point, gain = model.linearize(), abs(signal.freqz(taps, 1, omega)[1])
    for table, name, truth in [
        (point.bode(omega, 0.99), "gain", gain),
        (model.static_curve([-0.5, 0.5], 0.99), "y", [-1, 1]),
        (model.step_response(0, 0.5, 12, 0.99), "y", 0.5 * taps.cumsum()),
    ]:
        lower, upper = table[f"{name} lower"], table[f"{name} upper"]
        assert ((lower < truth) & (truth < upper) & (upper - lower < 0.3)).all()
    assert len(point.A) >= 10
    assert_allclose(model.linearize(states=1).A, [[0.5]], atol=0.02)


def test_a_static_band_follows_the_closed_form_of_the_gain():
    u = drive(500)
    y = signal.lfilter([1], [1, -0.7], u + 0.1 * drive(500, 1))
    model = quick(lags=1, input_lags=0, order=1).fit(y, u)
    fitted, curve = model.saved_.fitted, model.static_curve([0.5], 0.9)
    [errors], scaled = fitted.uncertainty.weight_errors, fitted.model
    (a, b, c), (da, db, dc), [x] = fitted.program.weights, errors.T, scaled.u_scaling(0.5)
    changes = (db * x + dc + da * (b * x + c) / (1 - a)) / (1 - a) * scaled.y_scaling.deviation
    width = stats.t.ppf(0.95, len(errors)) * np.sqrt(np.mean(changes**2))
    assert_allclose(curve["y upper"] - curve["y"], width, rtol=1e-9)


def test_the_static_curve_sweeps_each_input_by_default():
    curve = model_of(lag(0.5, 0.5)).static_curve()
    expected = pd.DataFrame({"Δp": np.linspace(-1, 1, 25)}, np.linspace(-2, 2, 25))
    pd.testing.assert_frame_equal(curve, expected.rename_axis("u"))


@pytest.mark.filterwarnings("ignore::polytangle.PolytangleWarning")
@pytest.mark.parametrize(
    ("kind", "call", "message"),
    [
        ("lags", lambda m: m.jacobians([0], [0, 0]), "Give 3 finite numbers"),
        ("lags", lambda m: m.linearize(states=0), "states=0"),
        ("lags", lambda m: m.static_curve([0, 1, 2]), "not one sample"),
        ("lags", lambda m: m.static_curve({"a": [0, 1], "b": [0, 1, 2]}), "differ in length"),
        ("lags", lambda m: m.static_curve([[0, np.nan]]), "b is missing"),
        ("lags", lambda m: m.static_curve(np.zeros((10_001, 2))), "limit is 10,000"),
        ("lags", lambda m: m.static_curve(level=0.9), "Fit it again"),
        ("lags", lambda m: m.step_response([0, 0], [0, 1], 10**12), "limit"),
        ("lags", lambda m: m.linearize().frequency_response([np.nan]), "finite"),
        ("linear", lambda m: m.static_curve(), "needs a model with inputs"),
        ("long", lambda m: m.linearize().bode(), "needs a model with inputs"),
    ],
)
def test_bad_input_names_the_remedy(kind, call, message):
    with pytest.raises(pt.InputError, match=message):
        call(saved_model(kind))
