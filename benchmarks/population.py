"""Generated tasks: the table of plants beside the peers, and a script to design the defaults on.

`python -m benchmarks.population plants|servos|series COUNT [FIRST]` prints a line for each task.
The candidates of each fit are cached with their held-out scores. After a change to the rule of
choice, `--replay` decides again among them, without a new search.
"""

import argparse
import time
import warnings
from functools import partial
from unittest.mock import patch

import cloudpickle
import numpy as np
from scipy.stats import gmean

from benchmarks import dirt, families
from benchmarks.runner import HERE

TASKS, STEPS = 36, 12  # plants in the table, and steps of a series' forecasts


def score(fit, number, family="plant"):
    """Free-run errors in deviations, on an input like the training's and on another kind."""
    _, train, *tests = getattr(families, family)(number)
    warmup, errors = families.WARMUP, {}
    simulate = fit([(train.u, train.measured)], warmup)
    for name, (u, truth, measured) in zip(("like", "other"), tests, strict=True):
        misses = (simulate(u, measured[:warmup]) - truth)[warmup:] / truth.std(axis=0)
        errors[name] = np.fmin(np.sqrt(np.mean(misses**2)), 10).clip(1e-4)
    return errors


def rows(runner):
    """A row for each kind of dirt and entrant, with geometric means over the tasks."""
    numbers = [int(number) for number in runner.options.only or range(TASKS)]
    for kind in ("clean", *(runner.options.dirt or ())):
        cases = [(f"population/{n}", partial(score, number=n)) for n in numbers]
        tasks, table = [dirt.entrants(runner, *case, kind) for case in cases], {}
        for name in tasks[0]:
            if all(name in task for task in tasks):
                figures = [
                    [[fit["like"], fit["other"], fit["seconds"]] for fit in task[name]]
                    for task in tasks
                ]
                table[name] = np.median(figures, axis=1).T
        least = np.fmin.reduce([like for like, _, _ in table.values()])
        for name, (like, other, seconds) in table.items():
            yield {
                "Records": kind,
                "Entrant": name,
                "Like input": gmean(like),
                "Other input": gmean(other),
                "Mean fit, s": seconds.mean(),
                "Best on tasks": " ".join(map(str, np.compress(like == least, numbers))),
            }


def fitted(key, replay, y, u=None, **settings):
    """Return a default model, and the seconds of its fit."""
    import polytangle as pt  # not at the top: the peers run `score` without it
    from polytangle.selection import fitting

    path, search = HERE / ".cache" / "searches" / f"{key}.pickle", fitting.search

    def cached(*arguments):
        if not (replay and path.exists()):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(cloudpickle.dumps(search(*arguments)))
        return cloudpickle.loads(path.read_bytes())

    start = time.process_time()
    with patch.object(fitting, "search", cached):
        return pt.Forecaster(n_jobs=1, **settings).fit(y, u), time.process_time() - start


def plant(number, replay, family="plant"):
    """The errors of `score`, with the weights and the seconds."""
    (name, train, *_), warmup = getattr(families, family)(number), families.WARMUP
    model, seconds = fitted(f"{family}{number}", replay, train.measured, train.u, warmup=warmup)
    errors = score(lambda *_: model.simulate, number, family)
    return name, *errors.values(), model.summary_.n_weights, seconds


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
    kinds = {"plants": plant, "servos": partial(plant, family="servo"), "series": series}
    parser.add_argument("kind", choices=kinds)
    parser.add_argument("count", type=int)
    parser.add_argument("first", type=int, nargs="?", default=0)
    parser.add_argument("--replay", action="store_true")
    given, results = parser.parse_args(), []
    for number in range(given.first, given.first + given.count):
        name, *figures = kinds[given.kind](number, given.replay)
        results.append(figures)
        print("{} {}: {:.2g}, {:.2g}; {} weights, {:.1f} s".format(number, name, *figures))
    first, second, weights, seconds = np.transpose(results)
    print(f"Geometric means {gmean(first):.3g} and {gmean(second):.3g};", end=" ")
    print(f"median {np.median(weights):.0f} weights; mean {seconds.mean():.1f} s")
