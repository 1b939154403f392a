"""Differential equations, each seen along one short trajectory: does the fit carry to another?

`python -m benchmarks.laws` prints how often the 95% intervals of `terms_` hold the truth.
"""

from functools import partial

import numpy as np
from numpy import cos, exp, log, sin
from scipy.integrate import odeint

from benchmarks.worker import clock

ROWS, NOISES = 150, (0.0, 0.01, 0.05)
# The field, the duration, the start that is measured, and the start to carry to.
POLYNOMIAL = {
    "falling": (lambda v: [9.8 - 0.002 * v**2], 20, [0.5], [90]),
    "allee": (lambda x: [0.6 * x * (1 - x / 10) * (x / 2 - 1)], 6, [2.3], [12]),
    "competition": (lambda x, y: [x * (3 - x - 2 * y), y * (2 - x - y)], 8, [0.3, 0.2], [2, 0.4]),
    "predation": (
        lambda x, y: [x * (1 - 0.1 * x - 0.5 * y), y * (0.3 * x - 0.7)],
        25,
        [1, 4],
        [7, 1],
    ),
    "epidemic": (lambda s, i: [-0.5 * s * i, 0.5 * s * i - 0.15 * i], 50, [0.99, 0.01], [0.7, 0.2]),
    "double well": (lambda x, v: [v, x - x**3 - 0.15 * v], 25, [2, 0], [-0.5, 1]),
    "rayleigh": (lambda x, v: [v, v - v**3 / 3 - x], 20, [0.1, 0], [-2, 2]),
    "glycolysis": (
        lambda x, y: [-x + 0.08 * y + x**2 * y, 0.6 - 0.08 * y - x**2 * y],
        30,
        [1, 1],
        [0.2, 2],
    ),
    "rossler": (
        lambda x, y, z: [-y - z, x + 0.2 * y, 0.2 + z * (x - 4)],
        20,
        [4, 1, 1],
        [-3, 2, 0.1],
    ),
    "dynamo": (
        lambda x, y, z: [y * z - x, (z - 2) * x - y, 1 - x * y],
        15,
        [1, -1, 2],
        [2, 0.5, 1],
    ),
}
OTHER = {
    "gompertz": (lambda x: [0.3 * x * log(12 / x)], 15, [0.5], [20]),
    "phase lock": (lambda x: [0.2 - sin(x)], 8, [-2.7], [1.6]),
    "budworm": (lambda x: [0.8 * x * (1 - x / 80) - 9 * x**2 / (450 + x**2)], 15, [3], [90]),
    "cell death": (lambda x: [1.2 - 0.2 * x - exp(-x)], 15, [0], [7]),
    "junction": (lambda x, v: [v, 1.3 - sin(x) - 0.6 * v], 12, [1.5, -0.2], [-1.9, 0]),
    "hoop": (lambda x, v: [v, sin(x) * (cos(x) - 0.6) - 0.1 * v], 25, [2.1, 0], [-1.2, 0.5]),
    "iodine": (
        lambda x, y: [9 - x - 4 * x * y / (1 + x**2), 1.4 * x * (1 - y / (1 + x**2))],
        10,
        [0.2, 0.4],
        [3, 7.8],
    ),
    "toggle": (lambda x, y: [3 / (1 + y**2) - x, 3 / (1 + x**2) - y], 8, [3, 3.5], [2, 0.5]),
    "glider": (lambda v, a: [-0.1 * v**2 - sin(a), v - cos(a) / v], 12, [2.5, 0], [1.5, 0.5]),
    "thomas": (
        lambda x, y, z: [sin(y) - 0.2 * x, sin(z) - 0.2 * y, sin(x) - 0.2 * z],
        20,
        [1, 0, -1],
        [2, 1, 0.5],
    ),
}
GROUPS = {"polynomial": POLYNOMIAL, "other": OTHER}


def trajectory(field, start, t):
    return odeint(lambda state, _: field(*state), start, t, rtol=1e-11, atol=1e-11)


def misses(fit, group, noise):
    """Count the systems whose run from the other start explains under 90% of the variance."""
    missed, seconds = 0, 0.0
    for seed, (field, duration, *starts) in enumerate(GROUPS[group].values()):
        t = np.linspace(0, duration, ROWS)
        seen, other = (trajectory(field, start, t) for start in starts)
        seen += noise * seen.std(axis=0) * np.random.default_rng(seed).normal(size=seen.shape)
        began = clock()
        run = fit(t, seen)
        seconds += clock() - began
        with np.errstate(all="ignore"):
            error = ((run(other[0], ROWS - 1) - other[1:]) ** 2).sum()
        missed += not error < 0.1 * ((other - other.mean(axis=0)) ** 2).sum()
    return {"misses": missed, "all_seconds": seconds}


def rows(runner):
    """A row for each group of systems and level of noise."""
    for group in runner.chosen(GROUPS):
        for noise in NOISES:
            key, case = f"laws/{group}-{noise}", partial(misses, group=group, noise=noise)
            ours, peer = runner.product(key, case, "law"), runner.peer(key, case, "sindy:law")
            yield {
                "Systems": f"{len(GROUPS[group])} {group}",
                "Noise": f"{noise:.0%}",
                "Misses": ours["misses"],
                "PySINDy's": peer["misses"],
                "Seconds": ours["all_seconds"],
                "PySINDy's search": peer["all_seconds"],
            }


def coverage(seeds=3):
    """Tell for each coefficient of a law with the true terms whether its interval covers."""
    import pandas as pd
    import sympy

    import polytangle as pt

    for field, duration, start, _ in POLYNOMIAL.values():
        names, t = list("xyz"[: len(start)]), np.linspace(0, duration, ROWS)
        sides = (sympy.expand(side) for side in field(*sympy.symbols(names)))
        truth = {
            (name, str(term)): float(value)
            for name, side in zip(names, sides, strict=True)
            for term, value in side.as_coefficients_dict().items()
        }
        clean = trajectory(field, start, t)
        for seed, noise in enumerate([*NOISES, *NOISES[1:] * (seeds - 1)]):
            errors = np.random.default_rng([seed, duration]).normal(size=clean.shape)
            seen = pd.DataFrame(clean + noise * clean.std(axis=0) * errors, t, names)
            table = pt.Forecaster("flow", n_jobs=1).fit(seen).terms_.set_index(["output", "term"])
            if set(table.index) == set(truth):
                for key, (value, error) in table.iterrows():
                    yield noise, abs(value - truth[key]) < 1.96 * error


if __name__ == "__main__":
    found = np.array(list(coverage()))
    for noise in NOISES:
        own = found[found[:, 0] == noise, 1]
        print(f"Noise {noise:.0%}: {own.mean():.1%} of {len(own)} coefficients")
