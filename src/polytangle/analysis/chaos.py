"""Measures of chaos: of a fitted model, and of a forecast against the truth."""

import numpy as np
from numpy.typing import ArrayLike

from polytangle.analysis import running
from polytangle.analysis.lyapunov import exponents_along
from polytangle.base import Array, InputError, require_time, whole_number
from polytangle.data.frames import Data
from polytangle.data.records import Channels, read_inputs, read_table
from polytangle.data.series import Scaling
from polytangle.models.saved import Estimator, polynomial_model


def lyapunov_exponents(
    model: Estimator,
    u: Data = None,
    *,
    steps: int = 50_000,
    count: int = 10,
    history: Data = None,
    u_history: Data = None,
) -> Array:
    """Find the Lyapunov exponents along a free run, per unit of the data's time.

    Without a time index the unit is one step. Surplus lags or states add exponents that the system
    does not have. A run that diverges is measured until then, with a warning.

    Args:
        model: A fitted `Forecaster`.
        u: The inputs that a driven model runs through.
        steps: The length of the run, for a model without inputs.
        count: The most exponents to find.
        history: The outputs to go on from. By default, the training data.
        u_history: The inputs of `history`.

    Returns:
        The largest exponents, in falling order.

    Example:
        >>> model = pt.Forecaster("lags", order=1, lags=1).fit(0.9 ** np.arange(50))
        >>> np.exp(pt.lyapunov_exponents(model, steps=100)).round(3)
        array([0.9])
    """
    saved = polynomial_model(model, "lyapunov_exponents")
    if not saved.fitted.model.n_state:
        raise InputError("This model has no memory, and so no exponents. Fit one with lags.")
    steps = whole_number("steps", steps if u is None else len(np.atleast_1d(u)), 1, 10**7)
    seconds = 1e-9 * steps * saved.fitted.model.n_state * len(saved.fitted.program.memory)
    require_time(seconds, f"Finding exponents along {steps:,} steps", "Use fewer steps.")
    drive = read_inputs(saved.inputs, u, steps, "u", "to drive the run")
    if np.isnan(drive).any():
        raise InputError("u has missing values. A run needs every input.")
    past = saved.fitted.start(running.origin(saved, history, u_history).series).past
    return (
        exponents_along(saved.fitted.model, past, drive, whole_number("count", count, 1))
        / saved.span
    )


def valid_prediction_time(
    truth: Data, forecast: Data, scale: ArrayLike | None = None, limit: float = 0.4
) -> int:
    """Count the steps before the RMS over channels of error / `scale` first passes `limit`.

    Args:
        truth: The (steps,) or (steps, channels) measurements.
        forecast: The same rows, as forecast.
        scale: For each channel. By default, its deviation in `truth`.
        limit: The error at which a forecast is lost.

    Returns:
        The number of steps.

    Example:
        >>> pt.valid_prediction_time([1, 2, 3, 4], [1, 2.1, 4, 4], scale=1)
        2
    """
    truth, forecast = _tables(truth, forecast)
    if len(truth) != len(forecast):
        raise InputError(f"truth has {len(truth)} rows and forecast {len(forecast)}. Align them.")
    scale = _deviation(truth) if scale is None else np.asarray(scale, float)
    return int(np.cumprod(np.sqrt((((forecast - truth) / scale) ** 2).mean(axis=1)) <= limit).sum())


def attractor_distance(truth: Data, run: Data, delay: int = 1) -> float:
    """Compare where two long series spend their time, in deviations of `truth`.

    This is the sliced Wasserstein distance between their points [y(t), y(t - delay)]. Two halves of
    `truth` show the distance to expect from sampling alone.

    Args:
        truth: The (rows,) or (rows, channels) measurements.
        run: A long run of the same channels. Its length may differ.
        delay: The rows between the two halves of a point.

    Returns:
        The distance, which is 0 for series that visit the same places equally often.

    Example:
        >>> t = np.arange(5000)
        >>> pt.attractor_distance(np.sin(t), np.cos(t)) < 0.01
        True
    """
    truth, run = _tables(truth, run)
    delay = whole_number("delay", delay, 1, min(len(truth), len(run)) - 1)
    directions = np.random.default_rng(0).normal(size=(2 * truth.shape[1], 64))
    directions /= np.linalg.norm(directions, axis=0)
    a, b = (
        np.quantile(
            np.hstack([y[delay:], y[:-delay]]) @ directions, np.linspace(0, 1, 202)[1:-1], 0
        )
        for y in (truth / _deviation(truth), run / _deviation(truth))
    )
    return float(np.abs(a - b).mean())


def _tables(truth: Data, other: Data) -> tuple[Array, Array]:
    table = read_table(truth, "truth")  # a short run of a wide field has more columns than rows
    channels = Channels("y", table.values.shape[1], table.labels, table.flat)
    return table.values, channels.read(other, "the forecast").values


def _deviation(y: Array) -> Array:
    return Scaling.of(y).deviation
