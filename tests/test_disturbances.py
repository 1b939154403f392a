"""Drift and unmeasured inputs: the prefilter, and when the search uses it."""

from unittest.mock import Mock

import numpy as np
import pytest
from numpy.testing import assert_allclose
from plants import drive, quick
from scipy.signal import lfilter

from polytangle import base
from polytangle.data.sampling import spread
from polytangle.data.series import Series
from polytangle.identification.problem import Problem
from polytangle.identification.protocol import TrainingSet
from polytangle.identification.shooting import Form, Iterate, Layout, Segments, train
from polytangle.identification.subspace import subspace
from polytangle.models.narx import Narx, Window
from polytangle.models.settings import Settings
from polytangle.models.state_space import StateSpace
from polytangle.networks.bounded import Linear
from polytangle.program.trace import trace
from polytangle.selection import fitting
from polytangle.selection.validation import Validation
from polytangle.solvers.prefilter import Prefilter
from polytangle.solvers.run_error import RunError

pytestmark = pytest.mark.filterwarnings("ignore::polytangle.PolytangleWarning")


def noise(seed, *shape):
    return np.random.default_rng(seed).normal(size=shape)


def test_the_prefilter_leaves_the_innovations_of_an_autoregression():
    shocks = noise(0, 4, 2000, 2)
    errors = lfilter([1], [1, -0.9], shocks, axis=1)
    prefilter = Prefilter(errors, np.array([True, False]))
    assert_allclose(prefilter.gains, [-np.log(1 - 0.9**2) / 2, 0], atol=0.08)
    white = prefilter(errors, np.ones(errors.shape, bool))
    assert np.corrcoef(white[..., 0].ravel(), shocks[..., 0].ravel())[0, 1] > 0.99
    assert_allclose(white[..., 1], errors[..., 1])


def test_a_hole_is_passed_over_and_a_long_gap_starts_afresh():
    errors = noise(0, 1, 400, 1).cumsum(axis=1)
    prefilter, measured = Prefilter(errors, np.array([True])), np.ones(errors.shape, bool)
    measured[:, [20, 21, 70]] = measured[:, 200:240] = False
    white = prefilter(np.where(measured, errors, np.nan), measured)
    for rows in np.split(np.flatnonzero(measured), [197]):
        assert_allclose(white[:, rows], prefilter(errors[:, rows], measured[:, rows]))


def test_whitened_sensitivities_agree_with_finite_differences(monkeypatch):
    monkeypatch.setattr(base, "BLOCK_NUMBERS", 2000)  # the filter must carry on across blocks
    model = StateSpace((0.1 * noise(0, 4, 4) - 0.5 * np.eye(4), np.empty((0, 4))), np.ones(2))
    y, weights = noise(1, 2, 200, 2).cumsum(axis=1), 1.0 * (noise(2, 2, 200, 2) > -1)
    prefilter = Prefilter(y, np.ones(2, bool))
    runs = RunError(trace(model), [(noise(3, 2, 200, 1), y)], None, [weights], prefilter)
    point = np.append(runs.program.weights, noise(4, 4))
    jacobian = np.array([runs(point + h) - runs(point - h) for h in 1e-6 * np.eye(20)]).T / 2e-6
    linearised = runs.linearised(point)
    assert_allclose(linearised.gradient, jacobian.T @ runs(point), rtol=1e-5, atol=1e-4)
    assert_allclose(linearised.gram.shared, (jacobian.T @ jacobian)[:16, :16], rtol=1e-5, atol=1e-4)


def respond(u):
    return lfilter([0, 0.2], [1, -1.5, 0.7], u)


U, WALK = drive(400).repeat(2), noise(2, 800).cumsum()
ERRORS = {
    "drift": 0.02 * (WALK - WALK.mean()),
    "unmeasured input": lfilter([0.06], [1, -0.9], noise(2, 800)),
    "white noise": 0.1 * noise(2, 800),
    "small misfit": respond(0.05 * U**2),
}


def test_drift_stays_out_of_the_dynamics():
    y, fresh = (respond(U) + ERRORS["drift"])[:, None], drive(200, 1).repeat(2)
    problem = Problem.of(Settings(), Series.of(y + 0.002 * noise(3, 800, 1), U[:, None]))
    start, misses = Iterate(subspace(problem.series, 2), Form(strength=0.01)), []
    for prefilter in None, Prefilter(ERRORS["drift"][None, :, None], np.array([True])):
        training = TrainingSet(problem, np.zeros(800, bool), prefilter=prefilter)
        model = train(start, Segments.of(training, Layout(800)), 20).model
        run = trace(model).run_from(np.zeros(2), fresh[:, None])[0][:, 0]
        misses.append(np.sqrt(np.mean((run - respond(fresh))[50:] ** 2)))
    assert misses[1] < min(0.01, misses[0] / 2)


@pytest.mark.parametrize("kind", ERRORS)
def test_the_search_whitens_only_a_disturbance(kind, monkeypatch):
    monkeypatch.setattr(fitting, "decide", decide := Mock(wraps=fitting.decide))
    quick(order=1, warmup=20, noise="gaussian").fit(respond(U) + ERRORS[kind], U)
    _, validation, everything, *_ = decide.call_args.args
    assert everything.prefilter is validation.prefilter
    assert (validation.prefilter is not None) == (kind in ("drift", "unmeasured input"))


def test_a_state_that_is_never_forgotten_is_charged_for():
    problem = Problem.of(Settings(), Series.of(WALK[:, None] / WALK.std(), U[:, None]))
    plain = Validation.of(problem)
    disturbed = plain.with_prefilter(Prefilter(ERRORS["drift"][None, :, None], np.array([True])))
    clock, lag = (
        Narx(Window((1,), ()), Linear((np.array([[pole]]), np.zeros(1))), base.no_bounds(1), 1)
        for pole in (1.0, 0.9)
    )
    starts = spread(np.arange(799), 6)
    assert plain.lasting_offset(clock) == pytest.approx(problem.series.y[starts].std())
    assert plain.drift_charge(clock) == 0
    assert disturbed.drift_charge(lag) < 1e-9 < 1 < disturbed.drift_charge(clock)
