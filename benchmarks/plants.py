"""Measured plants: the error of a free run over the test records."""

from functools import partial
from itertools import product
from pathlib import Path

import numpy as np

EFFORTS = ("quick", "normal", "thorough")
NARX, ARX = ("SysIdentPy", "narx:frols"), ("Linear ARX", "linear:arx")
TIMED_PEERS = {"jax-sysid": "recurrent:jax_sysid", "deepSI": "subnet:subnet"}
PLANTS = {  # warm-up rows, reported unit, reported units in one of the file's, classical peer
    "silverbox": (50, "mV", 1e3, NARX),
    "wiener_hammerstein": (50, "mV", 1e3, NARX),
    "cascaded_tanks": (50, "V", 1, NARX),
    "emps": (20, "mm", 1e3, NARX),
    "ced": (10, "ticks/s", 1, NARX),
    "bouc_wen": (50, "1e-5 m", 1e5, NARX),
    "daisy_winding": (20, "std", 1, ARX),
    "daisy_glass_furnace": (20, "std", 1, ARX),
}


def read(path):
    """The `(u, y)` of a CSV file, told apart by the first letter of each column's name."""
    with path.open() as file:
        is_input = np.char.startswith(file.readline().split(","), "u")
        table = np.loadtxt(file, delimiter=",", ndmin=2)
    return table[:, is_input], table[:, ~is_input]


def split(folder):
    """Training records, and test records by name. With no official split, a third is held out."""
    tests = {path.stem: read(path) for path in sorted(Path(folder).glob("test*.csv"))}
    if tests:
        return [read(path) for path in sorted(Path(folder).glob("train*.csv"))], tests
    u, y = read(Path(folder, "full.csv"))
    cut = 2 * len(y) // 3
    return [(u[:cut], y[:cut])], {"test": (u[cut:], y[cut:])}


def rmse(simulate, u, y, warmup):
    """Error of a free run after its warm-up, over all outputs; infinite if the run diverges."""
    with np.errstate(all="ignore"):
        error = np.sqrt(np.mean((simulate(u, y[:warmup]) - y)[warmup:] ** 2))
    return np.inf if np.isnan(error) else error


def score(fit, folder, warmup):
    """RMSE on each test record."""
    records, tests = split(folder)
    simulate = fit(records, warmup)
    return {name: rmse(simulate, u, y, warmup) for name, (u, y) in tests.items()}


def case(runner, plant):
    """The cache key and the case of a plant."""
    return f"plants/{plant}", partial(score, folder=runner.measured(plant), warmup=PLANTS[plant][0])


def entrants(runner, key, case, **for_peers):
    """Lists of figures by entrant: a fit a seed for polytangle, and one a budget for a peer."""
    options, found = runner.options, {}
    for effort in EFFORTS if options.each_effort else [options.effort]:
        settings = runner.settings | ({"effort": effort} if effort else {})
        found[f"polytangle, {effort or 'normal'}"] = [
            runner.product(key, case, "simulator", **settings, random_state=seed)
            for seed in range(options.seeds)
        ]
    for name, seconds in product(options.peers, options.seconds):
        if name in TIMED_PEERS:
            job = f"{key}/{seconds}s", partial(case, **for_peers), TIMED_PEERS[name]
            figures = runner.peer(*job, seconds=seconds)
            if figures or options.run != "product":
                found[f"{name}, {seconds} s"] = [figures]
    return found


def rows(runner):
    """A row for each test record and entrant, with the median and the worst over seeds."""
    for plant in runner.chosen(PLANTS):
        _, unit, scale, (peer, entrant) = PLANTS[plant]
        found = entrants(runner, *case(runner, plant))
        if "classical" in runner.options.peers:
            found[peer] = [runner.peer(*case(runner, plant), entrant)]
        for test, (name, fits) in product(split(runner.measured(plant))[1], found.items()):
            errors = [scale * fit[test] for fit in fits]
            yield {
                "Record": f"{plant}/{test}",
                "Unit": unit,
                "Entrant": name,
                "Median RMSE": np.median(errors),
                "Worst": np.max(errors),
                "Fit, s": np.median([fit["seconds"] for fit in fits]),
                "Peak MB": np.max([fit["megabytes"] for fit in fits]),
            }
