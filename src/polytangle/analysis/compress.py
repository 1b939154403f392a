"""Trade a little accuracy for a smaller and faster model."""

from collections.abc import Callable
from copy import copy
from dataclasses import replace
from typing import TypeVar

import numpy as np

from polytangle.base import InputError, checked_tolerance
from polytangle.data import records
from polytangle.data.frames import Data
from polytangle.data.series import Series
from polytangle.identification.problem import Problem
from polytangle.models.dynamics import Dynamics, Ensemble
from polytangle.models.fitted import Fitted
from polytangle.models.saved import Saved, SavedRegressor, polynomial_of
from polytangle.models.settings import Settings
from polytangle.models.state_space import StateSpace
from polytangle.models.summary import Choice
from polytangle.networks.bounded import MedianEnsemble
from polytangle.networks.symmetric import Terms
from polytangle.networks.tree import OverSites
from polytangle.program.weights import parts_of, weights_of
from polytangle.selection.admissibility import standing
from polytangle.selection.compression import shrunk
from polytangle.selection.outliers import screened
from polytangle.solvers.workers import Progress, start_workers

MIN_ROWS = 40
PROBING_ROWS = 1500  # on which a smaller regressor is fitted and judged
Model = TypeVar("Model")
Part = TypeVar("Part")


def compress(
    model: Model, tolerance: float, y: Data, u: Data = None, *, progress: Progress | None = None
) -> Model:
    """Return the smallest model found whose error grows by at most `tolerance`.

    Each smaller model is refitted to the runs of `model`, which does not change, and is judged by
    free runs on a further fifth of the rows. `summary_` gives the loss on the last fifth, which
    played no part in the choice, and so can pass the tolerance.

    Args:
        model: A fitted `Forecaster` or `PolynomialRegressor`.
        tolerance: The share by which the error may grow, such as 0.1.
        y: Outputs: the training rows, or new ones.
        u: Their inputs or, for a regressor, their features `X`.
        progress: A function that is told what is being tried.

    Returns:
        A fitted copy of `model`.

    Example:
        >>> x = np.random.default_rng(0).uniform(-1, 1, (100, 2))
        >>> y = x[:, 0] * x[:, 1]
        >>> large = pt.PolynomialRegressor("terms", order=4).fit(x, y + np.sin(99 * x[:, 0]) / 99)
        >>> pt.compress(large, 0.1, y, x).summary_.n_weights < large.summary_.n_weights
        True
    """
    saved, tolerance = polynomial_of(model, "compress"), checked_tolerance(tolerance)
    regressor, result = getattr(model, "regressor_", None), copy(model)
    series = _probing_rows(regressor, y, u) if regressor else _records(saved, y, u)
    fitted, ratio = _shrunk(saved, series, tolerance, progress)
    ending = fitted.ending(saved.ending)
    times = None if saved.times is None else saved.times[len(saved.times) - len(ending) :]
    saved = replace(saved, fitted=fitted, ending=ending, times=times)
    if regressor:
        wider = (replace(own, scale=own.scale * max(ratio, 1)) for own in regressor.posteriors)
        vars(result).update(regressor_=SavedRegressor(saved, tuple(wider)))
    else:
        vars(result).update(saved_=saved)
    return result


def _records(saved: Saved, y: Data, u: Data) -> Series:
    assert isinstance(saved.settings, Settings)
    series = records.read_series(saved.outputs, saved.inputs, y, u, saved.clock)
    series, _ = screened(series, saved.settings)
    warmup = saved.fitted.model.warmup
    if (rows := int((series.age >= warmup).sum())) < MIN_ROWS:
        raise InputError(
            f"compress needs {MIN_ROWS} rows after the warm-up of {warmup}, and y has "
            f"{rows}. Give more rows, such as the training data."
        )
    return series


def _probing_rows(regressor: SavedRegressor, y: Data, x: Data) -> Series:
    """Return new rows like those of `x`, with a regressor's values there, off by its usual error.

    A regressor may pass through its training rows, and so cannot be judged on them. Each new row
    mixes two old ones in a way that keeps their covariance.
    """
    if x is None:
        raise InputError("A regressor needs features too. Give compress(model, tolerance, y, X).")
    saved, fitted, rng = regressor.model, regressor.model.fitted, np.random.default_rng(0)
    x, y = saved.inputs.read(x, "X").values, saved.outputs.read(y, "y").values
    if not len(x) == len(y) > 1 or np.isnan(x).any() or np.isnan(y).any():
        raise InputError(f"X has {len(x)} rows and y {len(y)}. Give the same rows, all complete.")
    seen = np.sqrt(((fitted.program(x) - y) ** 2).mean(axis=0))
    first, second = x[rng.integers(len(x), size=(2, PROBING_ROWS))] - x.mean(axis=0)
    angle = rng.uniform(0, np.pi / 4, (PROBING_ROWS, 1))
    x = (x.mean(axis=0) + np.cos(angle) * first + np.sin(angle) * second).clip(x.min(0), x.max(0))
    expected = np.minimum(np.median(regressor.deviation(x), axis=0), fitted.summary.free_run[0])
    error = np.maximum(seen, expected)
    return Series.of(fitted.program(x) + error * rng.choice([-1, 1], (len(x), len(error))), x)


def _shrunk(
    saved: Saved, series: Series, tolerance: float, progress: Progress | None
) -> tuple[Fitted, float]:
    """Return the smaller fit, and its error over the old one's."""
    fitted, scaled = saved.fitted, saved.fitted.model
    problem = Problem.of(standing(saved.settings), scaled.standardised(series))
    with start_workers(1, progress) as workers:
        dynamics, ratio = shrunk(scaled.dynamics, problem, tolerance, workers.progress)
    if dynamics is scaled.dynamics:
        return fitted, 1.0
    was, so_far = fitted.summary.compressed or (fitted.summary.n_weights, 1.0)
    summary = replace(
        fitted.summary,
        choice=_described(fitted.summary.choice, dynamics),
        n_weights=len(weights_of(dynamics)),
        compressed=(was, so_far * ratio),
    )
    calibration = replace(fitted.calibration, widths=fitted.calibration.widths * max(ratio, 1))
    fitted = replace(
        fitted, model=replace(scaled, dynamics=dynamics), summary=summary, calibration=calibration
    )
    if fitted.uncertainty:  # the errors were those of other weights
        fitted = replace(fitted, uncertainty=replace(fitted.uncertainty, weight_errors=()))
    return fitted, ratio


def _described(choice: Choice, dynamics: Dynamics) -> Choice:
    parts = list(parts_of(dynamics))

    def leading(kind: type[Part], size: Callable[[Part], int]) -> int | None:
        return next((size(part) for part in parts if isinstance(part, kind)), None)

    bond_dim = next((part.bond_dim for part in parts if isinstance(part, OverSites)), None)
    tree = choice.network in ("tree", "tied")
    members = leading(Ensemble, lambda m: len(m.members)) or leading(
        MedianEnsemble, lambda v: len(v.functions)
    )
    return replace(
        choice,
        bond_dim=bond_dim,
        members=None if members == 1 else members,
        network=("tree" if tree else "mps") if bond_dim else choice.network,
        order=leading(Terms, lambda terms: terms.order) or choice.order,
        states=leading(StateSpace, lambda member: member.n_state) or choice.states,
    )
