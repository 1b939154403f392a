"""A yardstick that no user has: a Kalman filter that knows the true equations and the noise."""

import numpy as np
from dysts import flows
from scipy.integrate import odeint

from benchmarks.peers.systems import SAMPLES_PER_PERIOD

HISTORY, DRIFT = 200, 1e-6  # rows that are filtered; variance added at each, over the noise's


def kalman(y, system):
    """An unscented filter finds each start. Only the scale of the noise is taken from `y`."""
    system, n = getattr(flows, system)(), y.shape[1]
    step, noise = system.period / SAMPLES_PER_PERIOD, np.diag((0.01 * y.std(axis=0)) ** 2)

    def run(state, steps):
        times = step * np.arange(steps + 1)
        return odeint(system.rhs, state, times, rtol=1e-9, atol=1e-10, mxstep=10_000)[1:]

    def forecast(history, steps):
        state, covariance = history[-HISTORY], noise
        for seen in history[1 - HISTORY :]:
            spread = np.linalg.cholesky(n * covariance).T
            points = np.vstack([run(point, 1) for point in [*(state + spread), *(state - spread)]])
            state, covariance = points.mean(axis=0), np.cov(points.T, bias=True) + DRIFT * noise
            gain = np.linalg.solve(covariance + noise, covariance).T
            state, covariance = state + gain @ (seen - state), covariance - gain @ covariance
        return run(state, steps)

    return lambda histories, steps: [forecast(history, steps) for history in histories]
