"""From the caller's arrays and pandas objects to a `Series`, and back."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from polytangle.base import Array, InputError
from polytangle.dynamics.series import Series
from polytangle.estimators.clock import Clock, read_index

LARGEST = 1e100


class Table(NamedTuple):
    values: Array  # (rows, columns)
    labels: tuple[str | int, ...] | None  # of a pandas object that has them
    index: pd.Index | None
    flat: bool


def read_table(data: Any, what: str) -> Table:
    """Read one record. Missing values stay NaN; whatever else is no finite number is refused."""
    try:
        flat, pandas = np.ndim(data) == 1, isinstance(data, pd.Series | pd.DataFrame)
    except ValueError:
        raise InputError(
            f"The rows of {what} differ in length. For records, pass arrays."
        ) from None
    if np.ndim(data) not in (1, 2):
        raise InputError(f"{what} has shape {np.shape(data)}. Give (rows,) or (rows, channels).")
    frame = pd.DataFrame(data)
    values = np.empty(frame.shape)
    for j, (label, column) in enumerate(frame.items()):
        real = column.dtype.kind not in "cmM"
        values[:, j] = pd.to_numeric(column, errors="coerce").astype(float) if real else np.nan
        bad = np.flatnonzero(column.notna() & ~(np.abs(values[:, j]) <= LARGEST))
        if len(bad):
            raise InputError(
                f"{what} has '{column.iloc[bad[0]]}' in row {bad[0] + 1}, column {label!r}. Values "
                f"must be real numbers within ±{LARGEST:g}. Correct it, or leave the column out."
            )
    named = pandas and not (flat and data.name is None)
    labels = tuple(c if isinstance(c, int) else str(c) for c in frame.columns.tolist())
    if len(set(labels)) < len(labels):
        raise InputError(f"{what} repeats a column name: {list(labels)}. Rename the columns.")
    return Table(values, labels if named else None, frame.index if pandas else None, flat)


def is_record_list(data: Any) -> bool:
    return isinstance(data, list | tuple) and any(getattr(part, "ndim", 0) for part in data[:1])


@dataclass(frozen=True)
class Channels:
    """The outputs or the inputs, as the caller first gave them."""

    letter: str
    count: int
    labels: tuple[str | int, ...] | None
    flat: bool

    @classmethod
    def of(cls, letter: str, table: Table) -> Self:
        rows, count = table.values.shape
        if count > rows > 0:
            raise InputError(
                f"{letter} has {rows} rows and {count} channels. Time must run down the rows: "
                "transpose it, or pass separate records as a list of arrays."
            )
        return cls(letter, count, table.labels, table.flat)

    @property
    def names(self) -> tuple[str, ...]:
        if self.labels is not None:
            return tuple(map(str, self.labels))
        return tuple(self.letter + (str(k) if self.count > 1 else "") for k in range(self.count))

    def match(self, table: Table, what: str) -> Array:
        """Return the table's values, matched by name where both sides have names."""
        if self.labels is not None and table.labels is not None:
            if missing := [label for label in self.labels if label not in table.labels]:
                raise InputError(
                    f"{what} lacks the columns {missing}; it has {list(table.labels)}."
                )
            return table.values[:, [table.labels.index(label) for label in self.labels]]
        if table.values.shape[1] != self.count:
            raise InputError(
                f"{what} has shape {table.values.shape}, but needs a row per step and "
                f"{self.count} columns: {list(self.names)}."
            )
        return table.values

    def wrap(self, values: Array, index: pd.Index | None, flat: bool) -> Any:
        """Return values in the caller's form: pandas if there is an index."""
        if index is None:
            return values[:, 0] if flat else values
        if flat:
            return pd.Series(values[:, 0], index, name=self.labels[0] if self.labels else None)
        return pd.DataFrame(values, index, list(self.labels or self.names))


class Record(NamedTuple):
    """One stretch of rows, with NaN where a value is missing and a NaN row at each gap in time."""

    y: Array
    u: Array
    clock: Clock | None
    flat: bool


def read_record(
    outputs: Channels, inputs: Channels, y: Any, u: Any, names: tuple[str, str],
    usual: Clock | None = None,
) -> Record:  # fmt: skip
    table = read_table(y, names[0])
    if not len(table.values):
        raise InputError(f"{names[0]} has no rows. Give the measurements.")
    values = outputs.match(table, names[0])
    drive = read_inputs(inputs, u, len(values), names[1], f"one for each row of {names[0]}")
    if table.index is None:
        return Record(values, drive, None, table.flat)
    if isinstance(u, pd.Series | pd.DataFrame) and not table.index.equals(u.index):
        raise InputError(f"{names[0]} and {names[1]} have different indexes. Align them first.")
    positions, clock = read_index(table.index, usual)
    gaps = np.flatnonzero(np.diff(positions) > 1) + 1
    values, drive = (np.insert(x, gaps, np.nan, axis=0) for x in (values, drive))
    return Record(values, drive, clock, table.flat)


def read_inputs(inputs: Channels, u: Any, rows: int, what: str, which: str) -> Array:
    if u is None and inputs.count:
        raise InputError(
            f"The model has inputs {list(inputs.names)}, so {what} needs {rows} rows, {which}."
        )
    if u is not None and np.size(u) and not inputs.count:
        raise InputError(f"The model was fitted without inputs. Drop {what}, or fit with u.")
    values = np.empty((rows, 0)) if u is None else inputs.match(read_table(u, what), what)
    if len(values) != rows:
        raise InputError(f"{what} has {len(values)} rows, but needs {rows}, {which}.")
    return values


def paired(y: Any, u: Any) -> list[tuple[Any, Any]]:
    """Pair each record of outputs with its inputs."""
    if not is_record_list(y):
        return [(y, u)]
    if u is not None and (not is_record_list(u) or len(u) != len(y)):
        raise InputError(f"There are {len(y)} records, so the inputs must be a list of {len(y)}.")
    return list(zip(y, [None] * len(y) if u is None else u, strict=True))


def join(records: list[Record]) -> Series:
    """Lay records end to end, split wherever a value is missing."""
    y, u = (np.concatenate([record[k] for record in records]) for k in (0, 1))
    age = np.concatenate([np.arange(len(record.y)) for record in records])
    return Series(y, u, age).select(~(np.isnan(y).any(axis=1) | np.isnan(u).any(axis=1)))


def ending(record: Record, rows: int) -> Series:
    """Return up to `rows` last rows, stopping at the last missing value."""
    missing = np.flatnonzero(np.isnan(np.hstack([record.y, record.u])).any(axis=1))
    start = max(len(record.y) - rows, missing.max(initial=-1) + 1)
    return Series.of(record.y[start:].copy(), record.u[start:].copy())
