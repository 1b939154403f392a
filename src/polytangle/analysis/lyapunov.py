"""The rates at which nearby runs part."""

from dataclasses import replace

import numpy as np

from polytangle.base import Array, row_blocks
from polytangle.data.series import Series
from polytangle.models.dynamics import Delayed, Dynamics, Median, Scaled
from polytangle.program.trace import trace


def exponents_along(model: Scaled, past: Series, u: Array, count: int) -> Array:
    """Return the largest exponents per step, by QR of the Jacobians' product along a free run."""
    model = replace(model, dynamics=_leader(model.dynamics))
    program, state = trace(model, trainable=False), model.start(past, np.array([len(past)]))
    n, settling = model.dynamics.n_state, len(u) // 50
    bare = trace(replace(model, tether=None), trainable=False)
    stepping = replace(bare, results=np.tile(bare.results[:n], 2))
    axes = np.linalg.qr(np.random.default_rng(0).normal(size=(n, min(n, count))))[0]
    growth = np.empty((len(u), axes.shape[1]))
    for rows in row_blocks(len(u), 8 * n * n):
        [path], state = program.showing_state().run(state, u[rows], np.zeros(1, int), len(u[rows]))
        [(_, _, jacobians)] = stepping.sensitivities(path[:, :n], u[rows, None])
        for t, jacobian in enumerate(jacobians[:, 0], rows.start):
            axes, triangle = np.linalg.qr(jacobian @ axes)
            growth[t] = triangle.diagonal()
    return -np.sort(-np.log(np.abs(growth[settling:]) + 1e-300).mean(axis=0))


def _leader(dynamics: Dynamics) -> Dynamics:
    """The members of a median run apart, each with the whole spectrum, so one stands for all."""
    if isinstance(dynamics, Delayed):
        return replace(dynamics, dynamics=_leader(dynamics.dynamics))
    return dynamics.members[0] if isinstance(dynamics, Median) else dynamics
