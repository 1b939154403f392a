"""The PyTorch layers against `torch.nn.LSTM`, in accuracy and in speed.

Run `python -m benchmarks.layers [table ...]` with one thread. Each fit is cached, so a run resumes.
"""

import argparse
import copy
import json
import time
import timeit
from functools import cache, partial
from itertools import product
from pathlib import Path

import numpy as np
import torch
from scipy.integrate import odeint

from polytangle import NeuralForecaster
from polytangle.data.series import Series
from polytangle.nn import TTLSTM

CACHE = Path(__file__).parent / ".cache" / "layers.json"
RATES = (0.005, 0.015, 0.04)

# Equal hidden sizes. Three times the updates show whether the training has converged.
TRAINS = {
    f"{name}, {updates} updates": [{"hidden_size": 8, "updates": updates, **shape}]
    for updates in (800, 2400)
    for name, shape in (("TT-LSTM", {"lags": 2, "order": 2}), ("LSTM", {"cell": "lstm"}))
}
LONGER = {"LSTM, 7200 updates": [{"hidden_size": 8, "updates": 7200, "cell": "lstm"}]}
# No LSTM has fewer weights than a rival.
CELL_STATES = {
    name: [
        {"cell": "tensorized", "network": network, "hidden_size": size, "bond_dim": bond_dim}
        for size, bond_dim in ((16, 4), (24, 3))
    ]
    for name, network in (("LSTM with MPS", "mps"), ("LSTM with MERA", "mera"))
} | {
    name: [{"cell": "lstm", "hidden_size": size, **more} for size in (32, 64)]
    for name, more in (("LSTM", {}), ("LSTM, 4x the updates", {"updates": 6000}))
}
TASKS = {  # the entrants, their training, the steps to score, and the seeds
    "mackey_glass": (TRAINS | LONGER, {"warmup": 10, "horizon": 4}, (4, 20), 3),
    "lorenz_x": (TRAINS, {"warmup": 10, "horizon": 4}, (4, 20), 3),
    "sparse": (CELL_STATES, {"warmup": 8, "horizon": 1, "updates": 1500}, (1,), 5),
}
NOISE = 0.03  # in deviations, on the series of one variable; so errors have a floor to converge to


def lorenz(rows, step, start):
    def field(v, t):
        return 10 * (v[1] - v[0]), v[0] * (28 - v[2]) - v[1], v[0] * v[1] - 8 / 3 * v[2]

    times = np.append(0, 20 + step * np.arange(rows))
    return odeint(field, start, times, rtol=1e-10, atol=1e-10, mxstep=10**6)[1:]


def mackey_glass(rows, start):
    """With a delay of 30, sampled every 5, by Euler steps of 0.1."""
    x = [start] * 301
    while len(x) < 50 * (rows + 200):
        x.append(x[-1] + 0.1 * (0.2 * x[-301] / (1 + x[-301] ** 10) - 0.1 * x[-1]))
    return np.array(x[::50])[-rows:, None]


def windows(y, rows, stride):
    return y[np.arange(0, len(y) - rows + 1, stride)[:, None] + np.arange(rows)]


@cache
def data(task):
    """Return the training records, and test windows from other starts."""
    if task == "sparse":
        return [lorenz(3008, 0.5, (1, 1, 1))], windows(lorenz(2008, 0.5, (2, 1, 1)), 9, 1)
    y = np.array(
        [
            lorenz(6000, 0.1, (start, 1, 1))[:, :1]
            if task == "lorenz_x"
            else mackey_glass(6000, start)
            for start in (0.9, 1.2)
        ]
    )
    train, test = y + NOISE * y.std() * np.random.default_rng(0).normal(size=y.shape)
    return [train], windows(test, 30, 5)


