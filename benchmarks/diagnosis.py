"""`diagnose` on generated problems of known structure.

Run `python -m benchmarks.diagnosis [table ...] [--only problem ...]` with one BLAS thread.
"""

import argparse
import time
import warnings
from collections import Counter
from functools import reduce
from math import comb
from typing import NamedTuple

import numpy as np
from scipy.signal import lfilter

import polytangle as pt
from benchmarks.experiments import henon
from benchmarks.lattices import lorenz96
from benchmarks.lattices import sampled as orbit
from polytangle.diagnosis.diagnose import diagnose
from polytangle.networks import draw
from polytangle.networks.sites import Sites

ROWS, NOISE = 3000, 0.05
STATIC = {"lags": 0, "input_lags": 0}


class Problem(NamedTuple):
    law: str  # of the family that it belongs to, in the best order of sites
    f: pt.Polynomial  # of independent variables on [-1, 1], listed in that order
    lagged: bool = False  # whether they are the lags of one input, and not shuffled columns


def terms(n, factors, seed=0):
    """A sum of products, each given by its variables, with weights of either sign near 1."""
    powers, rng = [np.bincount(own, minlength=n) for own in factors], np.random.default_rng(seed)
    weights = rng.uniform(0.7, 1.3, len(powers)) * rng.choice([-1, 1], len(powers))
    return pt.Polynomial.from_arrays(powers, weights)


def local(n, *offsets, wrap=False):
    starts = range(n if wrap else n - max(offsets))
    return terms(n, [[(k + offset) % n for offset in offsets] for k in starts])


def product(*factors):
    def times(f, g):
        powers = (f.exponents[:, None] + g.exponents).reshape(-1, f.n_variables)
        return pt.Polynomial.from_arrays(powers, np.outer(f.coefficients, g.coefficients).ravel())

    return reduce(times, factors)


def form(n, seed=0):
    return terms(n, [[k] for k in range(n)], seed)


def near_one(n, k):
    return pt.Polynomial.from_arrays([np.zeros(n, int), np.eye(n, dtype=int)[k]], [1, 0.3])


def random_mps(n, bond_dim):
    return pt.to_polynomial(draw.mps(Sites("dual", n, 1), bond_dim, 1, np.random.default_rng(0)))


def adjacent(i, j, width):
    return j - i == width or (j - i == 1 and j % width)


def pairs(n):
    return [[i, j] for j in range(n) for i in range(j)]


PROBLEMS = {
    "monomial": Problem("disentangled", terms(3, [[0, 1, 1, 2]])),
    "product": Problem("disentangled", product(*(terms(4, [[k], [k, k]], k) for k in range(4)))),
    "long-product": Problem("disentangled", product(*(near_one(12, k) for k in range(12)))),
    "one-variable": Problem("disentangled", terms(12, [[3], [3, 3, 3]])),
    "lag-product": Problem("disentangled", terms(3, [[0, 1, 2]]), lagged=True),
    "linear": Problem("area", form(24)),
    "squares": Problem("area", local(24, 0, 0)),
    "cubes": Problem("area", local(16, 0, 0, 0)),
    "bilinear-chain": Problem("area", local(24, 0, 1)),
    "cubic-chain": Problem("area", local(16, 0, 1, 1)),
    "quartic-chain": Problem("area", local(12, 0, 0, 1, 1)),
    "triples": Problem("area", local(16, 0, 1, 2)),
    "ring": Problem("area", local(20, 0, 1, wrap=True)),
    "dimers": Problem("area", terms(16, [[k, k + 1, k + 1] for k in range(0, 16, 2)])),
    "star": Problem("area", terms(16, [[0, k, k] for k in range(1, 16)])),
    "ladder": Problem("area", terms(20, [[i, j] for i, j in pairs(20) if j - i <= 2])),
    "square-of-sum": Problem("area", product(*[form(16)] * 2)),
    "cube-of-sum": Problem("area", product(*[form(10)] * 3)),
    "grid": Problem("area", terms(25, [[i, j, j] for i, j in pairs(25) if adjacent(i, j, 5)])),
    "random-mps": Problem("area", random_mps(12, 2)),
    "volterra": Problem("area", local(14, 0, 1), lagged=True),
    "cubic-volterra": Problem("area", local(12, 0, 1, 1), lagged=True),
    "all-pairs": Problem("log", terms(24, pairs(24))),
    "half-the-pairs": Problem(
        "log", terms(20, np.random.default_rng(0).permutation(pairs(20))[:95])
    ),
    "dense-cubic": Problem("log", terms(10, [[*p, k] for p in pairs(10) for k in range(p[0] + 1)])),
}


def sampled(problem, noise, seed=1):
    """Return the outputs, the inputs and the limits for `diagnose`."""
    rng, n = np.random.default_rng(seed), problem.f.n_variables
    if problem.lagged:
        u = rng.uniform(-1, 1, ROWS + n - 1)
        x = np.lib.stride_tricks.sliding_window_view(u, n)[:, ::-1]
        u, limits = x[:, 0], {}
    else:
        x = rng.uniform(-1, 1, (ROWS, n))
        u, limits = x[:, shuffle(n)], STATIC
    y = problem.f(x)
    return y + noise * y.std() * rng.normal(size=ROWS), u, limits


