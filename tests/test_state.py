"""Hidden-state models, on plants whose equations are known."""

from dataclasses import replace
from itertools import islice

import numpy as np
import pytest
from numpy.testing import assert_allclose
from plants import drive, quick, tank, tank_model
from scipy.signal import lfilter

import polytangle as pt
from polytangle.analysis.lyapunov import exponents_along
from polytangle.data.series import Series
from polytangle.identification.growth import reformed, with_another_state
from polytangle.identification.problem import Problem
from polytangle.identification.protocol import Budget, TrainingSet
from polytangle.identification.shooting import Form, Iterate, Layout, Segments, standardised, train
from polytangle.identification.stability import Stabilised
from polytangle.identification.state_space import STATE_SPACE, StateSpaceCandidate
from polytangle.identification.subspace import dead_times, random_chain, subspace
from polytangle.models.dynamics import Delayed, Ensemble, free_runs
from polytangle.models.settings import Settings
from polytangle.models.starting import Estimated
from polytangle.models.state_space import StateSpace
from polytangle.networks.symmetric import Terms
from polytangle.program.trace import trace
from polytangle.program.weights import weights_of, with_weights
from polytangle.selection.validation import Validation
from polytangle.solvers.run_error import RunError
from polytangle.solvers.workers import start_workers

pytestmark = pytest.mark.filterwarnings("ignore::polytangle.PolytangleWarning")


def run(model, state, u):
    return trace(model).run(state[None], u, [0], len(u))[0][0]


def member(seed, where="both"):
    rng = np.random.default_rng(seed)
    series = Series.of(rng.normal(size=(60, 2)), rng.normal(size=(60, 2)))
    linear = Iterate(random_chain(series, 3, rng), starts=np.zeros((1, 3)))
    made = reformed(linear, Form(2, 3, 2, where), rng)
    model = with_weights(made.model, weights_of(made.model) + 0.05 * rng.normal(size=made.size))
    return Iterate(model, made.form, starts=made.starts), series.u, rng


def saturating(u):
    return lfilter([0, 0.4], [1, -0.6], np.tanh(2 * lfilter([0.5], [1, -0.7], u)))


def rmse(model, u, y, warmup=20):
    return np.sqrt(np.mean((model.simulate(u, y[:warmup]) - y)[warmup:] ** 2))


@pytest.mark.parametrize(("seed", "kept"), [(0, 0), (1, 2**23), (2, 2**23)])
def test_gauss_newton_matches_finite_differences(seed, kept, monkeypatch):
    monkeypatch.setattr("polytangle.solvers.run_error.KEPT", kept)
    made, u, rng = member(seed)
    y = rng.normal(size=(60, 2))
    segments = [(u[:40].reshape(4, 10, 2), y[:40].reshape(4, 10, 2)), (u[40:], y[40:])]
    problem = RunError(trace(made.model), segments)
    point = np.append(weights_of(made.model), rng.normal(size=15))
    nudges = 1e-6 * np.eye(len(point))
    jacobian = np.array([problem(point + h) - problem(point - h) for h in nudges]).T / 2e-6
    gram, gradient, pullback = problem.linearised(point)
    assert_allclose(gradient, jacobian.T @ problem(point), atol=1e-5)
    assert_allclose(pullback(y.ravel()), jacobian.T @ y.ravel(), atol=1e-5)
    expected = np.linalg.solve(jacobian.T @ jacobian + np.eye(len(point)), gradient)
    assert_allclose(gram.solver(np.ones(len(point)))(gradient), expected, atol=1e-5)


@pytest.mark.parametrize("where", ["state", "output", "both"])
def test_growth_keeps_the_runs(where):
    made, u, rng = member(0, where)
    grown = with_another_state(reformed(made, Form(3, 5, 3, "both"), rng), rng)
    assert_allclose(run(grown.model, np.zeros(4), u), run(made.model, np.zeros(3), u), atol=1e-12)


def test_the_start_is_recovered_from_the_warm_up():
    made, u, rng = member(1)
    state = rng.normal(size=3)
    y = run(made.model, state, u)
    estimator = Estimated(made.model, 10, np.zeros(3), np.eye(3), np.full(2, 1e-6))
    [found] = estimator.start(Series.of(y, u), np.array([10]))
    assert_allclose(run(made.model, found, u[10:]), y[10:], atol=1e-6)


def test_median_and_delay_match_numpy():
    (_, u, _), models = member(0), [member(seed)[0].model for seed in range(4)]
    late = np.column_stack([np.append([0, 0], u[:-2, 0]), u[:, 1]])
    expected = np.median([run(model, np.zeros(3), late) for model in models], axis=0)
    assert_allclose(run(Delayed(Ensemble(tuple(models)), (2, 0)), np.zeros(14), u), expected)


def test_linear_starts_find_poles_and_dead_time():
    u = drive(1000)
    y = lfilter([0] * 9 + [1, 0.5], [1, -1.2, 0.5], u)
    series = Series.of(y[:, None], u[:, None])
    [delay] = dead_times(series, 30)
    assert delay in (8, 9)
    model = subspace(series.delayed((9,)), 2)
    assert_allclose(np.poly(np.eye(2) + model.weights[0][:2, :2]), [1, -1.2, 0.5], atol=1e-2)


