"""Default models of the measured plants, before and after `compress` with a tolerance of 10%."""

import timeit
from functools import partial

import numpy as np

from benchmarks import plants
from benchmarks.worker import clock


def score(fit, folder, warmup):
    """The weights, the time of a step and each test record's RMSE, for both models."""
    records, tests = plants.split(folder)
    (u, y), figures = next(iter(tests.values())), {}
    long = np.resize(u, (50_000, u.shape[1]))
    for name, model in zip(("before", "after"), fit(records, warmup), strict=True):
        run = partial(model.simulate, long, y[:warmup])
        figures[f"weights {name}"] = model.summary_.n_weights
        figures[f"step {name}"] = min(timeit.repeat(run, timer=clock, repeat=3, number=1)) / len(
            long
        )
        for test, record in tests.items():
            figures[f"{test} {name}"] = plants.rmse(model.simulate, *record, warmup)
    return figures | {"held out": (model.summary_.compressed or (0, 1))[1]}


def rows(runner):
    """A row a plant."""
    for plant in runner.chosen([name for name in plants.PLANTS if "daisy" not in name]):
        (warmup, unit, scale, _), folder = plants.PLANTS[plant], runner.measured(plant)
        got = runner.product(
            f"compression/{plant}", partial(score, folder=folder, warmup=warmup), "compressed"
        )
        tests = plants.split(folder)[1]
        yield {
            "Plant": plant,
            "Weights": f"{got['weights before']:.0f} to {got['weights after']:.0f}",
            "Times fewer": got["weights before"] / got["weights after"],
            "Times faster": got["step before"] / got["step after"],
            "Held-out error": f"{got['held out'] - 1:+.0%}",
            "Test RMSE": ", ".join(
                f"{scale * got[t + ' before']:.3g} to {scale * got[t + ' after']:.3g}"
                for t in tests
            )
            + f" {unit}",
        }