def shuffle(n):
    return np.random.default_rng(0).permutation(n)


def fresh_error(model, problem):
    """The error on new rows without noise, in deviations."""
    y, u, _ = sampled(problem, 0, seed=2)
    return np.sqrt(np.mean((model.simulate(u, y[:30]) - y) ** 2) / y.var())


def weights(model):
    """Those of the network, without the linear part that every lag model has beside it."""
    function = model.plain_polynomial()[0]
    return sum(array.size for array in getattr(function, "network", function).weights)


def fewest_weights(f, error):
    """The smallest network that holds the true polynomial, in the true order, to `error`."""
    n, sizes = f.n_variables, [comb(f.n_variables + f.order, f.order)]
    for network in "mps", "tree":
        sizes.append(pt.truncate(pt.to_network(f, network, "dual"), error)[0].n_weights)
    if f.order > 8:  # original sites are then far larger, and slow to build
        return min(sizes)
    for network in "mps", "tree":
        sizes.append(pt.to_network(f, network, "original").n_weights)
    ranks = pt.entanglement(f, "particle").ranks  # the symmetric W
    return min(*sizes, (n + 1) * np.dot([1, *ranks], [*ranks, 1]))


def structures(only):
    """The law, and the weights of the recommended fit against the fewest that would do."""
    tally = Counter()
    for name in only or PROBLEMS:
        for noise in 0, NOISE:
            y, u, limits = sampled(problem := PROBLEMS[name], noise)
            d, seconds = timed(diagnose, y, u, n_jobs=1, **limits)
            size, best = weights(d.model), fewest_weights(problem.f, 0.01)
            law = {problem.law: "right", "undetermined": "undetermined"}.get(d.law, "wrong")
            error, target = fresh_error(d.model, problem), np.hypot(0.01, noise / 2)
            tally.update([law, "within 2x" if error <= target and size <= 2 * best else "missed"])
            print(
                f"{name}, noise {noise}: {d.law} ({law}); {d.model.summary_.choice.network} "
                f"{d.settings.get('representation', '')} of {size} weights against {best}; "
                f"error {error:.2g} against {target:.2g}; {seconds:.1f} s",
                flush=True,
            )
    print(dict(tally))


def ordering(only):
    """A shuffled chain: the recommended fit against the smallest networks in the given order."""
    problem = Problem("area", local(24, 0, 1, 1))
    given = pt.Polynomial.from_arrays(problem.f.exponents[:, shuffle(24)], problem.f.coefficients)
    for noise in 0, NOISE:
        y, u, limits = sampled(problem, noise)
        d = diagnose(y, u, n_jobs=1, **limits)
        error = fresh_error(d.model, problem)
        sizes = {
            network: pt.truncate(pt.to_network(given, network), max(error, 0.01))[0].n_weights
            for network in ("mps", "tree")
        }
        print(f"noise {noise}: {d.code}, {weights(d.model)} weights, error {error:.2g}; {sizes}")


def timing(only):
    """CPU seconds of `diagnose` and of a default fit."""
    rng = np.random.default_rng(0)
    u, noise = rng.normal(size=(2, 1000))
    lorenz = orbit(lambda t, s: lorenz63(*s), [-5, -7, 20], 2000)
    cases = {
        "noise": (noise, None),
        "arx": (lfilter([0, 1, 0.5], [1, -1.5, 0.7], u), u),
        "henon": (henon(1.4, 0.3, 1000), None),
        "hammerstein": (lfilter([0, 1], [1, -0.8], np.tanh(u)) + 0.05 * noise, u),
        "lorenz": (lorenz, None),
        "lorenz-x": (lorenz[:, 0] + 0.1 * rng.normal(size=2000), None),
        "lorenz96": (orbit(lorenz96, 8 + rng.normal(size=12), 2000), None),
        "cubic-chain": sampled(PROBLEMS["cubic-chain"], NOISE)[:2],
    }
    diagnose(*cases["henon"])  # loads the compiled code
    for name in only or cases:
        limits = STATIC if name in PROBLEMS else {}
        d, seconds = timed(diagnose, *cases[name], n_jobs=1, **limits)
        _, default = timed(pt.Forecaster(n_jobs=1, **limits).fit, *cases[name])
        print(f"{name}: {d.kind} in {seconds:.2f} s; default fit {default:.2f} s", flush=True)


def lorenz63(x, y, z):
    return 10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z


def timed(function, *args, **kwargs):
    start = time.process_time()
    return function(*args, **kwargs), time.process_time() - start


TABLES = {"structures": structures, "ordering": ordering, "timing": timing}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", help=", ".join(TABLES))
    parser.add_argument("--only", nargs="+", help="problems")
    options = parser.parse_args()
    warnings.simplefilter("ignore", pt.PolytangleWarning)
    for table in options.tables or TABLES:
        TABLES[table](options.only)