def test_defaults_pick_a_hidden_state_for_a_noisy_saturating_plant():
    u, fresh = 2 * drive(600), 2 * drive(300, 1)
    y = saturating(u) + 0.03 * np.random.default_rng(2).normal(size=600)
    model = quick(dynamics="auto", warmup=20).fit(y, u)
    assert model.summary_.choice.dynamics == "state"
    linear = quick(order=1, warmup=20).fit(y, u)
    assert rmse(model, fresh, saturating(fresh)) < 0.25 * rmse(linear, fresh, saturating(fresh))


def test_defaults_do_not_lose_to_a_linear_model_on_a_linear_plant():
    u, fresh = drive(400), drive(400, 1)
    y, truth = (lfilter([0, 1], [1, -1.5, 0.7], x) for x in (u, fresh))
    y = y + 0.3 * np.random.default_rng(2).normal(size=400)
    model, linear = quick(dynamics="auto", warmup=20), quick(order=1, warmup=20)
    assert rmse(model.fit(y, u), fresh, truth) < 1.1 * rmse(linear.fit(y, u), fresh, truth)


@pytest.mark.parametrize("dynamics", ["state", "rnn", "flow"])
def test_no_output_depends_on_a_later_input(dynamics):
    model, data = tank_model(dynamics), tank(120, seed=3)
    u, y0 = data[["a", "b"]].to_numpy(), data["level"].to_numpy()[:80]
    changed = u + 0.3 * (np.arange(len(u)) >= 100)[:, None]
    before, after = model.simulate(u, y0), model.simulate(changed, y0)
    assert (before[:100] == after[:100]).all() and (before[101:] != after[101:]).all()


@pytest.mark.parametrize(
    "settings",
    [{"network": "mps"}, {"network": "powers"}, {"dynamics": "rnn", "lags": 2}],
    ids=str,
)
def test_other_networks_and_the_literal_cell_beat_a_linear_model(settings):
    u, fresh = 2 * drive(300), 2 * drive(200, 1)
    model = quick(**{"dynamics": "state", "warmup": 20} | settings).fit(saturating(u), u)
    linear = quick(order=1, warmup=20).fit(saturating(u), u)
    assert model.summary_.choice.network == settings.get("network", "mps")
    assert rmse(model, fresh, saturating(fresh)) < 0.5 * rmse(linear, fresh, saturating(fresh))


def test_a_state_needs_no_input():
    t = np.arange(440)
    y = np.sin(0.3 * t) + 0.4 * np.sin(0.6 * t + 1)
    assert_allclose(quick(dynamics="state").fit(y[:400]).forecast(40), y[400:], atol=0.05)


def test_too_short_a_record_is_refused():
    with pytest.raises(pt.InputError, match="longest has 30"):
        quick(dynamics="state").fit(drive(30), drive(30, 1))


def test_a_constant_output_is_fitted():
    model = quick(dynamics="rnn", order=1).fit(np.full(50, 3.0), drive(50))
    assert_allclose(model.forecast(3, u=drive(3)), 3)


def test_a_spike_is_not_taken_for_divergence():
    series = Series.of(100.0 * (np.arange(60) == 30)[:, None], drive(60, inputs=1))
    start = Iterate(random_chain(series, 2, np.random.default_rng(0)))
    training = TrainingSet(Problem.of(Settings(), series), np.zeros(60, bool))
    assert np.isfinite(train(start, Segments.of(training, Layout(60)), 2).error)


def test_an_ensemble_behind_a_delay_has_each_exponent_once():
    u = drive(100)
    model = quick(dynamics="state", order=1).fit(lfilter([1], [1, -0.7], u), u)
    scaled = model.saved_.fitted.model
    linear = scaled.dynamics
    twins = replace(scaled, dynamics=Delayed(Ensemble((linear, linear)), (1,)))
    past = Series.of(*[u[:, None]] * 2)
    exponents = exponents_along(twins, past, drive(500, inputs=1), 10)
    assert np.isclose(exponents, np.log(0.7), atol=0.02).sum() == 1


@pytest.mark.parametrize("seed", range(5))
def test_a_wide_squash_follows_a_stiffening_spring_beyond_its_training_range(seed):
    def spring(u):
        x, v, path = 0.0, 0.0, []
        for force in u:
            path.append(x)
            x, v = x + 0.5 * v, v + 0.5 * (force - 0.8 * v - x - 0.05 * x**3)
        return np.array(path)

    rng = np.random.default_rng(seed)
    u, fresh = 0.5 * rng.normal(size=4000), 0.9 * rng.normal(size=1000)
    series = Series.of((spring(u) + 1e-3 * rng.normal(size=len(u)))[:, None], u[:, None])
    training = TrainingSet(Problem.of(Settings(warmup=20), series), np.zeros(4000, bool))
    segments, errors = Segments.of(training, Layout(4000)), []
    linear = standardised(train(Iterate(subspace(series, 2)), segments, 10), segments)
    for gain in 0.5, 1:
        cubic = reformed(linear, Form(1, 3, 1, "state", 10, 2, "state", gain), rng)
        test = Series.of(spring(fresh)[:, None], fresh[:, None])
        runs = free_runs(train(cubic, segments, 60).started(20), test, np.array([20]), 980)
        errors.append(np.sqrt(np.mean((runs[0] - test.y[20:]) ** 2)))
    assert errors[0] < errors[1] / 5


