"""A first run that needs no data: learn the Lorenz system from samples, and forecast it."""

from io import BytesIO
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy.integrate import solve_ivp

from polytangle.analysis.chaos import valid_prediction_time
from polytangle.cli.console import say, working
from polytangle.cli.output import check_target, show
from polytangle.estimators.forecaster import Forecaster
from polytangle.io.atomic import Kind, write_atomically

STEP = 0.05
LYAPUNOV_TIME = 1 / 0.906  # in which an error grows e-fold
TRAIN, TEST = 3000, 700


def run_demo(picture: Path) -> None:
    check_target(picture, Kind.PICTURE)
    say(f"Learning the Lorenz system from {TRAIN:,} samples, with no knowledge of its equations.")
    series = _lorenz()
    past, truth = series.iloc[:TRAIN], series.iloc[TRAIN:]
    with working() as progress:
        model = Forecaster(effort="quick").fit(past, progress=progress)
        forecast = model.forecast(TEST)
    valid = valid_prediction_time(truth, forecast, past.std())
    score = f"{valid} steps, or {valid * STEP / LYAPUNOV_TIME:.1f} Lyapunov times"
    show(f"{model.summary_}\nThe forecast follows the unseen truth for {score}.", picture)
    write_atomically(picture, _draw(truth, forecast, valid, f"Lorenz forecast: valid for {score}"))
    say(f"Saved {picture}")


def _lorenz() -> pd.DataFrame:
    def field(time: float, state: np.ndarray) -> list[float]:
        x, y, z = state
        return [10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z]

    times = 10 + STEP * np.arange(TRAIN + TEST)
    path = solve_ivp(field, (0, times[-1]), [1, 1, 1], "DOP853", times, rtol=1e-11, atol=1e-11)
    return pd.DataFrame(path.y.T, columns=["x", "y", "z"])


def _draw(truth: pd.DataFrame, forecast: pd.DataFrame, valid: int, title: str) -> bytes:
    figure = Figure(figsize=(9, 4.2), layout="constrained")
    axes = figure.subplots(3, sharex=True)
    time = np.arange(1, TEST + 1) * STEP / LYAPUNOV_TIME
    for ax, name in zip(axes, truth, strict=True):
        ax.plot(time, truth[name], color="0.75", linewidth=3, label="truth")
        ax.plot(time, forecast[name], color="tab:blue", linewidth=1, label="forecast")
        ax.axvline(time[valid - 1], color="tab:red", linestyle=":")
        ax.set(ylabel=name, xlim=(0, time[-1]))
    axes[-1].set_xlabel("Lyapunov times after the last training sample")
    axes[0].set_title(title, loc="left")
    axes[0].legend(ncols=2, frameon=False, loc="lower right", bbox_to_anchor=(1, 0.95))
    figure.savefig(image := BytesIO(), format="png", dpi=110)
    return image.getvalue()
