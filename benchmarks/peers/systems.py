"""Integrate a system of `dysts`: `python -m benchmarks.peers.systems NAME FILE.npz`."""

import sys

import numpy as np
from dysts import flows
from scipy.integrate import solve_ivp

SAMPLES_PER_PERIOD, TRANSIENT, ROWS = 30, 300, 10_000


def generate(name):
    """The series `y`, its time `step` and its largest Lyapunov `exponent`."""
    system = getattr(flows, name)()
    step, exponent = system.period / SAMPLES_PER_PERIOD, system.maximum_lyapunov_estimated
    times = step * np.arange(TRANSIENT + ROWS)
    solution = solve_ivp(
        lambda t, x: system.rhs(x, t),
        (0, times[-1]),
        system.ic,
        method="DOP853",
        t_eval=times,
        rtol=1e-11,
        atol=1e-11,
    )
    if not solution.success:
        raise RuntimeError(f"{name} could not be integrated: {solution.message}")
    return {"y": solution.y.T[TRANSIENT:], "step": step, "exponent": exponent}


if __name__ == "__main__":
    np.savez(sys.argv[2], **generate(sys.argv[1]))
