"""What a model file holds. Renaming one of these types or their fields changes the format."""

from os import PathLike

import numpy as np

from polytangle.base import InputError
from polytangle.data.clock import Clock
from polytangle.data.records import Channels
from polytangle.data.series import Scaling, Series
from polytangle.entropy.marginals import Marginals
from polytangle.io import model_file
from polytangle.models.dynamics import Delayed, Median, Scaled
from polytangle.models.filtering import Filtered
from polytangle.models.fitted import Fitted
from polytangle.models.intervals import LEVELS, Calibration
from polytangle.models.narx import Lags, Window
from polytangle.models.neural import Neural, NeuralFitted, NeuralSettings
from polytangle.models.ode import Flow
from polytangle.models.saved import Saved
from polytangle.models.settings import Settings
from polytangle.models.starting import Estimated
from polytangle.models.state_space import Projected, Recurrent
from polytangle.models.summary import Choice, Summary
from polytangle.models.tether import Tether
from polytangle.networks.bounded import Bounded, Frame, Linear, Vote
from polytangle.networks.graded import Graded
from polytangle.networks.mera import Mera
from polytangle.networks.ring import Ring
from polytangle.networks.sites import Sites
from polytangle.networks.sparse import Sparse
from polytangle.networks.symmetric import Powers, Terms
from polytangle.networks.tied import Shared, Tied
from polytangle.networks.tree import Tree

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
    """Read a model and try out its parts, so that a faulty file fails here and not in use."""
    try:
        saved: Saved = model_file.read(path, TYPES)
        _try_out(saved)
    except InputError:
        raise
    except Exception as error:  # a wrong field can fail in any way
        raise InputError(f"{path} is inconsistent ({error}). Restore it, or fit again.") from None
    return saved


@np.errstate(all="ignore")
def _try_out(saved: Saved) -> None:
    fitted, ending, counts = saved.fitted, saved.ending, (saved.outputs.count, saved.inputs.count)
    model, summary, calibration = fitted.model, fitted.summary, fitted.calibration
    found = {
        fitted.counts(),
        (len(summary.outputs), len(summary.inputs)),
        (len(saved.outputs.names), len(saved.inputs.names)),
    }
    rows, steps = len(ending), len(calibration.steps)
    shapes = [x.shape for x in (fitted.seen, *vars(ending).values(), *vars(calibration).values())]
    expected = [(2, sum(counts)), (rows, counts[0]), (rows, counts[1]), (rows,)]
    expected += [(steps,), (len(LEVELS), steps, counts[0]), (steps,)]
    if found != {counts} or shapes != expected or model.warmup not in range(10**6):
        raise ValueError("its parts disagree on their sizes")
    y, u = (np.tile(s.mean, (model.warmup + 1, 1)) for s in (model.y_scaling, model.u_scaling))
    state = model.start(Series.of(y, u), np.array([len(y)])).reshape(model.n_state)
    units = np.hstack([saved.span, model.y_scaling.deviation, model.u_scaling.deviation])
    if not (np.isfinite(state).all() and (units > 0).all()):
        raise ValueError("it cannot start a run")
    _ = str(summary), vars(saved.settings), saved.clock and saved.clock.after(2)
