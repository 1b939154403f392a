"""Speed and memory: free runs, default fits, one large regression, and start-up."""

import subprocess
import sysconfig
import tempfile
import timeit
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks import chaos, plants, series, tensor
from benchmarks.worker import clock

QUADRATIC = {"dynamics": "lags", "network": "symmetric", "order": 2, "lags": 2, "input_lags": 2}
LARGE = {"network": "mps", "order": 8, "bond_dim": 8}


def stepping(fit, steps=100_000):
    """Steps a second in the fastest of three free runs of a quadratic plant."""
    u = np.random.default_rng(0).uniform(-1, 1, (steps, 1))
    y = np.zeros_like(u)
    for t in range(2, steps):
        y[t] = 0.5 * y[t - 1] - 0.2 * y[t - 2] + 0.1 * y[t - 1] * u[t - 2] + u[t - 1] ** 2
    y += np.random.default_rng(1).normal(0, 1e-3, y.shape)
    simulate = fit([(u[:2000], y[:2000])], 2)
    return {
        "rate": steps
        / min(timeit.repeat(lambda: simulate(u, y[:2]), timer=clock, repeat=3, number=1))
    }


def free_run(runner):
    """The same 21 terms stepped by the product and by SysIdentPy."""
    key, case = "speed/free_run", partial(stepping)
    ours = runner.product(key, case, "simulator", **QUADRATIC)["rate"]
    theirs = runner.peer(key, case, "narx:quadratic")["rate"]
    yield "Free run, steps/s", ours
    yield "Free run of SysIdentPy, steps/s", theirs
    yield "Free run, ratio", ours / theirs


def fits(runner):
    """Default fits, search included, on cases of the other tables."""
    case = partial(series.score, folder=runner.measured("santafe_laser"))
    laser = runner.product("series/santafe_laser", case, "forecaster", **runner.settings)
    yield "Fit of 1,000 rows (laser), s", laser["seconds"]
    lorenz = chaos.measure(runner, "C1", "Lorenz", peers=[])["polytangle"]
    yield "Fit of 5,000 x 3 rows (Lorenz), s", lorenz["seconds"]
    case = plants.case(runner, "wiener_hammerstein")
    plant = runner.product(*case, "simulator", **runner.settings, random_state=0)
    yield "Fit of 100,000 rows (Wiener-Hammerstein), s", plant["seconds"]


def memory(runner):
    """A regression whose dense form has 49 million terms."""
    case = partial(tensor.score, variables=30, coupling=0.1, training_rows=100_000)
    figures = runner.product("speed/memory", case, "regressor", **LARGE)
    yield "MPS of order 8 on 100,000 x 30 rows, peak MB", figures["megabytes"]
    yield "MPS of order 8 on 100,000 x 30 rows, s", figures["seconds"]


def start_up(runner):
    """Elapsed time of a command: the least of five runs, so that compiled code is cached."""
    if runner.options.run == "peers":
        return
    program = Path(sysconfig.get_path("scripts"), "polytangle")
    train = Path(runner.measured("santafe_laser"), "train.csv")
    with tempfile.TemporaryDirectory() as folder:
        run = partial(subprocess.run, cwd=folder, check=True, stdout=subprocess.DEVNULL)
        run([program, "fit", train, "--effort", "quick", "--model", "laser.ptm"])
        for command in ("--help", "forecast laser.ptm --steps 100"):
            times = timeit.repeat(partial(run, [program, *command.split()]), repeat=5, number=1)
            yield f"`polytangle {command}`, s", min(times)


CASES = {case.__name__: case for case in (free_run, fits, memory, start_up)}


def rows(runner):
    """A row a figure."""
    for name in runner.chosen(CASES):
        yield from ({"Measure": label, "Figure": figure} for label, figure in CASES[name](runner))
