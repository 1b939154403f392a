"""What a model file holds. Renaming one of these types or their fields changes the format."""

from dataclasses import dataclass
from os import PathLike

from polytangle.base import InputError
from polytangle.dynamics.flow import Flow
from polytangle.dynamics.lags import Lags, Window
from polytangle.dynamics.model import Delayed, Median, Scaled
from polytangle.dynamics.series import Scaling, Series
from polytangle.dynamics.starting import Estimated, Filtered
from polytangle.dynamics.state import Projected, Recurrent
from polytangle.dynamics.tether import Tether
from polytangle.entropy.marginals import Marginals
from polytangle.estimators.clock import Clock
from polytangle.estimators.fitted import Fitted
from polytangle.estimators.intervals import Calibration
from polytangle.estimators.neural_model import Neural, NeuralFitted, NeuralSettings
from polytangle.estimators.records import Channels
from polytangle.files import model_file
from polytangle.networks.bounded import Bounded, Frame, Linear, Vote
from polytangle.networks.graded import Graded
from polytangle.networks.mera import Mera
from polytangle.networks.ring import Ring
from polytangle.networks.sites import Sites
from polytangle.networks.sparse import Sparse
from polytangle.networks.symmetric import Powers, Terms
from polytangle.networks.tied import Shared, Tied
from polytangle.networks.tree import Tree
from polytangle.search.settings import Settings
from polytangle.search.summary import Choice, Summary


@dataclass(frozen=True, eq=False)
class Saved:
    settings: Settings | NeuralSettings
    fitted: Fitted
    outputs: Channels
    inputs: Channels
    ending: Series  # the last training rows, from which forecasts start by default
    clock: Clock | None
    span: float  # the length of a step, in the data's own time


TYPES = (
    *(Saved, Settings, Fitted, Channels, Clock, Summary, Choice, Marginals, Calibration),
    *(Series, Scaling, Scaled, Tether, Lags, Window, Median, Delayed),
    *(Estimated, Filtered, Projected, Recurrent, Flow, Vote, Sparse),
    *(Bounded, Frame, Linear, Terms, Powers, Sites, Tree, Graded, Ring, Shared, Tied, Mera),
    *(NeuralSettings, NeuralFitted, Neural),
)


def write_model(path: str | PathLike[str], saved: Saved) -> None:
    model_file.write(path, saved)


def read_model(path: str | PathLike[str]) -> Saved:
    """Read a model, and check every shape before any compiled code runs."""
    try:
        saved: Saved = model_file.read(path, TYPES)
        summary, counts = saved.fitted.summary, (saved.outputs.count, saved.inputs.count)
        found = {
            saved.fitted.counts(),
            (saved.ending.y.shape[1], saved.ending.u.shape[1]),
            (len(summary.outputs), len(summary.inputs)),
            (len(saved.outputs.names), len(saved.inputs.names)),
        }
        if found != {counts} or saved.fitted.seen.shape != (2, sum(counts)):
            raise ValueError("its parts disagree on the number of channels")
    except InputError:
        raise
    except (ValueError, TypeError, LookupError, AttributeError, RuntimeError) as error:
        raise InputError(f"{path} is inconsistent ({error}). Restore it, or fit again.") from None
    return saved
