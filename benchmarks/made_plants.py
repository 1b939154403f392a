"""Simulated plants with awkward features, on which the defaults must not lose to a linear model."""

from functools import partial

import numpy as np
from scipy.signal import lfilter

from benchmarks.plants import rmse

WARMUP = 40


def lag(x, pole):
    return lfilter([0, 1 - pole], [1, -pole], x)


def backlash(u):
    position, path = 0.0, []
    for value in u:
        path.append(position := np.clip(position, value - 0.4, value + 0.4))
    return np.array(path)


PLANTS = {  # rows, response to the input, noise as a share of the output's deviation
    "linear": (300, lambda u: lfilter([0, 1], [1, -1.5, 0.7], u), 0.2),
    "dead_time": (600, lambda u: lag(np.tanh(np.pad(u, (15, 0))[:-15]), 0.9), 0.03),
    "integrator": (1000, lambda u: np.cumsum(lag(np.clip(u, -0.8, 0.8), 0.7)), 0.005),
    "hysteresis": (1500, lambda u: lag(backlash(u), 0.8), 0.02),
    "saturation": (10_000, lambda u: np.clip(lfilter([0, 0.1], [1, -1.7, 0.8], u), -1, 1), 0.05),
}


def score(fit, name):
    """Error on a fresh record, against the noiseless output, in its deviations."""
    rows, respond, noise = PLANTS[name]
    rng = np.random.default_rng(0)
    u, fresh = (np.repeat(rng.normal(size=rows // 5), 5) for _ in range(2))
    y, truth = respond(u), respond(fresh)
    measured, start = (x + noise * y.std() * rng.normal(size=rows) for x in (y, truth))
    simulate = fit([(u[:, None], measured[:, None])], WARMUP)
    error = rmse(
        lambda u, _: simulate(u, start[:WARMUP, None]), fresh[:, None], truth[:, None], WARMUP
    )
    return {"error": error / truth.std()}


def rows(runner):
    """A row a plant."""
    for name in runner.chosen(PLANTS):
        key, case = f"made_plants/{name}", partial(score, name=name)
        ours = runner.product(key, case, "simulator", **runner.settings)
        yield {
            "Plant": name,
            "Rows": PLANTS[name][0],
            "polytangle": ours["error"],
            "Linear ARX": runner.peer(key, case, "linear:arx")["error"],
            "Fit, s": ours["seconds"],
        }
