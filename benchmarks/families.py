"""Generated tasks on which the defaults are designed: plants, chaos, seasonal series, random walks.

A task's number fixes its family, parameters, length and noise.
"""

from typing import NamedTuple

import numpy as np
from scipy.signal import butter, lfilter

WARMUP, TEST_ROWS = 30, 1000


def integrated(field, state, u, dt):
    """The states at each sample of d state / dt = field(*state, *u), with u held between them."""
    path, state, h = [], np.array(state, float), dt / 3
    for row in u:
        path.append(state)
        for _ in range(3):
            slopes = [np.array(field(*state, *row))]
            for share in (0.5, 0.5, 1):
                slopes.append(np.array(field(*(state + share * h * slopes[-1]), *row)))
            state = state + h * (np.array([1, 2, 2, 1]) / 6) @ slopes
    return np.array(path)


def resonance(x, frequency, damping):
    radius = np.exp(-damping * frequency)
    poles = [1, -2 * radius * np.cos(frequency), radius**2]
    return lfilter([0, sum(poles)], poles, x, axis=0)


def lag(x, pole):
    return lfilter([0, 1 - pole], [1, -pole], x, axis=0)


# A plant maps (rows, inputs) in about [-1, 1] to (rows, outputs). a and b are near 1.


def pendulum(u, a, b):
    return integrated(lambda x, v, f: [v, 0.55 * f - 0.5 * a * v - b * np.sin(x)], [0, 0], u, 0.45)[
        :, :1
    ]


def fermenter(u, a, b):
    def field(cells, food, feed):
        growth, flow = a * food / (0.5 + abs(food)) * cells, 0.35 + 0.2 * feed
        return [growth - flow * cells, flow * (2 * b - food) - 2 * growth]

    return integrated(field, [0.8, 0.3], u, 0.4)


def radiator(u, a, b):
    def field(plate, probe, power):
        return [0.4 * a * (1.3 + power - plate**4), 0.5 * b * (plate - probe)]

    return integrated(field, [1, 1], u, 0.3)[:, 1:]


def vehicle(u, a, b):
    def field(engine, speed, pedal):
        return [2 * (pedal - engine), a * engine - 0.2 * speed - b * speed * abs(speed)]

    return integrated(field, [0, 0], u, 0.25)[:, 1:]


def end_stop(u, a, b):
    def field(x, v, force):
        return [v, force - 0.5 * a * v - x - 4 * b * max(x - 0.4, 0)]

    return integrated(field, [0, 0], u, 0.35)[:, :1]


def amplifier(u, a, b):
    return np.tanh(1.5 * a * resonance(u, 0.4 * b, 0.4) + 0.3)


def pipeline(u, a, b):
    return lag(np.pad(np.exp(a * u), ((int(9 * b**3), 0), (0, 0)))[: len(u)], 0.85)


def blender(u, a, b):
    def field(level, share, hot, cold):
        hot, cold = 1.4 + hot, 1.4 + cold
        return [
            0.2 * (hot + cold - 2.8 * a * level**0.5),
            0.2 * b * (hot * (1 - share) - cold * share) / level,
        ]

    return integrated(field, [1, 0.5], u, 0.5)


def beam(u, a, b):
    modes = np.hstack([resonance(u, w * a, 0.05) * w for w in (0.2, 0.45, 0.7, 1.0, 1.35)])
    return modes @ np.cos(b * np.arange(10).reshape(5, 2) ** 2)


def crossover(u, a, b):
    return resonance(u[:, :1] - u[:, 1:], 0.3 * a, 0.5) + lag(u[:, 1:], 0.9 - 0.1 * b)


def mixer(u, a, b):
    fast, slow = (
        lfilter([0.5, 0.3 * a, -0.2], 1, u, axis=0),
        lfilter([0.2, -0.3, 0.4 * b, 0.2], 1, u, axis=0),
    )
    return (1 + fast) ** 2 * (1 + slow)


def rectifier(u, a, b):
    return lag(np.sqrt(0.05 * a + (resonance(u, 0.6 * b, 0.4) + 0.3) ** 2), 0.7)


PLANTS = (
    pendulum,
    fermenter,
    radiator,
    vehicle,
    end_stop,
    amplifier,
    pipeline,
    blender,
    beam,
    crossover,
    mixer,
    rectifier,
)
TWO_INPUTS = (blender, crossover)


def excitation(rng, kind, rows, inputs):
    """Steps, slow noise or fast noise."""
    if kind == 0:
        held = [
            np.repeat(rng.uniform(-1, 1, rows), rng.integers(4, 22, rows)) for _ in range(inputs)
        ]
        return np.column_stack([steps[:rows] for steps in held])
    noise = lfilter(*butter(2, 0.08 if kind == 1 else 0.3), rng.normal(size=(rows, inputs)), axis=0)
    return np.tanh(0.7 * noise / noise.std(axis=0))


