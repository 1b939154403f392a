"""The tracer and both interpreters, against NumPy and finite differences."""

from dataclasses import dataclass, replace
from unittest.mock import Mock

import numpy as np
import pytest
from numpy.testing import assert_allclose

from polytangle.models.state_space import StateSpace
from polytangle.program import trace as tracer
from polytangle.program.trace import gradients, trace, trace_function
from polytangle.program.weights import weights_of, with_weights
from polytangle.solvers.gauss_newton import minimise
from polytangle.solvers.run_error import RunError


@dataclass(frozen=True, eq=False)
class EveryOperation:
    weights: tuple
    n_state = 3
    n_inputs = 2

    def step(self, state, u):
        matrix, core = self.weights
        v = np.concatenate([state, u], axis=1)
        a = v @ matrix.T
        a = a / np.sqrt(1 + a * a)
        square = (v @ core).reshape(-1, 2, 2)
        b = (a[:, None, :] @ (square @ square.swapaxes(1, 2)))[:, 0].clip(-0.4, 0.4)
        new = 0.5 * a**3 - b
        return np.concatenate([new, state[:, :1]], axis=1), np.stack([a[:, 0], state[:, 2]], axis=1)


def example(seed, rows=12):
    rng = np.random.default_rng(seed)
    model = EveryOperation((0.5 * rng.normal(size=(2, 5)), 0.3 * rng.normal(size=(5, 4))))
    return model, rng.normal(size=3), rng.normal(size=(rows, 2))


def numpy_run(model, state, u):
    state, rows = state[None], []
    for row in u:
        state, y = model.step(state, row[None])
        rows.append(y[0])
    return np.array(rows)


@pytest.mark.parametrize("seed", range(5))
def test_batched_runs_match_numpy(seed):
    model, state, u = example(seed)
    runs = np.arange(2 + 9 * seed)  # alone, in some lanes, and in more than there are
    states, starts = np.outer(np.cos(runs), state), runs % 5
    y, ends = trace(model).run(states, u, starts, 8)
    assert_allclose(ends[:, 2], trace(model).run(states, u, starts, 7)[1][:, 0])  # a delay
    for own, state, start in zip(y, states, starts, strict=True):
        assert_allclose(own, numpy_run(model, state, u[start : start + 8]), atol=1e-13)


def test_functions_and_their_derivatives_match_in_lanes():
    def f(x):
        return np.arctan2(np.sin(x[:, :1]), np.log(x[:, 1:])) * np.exp(x[:, 1:])

    x, program = np.random.default_rng(0).uniform(1, 2, (20, 2)), trace_function(f, 2)
    assert_allclose(program.run(np.empty((20, 0)), x, range(20), 1)[0][:, 0], f(x), rtol=1e-13)
    expected = np.stack([(f(x + h) - f(x - h)) / 2e-6 for h in 1e-6 * np.eye(2)], -1)
    assert_allclose(gradients(program, x), expected, atol=1e-7)


@pytest.mark.parametrize("seed", range(5))
def test_derivatives_match_finite_differences(seed, monkeypatch):
    monkeypatch.setattr("polytangle.base.BLOCK_NUMBERS", 5100)  # blocks of 19 rows
    model, state, u = example(seed, 40)
    point = np.append(weights_of(model), state)

    def run(p):
        return numpy_run(with_weights(model, p[:-3]), p[-3:], u)

    expected = np.stack([(run(point + h) - run(point - h)) / 2e-6 for h in 1e-6 * np.eye(33)], -1)
    program = trace(model)
    blocks = [dy for _, _, dy in program.sensitivities(state, u)]
    assert len(blocks) == 3
    assert_allclose(np.concatenate(blocks), expected, atol=1e-6)
    blocks = [dy for _, _, dy in program.sensitivities(state, u, by_state=False)]
    assert_allclose(np.concatenate(blocks), expected[..., :-3], atol=1e-6)


def test_an_overflow_behind_a_clamp_has_no_derivative():
    program = trace_function(lambda x: (x[:, :1] ** 10).clip(-1, 1) + 3 * x[:, 1:], 2)
    at = replace(program, n_weights=2, n_inputs=0).with_weights(np.array([1e50, 1]))
    [(_, y, dy)] = at.sensitivities(np.empty(0), np.empty((1, 0)))
    assert_allclose([*y[0], *dy[0, 0]], [4, 0, 3])


def test_gauss_newton_recovers_a_run_and_its_starts():
    model, state, _ = example(0)
    rng = np.random.default_rng(1)
    inputs = rng.normal(size=(2, 100, 2))
    segments = [(u, numpy_run(model, state, u)) for u in inputs]
    start = np.concatenate([weights_of(model), state, state]) + 0.02 * rng.normal(size=36)
    assert minimise(RunError(trace(model), segments), start, 60).mse < 1e-20


def test_nothing_out_of_bounds_reaches_compiled_code():
    model, state, u = example(0)
    program = trace(model)
    with pytest.raises(ValueError, match="outside its memory"):
        replace(program, memory=program.memory[:-1])
    with pytest.raises(ValueError, match="pass the 12 rows"):
        program.run(state[None], u, [5], 8)
    with pytest.raises(ValueError, match="reshape"):
        program.run(state[None], u[:, :1], [0], 8)


def test_a_structure_is_traced_once_and_keeps_its_constants_apart(monkeypatch):
    monkeypatch.setattr(tracer, "_record", record := Mock(wraps=tracer._record))
    _, state, u = example(0)
    for seed, rate, traces in [(0, 0.123, 1), (1, 0.123, 1), (1, 0.321, 2)]:
        linear = np.random.default_rng(seed).normal(size=(4, 6))
        model = StateSpace((linear, np.empty((0, 6))), np.full(3, rate))
        assert_allclose(trace(model).run_from(state, u)[0], numpy_run(model, state, u), atol=1e-12)
        assert record.call_count == traces
