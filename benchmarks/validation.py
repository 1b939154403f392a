"""How often `validate` passes on fresh records: python -m benchmarks.validation [FIRST SEED]."""

import sys
import warnings
from itertools import cycle

import numpy as np
import pandas as pd
from scipy.signal import butter, lfilter

import polytangle as pt

RECORDS, LENGTHS, TRAINING = 12, (300, 1000, 1000, 3000), (1000, 500, 2000)
MODE = [1, -1.5, 0.7]


def recurrence(rule, u, noise=0.0):
    y = np.zeros(len(u)) + noise
    for t in range(2, len(u)):
        y[t] += rule(y[t - 1], y[t - 2], u[t - 1])
    return y


def closed(r, e):
    y = lfilter([0, 0.3], [1, -1.02, 0.5], r) + lfilter([1], [1, -1.02, 0.5], e)
    return y, r - 0.6 * y


def two(u, e):
    both = np.c_[u, np.roll(u, 77)]
    first = lfilter([0, 0.3], [1, -0.7], both @ [1, 0.5])
    second = lfilter([0, 0.2], [1, -1.3, 0.55], both[:, 1]) + lfilter([0, 0.1], [1, -0.7], u)
    return np.c_[first + e, second + np.roll(e, 77)], both


# From an input and noise to (y, u); then the plant's order and its lags.
PLANTS = {
    "ARX": (lambda u, e: (lfilter([1], [1, -1.2, 0.5], np.r_[0, 0.5 * u[:-1]] + e), u), 1, 2),
    "output error": (lambda u, e: (lfilter([0, 0.2, 0.1], MODE, u) + e, u), 1, 2),
    "NARX": (
        lambda u, e: (recurrence(lambda a, b, c: 0.7 * a + (0.5 - a / 4) * c, u, 0.6 * e), u),
        *(2, 1),
    ),
    "bilinear": (
        lambda u, e: (recurrence(lambda a, b, c: 0.8 * a + (0.4 - 0.12 * a) * c, u) + e, u),
        *(2, 1),
    ),
    "Hammerstein": (lambda u, e: (lfilter([0, 0.2], MODE, u + 0.3 * u**2) + e, u), 2, 2),
    "Duffing": (
        lambda u, e: (
            recurrence(lambda a, b, c: 1.4 * a - 0.65 * b - 0.08 * a**3 + c / 4, u) + 0.6 * e,
            u,
        ),
        *(3, 2),
    ),
    "two by two": (two, 1, 3),
    "autoregression": (lambda u, e: (lfilter([1], [1, -1.3, 0.6], e), None), 1, 2),
    "closed loop": (closed, 1, 2),
}


def record(plant, kind, rows, seed):
    """The input is steps, white noise or coloured noise."""
    rng = np.random.default_rng(seed)
    u = rng.uniform(-1, 1, rows)
    steps, smooth = u.repeat(rng.integers(3, 15, rows))[:rows], lfilter(*butter(2, 0.3), u)
    return plant((steps, u, np.tanh(2.2 * smooth))[kind], 0.05 * rng.normal(size=rows))


def rates(seed, plant, order, lags):
    """Fit each model once, and validate it on records of several lengths."""
    kind, rows = seed % 3, TRAINING[seed // 3 % 3]
    form = {"dynamics": "lags", "network": "terms", "order": order, "lags": lags}
    models = {"default": {}, "told the form": form}
    models |= {"linear": form | {"order": 1}} if order > 1 else {}
    models |= {"one lag": form | {"lags": 1}} if lags > 1 else {}
    y, u = record(plant, kind, rows, seed)
    for name, settings in models.items():
        inputs = (
            {"input_lags": range(1, settings["lags"] + 1)} if settings and u is not None else {}
        )
        model = pt.Forecaster(n_jobs=1, **settings, **inputs).fit(y, u)
        lengths = zip(range(RECORDS), cycle(LENGTHS))
        fresh = (record(plant, kind, length, [seed, k]) for k, length in lengths)
        yield name, np.mean([pt.validate(model, *own).passed for own in fresh])


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    numbered = enumerate(PLANTS.items(), int(sys.argv[1]) if sys.argv[1:] else 0)
    table = pd.DataFrame({name: dict(rates(seed, *plant)) for seed, (name, plant) in numbered})
    print(table.assign(mean=table.mean(axis=1)).T.round(2).to_string(na_rep="-"))
