"""Measurements as the dynamics see them."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from polytangle.base import Array, Indices, Lazy


@dataclass(frozen=True, eq=False)
class Series:
    """Separate records laid end to end. u[t] pairs with y[t]."""

    y: Array  # (rows, outputs)
    u: Array  # (rows, inputs)
    age: Indices  # (rows,): how many rows of the same record come before

    @classmethod
    def of(cls, y: Array, u: Array) -> Self:
        """Make a single record."""
        return cls(y, u, np.arange(len(y), dtype=np.int32))

    def __len__(self) -> int:
        return len(self.y)

    def records(self) -> list[slice]:
        starts = np.flatnonzero(self.age == 0).tolist()
        return list(map(slice, starts, [*starts[1:], len(self)]))

    def select(self, keep: np.ndarray) -> Self:
        """Keep the rows of a mask. A record is split wherever rows are taken out of it."""
        if keep.all():
            return self
        first = ((self.age == 0) | np.append(True, ~keep[:-1]))[keep]
        return type(self)(self.y[keep], self.u[keep], ages(first))

    def run_starts(self, warmup: int, steps: int) -> Indices:
        """The rows at which a run has room for its warm-up and its steps."""
        return np.flatnonzero(self.age >= warmup + steps - 1) + 1 - steps

    def times_after(self, warmup: int) -> Lazy:
        """The rows that have at least `warmup` rows of their record before them."""
        starts = np.flatnonzero(self.age == 0)
        lengths = np.diff(starts, append=len(self))
        skipped = np.minimum(lengths, warmup).cumsum()
        ends = lengths.cumsum() - skipped

        def times(rows: slice | Indices) -> Indices:
            k = np.arange(*rows.indices(ends[-1])) if isinstance(rows, slice) else rows
            return k + skipped[ends.searchsorted(k, "right")]

        return Lazy(int(ends[-1]), times)

    def delayed(self, delays: tuple[int, ...]) -> Self:
        """Shift each input later. Before a record begins, its first input stands in."""
        rows = np.arange(len(self))[:, None] - np.minimum(self.age[:, None], np.array(delays, int))
        return type(self)(self.y, np.take_along_axis(self.u, rows, axis=0), self.age)

    def decimated(self, factor: int) -> Self:
        """Keep every `factor`-th output, with the mean of the inputs up to the next one kept."""
        rows = np.flatnonzero(self.age % factor == 0)
        u = np.add.reduceat(self.u, rows) / np.diff(rows, append=len(self))[:, None]
        return type(self)(self.y[rows], u, self.age[rows] // factor)


def ages(first: np.ndarray) -> Indices:
    """Count the rows since the last one that a mask marks as the first of a record."""
    age = np.arange(len(first), dtype=np.int32)
    age -= np.maximum.accumulate(np.where(first, age, 0))
    return age


@dataclass(frozen=True, eq=False)
class Scaling:
    """Takes each channel to mean 0 and deviation 1. A constant channel is only shifted."""

    mean: Array
    deviation: Array

    @classmethod
    def of(cls, x: Array) -> Self:
        width = np.ptp(x, axis=0)
        unit = np.where(width > 0, width, 1.0)  # keeps the squares of tiny values from underflowing
        mean = x[0] + (x - x[0]).mean(axis=0)
        return cls(mean, np.where(width > 0, unit * ((x - mean) / unit).std(axis=0), 1.0))

    def __call__(self, x: Array) -> Array:
        return (x - self.mean) / self.deviation

    @property
    def origin(self) -> Array:
        """Where 0 goes."""
        return self(np.zeros_like(self.mean))

    def undo(self, x: Array) -> Array:
        return x * self.deviation + self.mean

    # The rest differs where channels are transformed. See `transforms.Encoded`.

    @property
    def of_variables(self) -> "Scaling":
        """The scaling of the variables that a model sees."""
        return self

    def variables(self, names: tuple[str, ...]) -> tuple[str, ...]:
        """Name those variables, given the channels' names."""
        return names

    def nearest(self, x: Array, to: Array) -> Array:
        """Write x so that subtracting `to` gives its error: an angle is moved by whole turns."""
        return x

    def around(self, x: Array, widths: Array) -> tuple[Array, Array]:
        """Return the bounds at these distances from x, which are in the units of the variables."""
        return x - widths, x + widths

    def extended(self) -> Self:
        """Add a last channel that passes unchanged."""
        return replace(self, mean=np.append(self.mean, 0), deviation=np.append(self.deviation, 1))


@dataclass(frozen=True, eq=False)
class Standardised:
    """Stands in for `scaling(x)` in a `Series` that is too long to copy."""

    x: Array
    scaling: Scaling

    @property
    def shape(self) -> tuple[int, ...]:
        return self.x.shape

    def __len__(self) -> int:
        return len(self.x)

    def take(self, rows: Indices, axis: int) -> Array:
        return self.scaling(self.x.take(rows, axis))
