"""From the caller's arrays and frames to a `Series`, and back."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from polytangle.base import Array, Indices, InputError, require_memory
from polytangle.constants import OUTPUT_HOLE
from polytangle.data import frames
from polytangle.data.categories import Categories, categories_in, with_codes
from polytangle.data.clock import Clock
from polytangle.data.frames import Data, Pandas
from polytangle.data.groups import Key, gathered, is_list, is_long, naming, paired, split
from polytangle.data.holes import complete_rows, held, outside_long_holes
from polytangle.data.series import Series, ages
from polytangle.data.stamps import read_gaps

LARGEST = 1e100
MOST_HOLES = 100  # rows that are searched for each measured one that a start needs
ENDS = np.fmin, np.fmax  # they pass over NaN, and need no copy


class Sheet(NamedTuple):
    values: Array  # (rows, columns)
    labels: tuple[str | int, ...] | None  # of a frame, or of a series that has a name
    stamps: pd.Index | None
    flat: bool


def read_table(data: Data, what: str, categories: Categories = ()) -> Sheet:
    """Read one record. Missing values stay NaN; whatever else is no finite number is refused.

    The values may be a view of the caller's array.
    """
    data, stamps = _with_stamps(data)
    try:
        flat = np.ndim(data) == 1
    except ValueError:
        raise InputError(
            f"The rows of {what} differ in length. For records, pass arrays."
        ) from None
    if np.ndim(data) not in (1, 2):
        raise InputError(
            f"{what} has shape {np.shape(data)}. Give (rows,) or (rows, channels), or a list of "
            "such arrays for separate records."
        )
    require_memory(int(np.size(data)), what, "Pass fewer rows, or fit a Dask frame.")
    require_real(frame := pd.DataFrame(data, copy=False), what)
    frame = with_codes(frame, categories, what)
    numeric = all(dtype.kind in "biuf" for dtype in frame.dtypes)
    values = (frame if numeric else frame.map(_number)).astype(float).to_numpy()
    labels = tuple(c if isinstance(c, int) else str(c) for c in frame.columns.tolist())
    sound = numeric and max(abs(f.reduce(values, None, initial=0)) for f in ENDS) <= LARGEST
    if not sound and (bad := frame.notna().to_numpy(bool) & ~(np.abs(values) <= LARGEST)).any():
        row, k = divmod(int(bad.argmax()), len(labels))
        raise InputError(
            f"{what} has '{frame.iat[row, k]}' in row {row + 1}, column {labels[k]!r}. Values "
            f"must be real numbers within ±{LARGEST:g}. Correct it, or leave the column out."
        )
    named = isinstance(data, Pandas) and not (flat and data.name is None)
    if len(set(labels)) < len(labels):
        raise InputError(f"{what} repeats a column name: {list(labels)}. Rename the columns.")
    return Sheet(values, labels if named else None, stamps, flat)


def require_real(data: Data, what: str) -> None:
    dtypes = data.dtypes if isinstance(data, pd.DataFrame) else [getattr(data, "dtype", None)]
    if any(getattr(dtype, "kind", None) == "c" for dtype in dtypes):
        raise InputError(
            f"Complex data not supported: split {what} into its real and imaginary parts, as "
            "separate columns. For an array z, pass np.column_stack([z.real, z.imag])."
        )


def _with_stamps(data: Data) -> tuple[Data, pd.Index | None]:
    """Convert a frame of another library. It has stamps only if it has a column of them."""
    data = frames.indexed(data) if frames.is_foreign(data) else data
    return frames.to_pandas(data), frames.stamps_of(data)


def _number(cell: Data) -> float:
    try:
        return float(cell)
    except (TypeError, ValueError, OverflowError):
        return np.nan


@dataclass(frozen=True)
class Channels:
    """The outputs or the inputs, as the caller first gave them."""

    letter: str
    count: int
    labels: tuple[str | int, ...] | None
    flat: bool
    long: bool = False  # whether they came as a long table of several series
    library: str = "pandas"  # of their frame or series
    resolution: str | None = None  # of the dates of another library, such as "ms", or "D" for days
    categories: Categories = ()

    @classmethod
    def of(
        cls,
        letter: str,
        data: Data,
        declared: Mapping[str, object] | None = None,
        wide: bool = False,
    ) -> Self:
        """Only given the setting `channels`, as `declared`, may the data hold categories.

        Only the points of a grid are so `wide` that they may outnumber the rows.
        """
        if data is None:
            return cls(letter, 0, None, False)
        parts = split(data := frames.collected(data))
        found = () if declared is None else categories_in(parts.values(), letter, declared)
        tables = (read_table(x, letter, found) for x in parts.values())
        table = max(tables, key=lambda t: len(t.values))
        rows, count = table.values.shape
        if count > rows > 0 and not wide:
            raise InputError(
                f"{letter} has {rows} rows and {count} channels. Time must run down the rows: "
                "transpose it, or pass separate records as a list of arrays. For a field, "
                "pass grid."
            )
        long = is_long(data) and len(parts) > 1
        return cls(letter, count, table.labels, table.flat, long, *form_of(data), found)

    @property
    def names(self) -> tuple[str, ...]:
        if self.labels is not None:
            return tuple(map(str, self.labels))
        return tuple(self.letter + (str(k) if self.count > 1 else "") for k in range(self.count))

    def read(self, data: Data, what: str) -> Sheet:
        """Read these channels, matched by name where both sides have names."""
        data, stamps = _with_stamps(data)
        flat = isinstance(data, pd.Series)
        named = isinstance(data, pd.DataFrame) or (flat and data.name is not None)
        if self.labels is not None and named:
            frame = pd.DataFrame(data).rename(columns=str)
            if missing := [name for name in self.names if name not in frame]:
                raise InputError(
                    f"{what} lacks the columns {missing}; it has {list(frame)}. Add or rename them."
                )
            table = read_table(frame[list(self.names)], what, self.categories)
            return table._replace(flat=flat, stamps=stamps)
        table = read_table(data, what, self.categories)._replace(stamps=stamps)
        if not len(table.values):
            return table._replace(values=np.empty((0, self.count)))
        if table.values.shape[1] != self.count:
            raise InputError(
                f"{what} has shape {table.values.shape}, but needs a row per step and "
                f"{self.count} columns: {list(self.names)}."
            )
        return table

    def wrap(self, values: Array, index: pd.Index | None, flat: bool) -> Array | Pandas:
        """Return values as a pandas object if there is an index, or else as an array."""
        if index is None:
            return values[:, 0] if flat else values
        if flat:
            return pd.Series(values[:, 0], index, name=self.labels[0] if self.labels else None)
        return pd.DataFrame(values, index, list(self.labels or self.names))

    def returned(self, results: Mapping[Key, Array | Pandas], like: Data) -> Data:
        """Return each record's result in the form and library of `like`, or else of the fit."""
        if is_long(like):
            return self.in_library(gathered(results, long=True), like)
        return gathered({key: self.in_library(x, like) for key, x in results.items()}, long=False)

    def in_library(self, result: Array | Pandas, like: Data) -> Data:
        library, resolution = (self.library, self.resolution) if like is None else form_of(like)
        if library != "pandas" and isinstance(result, np.ndarray):
            result = self.wrap(np.c_[result], pd.RangeIndex(len(result)), result.ndim == 1)
        return frames.from_pandas(result, library, resolution)


