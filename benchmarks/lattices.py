"""Many variables: Lorenz-96 and a Fermi-Pasta-Ulam chain."""

from functools import partial

import numpy as np
from scipy.integrate import solve_ivp

STEP, EXPONENT, STARTS, STEPS = 0.05, 1.68, 10, 400


def lorenz96(time, x):
    return (np.roll(x, -1) - np.roll(x, 2)) * np.roll(x, 1) - x + 8


def chain(time, state):
    """Masses between fixed ends, joined by springs with a cubic term."""
    position, velocity = np.split(state, 2)
    stretch = np.diff(position, prepend=0, append=0)
    return np.append(velocity, np.diff(stretch + 0.7 * stretch**3))


def sampled(field, start, rows):
    times = 10 + STEP * np.arange(rows)
    return solve_ivp(field, (0, times[-1]), start, "DOP853", times, rtol=1e-12, atol=1e-12).y.T


def valid_time(fit, variables, rows, shuffled):
    """Mean valid prediction time on Lorenz-96, in Lyapunov times."""
    rng = np.random.default_rng(0)
    y = sampled(lorenz96, 8 + rng.normal(size=variables), rows + 100 * STARTS + STEPS)
    y = y[:, rng.permutation(variables)] if shuffled else y
    starts = rows + 100 * np.arange(1, STARTS + 1)
    with np.errstate(all="ignore"):
        runs = np.asarray(fit(y[:rows])([y[:start] for start in starts], STEPS))
        misses = (runs - [y[start : start + STEPS] for start in starts]) / y[:rows].std(axis=0)
        valid = np.cumprod(np.sqrt((misses**2).mean(axis=2)) <= 0.4, axis=1).sum(axis=1)
    return {"figure": valid.mean() * STEP * EXPONENT}


def one_step_error(fit, masses, rows):
    """Error of one step along the chain, relative to the size of the steps."""
    y = sampled(chain, 0.5 * np.random.default_rng(0).normal(size=2 * masses), rows + 1000)
    starts = np.arange(rows + 50, rows + 1000, 50)
    runs = np.asarray(fit(y[:rows])([y[:start] for start in starts], 1))[:, 0]
    return {"figure": np.linalg.norm(runs - y[starts]) / np.linalg.norm(y[starts] - y[starts - 1])}


CASES = {
    "lorenz40": partial(valid_time, variables=40, rows=5000, shuffled=False),
    "lorenz400": partial(valid_time, variables=400, rows=5000, shuffled=True),
    "chain100": partial(one_step_error, masses=100, rows=10_000),
}


def rows(runner):
    """A row a case. PySINDy's dense library is tried on the smallest alone."""
    for name in runner.chosen(CASES):
        key, case = f"lattices/{name}", CASES[name]
        figures = runner.product(key, case, "forecaster", **runner.settings)
        peer = runner.peer(key, case, "sindy:sindy")["figure"] if name == "lorenz40" else np.nan
        yield {
            "Case": name,
            "Lyapunov times, or error": figures["figure"],
            "Fit, s": figures["seconds"],
            "Peak MB": figures["megabytes"],
            "PySINDy": peer,
        }
