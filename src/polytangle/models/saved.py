"""All that a fitted estimator holds, and so all that a model file does."""

from dataclasses import dataclass
from typing import Protocol, TypeVar

from polytangle.base import Array, InputError
from polytangle.data.clock import Clock
from polytangle.data.records import Channels
from polytangle.data.series import Series
from polytangle.models.fitted import Fitted, Names
from polytangle.models.neural import NeuralSettings
from polytangle.models.settings import Settings
from polytangle.solvers.workers import Progress


@dataclass(frozen=True, eq=False)
class Saved:
    settings: Settings | NeuralSettings
    fitted: Fitted
    outputs: Channels
    inputs: Channels
    ending: Series  # the last training rows, from which forecasts start by default
    clock: Clock | None
    span: float  # the length of a step, in the data's own time


class Estimator(Protocol):
    """What the functions of `analysis` ask of a forecaster."""

    saved_: Saved

    def checked(self) -> Settings | NeuralSettings: ...

    def fit_series(
        self,
        series: Series,
        names: Names,
        progress: Progress | None,
        gaps: Array | None,
        client: object = None,
        span: float = 1.0,
    ) -> Fitted: ...

    def fit_quietly(
        self, y: object, u: object, t: object, progress: Progress | None, client: object
    ) -> tuple[Saved, str]: ...


AnyEstimator = TypeVar("AnyEstimator", bound=Estimator)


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
