"""The one step that takes a channel to the variables that a model sees, and back.

`encode` and `decode` work along the last axis, and trace to a program.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Self

import numpy as np

from polytangle.base import FAR, Array, Indices, InputError
from polytangle.data.series import Scaling


@dataclass(frozen=True)
class Real:
    """A channel that is modelled as it is. The other transforms change what they must."""

    def names(self, name: str) -> tuple[str, ...]:
        """Name the variables."""
        return (name,)

    def describe(self) -> str:
        return ""

    def encode(self, x: Array) -> Array:
        return x

    def decode(self, z: Array) -> Array:
        return z

    def difference(self, a: Array, b: Array) -> Array:
        return a - b

    def typical(self, x: Array) -> float:
        return float(x.mean())

    def around(self, x: Array, widths: Array) -> tuple[Array, Array]:
        """Return the bounds that lie at these distances from x, in the model's variables."""
        return self.decode(self.encode(x) - widths), self.decode(self.encode(x) + widths)


@dataclass(frozen=True)
class Positive(Real):
    """A quantity that may reach 0 but not pass it. The floor is not fed back to the dynamics."""

    def describe(self) -> str:
        return "is never negative"

    def decode(self, z: Array) -> Array:
        return np.maximum(0.0, z)  # with the constant second, a run would report it as a clamp


@dataclass(frozen=True)
class Log(Real):
    """An output that grows or decays in proportion to its level."""

    def names(self, name: str) -> tuple[str, ...]:
        return (f"log_{name}",)

    def describe(self) -> str:
        return "is modelled by its logarithm"

    @np.errstate(divide="ignore", invalid="ignore")
    def encode(self, x: Array) -> Array:
        """An occasional value that has no logarithm counts as not measured."""
        if isinstance(x, np.ndarray) and (x <= 0).sum() > max((x > 0).sum(), 1):
            raise InputError(
                f"An output that is modelled by its logarithm has values down to {np.nanmin(x):g}. "
                "Fit again, with that channel declared 'real' or 'positive' in channels."
            )
        logs = np.log(x)
        return logs + 0 * logs  # the logarithm of 0 becomes NaN too

    @np.errstate(over="ignore")
    def decode(self, z: Array) -> Array:
        return np.minimum(np.exp(z), FAR)


@dataclass(frozen=True)
class Angle(Real):
    """A point on a circle, given by a number from `low` to `low + period`."""

    period: float
    low: float

    def names(self, name: str) -> tuple[str, ...]:
        return f"cos_{name}", f"sin_{name}"

    def describe(self) -> str:
        return f"is an angle from {self.low:.4g} to {self.low + self.period:.4g}"

    @property
    def radians(self) -> float:
        """In one unit of the channel."""
        return 2 * np.pi / self.period

    def encode(self, x: Array) -> Array:
        return np.sin(x * self.radians + np.array([np.pi / 2, 0]))

    def decode(self, z: Array) -> Array:
        sign = 1.0 if self.low else -1.0  # half a turn moves the cut of the arctangent to 0
        turned = np.arctan2(sign * z[..., 1:], sign * z[..., :1])
        return turned / self.radians + (self.low + self.period / 2)

    def difference(self, a: Array, b: Array) -> Array:
        return a - b - self.period * np.round((a - b) / self.period)

    def typical(self, x: Array) -> float:
        return self.decode(self.encode(x[:, None]).mean(axis=0)).item()

    def around(self, x: Array, widths: Array) -> tuple[Array, Array]:
        """The bounds do not wrap, so that the lower is always the less."""
        chord = np.linalg.norm(widths, axis=-1, keepdims=True)
        arc = 2 * np.arcsin(np.minimum(chord / 2, 1)) / self.radians
        return x - arc, x + arc


Label = str | float


def codes_of(labels: tuple[Label, ...]) -> Array:
    """Return the numbers that stand for categories: their own, or for text their places."""
    named = any(isinstance(label, str) for label in labels)
    return np.arange(len(labels), dtype=float) if named else np.array(labels, float)


