"""All that a fitted estimator holds, and so all that a model file does."""

from dataclasses import dataclass

from polytangle.data.clock import Clock
from polytangle.data.records import Channels
from polytangle.data.series import Series
from polytangle.models.fitted import Fitted
from polytangle.models.neural import NeuralSettings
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
