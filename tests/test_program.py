"""The tracer and both interpreters, against NumPy and finite differences."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from polytangle.program.trace import trace, trace_function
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


def example(seed):
    rng = np.random.default_rng(seed)
    model = EveryOperation((0.5 * rng.normal(size=(2, 5)), 0.3 * rng.normal(size=(5, 4))))
    return model, rng.normal(size=3), rng.normal(size=(12, 2))


def numpy_run(model, state, u):
    state, rows = state[None], []
    for row in u:
        state, y = model.step(state, row[None])
        rows.append(y[0])
    return np.array(rows)


@pytest.mark.parametrize("seed", range(5))
def test_batched_runs_match_numpy(seed):
    model, state, u = example(seed)
    y, _ = trace(model).run(np.stack([state, -state]), u, [0, 4], 8)
    assert_allclose(y[0], numpy_run(model, state, u[:8]), atol=1e-13)
    assert_allclose(y[1], numpy_run(model, -state, u[4:]), atol=1e-13)


@pytest.mark.parametrize("seed", range(5))
def test_derivatives_match_finite_differences(seed, monkeypatch):
    monkeypatch.setattr("polytangle.program.derivatives.LANES", seed + 2)
    monkeypatch.setattr("polytangle.base.BLOCK_NUMBERS", 1400)  # blocks of 5 rows
    model, state, u = example(seed)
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
