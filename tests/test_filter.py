"""The filter, the smoother and what rests on them, against statsmodels and known truths."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from statsmodels.tsa.statespace.kalman_smoother import KalmanSmoother

from polytangle import base
from polytangle.models.state_space import StateSpace
from polytangle.program.filter import Filter, noise_of
from polytangle.program.trace import trace, with_constant_weights


def linear_plant(rng, n, k):
    """Return a stable plant with one input, and its matrices."""
    a = rng.normal(size=(n, n))
    a *= 0.9 / np.abs(np.linalg.eigvals(a)).max()
    b, c, d = rng.normal(size=(n, 1)), rng.normal(size=(k, n)), rng.normal(size=(k, 1))
    matrix = np.block([[a - np.eye(n), b, np.zeros((n, 1))], [c, d, np.zeros((k, 1))]])
    return StateSpace((matrix, np.empty((0, n + 2))), np.ones(n)), a, b, c, d


def test_constant_weights_leave_the_derivatives_by_the_state():
    rng = np.random.default_rng(0)
    program, u = trace(linear_plant(rng, 3, 2)[0]), rng.normal(size=(9, 1))
    [(_, y, dy)] = program.sensitivities(np.ones(3), u)
    [(_, same, by_state)] = with_constant_weights(program).sensitivities(np.ones(3), u)
    assert_allclose(same, y)
    assert_allclose(by_state, dy[..., -3:])


@pytest.mark.parametrize(("n", "k"), [(1, 1), (4, 2), (40, 3)])
def test_a_linear_plant_agrees_with_statsmodels(n, k, monkeypatch):
    monkeypatch.setattr(base, "BLOCK_NUMBERS", 1)  # the smoother then works in several blocks
    rng = np.random.default_rng(n)
    plant, a, b, c, d = linear_plant(rng, n, k)
    y, u, root = rng.normal(size=(60, k)), rng.normal(size=(60, 1)), rng.normal(size=(n, n))
    y[rng.random(y.shape) < 0.3] = np.nan
    measurement, process, state = rng.uniform(0.1, 1, k), root @ root.T / n, rng.normal(size=n)
    peer = KalmanSmoother(k, n, design=c, transition=a, selection=np.eye(n), state_cov=process)
    peer.bind(y)
    peer["obs_cov"] = np.diag(measurement)
    peer["state_intercept"], peer["obs_intercept"] = b @ u.T, d @ u.T
    peer.initialize_known(state, np.eye(n))
    truth = peer.smooth()

    ours = Filter.of(with_constant_weights(trace(plant)))
    belief = ours.belief(state, np.eye(n))
    smoothed, cells = ours.smooth(noise_of(measurement, process[None]), belief, y, u)
    variances = np.einsum("ij,jkt,ik->ti", c, truth.predicted_state_cov[..., :-1], c) + measurement
    assert_allclose(cells.predictions, truth.predicted_state.T[:-1] @ c.T + u @ d.T, atol=1e-8)
    assert_allclose(cells.variances, variances, rtol=1e-8)
    assert_allclose(cells.log_densities.sum(axis=1), truth.llf_obs, atol=1e-8)
    assert_allclose(cells.weights, np.isfinite(y))
    assert_allclose(smoothed, truth.smoothed_state.T @ c.T + u @ d.T, atol=1e-8)
    assert_allclose(belief.state, truth.predicted_state[:, -1], atol=1e-8)
    assert_allclose(belief.covariance[0], truth.predicted_state_cov[..., -1], atol=1e-8)
