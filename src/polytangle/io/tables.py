"""A file's columns as a data frame, with its times as the index; and CSV written back."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from polytangle.base import ID, Array, InputError
from polytangle.io import cells, times
from polytangle.io.cells import MISSING, TEXT, VALUE
from polytangle.io.formats import read_columns
from polytangle.io.grid import Columns
from polytangle.io.layout import Layout


def read(
    path: str | PathLike[str], columns: Sequence[str] | None = None, **layout: str | int | None
) -> pd.DataFrame:
    """Read a file of measurements as a data frame that `Forecaster` takes.

    Args:
        path: Delimited text, a workbook, Parquet, or NumPy or MATLAB arrays. `-` is standard input.
        columns: The columns to read, in any letter case. By default, all that are measurements.
        **layout: What is otherwise recognised: `time`, `id`, `rows`, `header`, `separator`,
            `decimal`, `date_format`, `encoding` and `sheet`, as on the command line.

    Returns:
        The columns as numbers, oldest row first. Times are the index, and ids the column unique_id.

    Example:
        >>> from pathlib import Path
        >>> _ = Path("rig.csv").write_text("Date;Flow\\n30.01.2024;1,5\\n31.01.2024;2,25\\n")
        >>> pt.read("rig.csv")["Flow"].tolist()
        [1.5, 2.25]
    """
    if not isinstance(path, str | PathLike):
        raise InputError(f"read takes a file name, not a {type(path).__name__}. Give a path.")
    names = [columns] if isinstance(columns, str) else list(columns or ())
    table = Table.open(Path(path), Layout(**layout)).keeping(names)  # type: ignore[arg-type]
    return table.frame(names or table.channels)


@dataclass(frozen=True, eq=False)
class Table:
    """The columns of a file, and the part that each plays."""

    source: str
    how: str  # it was read
    columns: Columns
    layout: Layout
    named: tuple[str, ...] = ()  # the columns that the user called measurements

    @classmethod
    def open(cls, path: Path, layout: Layout) -> Self:
        if layout.decimal not in (None, ".", ","):
            raise InputError(f"--decimal {layout.decimal} is not a decimal mark. Give . or ,")
        if not (ends := re.fullmatch(r"(-?\d+)?:(-?\d+)?", layout.rows or ":")):
            raise InputError(f"Cannot read --rows {layout.rows}. Give START:STOP, such as 0:1000.")
        rows = slice(*(int(end) if end else None for end in ends.groups()))
        columns, how, separator = read_columns(path, layout)
        columns = {
            name: x.iloc[rows].rename(name) for name, x in columns.items() if len(x.iloc[rows])
        }
        if not columns:
            raise InputError(f"{path} has no rows to use. Check the file, and --rows.")
        return cls(str(path), how, columns, replace(layout, separator=separator))

    def beside(self, other: Self) -> Self | None:
        """Join a file that has other channels for the same rows, or return None."""
        shared = self.columns.keys() & other.columns.keys()
        if shared & {*self.channels, *other.channels} or not all(
            np.array_equal(self.columns[name], other.columns[name]) for name in shared
        ):
            return None
        source = f"{self.source} beside {other.source}"
        return replace(self, source=source, columns=other.columns | self.columns)

    def keeping(self, names: Sequence[str]) -> Self:
        """Take these columns as measurements, whatever they look like."""
        return replace(self, named=tuple(map(self.find, names)))

    def find(self, name: str) -> str:
        """Return the column of this name, in any letter case."""
        found = [c for c in self.columns if c.lower() == name.strip().lower()]
        if name not in self.columns and len(found) != 1:
            listed = ", ".join(list(self.columns)[:50])
            raise InputError(f"{self.source} has no column {name!r}. Choose from: {listed}.")
        return name if name in self.columns else found[0]

    @cached_property
    def id(self) -> str | None:
        usual = next((x for x in self.columns if x.lower().replace(" ", "_") == ID), None)
        return self.find(self.layout.id) if self.layout.id else usual

    @cached_property
    def channels(self) -> list[str]:
        """The columns that hold measurements."""
        return [x for x in self._numeric if x not in (*self._timelike, *self.times, self.id)]

    @cached_property
    def features(self) -> list[str]:
        """The columns of numbers in a table with no time, but for an index that has no name."""
        index = [x for x in self._timelike if times.NO_NAME.fullmatch(x)]
        return [x for x in self._numeric if x not in (*index, self.id)]

    @cached_property
    def times(self) -> list[str]:
        """The columns that together give the time: one, a date and a time, or a calendar's."""
        if self.layout.time:
            return [] if self.layout.time.lower() == "none" else [self.find(self.layout.time)]
        return times.time_columns({name: self.columns[name] for name in self._timelike}, self._ids)

    def frame(self, names: Sequence[str], labelled: Sequence[str] = ()) -> pd.DataFrame:
        """Return the named columns in order of time, and the ids if there are any.

        Those that are `labelled` may hold the names of categories in place of numbers.
        """
        found = list(map(self.find, names))
        lengths = {x: len(self.columns[x]) for x in (*found, *self.times, self.id) if x}
        if len(set(lengths.values())) > 1:
            raise InputError(
                f"{self.source}: the lengths differ, {lengths}. Name the columns to use."
            )
        try:
            values = {
                name: self._values(column, name in labelled)
                for name, column in zip(names, found, strict=True)
            }
            rows = max(lengths.values(), default=0) or max(map(len, self.columns.values()))
            frame = pd.DataFrame(values, self._index if self.times else pd.RangeIndex(rows))
        except InputError as error:
            raise InputError(f"{self.source}, {error}") from None
        if self.id:
            codes, ids = self.columns[self.id].factorize(use_na_sentinel=False)
            frame.insert(0, ID, np.array([cells.unescaped(str(x)) or None for x in ids])[codes])
        return times.oldest_first(frame, self._ids)

    @property
    def _ids(self) -> pd.Series | None:
        return self.columns[self.id] if self.id else None

    @cached_property
    def _numeric(self) -> list[str]:
        return [name for name, column in self.columns.items() if _is_numeric(column)]

    @cached_property
    def _timelike(self) -> list[str]:
        """The columns of dates, and those of numbers that count time or rows."""
        free = {name: x for name, x in self.columns.items() if name not in (*self.named, self.id)}
        several = len({*self._numeric} - {self.id}) > 1  # a lone one is the measurement
        numeric = self._numeric if several else []
        first = next((name for name in self.columns if name != self.id), None)
        return times.timelike(free, numeric, first, self._ids)

    @cached_property
    def _mark(self) -> str | None:
        numeric = (self.columns[x] for x in self._numeric)
        return self.layout.decimal or cells.decimal_mark(x for x in numeric if not times.dated(x))

    def _values(self, name: str, labelled: bool) -> np.ndarray:
        column = self.columns[name]
        if labelled and column.dtype == TEXT and cells.are_labels(column):
            return column.mask(column == "").to_numpy(object, na_value=None)
        return self._numbers(name)

    def _numbers(self, name: str) -> Array:
        if self._mark is None and self.columns[name].dtype == TEXT:
            cells.refuse_doubtful(self.columns[name], self.layout.separator)
        return cells.numbers(self.columns[name], self._mark)

    @cached_property
    def _index(self) -> pd.Index:
        columns = [self.columns[name] for name in self.times]
        stamps = times.stamps(columns, self.layout.date_format, self._ids)
        if stamps is None:
            return times.counted(columns[0], self._numbers(self.times[0]))
        return stamps


def _is_numeric(column: pd.Series) -> bool:
    if column.dtype != TEXT:
        return column.dtype.kind != "M"
    filled = [x for x in column.iloc[:: len(column) // 200 + 1] if x.lower() not in MISSING]
    return 2 * sum(bool(VALUE.match(x)) for x in filled) > len(filled) > 0


def to_csv(frame: pd.DataFrame) -> str:
    """Write a header, and the index if it has a name. No text can act as a spreadsheet formula."""
    frame = frame.reset_index(drop=frame.index.name is None, allow_duplicates=True)
    frame = frame.apply(
        lambda x: x.map(lambda v: cells.escaped(str(v))) if x.dtype.kind == "O" else x
    )
    header = [cells.escaped(str(name)) for name in frame.columns]
    return frame.to_csv(index=False, header=header, lineterminator="\n")