@dataclass(frozen=True)
class Category(Real):
    """An input that holds codes. Each category but the first has a variable that is 0 or 1."""

    labels: tuple[Label, ...]

    def names(self, name: str) -> tuple[str, ...]:
        spelt = (x if isinstance(x, str) else f"{x:.15g}" for x in self.labels[1:])
        return tuple(f"{name}_is_{label}" for label in spelt)

    def describe(self) -> str:
        pairs = zip(codes_of(self.labels), self.labels, strict=True)
        spelt = (f"{x!r} ({code:g})" if isinstance(x, str) else f"{x:g}" for code, x in pairs)
        return f"is one of {', '.join(spelt)}"

    def encode(self, x: Array) -> Array:
        codes = codes_of(self.labels)
        distance = (x - codes[1:]) / np.diff(codes).min()
        return np.maximum(0.0, 1 - distance * distance)

    def typical(self, x: Array) -> float:
        codes, counts = np.unique(x, return_counts=True)
        return float(codes[counts.argmax()])


@dataclass(frozen=True)
class Encoding:
    """A transform for each of the outputs, or of the inputs."""

    transforms: tuple[Real, ...]

    @cached_property
    def changes(self) -> bool:
        return any(transform != Real() for transform in self.transforms)

    def names(self, names: tuple[str, ...]) -> tuple[str, ...]:
        """Name the variables. One whose name a channel already has gets underscores."""
        found: list[str] = []
        for transform, channel in zip(self.transforms, names, strict=True):
            for name in transform.names(channel):
                while name != channel and name in (*names, *found):
                    name += "_"
                found.append(name)
        return tuple(found)

    def describe(self, names: tuple[str, ...]) -> tuple[str, ...]:
        texts = zip(names, (transform.describe() for transform in self.transforms), strict=True)
        return tuple(f"{name} {text}" for name, text in texts if text)

    def encode(self, x: Array) -> Array:
        if not self.changes:
            return x
        return np.concatenate([own.encode(x[..., k]) for own, k, _ in self], axis=-1)

    def decode(self, z: Array) -> Array:
        if not self.changes:
            return z
        return np.concatenate([own.decode(z[..., columns]) for own, _, columns in self], axis=-1)

    def difference(self, a: Array, b: Array) -> Array:
        if not self.changes:
            return a - b
        return np.concatenate([own.difference(a[..., k], b[..., k]) for own, k, _ in self], axis=-1)

    @property
    def firsts(self) -> Indices:
        """The first variable of each channel."""
        return np.array([columns.start for _, _, columns in self], int)

    def __iter__(self) -> Iterator[tuple[Real, slice, slice]]:
        """Yield each transform, with the column of its channel and those of its variables."""
        return iter(self._parts)

    @cached_property
    def _parts(self) -> list[tuple[Real, slice, slice]]:
        edges = pairwise(accumulate((len(own.names("")) for own in self.transforms), initial=0))
        parts = enumerate(zip(self.transforms, edges, strict=True))
        return [(own, slice(k, k + 1), slice(*columns)) for k, (own, columns) in parts]


@dataclass(frozen=True, eq=False)
class Encoded(Scaling):
    """Transforms channels, and then standardises the variables.

    `mean` and `deviation` are in the channels' own units, and only describe them.
    """

    encoding: Encoding
    scaling: Scaling

    @classmethod
    def after(cls, encoding: Encoding, scaling: Scaling, x: Array) -> Scaling:
        """Put `encoding` before a `scaling` of its variables. `x` holds the channels."""
        if not encoding.changes:
            return scaling
        mean, deviation = np.empty((2, x.shape[1]))
        for k, transform in enumerate(encoding.transforms):
            column = x[np.isfinite(x[:, k]), k]
            mean[k] = transform.typical(column)
            [deviation[k]] = Scaling.of(transform.difference(column, mean[k])[:, None]).deviation
        return cls(mean, deviation, encoding, scaling)

    def __call__(self, x: Array) -> Array:
        return self.scaling(self.encoding.encode(x))

    def undo(self, x: Array) -> Array:
        return self.encoding.decode(self.scaling.undo(x))

    def nearest(self, x: Array, to: Array) -> Array:
        return x + (self.encoding.difference(x, to) - (x - to))

    @property
    def of_variables(self) -> Scaling:
        return self.scaling

    def variables(self, names: tuple[str, ...]) -> tuple[str, ...]:
        return self.encoding.names(names)

    def extended(self) -> Self:
        encoding = Encoding((*self.encoding.transforms, Real()))
        return replace(super().extended(), encoding=encoding, scaling=self.scaling.extended())

    def around(self, x: Array, widths: Array) -> tuple[Array, Array]:
        parts = (own.around(x[..., k], widths[..., columns]) for own, k, columns in self.encoding)
        lower, upper = (np.concatenate(side, axis=-1) for side in zip(*parts, strict=True))
        return lower, upper
