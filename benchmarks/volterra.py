"""Volterra systems, whose terms outnumber the rows: the default fit, on a fresh input."""

from functools import partial
from itertools import product

import numpy as np
from scipy.signal import lfilter


def filtered(rng, u, memory):
    """The inputs through one random filter that decays to a tenth, scaled to unit gain."""
    taps = rng.normal(size=(u.shape[1], memory)) * np.geomspace(1, 0.1, memory)
    return sum(lfilter(own, 1, x) for own, x in zip(taps / np.linalg.norm(taps), u.T, strict=True))


def products(rng, u, memory, order, rank=1):
    factors = [
        [1 + filtered(rng, u, memory) / order**0.5 for _ in range(order)] for _ in range(rank)
    ]
    return (-1) ** np.arange(rank) @ np.prod(factors, axis=1)


def wiener(rng, u, memory, order, rank=1):
    """Parallel branches, each a filter and then a polynomial."""
    curves = rng.normal(size=(rank, order + 1))
    return sum(np.polyval(curve, filtered(rng, u, memory) / 1.5) for curve in curves)


def banded(rng, u, memory, order):
    """A generalised memory polynomial, as for amplifiers: only neighbouring lags multiply."""
    terms = [u**k for k in range(1, order + 1)] + [u * np.roll(u, 1, axis=0) ** 2]
    return sum(filtered(rng, term, memory) for term in terms)


def sandwich(rng, u, memory):
    """A cubic, a filter and a quadratic: low rank between lags, though every pair multiplies."""
    z = filtered(rng, u**3 + u**2 - u, memory)
    return z + z**2


SYSTEMS = {  # the response, the inputs and the rows
    "product, order 10, memory 7": (partial(products, memory=7, order=10), 1, 700),
    "product, order 10, memory 7, two inputs": (partial(products, memory=7, order=10), 2, 1000),
    "product, order 5, memory 30": (partial(products, memory=30, order=5), 1, 1000),
    "two products, order 4, memory 10": (partial(products, memory=10, order=4, rank=2), 1, 1000),
    "Wiener, order 7, memory 30": (partial(wiener, memory=30, order=7), 1, 1000),
    "two Wiener, order 5, memory 15": (partial(wiener, memory=15, order=5, rank=2), 1, 1000),
    "banded, order 3, memory 20": (partial(banded, memory=20, order=3), 1, 1500),
    "Hammerstein-Wiener, order 6, memory 12": (partial(sandwich, memory=12), 1, 1500),
}
WARMUP, TEST_ROWS = 50, 2000


def record(name, noise, seed):
    """Return the inputs, the true output and the measured one. The last rows are the test."""
    (respond, inputs, rows), rng = SYSTEMS[name], np.random.default_rng(seed)
    u = rng.uniform(-1, 1, (WARMUP + rows + TEST_ROWS, inputs))
    u, y = u[WARMUP:], respond(rng, u)[WARMUP:, None]
    return u, y, y + noise * y.std() * rng.normal(size=y.shape)


def score(fit, name, noise):
    """The error of a run on the last rows, against the noiseless output, in its deviations."""
    u, truth, y = record(name, noise, 0)
    simulate = fit([(u[:-TEST_ROWS], y[:-TEST_ROWS])], WARMUP)
    u, truth, y = (x[-TEST_ROWS:] for x in (u, truth, y))
    error = np.sqrt(np.mean((simulate(u, y[:WARMUP]) - truth)[WARMUP:] ** 2)) / truth.std()
    return {"error": error, "weights": simulate.__self__.summary_.n_weights}


def rows(runner):
    """A row for each system and level of noise."""
    for name, noise in product(runner.chosen(SYSTEMS), (0, 0.05)):
        case = partial(score, name=name, noise=noise)
        ours = runner.product(f"volterra/{name}/{noise}", case, "simulator", **runner.settings)
        yield {
            "System": name,
            "Rows": SYSTEMS[name][2],
            "Noise": noise,
            "Error": ours["error"],
            "Weights": ours["weights"],
            "Fit, s": ours["seconds"],
        }
