"""Tell whether the columns are to be modelled as a field and as nothing else."""

from dataclasses import replace
from math import prod

import numpy as np

from polytangle import constants
from polytangle.base import InputError
from polytangle.data.sampling import spread
from polytangle.identification.fields.pilots import line_error, locality
from polytangle.identification.problem import Problem
from polytangle.models.settings import MAX_OUTPUTS


def with_grid(problem: Problem) -> Problem:
    """Check `grid`, or set it for many ordered columns on which a dense model has no chance.

    Smooth ones are too collinear for a sparse law, so a linear model speaks for the dense kinds.
    """
    series, settings, n = problem.series, problem.settings, problem.series.y.shape[1]
    if isinstance(settings.grid, tuple):
        _check(problem, settings.grid)
        return problem
    if n <= constants.FEW_POINTS or not (local := locality(problem)) < constants.ORDERED:
        return problem
    if n <= MAX_OUTPUTS:
        y, times = series.y[:, :256], spread(series.times_after(1), 2000)
        x = np.column_stack([y[times - 1], series.u[times - 1, :256], np.ones(len(times))])
        errors = x[1::2] @ np.linalg.lstsq(x[::2], y[times[::2]], 1e-6)[0] - y[times[1::2]]
        ratio = line_error(problem, np.arange(n)) / (np.median((errors**2).mean(axis=0)) + 1e-20)
        smooth = np.median((y[:, 1:] * y[:, :-1]).mean(axis=0)) > constants.SMOOTH_FIELD
        if not smooth or (ratio > 1 / constants.ORDERED and local > constants.CLEARLY_ORDERED):
            return problem
    return replace(problem, settings=replace(settings, grid=(n,)))


def _check(problem: Problem, shape: tuple[int, ...]) -> None:
    settings, outputs = problem.settings, problem.series.y.shape[1]
    if outputs % prod(shape) or min(shape, default=0) < 3 or len(shape) > 3:
        raise InputError(
            f"grid={shape} does not suit {outputs:,} columns. Give up to three sides of 3 or more "
            f"points, and one whole field of {prod(shape):,} columns after another."
        )
    rest = replace(problem, settings=replace(settings, dynamics="auto", order=None, lags=None))
    lagged = settings.dynamics in ("auto", "lags") and not settings.by_channel
    if settings.knowledge or not (lagged and rest.open):
        raise InputError(
            "A field steps by lags, at even times. Of the settings that shape a model, grid goes "
            "only with order, and with lags for all columns. Drop the others, or grid."
        )