def form_of(data: Data) -> tuple[str, str | None]:
    """Return the library of the caller's data, and the resolution of its dates."""
    first = data[0] if is_list(data) else data
    return frames.library_of(first), frames.resolution_of(first)


class Record(NamedTuple):
    """Rows with NaN for missing values, and in short gaps. A long gap starts their age again."""

    series: Series
    stamps: pd.Index
    clock: Clock | None  # if the rows came with an index or with stamps
    flat: bool
    timed: bool = False  # whether a model must follow the stamps, not its usual step
    given: Indices | slice = slice(None)  # the caller's rows, among those that fill the gaps


def read_record(
    outputs: Channels,
    inputs: Channels,
    y: Data,
    u: Data,
    names: tuple[str, str],
    usual: Clock | None,
) -> Record:
    values, _, index, flat = outputs.read(y, names[0])
    if not len(values):
        raise InputError(f"{names[0]} has no rows. Give the measurements.")
    drive = read_inputs(inputs, u, len(values), names[1], f"one for each row of {names[0]}")
    given = frames.stamps_of(u)
    if index is None and frames.is_foreign(y):  # which has no index, so that u may hold the stamps
        index = given
    if index is None:
        return Record(Series.of(values, drive), pd.RangeIndex(len(values)), None, flat)
    if given is not None and not index.equals(given):
        raise InputError(f"{names[0]} and {names[1]} have different indexes. Align them first.")
    gaps, lacking, clock = read_gaps(index, usual)
    first, short = np.zeros(len(values), bool), lacking <= OUTPUT_HOLE
    first[gaps[~short]] = True
    stamps = pd.RangeIndex(len(values)) if index.dtype.kind == "O" and clock.counts_rows else index
    record = Record(Series(values, drive, ages(first)), stamps, clock, flat)
    return _with_empty_rows(record, gaps[short].repeat(lacking[short].astype(int)))


