"""Give each channel of a series its transform, and report a fit in the channels' own units."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from polytangle.base import Array, InputError
from polytangle.data.holes import Filled
from polytangle.data.series import Scaling, Series
from polytangle.data.transforms import Angle, Category, Encoded, Encoding, Log, Positive, Real
from polytangle.models.declarations import INPUT_KINDS, OUTPUT_KINDS, Declared, Kind
from polytangle.models.fitted import Fitted, HeldOut, Names
from polytangle.models.support import Support
from polytangle.selection.recognition import circle_of, recognised_angle, recognised_level

MOST_RECOGNISED = 64  # more outputs or inputs than this are points of a field, and all alike
PERIODS = {"degrees": 360.0, "radians": 2 * np.pi}


@dataclass(frozen=True, eq=False)
class Transforms:
    """The encodings of a series, with the sample of its measurements that they were chosen on."""

    sample: Series
    names: Names
    outputs: Encoding
    inputs: Encoding

    @classmethod
    def of(cls, sample: Series, names: Names, declared: Declared | None, recognise: bool) -> Self:
        """Follow the checked setting `channels`. Other channels are recognised, or else plain."""
        kinds: dict[str, Kind] = dict(declared or ())  # type: ignore[arg-type]
        if unknown := [name for name in kinds if name not in names[0] + names[1]]:
            raise InputError(
                f"channels names {unknown[0]!r}, but the channels are {[*names[0], *names[1]]}. "
                "Correct the name."
            )

        def transform(name: str, x: Array, u: Array | None, count: int) -> Real:
            if name in kinds:
                return _declared(name, kinds[name], x, is_input=u is None)
            if not recognise or count > MOST_RECOGNISED:
                return Real()
            angle = recognised_angle(x, sample.age)
            return angle or (Real() if u is None else recognised_level(x, sample.age, u))

        def encoding(own: tuple[str, ...], columns: Array, u: Array | None) -> Encoding:
            pairs = zip(own, columns.T, strict=True)
            return Encoding(tuple(transform(name, x, u, len(own)) for name, x in pairs))

        inputs = encoding(names[1], sample.u, None)
        return cls(sample, names, encoding(names[0], sample.y, inputs.encode(sample.u)), inputs)

    @cached_property
    def variables(self) -> Names:
        return self.outputs.names(self.names[0]), self.inputs.names(self.names[1])

    def encoded(self, series: Series) -> Series:
        return replace(series, y=self.outputs.encode(series.y), u=self.inputs.encode(series.u))

    def errors(self, scaling: Scaling, truth: Array, errors: Array) -> Array:
        """Take errors in standardised variables to the outputs' units."""
        if not self.outputs.changes:
            return errors * scaling.deviation
        run, truth = (self.outputs.decode(scaling.undo(z)) for z in (truth + errors, truth))
        return self.outputs.difference(run, truth)

    def restored(self, fitted: Fitted) -> Fitted:
        """Turn a fit to the variables into one that takes and gives the channels."""
        if not (self.outputs.changes or self.inputs.changes):
            return fitted
        model, held_out, (outputs, inputs) = fitted.model, fitted.held_out, self.names
        y_scaling = Encoded.after(self.outputs, model.y_scaling, self.sample.y)
        u_scaling = Encoded.after(self.inputs, model.u_scaling, self.sample.u)
        notes = self.outputs.describe(outputs) + self.inputs.describe(inputs)
        if held_out:
            truth, runs = map(self.outputs.decode, (held_out.truth, held_out.runs))
            held_out = HeldOut(
                truth, y_scaling.nearest(runs, np.where(np.isnan(truth), runs, truth))
            )
        return replace(
            fitted,
            model=replace(model, y_scaling=y_scaling, u_scaling=u_scaling),
            summary=replace(fitted.summary, outputs=outputs, inputs=inputs, channels=notes),
            support=Support.of(Filled.of(self.sample).series, fitted.support.window),
            held_out=held_out,
        )


def _declared(name: str, kind: Kind, x: Array, is_input: bool) -> Real:
    word, known = kind if isinstance(kind, str) else "category", x[np.isfinite(x)]
    role, allowed = ("input", INPUT_KINDS) if is_input else ("output", OUTPUT_KINDS)
    if word not in allowed:
        raise InputError(f"The {role} {name!r} cannot be {word!r}. Use {', '.join(allowed)}.")
    if word == "log" and (known <= 0).any():
        raise InputError(
            f"{name!r} holds {known.min():g}, which has no logarithm. Declare it 'positive'."
        )
    if word == "angle":
        return circle_of(x) or _declared(name, "degrees", x, is_input)
    if word in PERIODS:
        return Angle(PERIODS[word], -PERIODS[word] / 2 if (known < 0).any() else 0.0)
    if isinstance(kind, tuple):
        return Category(kind) if len(kind) > 1 else Real()
    return {"real": Real, "positive": Positive, "log": Log}[word]()
