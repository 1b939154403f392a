"""Measured plants with spoilt training outputs: the test error over that of the clean fit."""

from functools import partial

import numpy as np

from benchmarks import plants

KINDS = ("1% spikes", "Two of -999", "Stuck for 40 rows", "20% missing")


def spoilt(y, kind, rng):
    y, cells = y.copy(), rng.random(y.shape)
    if kind == "1% spikes":
        sizes = y.std(axis=0) * rng.choice([-1, 1], y.shape) * rng.uniform(3, 30, y.shape)
        y += np.where(cells < 0.01, sizes, 0)
    elif kind == "Two of -999":
        y[rng.integers(len(y), size=2), 0] = -999
    elif kind == "Stuck for 40 rows":
        first = rng.integers(len(y) - 40)
        y[first : first + 40, 0] = y[first, 0]
    else:
        y[cells < 0.2] = np.nan
    return y


def score(fit, folder, warmup, kind):
    """RMSE on each test record, which stays clean."""

    def fit_spoilt(records, warmup):
        rng = np.random.default_rng(0)
        return fit([(u, spoilt(y, kind, rng)) for u, y in records], warmup)

    return plants.score(fit_spoilt, folder, warmup)


def rows(runner):
    """A row a test record."""
    for plant in runner.chosen(plants.PLANTS):
        key, clean = plants.case(runner, plant)
        cases = {"clean": (key, clean)} | {
            kind: (f"dirt/{plant}/{k}", partial(score, **clean.keywords, kind=kind))
            for k, kind in enumerate(KINDS)
        }
        errors = {
            kind: runner.product(*case, "simulator", **runner.settings, random_state=0)
            for kind, case in cases.items()
        }
        for test in plants.split(runner.measured(plant))[1]:
            ratios = {kind: errors[kind][test] / errors["clean"][test] for kind in KINDS}
            yield {"Record": f"{plant}/{test}"} | ratios
