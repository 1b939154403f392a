"""The rates at which nearby runs part."""

import warnings
from dataclasses import replace

import numpy as np

from polytangle.base import Array, InputError, PolytangleWarning, row_blocks
from polytangle.data.series import Series
from polytangle.models.dynamics import Scaled, members_of
from polytangle.program.program import Program
from polytangle.program.trace import trace

DIVERGED = 1e40  # deviations: short of every overflow guard, at which the Jacobian is lost


def exponents_along(model: Scaled, past: Series, u: Array, count: int) -> Array:
    """Return the largest exponents per step, by QR of the Jacobians' product along a free run.

    The members of an ensemble run apart, each with the whole spectrum, so one stands for all: that
    with the fewest states, since surplus states add exponents of their own.
    """
    member = min(
        (own for own, _ in members_of(model.dynamics)), key=lambda own: own.n_state or np.inf
    )
    model = replace(model, dynamics=member)
    program, state = trace(model, trainable=False), model.start(past, np.array([len(past)]))[0]
    u = _until_divergence(program, state, u)
    n, settling = model.n_state, len(u) // 50
    stepping = replace(program, results=np.tile(program.results[:n], 2))
    axes = np.linalg.qr(np.random.default_rng(0).normal(size=(n, min(n, count))))[0]
    growth = np.empty((len(u), axes.shape[1]))
    for rows in row_blocks(len(u), 8 * n * n):
        path, state = program.showing_state().run_from(state, u[rows])
        [(_, _, jacobians)] = stepping.sensitivities(path, u[rows, None])
        for t, jacobian in enumerate(jacobians[:, 0], rows.start):
            axes, r_factor = np.linalg.qr(jacobian @ axes)
            growth[t] = r_factor.diagonal()
    return -np.sort(-np.log(np.abs(growth[settling:]) + 1e-300).mean(axis=0))


def _until_divergence(program: Program, state: Array, u: Array) -> Array:
    """Return the inputs of the steps that a run takes before it diverges."""
    for rows in row_blocks(len(u), program.n_state):
        path, state = program.showing_state().run_from(state, u[rows])
        if (far := ~(np.abs(path) < DIVERGED).all(axis=1)).any():
            if not (steps := rows.start + int(far.argmax())):
                raise InputError("The run starts far outside the data. Give another history.")
            message = f"The run diverges. The exponents are those of its first {steps:,} steps."
            warnings.warn(message, PolytangleWarning, stacklevel=4)
            return u[:steps]
    return u
