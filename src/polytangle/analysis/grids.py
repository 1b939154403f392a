"""Run the model of a field on a grid of another size, at the same spacing."""

from dataclasses import replace
from typing import TypeVar

import numpy as np

from polytangle.base import Indices, InputError
from polytangle.constants import FIELD_FILTER
from polytangle.data.frames import Data
from polytangle.data.records import Channels
from polytangle.data.series import Scaling, Series
from polytangle.data.transforms import Encoded, Encoding
from polytangle.models.field import Field
from polytangle.models.narx import Narx
from polytangle.models.outliers import Outliers
from polytangle.models.saved import Saved

Part = TypeVar("Part")


def for_history(saved: Saved, history: Data) -> Saved:
    """Resize a field to the width of `history`, keeping the proportions of its sides."""
    if history is None or not saved.fitted.field:
        return saved
    given, own = Channels.of("y", history, wide=True), saved.outputs
    if given.count == own.count or _has_further_columns(given, own):
        return saved
    shape = np.array(saved.fitted.field.stencil.shape)
    sides = shape * (given.count / own.count) ** (1 / len(shape))
    if np.abs(sides - sides.round()).max() > 1e-9:
        raise InputError(
            f"{given.count:,} columns make no grid in the proportions of the model's "
            f"{own.count:,}. Give whole fields, or name their shape with model.resized(grid)."
        )
    return resized(saved, tuple(sides.round().astype(int).tolist()), given)


def _has_further_columns(given: Channels, own: Channels) -> bool:
    """Whether a frame holds the model's columns among others, whose names are of another kind."""
    fitted, further = {*own.names}, {*given.names} - {*own.names}
    known, other = ({name.rstrip("0123456789.") for name in names} for names in (fitted, further))
    return bool(own.labels and given.labels and fitted <= {*given.names} and not other <= known)


def resized(saved: Saved, shape: tuple[int, ...], outputs: Channels | None = None) -> Saved:
    """See `Forecaster.resized`. Each new column takes the scales of an old one in its place."""
    fitted = saved.fitted
    model, narx, field = fitted.model, fitted.model.dynamics, fitted.field
    if not (field and isinstance(narx, Narx)) or any(layer.forcing for layer in field.layers):
        raise InputError(
            "Only a field with the same rule at every point runs on another grid. This model is "
            "no field, or its points are forced apart. Fit one to the new grid, with grid set."
        )
    if saved.inputs.categories or fitted.counts() != (narx.n_outputs, narx.n_inputs):
        raise InputError(
            "A field with categories or angles among its channels stays on its grid. Give those "
            "as plain columns, or fit to the new grid."
        )
    old, new = field.stencil, replace(field.stencil, shape=shape)
    fields, uniform = divmod(narx.n_inputs, old.points)
    if len(shape) != len(old.shape) or not new.has_room or uniform >= new.points:
        raise InputError(
            f"A grid of {shape} does not suit this field. Give {len(old.shape)} sides of more than "
            f"{max(2 * old.radius + old.span, uniform)} points."
        )
    places = new.coordinates * np.array(old.shape)[:, None] // np.array(shape)[:, None]
    points = np.ravel_multi_index(tuple(places), old.shape)
    y = (np.arange(0, saved.outputs.count, old.points)[:, None] + points).ravel()
    u = np.append(old.points * np.arange(fields)[:, None] + points, np.arange(-uniform, 0))
    u %= max(narx.n_inputs, 1)

    def scaled(part: Part) -> Part:
        own = (("y_scaling", y), ("u_scaling", u))
        scalings = {name: _scaling_of(getattr(part, name), at) for name, at in own}
        return replace(part, **scalings)  # type: ignore[type-var]

    function: Field = replace(scaled(field), stencil=new)
    narx = replace(_taken(narx, y, "bounds"), function=function, n_inputs=len(u))
    outputs = outputs or replace(saved.outputs, count=len(y), labels=None)
    inputs = replace(saved.inputs, count=len(u), labels=None) if fields else saved.inputs
    model, summary = scaled(model), _taken(fitted.summary, y, "one_step free_run")
    channels: tuple[str, ...] = ()
    for scaling, own in (model.y_scaling, outputs), (model.u_scaling, inputs):
        channels += scaling.encoding.describe(own.names) if isinstance(scaling, Encoded) else ()
    support, calibration = _taken(fitted.support, y, "smallest statistics"), fitted.calibration
    fitted = replace(
        fitted,
        model=replace(model, dynamics=narx),
        summary=replace(summary, outputs=outputs.names, inputs=inputs.names, channels=channels),
        support=_taken(support, np.append(y, saved.outputs.count + u), "range"),
        calibration=_taken(calibration, y, "widths" if calibration.sizes is None else "sizes"),
        held_out=None,
        outliers=Outliers.none(),
    )
    if (known := fitted.uncertainty) and len(y) * fitted.program.operations <= FIELD_FILTER:
        noise, run_noise = (
            tuple(_taken(own, y, "measurement process slopes offset") for own in noises)
            for noises in (known.noise, known.run_noise)
        )
        fitted = replace(fitted, uncertainty=replace(known, noise=noise, run_noise=run_noise))
    elif known:  # the widths were relative to its spread
        unknown = replace(fitted.calibration, runs=0 * fitted.calibration.runs)
        fitted = replace(fitted, uncertainty=None, calibration=unknown)
    ending = Series.of(np.empty((0, len(y))), np.empty((0, len(u))))
    settings = replace(saved.settings, grid=shape)  # type: ignore[arg-type]
    return Saved(settings, fitted, outputs, inputs, ending, saved.clock, saved.span)


def _scaling_of(scaling: Scaling, columns: Indices) -> Scaling:
    if isinstance(scaling, Encoded):
        encoding = Encoding(tuple(scaling.encoding.transforms[k] for k in columns))
        scaling = replace(scaling, encoding=encoding, scaling=_scaling_of(scaling.scaling, columns))
    return _taken(scaling, columns, "mean deviation")


def _taken(part: Part, columns: Indices, names: str) -> Part:
    """Keep these columns of each named array."""
    arrays = {name: getattr(part, name) for name in names.split()}
    taken = {name: x[..., columns] for name, x in arrays.items() if x is not None}
    return replace(part, **taken)  # type: ignore[type-var]
