"""All that a fitted estimator holds, and so all that a model file does."""

from dataclasses import dataclass
from typing import Protocol, TypeVar

import numpy as np

from polytangle.base import Array, InputError
from polytangle.data.clock import Clock
from polytangle.data.records import Channels, Record
from polytangle.data.series import Series, ages
from polytangle.models.fitted import Fitted
from polytangle.models.neural import NeuralSettings
from polytangle.models.posterior import Posterior
from polytangle.models.settings import Settings


@dataclass(frozen=True, eq=False)
class Saved:
    settings: Settings | NeuralSettings
    fitted: Fitted
    outputs: Channels
    inputs: Channels
    ending: Series  # the last training rows, from which forecasts start by default
    clock: Clock | None
    span: float  # the length of a step, in the data's own time
    times: Array | None = None  # of `ending`, for a continuous model whose clock does not tell them
    uneven: bool = False  # whether it was fitted or updated at uneven times
    recent: Record | None = None  # the last training rows, for a report; data, and so not saved


def recent_rows(record: Record, fitted: Fitted) -> Record:
    """Copy the last rows of a training record, without the gross inputs that the fit discounted."""
    y, u, age = record.series.y, record.series.u, record.series.age
    rows = slice(-int(np.clip(10**6 // (y.shape[1] + u.shape[1]), 200, 2000)), None)
    low, high = fitted.support.range[:, y.shape[1] :]
    u = np.where(np.abs(2 * u[rows] - low - high) > 1.001 * (high - low), np.nan, u[rows])
    series, stamps = Series(y[rows].copy(), u, ages(age[rows] == 0)), record.stamps[rows]
    return record._replace(series=series, stamps=stamps.copy(deep=True), given=slice(None))


@dataclass(frozen=True, eq=False)
class SavedRegressor:
    """A model with no memory, and the posterior of each output in turn or of all together."""

    model: Saved
    posteriors: tuple[Posterior, ...]

    def deviation(self, x: Array) -> Array:
        """Return the (rows, outputs) standard deviations of new measurements."""
        x, scaling = self.model.fitted.model.u_scaling(x), self.model.fitted.model.y_scaling
        parts = [np.outer(np.sqrt(own.variance(x)), own.scale) for own in self.posteriors]
        return np.hstack(parts) * scaling.deviation

    def covariance(self, x: Array) -> Array:
        """Return their (rows, rows, outputs) covariances."""
        x, scaling = self.model.fitted.model.u_scaling(x), self.model.fitted.model.y_scaling
        parts = [own.covariance(x)[..., None] * own.scale**2 for own in self.posteriors]
        return np.concatenate(parts, axis=2) * scaling.deviation**2


class Estimator(Protocol):
    """What the functions of `analysis` ask of a forecaster."""

    saved_: Saved

    def checked(self) -> Settings | NeuralSettings: ...


AnyEstimator = TypeVar("AnyEstimator", bound=Estimator)


def settings_of(model: Estimator, function: str) -> Settings | NeuralSettings:
    """Return the settings of a forecaster, fitted or not, or say that `function` needs one."""
    if isinstance(model, type) or not hasattr(model, "forecast"):
        raise InputError(
            f"{function} takes a forecaster first, not a {type(model).__name__}. "
            f"Call {function}(Forecaster(), y)."
        )
    return model.checked()


def polynomial_model(model: object, function: str) -> Saved:
    """Return what a fitted `Forecaster` holds, or say that `function` needs one."""
    saved = getattr(model, "saved_", None)
    if not isinstance(saved, Saved) or not isinstance(saved.settings, Settings):
        unfitted = "n unfitted" if saved is None and hasattr(model, "forecast") else ""
        raise InputError(
            f"{function} takes a fitted Forecaster, not a{unfitted} {type(model).__name__}. "
            "Fit one, or load one with `load`."
        )
    return saved


def polynomial_of(model: object, function: str) -> Saved:
    """As `polynomial_model`, for a function that also takes a fitted regressor."""
    regressor = getattr(model, "regressor_", None)
    if isinstance(regressor, SavedRegressor):
        return regressor.model
    if hasattr(model, "predict"):
        raise InputError(
            f"{function} takes a fitted model, not this {type(model).__name__}. Fit it."
        )
    return polynomial_model(model, function)