def test_the_penalty_on_unstable_poles_matches_finite_differences():
    made, u, rng = member(3)
    runs = RunError(trace(made.model), [(u[:12], rng.normal(size=(12, 2)))])
    point = np.append(weights_of(made.model), np.zeros(3))
    point[[0, 1, 6, 7]] = 0.1, 0.6, -0.6, 0.1  # a growing spiral
    stabilised = Stabilised(runs, made.model, 7.0)
    assert np.count_nonzero(stabilised(point)[-3:]) == 2
    nudges = 1e-6 * np.eye(len(point))
    jacobian = np.array([stabilised(point + h) - stabilised(point - h) for h in nudges]).T / 2e-6
    gram, gradient, pullback = stabilised.linearised(point)
    cotangent = rng.normal(size=len(jacobian))
    assert_allclose(gram.shared, (jacobian.T @ jacobian)[:-3, :-3], 1e-5, 1e-5)
    assert_allclose(gradient, jacobian.T @ stabilised(point), 1e-5, 1e-5)
    assert_allclose(pullback(cotangent), jacobian.T @ cotangent, 1e-5, 1e-5)


def test_a_slow_mode_that_lived_on_the_starts_of_segments_does_not_drift():
    rng, rows = np.random.default_rng(0), 20_000
    u = rng.normal(size=rows)
    sawtooth = 0.1 * np.exp(np.arange(rows) % 2000 / 2000)  # in each segment, a growing offset
    y = lfilter([0, 0.7], [1, -0.7], u) + sawtooth + 0.01 * rng.normal(size=rows)
    problem = Problem.of(Settings(warmup=20), Series.of(y[:, None], u[:, None]))
    matrix = np.array([[-0.3, 0, 0.7, 0], [0, 1 / 2000, 0, 0], [1, 0.1, 0, 0]])
    growing = Iterate(StateSpace((matrix, np.empty((0, 4))), np.ones(2)), noise=np.full(1, 0.01))
    training = TrainingSet(problem, np.zeros(rows, bool))
    fitted = train(growing, Segments.of(training, Layout(rows)), 15)
    candidate = StateSpaceCandidate(fitted, (), (0,))
    [estimate] = candidate.refits(training, Budget(rows, 100, 20, 1.0, 2, True))
    errors = free_runs(estimate.model, problem.series, np.array([20]), rows - 20)[0, :, 0] - y[20:]
    assert np.sqrt(np.mean(errors**2)) < 1.1 * sawtooth.std()


def test_training_leaves_no_growing_mode_that_only_the_polynomial_holds():
    u = np.sign(drive(600))
    y = saturating(u)
    problem = Problem.of(Settings(warmup=20), Series.of(y[:, None], u[:, None]))
    segments = Segments.of(TrainingSet(problem, np.zeros(600, bool)), Layout(600))
    linear, projection = np.array([[0.05, 0.1, 0], [1, 0, 0]]), np.array([[1.0, 0, 0]])
    held = Terms(np.ones((1, 1), int), (np.full((1, 1), -0.5),))
    start = Iterate(StateSpace((linear, projection), np.ones(1), held), noise=np.full(1, 0.1))
    free, bounded = (train(start, replace(segments, bounded=b), 2).model for b in (False, True))
    far = [np.abs(run(model, np.full(1, 100.0), u[:, None])[-1]) for model in (free, bounded)]
    assert far[0] > 1e6 and far[1] < 1


def test_the_first_candidates_for_an_oversampled_axis_find_its_dry_friction():
    speeds, x, v, log = np.random.default_rng(0).normal(size=20).repeat(300), 0.0, 0.0, []
    for wanted in 0.004 * np.convolve(speeds, np.ones(60) / 60, "same").cumsum():
        log.append([force := 400 * (wanted - x) - 20 * v, x])
        x, v = x + 0.004 * v, v + 0.004 * (force - 2 * v - 0.8 * np.tanh(v / 0.1))
    u, y = np.hsplit((log - np.mean(log, axis=0)) / np.std(log, axis=0), 2)
    validation = Validation.of(Problem.of(Settings(warmup=20), Series.of(y, u)))
    [(training, _)], errors = validation.folds, []
    with start_workers(1, None) as workers:
        for candidate in islice(STATE_SPACE.propose(training, workers), 3):
            for rung in 0, 2:
                estimate = candidate.fit(training, Budget(1500, 350, 18, 1, rung, rung == 2)).at(())
                candidate = estimate.candidate
            errors.append(np.exp(validation.scores(validation.errors([estimate.model])).mean()))
    assert min(errors[1:]) < errors[0] / 30  # the first is linear