def _with_empty_rows(record: Record, before: Indices) -> Record:
    """Insert an empty row before each of these. It repeats that row's stamp."""
    if not len(before):
        return record
    series, rows = record.series, np.arange(len(record.series))
    y, u = (np.insert(x, before, np.nan, axis=0) for x in (series.y, series.u))
    return record._replace(
        series=Series(y, u, ages(np.insert(series.age == 0, before, False))),
        stamps=record.stamps[np.insert(rows, before, before)],
        given=rows + before.searchsorted(rows, "right"),
    )


def read_records(
    outputs: Channels, inputs: Channels, y: Data, u: Data, usual: Clock | None = None
) -> dict[Key, Record]:
    """Read every record, by id. All keep the pace of the `usual` clock, or of the longest."""
    pairs, read = paired(y, u), {}
    for key in sorted(pairs, key=lambda key: -np.size(pairs[key][0]) if len(pairs) > 1 else 0):
        with naming(key):
            y, u = pairs[key]
            read[key] = read_record(outputs, inputs, y, u, ("y", "u"), usual)
        usual = usual or read[key].clock
    return {key: read[key] for key in pairs}


def read_series(
    outputs: Channels, inputs: Channels, y: Data, u: Data, usual: Clock | None = None
) -> Series:
    """Read every record, and join them."""
    return join(record.series for record in read_records(outputs, inputs, y, u, usual).values())[0]


def read_inputs(inputs: Channels, u: Data, rows: int, what: str, which: str) -> Array:
    if u is None and inputs.count:
        raise InputError(
            f"The model has inputs {list(inputs.names)}, so {what} needs {rows} rows, {which}."
        )
    if u is not None and not inputs.count and np.size(frames.to_pandas(u)):
        raise InputError(f"The model was fitted without inputs. Drop {what}, or fit with u.")
    values = np.empty((rows, 0)) if u is None else inputs.read(u, what).values
    if len(values) != rows:
        raise InputError(f"{what} has {len(values)} rows, but needs {rows}, {which}.")
    return values


def join(parts: Iterable[Series]) -> tuple[Series, np.ndarray]:
    """Lay records end to end, split at long holes. Also say which rows are kept."""
    y, u, age = map(_joined, zip(*((part.y, part.u, part.age) for part in parts), strict=True))
    kept = outside_long_holes(series := Series(y, u, age))
    return series.select(kept), kept


def _joined(parts: tuple[np.ndarray, ...]) -> np.ndarray:
    return np.ascontiguousarray(np.concatenate(parts) if parts[1:] else parts[0])


def ending(series: Series, rows: int) -> Series:
    """Return up to `rows` last rows, stopping at the last gap or missing value."""
    last = slice(max(len(series) - rows, 0), None)
    end = Series(series.y[last], series.u[last], series.age[last])
    kept = end.select(complete := complete_rows(end))
    count = min(len(kept), kept.age[-1] + 1) if complete[-1:].any() else 0
    return Series.of(kept.y[len(kept) - count :].copy(), kept.u[len(kept) - count :].copy())


def ending_with_holes(series: Series, rows: int) -> Series:
    """Return the last rows, until `rows` have an output, as far back as a long hole.

    An input keeps its last value through a short one.
    """
    first = len(series) - 1 - series.age[-1] if len(series) else 0
    first = max(first, len(series) - MOST_HOLES * rows)
    driven = Series.of(np.zeros((len(series) - first, 1)), series.u[first:])
    inputs, inputs_first = held(driven.u), first
    first += np.flatnonzero(~outside_long_holes(driven)).max(initial=-1) + 1
    measured = first + np.flatnonzero(np.isfinite(series.y[first:]).any(axis=1))
    if not len(measured):
        first = len(series)
    elif len(measured) > rows:
        first = measured[-rows]
    return Series.of(series.y[first:].copy(), inputs[first - inputs_first :].copy())
