"""Series with known equations, and quick models of them, for the tests of the interface."""

from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

import polytangle as pt

DYNAMICS = ["lags", "state", "rnn", "flow"]


def quick(**settings):
    return pt.Forecaster(**{"dynamics": "lags", "effort": "quick", "n_jobs": 1} | settings)


def drive(rows, seed=0, inputs=None):
    return np.random.default_rng(seed).uniform(-1, 1, rows if inputs is None else (rows, inputs))


def respond(u, rule=lambda y, u, t: 0.5 * y[t - 1] + 2 * u[t - 2]):
    y = np.zeros(len(u))
    for t in range(2, len(u)):
        y[t] = rule(y, u, t)
    return y


def logistic(rows, start=0.3):
    x = [start]
    while len(x) < rows:
        x.append(3.9 * x[-1] * (1 - x[-1]))
    return np.array(x)


def tank(rows, seed=0, gain=1.0):
    """A stable quadratic plant with two inputs."""
    u = drive(rows, seed, 2) * [0.5, 1]

    def rule(y, u, t):
        return 0.6 * y[t - 1] - 0.1 * y[t - 1] ** 2 + (gain + 0.3 * u[t - 1, 1]) * u[t, 0]

    return pd.DataFrame({"level": respond(u, rule), "a": u[:, 0], "b": u[:, 1]})[2:].reset_index(
        drop=True
    )


def tank_model(dynamics="lags", network="terms"):
    """A fitted model that tests share, and so must not change."""
    return _fitted(dynamics, network if dynamics == "lags" else "auto")


@cache
def _fitted(dynamics, network):
    data = tank(300)
    settings = {"lags": 1, "input_lags": 1, "order": 2, "network": network}
    model = quick(dynamics=dynamics, **settings if dynamics == "lags" else {})
    return model.fit(data["level"], data[["a", "b"]])


def every_model():
    """The arguments of `tank_model` for each network and each dynamics."""
    from polytangle.networks.network import NETWORKS

    networks = [("lags", name) for name in ("terms", "powers", *NETWORKS)]
    return networks + [(name, "auto") for name in DYNAMICS[1:]]


@cache
def saved_model(name):
    """A model of tests/models/1, which tests share and so must not change."""
    return pt.load(Path(__file__).parent / "models" / "1" / f"{name}.ptm")
