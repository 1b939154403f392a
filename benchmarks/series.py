"""Measured series: the Santa Fe laser, and rolling forecasts of four others."""

from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.plants import read

TRAINING_ROWS, STEPS, LATER_STARTS = 1000, 100, range(1500, 9500, 400)
FIELDS = "columns", "first", "split", "last", "horizon", "season"
ROLLING = {
    "sunspots_monthly": ([2], 0, 2260, None, 96, 132),
    "enso": ([8], 0, 512, None, 12, 12),
    "jerk_circuit": ([0], 200, 6860, None, 96, 1),
    "etth1": ([1, 2, 3, 4, 5, 6, 7], 0, 11_520, 14_400, 96, 24),
}


def score(fit, folder):
    """Mean squared error over the variance of the 100 true samples, from each start."""
    _, y = read(Path(folder, "full.csv"))
    starts = [TRAINING_ROWS, *LATER_STARTS]
    runs = fit(y[:TRAINING_ROWS])([y[:start] for start in starts], STEPS)
    truths = np.array([y[start : start + STEPS] for start in starts])
    official, *later = np.mean((runs - truths) ** 2, axis=(1, 2)) / truths.var(axis=(1, 2))
    return {"official": official, "later": np.median(later)}


def rolling(fit, path, columns, first, split, last, horizon, season):
    """RMSE, in training deviations, of forecasts from a quarter horizon apart after one fit."""
    y = np.loadtxt(path, delimiter=",", skiprows=1, usecols=columns, ndmin=2)[first:last]
    starts = np.arange(split, len(y) - horizon, horizon // 4)[:, None]
    ahead = np.arange(horizon)
    runs = {
        "model": np.asarray(fit(y[:split])([y[:start] for start in starts[:, 0]], horizon)),
        "last value": y[starts - 1],
        "last season": y[starts - season + ahead % season],
    }
    errors = {name: (run - y[starts + ahead]) / y[:split].std(axis=0) for name, run in runs.items()}
    return {name: np.sqrt(np.mean(error**2)) for name, error in errors.items()}


def rows(runner):
    """A row a figure, with the baselines beside it."""
    for name in runner.chosen(["santafe_laser", *ROLLING]):
        folder, horizon = runner.measured(name), STEPS
        case = partial(score, folder=folder)
        labels = {"official": "NMSE, official", "later": "NMSE, median of later starts"}
        if name in ROLLING:
            [path] = Path(folder).glob("*.csv")
            case = partial(rolling, path=str(path), **dict(zip(FIELDS, ROLLING[name], strict=True)))
            horizon = case.keywords["horizon"]
            labels = {"model": f"RMSE over {horizon} steps"}
        ours = runner.product(
            f"series/{name}", case, "forecaster", **runner.settings, horizon=horizon
        )
        peer = runner.peer(f"series/{name}", case, "linear:autoregression")
        for key, label in labels.items():
            baselines = {"Linear": peer[key]} | {k: ours[k] for k in ("last value", "last season")}
            yield {
                "Series": name,
                "Figure": label,
                "polytangle": ours[key],
                **baselines,
                "Ratio to best": ours[key] / np.nanmin([*baselines.values(), np.inf]),
                "Fit, s": ours["seconds"],
            }
