"""Trade a little accuracy for a smaller and faster model."""

from collections.abc import Callable
from copy import copy
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from polytangle.base import InputError
from polytangle.data import records
from polytangle.identification.problem import Problem
from polytangle.models.dynamics import Dynamics, Ensemble
from polytangle.models.saved import AnyEstimator, polynomial_model
from polytangle.models.settings import Settings
from polytangle.models.state_space import StateSpace
from polytangle.models.summary import Choice
from polytangle.networks.bounded import MedianEnsemble
from polytangle.networks.symmetric import Terms
from polytangle.networks.tree import OverSites
from polytangle.program.weights import parts_of, weights_of
from polytangle.selection.compression import shrunk
from polytangle.selection.validation import Validation
from polytangle.solvers.workers import Progress, start_workers

MIN_ROWS = 40


def compress(
    model: AnyEstimator,
    tolerance: float,
    y: Any,
    u: Any = None,
    *,
    progress: Progress | None = None,
) -> AnyEstimator:
    """Return the smallest model found whose free-run error grows by at most `tolerance`.

    The last fifth of `y` and `u` judges each smaller model. On the rest it is refitted to the runs
    of `model`, which does not change. They may be the training rows, or new ones.
    """
    saved, tolerance = polynomial_model(model, "compress"), checked_tolerance(tolerance)
    fitted, scaled = saved.fitted, saved.fitted.model
    series = records.read_series(saved.outputs, saved.inputs, y, u, saved.clock)
    series = scaled.standardised(series)
    if (rows := int((series.age >= scaled.warmup).sum())) < MIN_ROWS:
        raise InputError(
            f"compress needs {MIN_ROWS} rows after the warm-up of {scaled.warmup}, and y has "
            f"{rows}. Give more rows, such as the training data."
        )
    problem = Problem.of(Settings(horizon=saved.settings.horizon), series)
    validation = Validation.of_fifths(problem, scaled.warmup)
    with start_workers(1, progress) as workers:
        dynamics, ratio = shrunk(scaled.dynamics, validation, tolerance, workers.progress)
    result = copy(model)
    if dynamics is scaled.dynamics:
        return result
    was, so_far = fitted.summary.compressed or (fitted.summary.n_weights, 1.0)
    summary = replace(
        fitted.summary, choice=_described(fitted.summary.choice, dynamics),
        n_weights=len(weights_of(dynamics)), compressed=(was, so_far * ratio),
    )  # fmt: skip
    calibration = replace(fitted.calibration, widths=fitted.calibration.widths * max(ratio, 1))
    fitted = replace(
        fitted, model=replace(scaled, dynamics=dynamics), summary=summary, calibration=calibration
    )
    if fitted.uncertainty:  # the errors were those of other weights
        fitted = replace(fitted, uncertainty=replace(fitted.uncertainty, weight_errors=()))
    ending = fitted.ending(saved.ending)
    result.saved_ = replace(saved, fitted=fitted, ending=ending)
    return result


def checked_tolerance(tolerance: Any) -> float:
    if (
        isinstance(tolerance, bool)
        or not isinstance(tolerance, Real)
        or not 0 <= float(tolerance) < np.inf
    ):
        raise InputError(f"tolerance={tolerance!r} is not allowed. Give 0.1 for 10% more error.")
    return float(tolerance)


def _described(choice: Choice, dynamics: Dynamics) -> Choice:
    parts = list(parts_of(dynamics))

    def leading(kind: Any, size: Callable[[Any], int]) -> int | None:
        return next((size(part) for part in parts if isinstance(part, kind)), None)

    bond_dim = leading(OverSites, lambda network: network.bond_dim)
    tree = choice.network in ("tree", "tied")
    members = leading(Ensemble, lambda m: len(m.members)) or leading(
        MedianEnsemble, lambda v: len(v.functions)
    )
    return replace(
        choice, bond_dim=bond_dim, members=None if members == 1 else members,
        network=("tree" if tree else "mps") if bond_dim else choice.network,
        order=leading(Terms, lambda terms: terms.order) or choice.order,
        states=leading(StateSpace, lambda member: member.n_state) or choice.states,
    )  # fmt: skip
