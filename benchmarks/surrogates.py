"""Surrogates of the test functions of uncertainty analysis, beside two peers in the same run.

Run it as `python -m benchmarks.surrogates [ROWS ...]`, with OMP_NUM_THREADS=1.
"""

import sys
import time
import warnings
from math import comb

import numpy as np
from sklearn.gaussian_process import GaussianProcessRegressor, kernels
from sklearn.linear_model import LassoLarsCV

import polytangle as pt
from benchmarks.__main__ import markdown
from polytangle.networks.symmetric import Terms
from polytangle.spaces.bases import exponents

FLOOR = 1e-3  # in a ratio, a smaller error counts as this
TEST_ROWS = 2000


def spanning(z, low, high):
    """The columns of the unit cube, each stretched over its range."""
    return (np.add(low, z * np.subtract(high, low))).T


def borehole(z):
    low = 0.05, 100, 63_070, 990, 63.1, 700, 1120, 9855
    high = 0.15, 50_000, 115_600, 1110, 116, 820, 1680, 12_045
    bore, reach, upper, head, lower, foot, length, conductivity = spanning(z, low, high)
    resistance = np.log(reach / bore) * (1 / upper + 1 / lower)
    return 2 * np.pi * (head - foot) / (resistance + 2 * length / (bore**2 * conductivity))


def piston(z):
    low, high = (30, 0.005, 0.002, 1e3, 9e4, 290, 340), (60, 0.02, 0.01, 5e3, 11e4, 296, 360)
    mass, area, start, spring, pressure, ambient, filling = spanning(z, low, high)
    work = pressure * start * ambient / filling
    force = pressure * area + 19.62 * mass - spring * start / area
    volume = area * (np.sqrt(force**2 + 4 * spring * work) - force) / (2 * spring)
    return 2 * np.pi * np.sqrt(mass / (spring + work * (area / volume) ** 2))


def wing_weight(z):
    low = 150, 220, 6, -10, 16, 0.5, 8, 2.5, 1700, 0.025
    high = 200, 300, 10, 10, 45, 1, 18, 6, 2500, 0.08
    x = spanning(z, low, high)
    x[3] = np.cos(np.radians(x[3]))
    powers = [0.758, 0.0035, 0.6, -0.9, 0.006, 0.04, -0.3, 0.49, 0.49]
    return 0.036 * np.prod(x[:9].T ** powers, axis=1) + x[0] * x[9]


def otl_circuit(z):
    low, high = (50, 25, 0.5, 1.2, 0.25, 50), (150, 70, 3, 2.5, 1.2, 300)
    first, second, feedback, collector, emitter, gain = spanning(z, low, high)
    share = 1 / (1 + feedback / (gain * (emitter + 9)))
    base = 12 * second / (first + second) + 0.74 * (1 + feedback / collector)
    return share * base + 11.35 * (1 - share)


def friedman(z):
    return 10 * np.sin(np.pi * z[:, 0] * z[:, 1]) + 5 * (2 * z[:, 2] - 1) ** 2 + z[:, 3:5] @ [10, 5]


def ishigami(z):
    x = spanning(z, -np.pi, np.pi)
    return np.sin(x[0]) + 7 * np.sin(x[1]) ** 2 + 0.1 * x[2] ** 4 * np.sin(x[0])


def g_function(z):
    return np.prod(1 + (np.abs(4 * z - 2) - 1) / [1, 2, 5.5, 10, 100, 100, 100, 100], axis=1)


VARIABLES = {
    borehole: 8,
    piston: 7,
    wing_weight: 10,
    otl_circuit: 6,
    friedman: 10,
    ishigami: 3,
    g_function: 8,
}


def gaussian_process(z, y):
    """A squared exponential with a length per variable, and noise: the best of three starts."""

    def fitted(length):
        smooth = kernels.RBF([length] * z.shape[1], (0.03, 1e4))
        kernel = kernels.ConstantKernel(1, (0.01, 1e6)) * smooth
        noise = kernels.WhiteKernel(0.01, (1e-10, 1))
        return GaussianProcessRegressor(kernel + noise, normalize_y=True).fit(z, y)

    return max(map(fitted, (0.25, 1, 4)), key=lambda fit: fit.log_marginal_likelihood()).predict


def sparse_chaos(z, y):
    """Least-angle regression on Legendre terms, to the degree that cross-validation prefers."""

    def fitted(degree):
        terms = Terms(exponents(z.shape[1], degree)[1:], basis="legendre")
        fit = LassoLarsCV().fit(terms.features(2 * z - 1), y / y.std())
        return fit.mse_path_.mean(axis=1).min(), terms, fit

    degrees = [p for p in (2, 3, 4, 6, 9, 12) if comb(z.shape[1] + p, p) <= 1001]
    _, terms, fit = min(map(fitted, degrees), key=lambda found: found[0])
    return lambda new: y.std() * fit.predict(terms.features(2 * new - 1))


def polytangle(z, y):
    return pt.PolynomialRegressor(n_jobs=1).fit(z, y).predict


def measure(function, rows, noise):
    """Each model's RMS distance from the truth, in its deviations, and the seconds of its fit."""
    rng = np.random.default_rng([rows, VARIABLES[function]])
    z = rng.random((rows + TEST_ROWS, VARIABLES[function]))
    truth = function(z)
    y = truth + noise * truth.std() * rng.normal(size=len(z))
    figures = {"Function": function.__name__, "Rows": rows, "Noise": f"{noise:.0%}"}
    for fit in polytangle, gaussian_process, sparse_chaos:
        start = time.process_time()
        predict = fit(z[:rows], y[:rows])
        figures[f"{fit.__name__}, s"] = time.process_time() - start
        errors = predict(z[rows:]) - truth[rows:]
        figures[fit.__name__] = float(np.sqrt(np.mean(errors**2)) / truth.std())
        if fit is polytangle:
            mean, std = predict(z[rows:], return_std=True)
            figures["90% covers"] = float(np.mean(np.abs(mean - y[rows:]) < 1.645 * std))
    return figures


def main(sizes):
    warnings.simplefilter("ignore")  # the peers' optimisers often stop at a bound
    polytangle(np.eye(9), np.arange(9))  # loads the compiled code
    for rows in sizes:
        table = [measure(function, rows, noise) for function in VARIABLES for noise in (0, 0.05)]
        print(markdown(table), end="\n\n")
        for peer in "gaussian_process", "sparse_chaos":
            ratios = [max(row["polytangle"], FLOOR) / max(row[peer], FLOOR) for row in table]
            print(
                f"Error over {peer}'s: geometric mean {np.exp(np.log(ratios).mean()):.2f}, "
                f"median {np.median(ratios):.2f}, worst {max(ratios):.2f}\n"
            )


if __name__ == "__main__":
    main([int(rows) for rows in sys.argv[1:]] or [200, 60])