class Record(NamedTuple):
    u: np.ndarray | None
    truth: np.ndarray
    measured: np.ndarray


def plant(number):
    """Return a name, a training record, a like one, and one with a larger input of another kind."""
    rng, family = np.random.default_rng(number), PLANTS[number % len(PLANTS)]
    parameters, kind, turn = rng.uniform(0.8, 1.2, 2), int(rng.integers(3)), number // len(PLANTS)
    rows, noise = (
        (300, 1000, 3000)[(number + turn) % 3],
        (0, 0.01, 0.1)[(number // 3 + 2 * turn) % 3],
    )

    def experiment(kind, rows, gain=1.0):
        u = gain * excitation(rng, kind, rows + 100, 2 if family in TWO_INPUTS else 1)
        return u[100:], family(u, *parameters)[100:]

    runs = [
        experiment(kind, rows),
        experiment(kind, TEST_ROWS),
        experiment((kind + 1) % 3, TEST_ROWS, 1.2),
    ]
    level = noise * runs[0][1].std(axis=0)
    records = [Record(u, y, y + level * rng.normal(size=y.shape)) for u, y in runs]
    return f"{family.__name__}, {rows} rows, noise {noise}", *records


def servo(number):
    """As `plant`, for an axis with dry friction under position control, logged at 1 kHz.

    The last record has pulses of force besides.
    """
    rng, rows, records = np.random.default_rng(6000 + number), 14_000, []
    viscous, dry, offset = rng.uniform(1.5, 3), rng.uniform(0.12, 0.3), rng.uniform(-0.04, 0.04)
    width, noise = (0.002, 0.02)[number % 2], (1e-6, 1e-6, 1e-3)[number % 3]
    for pulse in (0, 0, 0.15):
        speeds = rng.choice([0.04, 0.08, 0.125], 12) * np.tile([1, 1, -1, -1], 3)
        speeds = np.resize(speeds.repeat(rng.integers(500, 1100, 12)), rows)
        targets = 1e-3 * np.convolve(speeds - speeds.mean(), np.ones(150) / 150, "same").cumsum()
        pulses = pulse * rng.choice([-1, 0, 0, 1], rows // 200).repeat(200)
        x, v, log = 0.0, 0.0, []
        for target, extra in zip(targets, pulses, strict=True):
            force = 60 * (40 * (target - x) - v) + extra
            log.append([force, x])
            friction = viscous * v + dry * np.tanh(v / width) + offset
            x, v = x + 1e-3 * v, v + 1e-3 * (force - friction)
        u, y = np.hsplit(np.array(log), 2)
        records.append(Record(u, y, y + noise * y.std() * rng.normal(size=y.shape)))
    return f"servo, friction {width} wide, noise {noise}", *records


# A series is a function of (rng, rows).


def random_walk(rng, rows):
    return rng.normal(size=rows).cumsum()


def drifting_walk(rng, rows):
    return (rng.uniform(0.1, 0.6) + rng.normal(size=rows)).cumsum()


def noisy_level(rng, rows):
    return random_walk(rng, rows) + 2 * rng.normal(size=rows)


def autoregression(rng, rows):
    return resonance(rng.normal(size=rows + 50), rng.uniform(0.3, 1), 0.2)[50:]


def seasonal(rng, rows):
    period = rng.choice([period for period in (7, 12, 24, 52) if 3 * period < rows])
    pattern = 3 * np.sin(2 * np.pi * np.arange(period) / period) + rng.exponential(size=period) ** 2
    return np.resize(pattern, rows) + 0.5 * rng.normal(size=rows)


def seasonal_walk(rng, rows):
    return seasonal(rng, rows) + 0.3 * drifting_walk(rng, rows)


def noisy_map(rng, rows):
    y, gain = [0.1, 0.1], rng.uniform(1.25, 1.4)
    for _ in range(rows):
        y.append(1 - gain * y[-1] ** 2 + 0.3 * y[-2])
    return np.array(y[2:]) + 0.01 * rng.normal(size=rows)


def delayed_feedback(rng, rows):
    y = list(rng.uniform(0.5, 1.2, 18))
    for _ in range(3 * rows + 300):
        y.append(0.9 * y[-1] + 0.2 * y[-18] / (1 + y[-18] ** 10))
    return np.array(y[-3 * rows :: 3]) + 0.003 * rng.normal(size=rows)


SERIES = (
    random_walk,
    drifting_walk,
    noisy_level,
    autoregression,
    seasonal,
    seasonal_walk,
    noisy_map,
    delayed_feedback,
)


def series(number):
    """Return a name, the number of training rows, and the series, which goes on for 300 more."""
    rng, family = np.random.default_rng(number), SERIES[number % len(SERIES)]
    rows = (60, 160, 400)[number // len(SERIES) % 3]
    return f"{family.__name__}, {rows} rows", rows, family(rng, rows + 300)
