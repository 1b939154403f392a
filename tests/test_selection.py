"""The one search: what it holds out, what it prefers, and what it checks before it returns."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from plants import drive, quick
from scipy.signal import lfilter

import polytangle as pt
from polytangle.data.series import Scaling, Series
from polytangle.identification.problem import Problem
from polytangle.identification.protocol import Budget
from polytangle.identification.state_space import STATE_SPACE, StateSpaceCandidate
from polytangle.models.settings import Settings
from polytangle.models.starting import Estimated
from polytangle.models.state_space import StateSpace
from polytangle.program.weights import weights_of, with_weights
from polytangle.selection.decision import Finalist, _refitted, choose
from polytangle.selection.probes import Consensus
from polytangle.selection.trials import Trial, try_out
from polytangle.selection.validation import Validation
from polytangle.solvers.prefilter import Prefilter
from polytangle.solvers.workers import start_workers

pytestmark = pytest.mark.filterwarnings("ignore::polytangle.PolytangleWarning")


def noise(seed, *shape):
    return np.random.default_rng(seed).normal(size=shape)


def rms(errors):
    return np.sqrt(np.mean(np.square(errors)))


def auto(**settings):
    return quick(dynamics="auto", **settings)


def problem_of(y, u):
    y, u = (Scaling.of(x[:, None])(x[:, None]) for x in (y, u))
    return Problem.of(Settings(warmup=20), Series.of(y, u))


def test_a_state_model_learns_nothing_from_held_out_outputs():
    u = drive(400)
    problem = problem_of(lfilter([1], [1, -0.5], np.tanh(2 * u)) + 0.05 * noise(1, 400), u)
    [(training, _)] = Validation.of(problem).folds
    spoilt = replace(problem.series, y=problem.series.y + 0.1 * training.held[:, None])
    weights = []
    with start_workers(1, None) as workers:
        for own in training, replace(training, problem=replace(problem, series=spoilt)):
            proposals = iter(STATE_SPACE.propose(own, workers))
            _, candidate = next(proposals), next(proposals)
            fit = candidate.fit(own, Budget(400, 350, 10, 0.2, 0, False)).at(())
            weights.append(weights_of(fit.model))
    assert_allclose(*weights, atol=1e-3)


def test_the_smallest_model_within_a_standard_error_is_chosen():
    def finalist(size, scores):
        estimate = type("Estimate", (), {"size": size})
        return Finalist((Trial((estimate,), scores, None, 1, 0.0),), (), scores, 0.0, 0.0)

    scatter = np.tile([0.1, -0.1], 8)  # its standard error is 0.026
    large, small, poor = (
        finalist(900, 0 * scatter),
        finalist(18, 0.02 + scatter),
        finalist(2, 0.05 + scatter),
    )
    assert choose([large, small, poor]) is small
    assert choose([large, poor]) is large


def test_a_last_fit_that_goes_wild_is_not_returned(monkeypatch):
    def wild(self, training, budget):
        estimate = self._estimate(training.problem)
        yield estimate._replace(model=with_weights(estimate.model, -3 * weights_of(estimate.model)))

    monkeypatch.setattr(StateSpaceCandidate, "refits", wild)
    y = lfilter([0, 1], [1, -0.7], u := drive(300))
    model = quick(dynamics="state", order=1, warmup=10).fit(y + 0.01 * noise(0, 300), u)
    assert rms(model.simulate(u, y[:10]) - y) < 0.02


def test_only_an_undetermined_polynomial_is_clamped():
    x = np.linspace(-1, 1, 200)[:, None]
    model = pt.PolynomialRegressor("terms", effort="quick", n_jobs=1)
    square = x[:, 0] ** 2 + 0.003 * noise(0, 200)
    assert_allclose(model.fit(x, square).predict([[2], [3]]), [4, 9], rtol=0.02)
    assert abs(model.fit(x, np.tanh(4 * x[:, 0])).predict([[3]])) < 8


def test_a_random_walk_is_forecast_as_well_as_by_its_last_value():
    walks = [noise(seed, 230).cumsum() for seed in range(3)]
    ratios = [
        rms(auto().fit(y[:200]).forecast(30) - y[200:]) / rms(y[199] - y[200:]) for y in walks
    ]
    assert np.median(ratios) == pytest.approx(1)


def test_three_years_of_weeks_repeat_their_pattern():
    year = 10 * np.sin(2 * np.pi * np.arange(52) / 52) + 30 * np.isin(np.arange(52), [9, 50])
    assert rms(auto().fit(np.tile(year, 3) + noise(0, 156)).forecast(52) - year) < 1.5


@pytest.mark.parametrize("rate", [0.15, 0.5])
def test_independent_counts_are_forecast_by_their_mean(rate):
    y = np.random.default_rng(0).poisson(rate, 400)
    assert_allclose(auto(noise="gaussian").fit(y).forecast(20), y.mean(), rtol=0.3)


def test_small_records_count_as_much_as_large_ones():
    levels = np.geomspace(1, 1e4, 8)[:, None]
    clean = levels * (1 + 0.3 * np.sin(np.pi * np.arange(72) / 6 + 2 * noise(0, 8, 1)))
    seen = list((clean + 0.02 * levels * noise(1, 8, 72))[:, :60])
    ahead = quick(order=1, channels={"y": "real"}).fit(seen).forecast(12, history=seen)
    assert np.abs((ahead - clean[:, 60:]) / levels).max() < 0.08


def test_a_young_record_does_not_stop_a_table():
    week = np.resize([3.0, 1, 4, 1, 5, 9, 2], 107)
    table = pd.concat(
        pd.DataFrame(
            {"unique_id": rows, "ds": np.arange(100 - rows, 100), "y": week[100 - rows : 100]}
        )
        for rows in (100, 12)
    )
    model = quick(order=1, lags=[14]).fit(table)
    with pytest.warns(pt.PolytangleWarning, match="Record 12: It has 12 of the 14 rows"):
        assert_allclose(model.forecast(7, history=table)["y"], np.tile(week[100:], 2), atol=1e-6)


def test_the_order_of_the_state_follows_the_modes():
    u, frequencies = noise(0, 3000), np.linspace(0.2, 1.4, 6)
    y = sum(
        lfilter([0, w], [1, -2 * np.exp(-0.03 * w) * np.cos(w), np.exp(-0.06 * w)], u)
        for w in frequencies
    )
    model = quick(dynamics="state", order=1).fit(y + 0.02 * y.std() * noise(1, 3000), u)
    assert model.summary_.choice.states >= 12
    assert rms((model.simulate(u, y[:50]) - y)[500:]) < 0.01 * y.std()


def test_an_unstable_plant_is_identified_under_feedback():
    y, u, dither, state = 0.01 * noise(0, 400), np.zeros(400), drive(400, 1), 0.0
    for t in range(400):
        y[t] += state
        u[t] = dither[t] - 0.6 * y[t]
        state = 1.2 * state + u[t]
    model = auto().fit(y, u)
    ahead = model.forecast(3, history=y[:300], u=u[300:303], u_history=u[:300])
    assert_allclose(ahead, y[300:303], atol=0.06)
    assert model.summary_.horizon < 10


def test_a_mode_that_grows_too_slowly_for_the_held_out_runs_is_charged():
    u = noise(0, 8000)
    y = lfilter([0, 0.7], [1, -0.7], u) + 0.01 * noise(1, 8000)
    problem = Problem.of(Settings(warmup=20), Series.of(y[:, None], u[:, None]))
    validation, charges = Validation.of(problem), []
    for creep in 0, 1e-5:  # in 500 steps, half the noise
        matrix = np.array([[-0.3, 0, 0.7, 0], [0, 0, 0, creep], [1, 1, 0, 0]])
        stepper = StateSpace((matrix, np.empty((0, 4))), np.ones(2))
        model = Estimated(stepper, 20, np.zeros(2), np.eye(2), np.full(1, 0.01))
        charges.append(validation.long_run_charge(model, validation.errors([model])))
    assert charges[0] < 0.02 and charges[1] == pytest.approx(np.log(4.5), abs=0.3)


def test_a_last_fit_that_learns_a_clock_is_refused_however_low_the_filtered_scores(monkeypatch):
    def clock(self, training, budget):
        clocks.append(self._estimate(training.problem))
        yield clocks[-1]

    def charge(self, model):
        return float(any(model is estimate.model for estimate in clocks))

    clocks, scores = [], Validation.scores
    monkeypatch.setattr(StateSpaceCandidate, "refits", clock)
    monkeypatch.setattr(Validation, "drift_charge", charge)
    y = lfilter([0, 1], [1, -0.7], u := drive(300)) + 0.01 * noise(0, 300)
    validation = Validation.of(problem_of(y, u))
    [(training, _)] = validation.folds
    with start_workers(1, None) as workers:
        candidate = next(iter(STATE_SPACE.propose(training, workers)))
    trial = try_out(validation, Budget(300, 350, 10, 0.2, 0, False), (candidate,))
    monkeypatch.setattr(Validation, "scores", lambda *given: scores(*given) - 20)
    disturbed = validation.with_prefilter(
        Prefilter(validation.errors(trial.models), np.ones(1, bool))
    )
    kept = _refitted(disturbed, training, Consensus(np.zeros((1, 1, 1)), np.inf), bool, trial)
    assert clocks and kept is trial.estimates[0]
