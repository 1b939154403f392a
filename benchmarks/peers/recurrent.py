"""Linear and residual recurrent state-space models from jax-sysid, within a budget of time."""

from functools import partial
from itertools import cycle
from unittest.mock import patch

import jax.numpy as jnp
import numpy as np
from jax_sysid.models import LinearModel, Model

from benchmarks.peers.tuning import held_out_error, hold_out, standardised
from benchmarks.worker import clock

SIZES = ((4, 16), (8, 16), (2, 8), (12, 24), (3, 8), (6, 32))  # states, hidden units
ITERATIONS, LEAST_ROWS = 1000, 10_000


@standardised
def jax_sysid(records, warmup, seconds):
    """Try sizes and seeds for about half of the time; train the best on all rows for the rest."""
    start, tried = clock(), []
    rows = max(LEAST_ROWS, 100 * seconds)  # more would leave time for too few iterations
    records = [(u[-rows:], y[-rows:]) for u, y in records]
    (train, held), (u, y) = hold_out(records), records[0]

    def attempt(model, variance, share):
        _train(model, train, variance, ITERATIONS, clock() + share * seconds)
        error = held_out_error(partial(_simulate, model), held, warmup)
        tried.append((error, len(tried), model))
        return min(error, 1) ** 2

    for seed, (states, hidden) in enumerate(cycle(SIZES)):
        linear = LinearModel(states, y.shape[1], u.shape[1], feedthrough=True, seed=seed)
        variance = attempt(linear, 1e-3, share=0.05)
        attempt(_residual(linear, hidden, seed), variance / 10, share=0.15)
        if clock() > start + 0.4 * seconds:
            break
    error, _, best = min(tried)
    _train(best, records, min(error, 1) ** 2, 10**6, start + seconds)
    return partial(_simulate, best)


def _residual(linear, hidden, seed):
    """The linear model plus a shallow network in each equation, which starts near zero."""
    model = Model(linear.nx, linear.ny, linear.nu, state_fcn=_state, output_fcn=_output)
    a, b, c, d = linear.ssdata()
    normal, params = np.random.default_rng(seed).normal, []
    for matrix in (np.hstack([a, b]), np.hstack([c, d])):
        rows, columns = matrix.shape
        inner = normal(0, [0.5 / columns**0.5] * columns + [0.5], (hidden, columns + 1))
        params += [inner, np.hstack([matrix, normal(0, 1e-4, (rows, 1 + hidden))])]
    model.init(params, linear.x0)
    return model


def _layer(x, u, inner, outer):
    affine = jnp.concatenate([x, u, jnp.ones(1)])
    return outer @ jnp.concatenate([affine, jnp.tanh(inner @ affine)])


def _state(x, u, params):
    return _layer(x, u, *params[:2])


def _output(x, u, params):
    return _layer(x, u, *params[2:])


def _train(model, records, variance, iterations, deadline):
    """Run L-BFGS-B under the ridge of a unit normal prior, for errors of the given variance."""

    def stop(_):
        if clock() > deadline:
            raise StopIteration

    inputs, outputs = map(list, zip(*records, strict=True))
    ridge = variance / len(outputs[0])
    model.loss(_observed_error, rho_x0=ridge, rho_th=ridge)
    model.optimization(lbfgs_epochs=iterations, memory=50, iprint=-1)
    # jax-sysid has no limit on time, so the clock takes the place of its progress bar.
    with patch("jax_sysid._model.lbfgs_callback", return_value=(stop, None)):
        model.fit(outputs, inputs)


def _observed_error(run, y):
    return jnp.sum(jnp.where(jnp.isnan(y), 0, run - y) ** 2) / len(y)


def _simulate(model, u, y0):
    # The ridge of the fit would make the smoother's prior so wide that it can break down.
    x0 = model.learn_x0(u[: len(y0)], y0, rho_x0=1e-3, RTS_epochs=3, verbosity=False)
    return np.array(model.predict(x0, u)[0])
