"""What is recognised in generated channels of known kinds: python -m benchmarks.channels"""

from collections import Counter

import numpy as np
from scipy.signal import lfilter

from benchmarks import families
from polytangle.selection.recognition import recognised_angle, recognised_level

DRAWS = 30


def season(rng, t):
    return np.sin(2 * np.pi * t / rng.choice([7, 12, 24]) + rng.uniform(0, 6))


def noise(rng, t, pole=0.0):
    return lfilter([np.sqrt(1 - pole**2)], [1, -pole], rng.normal(size=len(t)))


def trend(rng, t):
    return np.exp(rng.uniform(1.2, 4) * t / len(t))


def steps(rng, t, low, high):
    return np.repeat(rng.uniform(low, high, len(t)), rng.integers(1, 12))[: len(t)]


def just_positive(rng, x):
    return x - x.min() + rng.uniform(0.1, 2) * x.std()


def logistic_map(rng, t):
    x, rate = [rng.uniform(0.1, 0.9)], rng.uniform(3.7, 4)
    for _ in t[1:]:
        x.append(rate * x[-1] * (1 - x[-1]))
    return np.array(x)


def proportional(rng, t):
    return np.exp(rng.uniform(0.01, 0.1) * noise(rng, t))


KINDS = {  # of (rng, t), by the right answer
    "Log": {
        "seasonal growth": lambda r, t: trend(r, t) * (5 + season(r, t)) * proportional(r, t),
        "decay": lambda r, t: proportional(r, t) / trend(r, t),
        "geometric walk": lambda r, t: trend(r, t) * np.exp(0.02 * noise(r, t).cumsum()),
    },
    "Positive": {
        "seasonal counts": lambda r, t: r.poisson(r.uniform(1, 20) * (1.1 + season(r, t))),
        "steady counts": lambda r, t: r.poisson(r.uniform(0.1, 12), len(t)),
        "falling counts": lambda r, t: r.poisson(np.linspace(r.uniform(30, 90), 4, len(t))),
        "rain": lambda r, t: np.maximum(noise(r, t, 0.6) - r.uniform(0, 1), 0) ** 1.5,
        "lognormal": lambda r, t: np.exp(r.uniform(0.5, 1) * noise(r, t, r.uniform(0, 0.9))),
    },
    "Angle": {
        "heading": lambda r, t: (r.uniform(-15, 15) + 30 * season(r, t) + 3 * noise(r, t)) % 360,
        "rotor": lambda r, t: (r.uniform(0.2, 2) * t + 0.02 * noise(r, t)) % (2 * np.pi) - np.pi,
        "wind": lambda r, t: (r.uniform(20, 70) * noise(r, t, 0.8)).round() % 360,
    },
    "Real": {
        "cooling": lambda r, t: np.linspace(30, r.uniform(2, 6), len(t)) + 0.5 * noise(r, t),
        "rounded cooling": lambda r, t: (np.linspace(30, 4, len(t)) + noise(r, t)).round(),
        "linear growth": lambda r, t: np.linspace(10, 90, len(t)) + 3 * season(r, t) + noise(r, t),
        "additive noise on growth": lambda r, t: trend(r, t) + 0.1 * noise(r, t),
        "exact growth": trend,
        "logistic map": logistic_map,
        "wide swing": lambda r, t: 180 + 178 * np.sin(r.uniform(0.1, 3) * t) + 0.5 * noise(r, t),
        "steps": lambda r, t: steps(r, t, -np.pi, np.pi) + r.choice([0, 0.01]) * noise(r, t),
        "switch": lambda r, t: 3 * np.sign(steps(r, t, -1, 1)) + 0.02 * noise(r, t),
        "series": lambda r, t: just_positive(r, r.choice(families.SERIES)(r, len(t))),
    },
}


def recognised(x, u=None):
    age, u = np.arange(len(x)), np.empty((len(x), 0)) if u is None else u
    return type(recognised_angle(x, age) or recognised_level(x, age, u)).__name__


def spoilt(rng, x):
    """Make 1% of the cells spikes, and 5% missing."""
    x = np.where(rng.random(len(x)) < 0.01, x + 6 * x.std(), x)
    return np.where(rng.random(len(x)) < 0.05, np.nan, x)


def main():
    for right, kinds in KINDS.items():
        for name, make in kinds.items():
            clean, dirty = Counter(), Counter()
            for seed in range(DRAWS):
                rng = np.random.default_rng(seed)
                x = make(rng, np.arange((100, 200, 600)[seed % 3])).astype(float)
                clean[recognised(x)] += 1
                dirty[recognised(spoilt(rng, x))] += 1
            print(f"{right:9}{name:26}{dict(clean)!s:45} spoilt: {dict(dirty)}")
    plants = Counter()
    for number in range(2 * DRAWS):
        rng, (_, record, *_) = np.random.default_rng(number), families.plant(number)
        y = np.reshape(record.measured, (len(record.u), -1))[:, 0]
        plants[recognised(just_positive(rng, y), record.u)] += 1
    print(f"{'Real':9}{'plants':26}{dict(plants)}")


if __name__ == "__main__":
    main()