def trial(task, settings):
    """Fit, and return the errors in training deviations: held-out, and on the test at each span."""
    done = json.loads(CACHE.read_text()) if CACHE.exists() else {}
    if (key := json.dumps([task, settings], sort_keys=True)) not in done:
        (train, test), start, warmup = data(task), time.process_time(), settings["warmup"]
        model, scale = NeuralForecaster(**settings).fit(train), np.concatenate(train).std(axis=0)
        seconds, truth = time.process_time() - start, test[:, warmup:]
        # One batch through the fitted model: `forecast` would take the windows one at a time.
        fitted, rows = model.saved_.fitted, test.shape[1]
        series = Series(np.concatenate(test), np.empty((len(test) * rows, 0)), np.empty(0, int))
        starts = np.arange(len(test)) * rows + warmup
        runs = fitted.runs(fitted.model.start(series, starts), series.u, starts, rows - warmup)
        done[key] = {
            "held_out": rms(model.summary_.free_run[0] / scale),
            "test": [rms(((runs - truth) / scale)[:, :steps]) for steps in TASKS[task][2]],
            "weights": sum(p.numel() for p in model.layer_.parameters()),
            "seconds": seconds,
        }
        CACHE.parent.mkdir(exist_ok=True)
        CACHE.write_text(json.dumps(done))
    return done[key]


def rms(x):
    return float(np.sqrt(np.mean(x**2)))


def accuracy(task):
    """Choose on the first seed's held-out rows, then score each seed on the test."""
    entrants, training, spans, seeds = TASKS[task]
    for name, shapes in entrants.items():
        grid = [
            training | shape | {"learning_rate": rate, "random_state": 0}
            for shape, rate in product(shapes, RATES)
        ]
        best = min(grid, key=lambda settings: trial(task, settings)["held_out"])
        results = [trial(task, best | {"random_state": seed}) for seed in range(seeds)]
        errors = np.array([result["test"] for result in results]).T
        scores = (
            f"{n} steps {e.mean():.3g} ± {e.std(ddof=1):.1g}"
            for n, e in zip(spans, errors, strict=True)
        )
        print(
            f"{task}, {name}: {', '.join(scores)}; {results[0]['weights']:,} weights, "
            f"{np.mean([result['seconds'] for result in results]):.0f} s, {best}",
            flush=True,
        )


def outer_product(cores, history):
    """Form the product of the copies of [1, history], and only then contract the cores with it."""
    s = outer = torch.nn.functional.pad(history, (1, 0), value=1.0)
    for _ in cores[1:]:
        outer = (outer[:, :, None] * s[:, None]).flatten(1)
    *matrices, last = (core.flatten(0, -2) for core in cores)
    for matrix in matrices:
        outer = matrix.T @ outer.reshape(len(s), len(matrix), -1)
    return outer.flatten(1) @ last


def cell_loop(cell, x):
    states = [None]
    for row in x:
        states.append(cell(row, states[-1]))
    return torch.stack([h for h, _ in states[1:]]), states[-1]


def speed():
    """Forward and backward through 10 steps of a batch of 32, with 32 units, 2 lags and bond 4."""
    x, layers = torch.randn(10, 32, 3), {p: TTLSTM(3, 32, order=p) for p in (2, 3, 4, 8, 16)}
    outer = copy.deepcopy(layers[3])
    outer.networks[0].function = lambda: partial(outer_product, list(outer.networks[0].cores))
    torch.testing.assert_close(outer(x), layers[3](x))
    entrants = {f"TT-LSTM, order {order}": layer for order, layer in layers.items()} | {
        "outer product, order 3": outer,
        "LSTM": torch.nn.LSTM(3, 32),
        "LSTMCell loop": partial(cell_loop, torch.nn.LSTMCell(3, 32)),
    }
    for name, layer in entrants.items():
        times = timeit.repeat(
            lambda layer=layer: layer(x)[0].sum().backward(),
            timer=time.process_time,
            number=1,
            repeat=5 if layer is outer else 40,
        )
        print(f"{name}: {1000 * min(times):.2f} ms", flush=True)


TABLES = {task: partial(accuracy, task) for task in TASKS} | {"speed": speed}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", help=", ".join(TABLES))
    for table in parser.parse_args().tables or TABLES:
        TABLES[table]()
