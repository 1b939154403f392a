"""Write the files that the README and the tutorials read. Each simulates a known system."""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy.integrate import odeint
from scipy.signal import lfilter


def experiment(rng, rows, start):
    """A valve that saturates, in front of a lightly damped process, and a noisy sensor."""
    valve = np.repeat(rng.uniform(-2, 2, rows // 5), 5)
    flow = lfilter([0, 0.2], [1, -1.5, 0.7], np.tanh(valve)) + 0.02 * rng.normal(size=rows)
    times = pd.date_range(start, periods=rows, freq="min", name="time")
    return pd.DataFrame({"valve": valve, "flow": flow}, times)


def logger(rng):
    """That plant, with a stuck sensor, empty cells, sentinels, a spike and lost rows."""
    log = experiment(rng, 800, "2024-03-01")
    log.iloc[300:330, 1] = log.iloc[300, 1]
    log.loc[rng.random(800) < 0.2, "flow"] = np.nan
    log.iloc[[120, 500], 1], log.iloc[642, 0] = [-999, 6], -999
    return log.drop(log.index[401:404])


def trajectory(rng, field, start, noise):
    """100 rows, with noise as a share of each variable's deviation."""
    times = pd.Index(0.15 * np.arange(100), name="time")
    x = odeint(lambda state, _: field(*state), list(start.values()), times, rtol=1e-10, atol=1e-10)
    return pd.DataFrame(x + noise * x.std(axis=0) * rng.normal(size=x.shape), times, list(start))


def populations(rng):
    def field(hare, lynx):
        return hare - 0.4 * hare * lynx, 0.3 * hare * lynx - 0.9 * lynx

    return trajectory(rng, field, {"hare": 1, "lynx": 1}, 0.03)


def pendulum(rng):
    def field(angle, speed):
        return speed, -4 * np.sin(angle) - 0.2 * speed

    return trajectory(rng, field, {"angle": 2.5, "speed": 0}, 0.002)


def runs(rng):
    """Ishigami's function, with noise of deviation 0.1."""
    x = pd.DataFrame(rng.uniform(-np.pi, np.pi, (150, 3)), columns=["a", "b", "c"])
    f = x.eval("sin(a) * (1 + 0.1 * c**4) + 7 * sin(b)**2")
    return x.assign(f=f + 0.1 * rng.normal(size=150))


if __name__ == "__main__":
    makers = logger, populations, pendulum, runs
    tables = {make.__name__: make(np.random.default_rng(0)) for make in makers}
    tables["fresh"] = experiment(np.random.default_rng(1), 300, "2024-03-02")
    for name, table in tables.items():
        path = Path(__file__).with_name(f"{name}.csv")
        table.to_csv(path, float_format="%.4f", index=bool(table.index.name))
