"""The defaults on generated tasks: `python -m benchmarks.population plants|series COUNT [FIRST]`.

The candidates of each fit are cached with their held-out scores. After a change to the rule of
choice, `--replay` decides again among them, without a new search.
"""

import argparse
import time
import warnings
from unittest.mock import patch

import cloudpickle
import numpy as np

import polytangle as pt
from benchmarks import families
from benchmarks.runner import HERE
from polytangle.selection import fitting

STEPS = 12  # of a series' forecasts


def fitted(key, replay, y, u=None, **settings):
    """Return a default model, and the seconds of its fit."""
    path, search = HERE / ".cache" / "searches" / f"{key}.pickle", fitting.search

    def cached(*arguments):
        if not (replay and path.exists()):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(cloudpickle.dumps(search(*arguments)))
        return cloudpickle.loads(path.read_bytes())

    start = time.process_time()
    with patch.object(fitting, "search", cached):
        return pt.Forecaster(n_jobs=1, **settings).fit(y, u), time.process_time() - start


def plant(number, replay):
    """Free-run errors in deviations, on an input like the training's and on another kind."""
    name, train, *tests = families.plant(number)
    warmup, errors = families.WARMUP, []
    model, seconds = fitted(f"plant{number}", replay, train.measured, train.u, warmup=warmup)
    for u, truth, measured in tests:
        misses = (model.simulate(u, measured[:warmup]) - truth)[warmup:] / truth.std(axis=0)
        errors.append(np.clip(np.sqrt(np.mean(misses**2)), 1e-4, 10))
    return name, *errors, model.summary_.n_weights, seconds


def series(number, replay):
    """Errors over those of the last value, at the first step and over all."""
    name, rows, y = families.series(number)
    model, seconds = fitted(f"series{number}", replay, y[:rows])
    starts = range(rows, len(y) - STEPS, 6)
    truth = np.array([y[t : t + STEPS] for t in starts])
    ours = np.array(model.forecast(STEPS, history=[y[:t] for t in starts])) - truth
    last = y[np.array(starts) - 1, None] - truth
    ratios = [np.linalg.norm(ours[:, :k]) / np.linalg.norm(last[:, :k]) for k in (1, STEPS)]
    return name, *ratios, model.summary_.n_weights, seconds


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=["plants", "series"])
    parser.add_argument("count", type=int)
    parser.add_argument("first", type=int, nargs="?", default=0)
    parser.add_argument("--replay", action="store_true")
    given, results = parser.parse_args(), []
    for number in range(given.first, given.first + given.count):
        name, *figures = {"plants": plant, "series": series}[given.kind](number, given.replay)
        results.append(figures)
        print("{} {}: {:.2g}, {:.2g}; {} weights, {:.1f} s".format(number, name, *figures))
    first, second, weights, seconds = np.transpose(results)
    means = (np.exp(np.log(errors).mean()) for errors in (first, second))
    print("Geometric means {:.3g} and {:.3g};".format(*means), end=" ")
    print(f"median {np.median(weights):.0f} weights; mean {seconds.mean():.1f} s")
