"""Save a fitted model, and load one of any format. Loading builds only the kinds in the schema."""

from os import PathLike
from typing import cast

import numpy as np

from polytangle.base import InputError
from polytangle.data.series import Series
from polytangle.io import model_file
from polytangle.io.migrations import MIGRATIONS
from polytangle.io.model_file import VERSION, Tree
from polytangle.io.schema import KINDS
from polytangle.models.intervals import LEVELS
from polytangle.models.saved import Saved, SavedRegressor

NAMES = {kind.cls: name for name, kind in KINDS.items()}


def write_model(path: str | PathLike[str], saved: Saved | SavedRegressor) -> None:
    model_file.write(path, _encoded(saved))


def read_model(path: str | PathLike[str]) -> Saved | SavedRegressor:
    """Read a model and try out its parts, so that a faulty file fails here and not in use."""
    try:
        version, tree = model_file.read(path)
        for older in range(version, VERSION):
            tree = MIGRATIONS[older](tree)
        saved = cast(Saved | SavedRegressor, _decoded(tree))
        if isinstance(saved, SavedRegressor):
            _try_out_regressor(saved)
        else:
            _try_out(saved)
    except InputError:
        raise
    except Exception as error:  # a wrong field can fail in any way
        raise InputError(f"{path} is inconsistent ({error}). Restore it, or fit again.") from None
    return saved


def _encoded(value: object) -> Tree:
    if isinstance(value, tuple):
        return [_encoded(item) for item in value]
    if (name := NAMES.get(type(value))) is None:
        return value
    fields = KINDS[name].attributes.items()
    return {"kind": name} | {field: _encoded(getattr(value, own)) for field, own in fields}


def _decoded(value: Tree) -> Tree:
    if isinstance(value, list):
        return tuple(map(_decoded, value))
    if isinstance(value, dict):
        cls, attributes = KINDS[value.pop("kind")]
        if cls is Series and not np.isinf(value["y"]).any():  # NaN is a cell that was not measured
            return Series(value["y"], *(cast(np.ndarray, _decoded(value[k])) for k in ("u", "age")))
        return cls(**{attributes[field]: _decoded(part) for field, part in value.items()})
    if isinstance(value, float | np.ndarray) and not np.isfinite(value).all():
        raise ValueError("a number is not finite")
    return value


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
    ranges = fitted.support.range, fitted.support.smallest
    widths = calibration.widths
    if calibration.sizes is not None:
        widths = np.broadcast_arrays(widths, calibration.sizes)[0]
    arrays = *ranges, *vars(ending).values(), calibration.steps, widths, calibration.runs
    shapes = [x.shape for x in arrays]
    expected = [(2, sum(counts)), (counts[0],), (rows, counts[0]), (rows, counts[1]), (rows,)]
    expected += [(steps,), (len(LEVELS), steps, len(model.y_scaling.of_variables.mean)), (steps,)]
    if saved.times is not None and not (
        saved.times.shape == (rows,) and (np.diff(saved.times) > 0).all()
    ):
        raise ValueError("its last rows have no rising times")
    if found != {counts} or shapes != expected or model.warmup not in range(10**6):
        raise ValueError("its parts disagree on their sizes")
    y, u = (np.tile(s.mean, (model.warmup + 1, 1)) for s in (model.y_scaling, model.u_scaling))
    state = model.start(Series.of(y, u), np.array([len(y)])).reshape(model.n_state)
    units = np.hstack([saved.span, model.y_scaling.deviation, model.u_scaling.deviation])
    if not (np.isfinite(state).all() and (units > 0).all()):
        raise ValueError("it cannot start a run")
    if fitted.uncertainty:
        fitted.uncertainty.check(model.dynamics)
    fitted.support.departure(y[:1].repeat(fitted.support.window, axis=0))
    _ = str(summary), vars(saved.settings), saved.clock and saved.clock.after(2)


def _try_out_regressor(regressor: SavedRegressor) -> None:
    _try_out(saved := regressor.model)
    deviation = regressor.deviation(saved.fitted.model.u_scaling.mean[None])
    if saved.fitted.model.n_state or not (deviation >= 0).all():
        raise ValueError("it is no function of rows")
