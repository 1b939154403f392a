"""The Santa Fe laser: 1,000 measured samples to forecast 100."""

from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.plants import read

TRAINING_ROWS, STEPS, LATER_STARTS = 1000, 100, range(1500, 9500, 400)


def score(fit, folder):
    """Mean squared error over the variance of the 100 true samples, from each start."""
    _, y = read(Path(folder, "full.csv"))
    starts = [TRAINING_ROWS, *LATER_STARTS]
    runs = fit(y[:TRAINING_ROWS])([y[:start] for start in starts], STEPS)
    truths = np.array([y[start : start + STEPS] for start in starts])
    official, *later = np.mean((runs - truths) ** 2, axis=(1, 2)) / truths.var(axis=(1, 2))
    return {"official": official, "later": np.median(later)}


def case(runner):
    """The cache key and the case of the laser."""
    return "series/santafe_laser", partial(score, folder=runner.measured("santafe_laser"))


def rows(runner):
    """A row a model."""
    for name, figures in {
        "polytangle": runner.product(*case(runner), "forecaster", **runner.settings, horizon=STEPS),
        "Linear autoregression": runner.peer(*case(runner), "linear:autoregression"),
    }.items():
        yield {
            "Model": name,
            "NMSE, official": figures["official"],
            f"NMSE, median of {len(LATER_STARTS)} later starts": figures["later"],
            "Fit, s": figures["seconds"],
        }
