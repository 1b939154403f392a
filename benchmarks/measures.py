"""What a fitted model says about itself: Lyapunov exponents and intervals."""

from functools import partial

import numpy as np
from scipy.signal import lfilter

import polytangle as pt
from benchmarks.lattices import STEP, sampled


def lorenz(rows):
    def field(time, s):
        return [10 * (s[1] - s[0]), s[0] * (28 - s[2]) - s[1], s[0] * s[1] - 8 / 3 * s[2]]

    return sampled(field, [1, 1, 1], rows)


def henon(rows):
    x = [0.1, 0.1]
    while len(x) < rows:
        x.append(1 - 1.4 * x[-1] ** 2 + 0.3 * x[-2])
    return np.array(x)


def exponent(fit, system):
    """The largest exponent of a model of 3,000 rows."""
    y, step = (lorenz(3000), STEP) if system == "lorenz" else (henon(3000), 1)
    return {"figure": pt.lyapunov_exponents(fit(y))[0] / step}


def coverage(fit, system, rows=20_000, steps=60):
    """The share of later values inside the 90% interval: over all steps, and at the extremes."""
    noise = np.random.default_rng(0).normal(size=(2 * rows, 3))
    y = (
        lorenz(2 * rows) + 0.08 * noise
        if system == "lorenz"
        else lfilter([1], [1, -0.8], noise[:, 0])
    )
    starts = range(rows, 2 * rows - steps, 10)
    lower, upper = fit(y[:rows]).interval(steps, history=[y[t - 200 : t] for t in starts])
    truth = np.array([y[t : t + steps] for t in starts])
    inside = ((lower <= truth) & (truth <= upper)).reshape(len(truth), steps, -1).mean(axis=(0, 2))
    return {"figure": inside.mean(), "least": inside.min(), "most": inside.max()}


CASES = {  # the case and the true value
    "exponent_lorenz": (partial(exponent, system="lorenz"), 0.9056),
    "exponent_henon": (partial(exponent, system="henon"), 0.4192),
    "coverage_autoregression": (partial(coverage, system="autoregression"), 0.9),
    "coverage_lorenz": (partial(coverage, system="lorenz"), 0.9),
}


def rows(runner):
    """A row a case."""
    for name in runner.chosen(CASES):
        case, truth = CASES[name]
        found = runner.product(f"measures/{name}", case, "model", **runner.settings)
        cells = {key.capitalize(): found[key] for key in ("figure", "least", "most")}
        yield {"Case": name, "Truth": truth, **cells, "Ratio": found["figure"] / truth}
