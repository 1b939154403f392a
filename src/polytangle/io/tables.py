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

from polytangle.base import ID, InputError
from polytangle.io.cells import Column, decimal_mark, escaped, unescaped
from polytangle.io.formats import read_columns
from polytangle.io.layout import Layout
from polytangle.io.times import NO_NAME, by_record, index_of, time_columns, timelike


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
    columns: dict[str, Column]
    layout: Layout
    named: tuple[str, ...] = ()  # the columns that the user called measurements

    @classmethod
    def open(cls, path: Path, layout: Layout) -> Self:
        if layout.decimal not in (None, ".", ","):
            raise InputError(f"--decimal {layout.decimal} is not a decimal mark. Give . or ,")
        if not (ends := re.fullmatch(r"(-?\d+)?:(-?\d+)?", layout.rows or ":")):
            raise InputError(f"Cannot read --rows {layout.rows}. Give START:STOP, such as 0:1000.")
        rows = slice(*(int(end) if end else None for end in ends.groups()))
        whole, how, separator = read_columns(path, layout)
        own = (name for name in whole if not re.fullmatch(r"__\w+__", name))  # not a program's
        cells = {x: whole[x].iloc[rows].rename(x) for x in own if len(whole[x].iloc[rows])}
        if not cells:
            raise InputError(f"{path} has no rows to use. Check the file, and --rows.")
        mark = layout.decimal or decimal_mark(list(cells.values()))
        columns = {name: Column(x, mark, separator) for name, x in cells.items()}
        return cls(str(path), how, columns, layout)

    def beside(self, other: Self) -> Self | None:
        """Join a file that has other channels for the same rows, or return None."""
        shared = self.columns.keys() & other.columns.keys()
        alike = all(np.array_equal(self.columns[x].cells, other.columns[x].cells) for x in shared)
        if shared & {*self.channels, *other.channels} or not alike:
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
    def features(self) -> list[str]:
        """The columns of numbers, but for the id and an index that has no name."""
        return [x for x in self._numeric if not (NO_NAME.fullmatch(x) and x in self._timelike)]

    @cached_property
    def channels(self) -> list[str]:
        """The columns that hold measurements."""
        return [x for x in self._numeric if x not in (*self._timelike, *self.times)]

    @cached_property
    def times(self) -> list[str]:
        """The columns that together give the time: one, a date and a time, or a calendar's."""
        if self.layout.time:
            return [] if self.layout.time.lower() == "none" else [self.find(self.layout.time)]
        return time_columns({x: self.columns[x] for x in self._timelike}, self._ids)

    def frame(self, names: Sequence[str], labelled: Sequence[str] = ()) -> pd.DataFrame:
        """Return the named columns and any ids, oldest first. The `labelled` may be categories."""
        used = [*map(self.find, names), *self.times, *filter(None, [self.id])] or [*self.columns]
        lengths = {x: len(self.columns[x].cells) for x in used}
        if len(set(lengths.values())) > 1:
            problem = f"{self.source}: the lengths differ, {lengths}"
            raise InputError(f"{problem}. Name the columns to use.")
        index, times = pd.RangeIndex(lengths[used[0]]), [self.columns[x] for x in self.times]
        try:
            values = {x: self.columns[self.find(x)].values(x in labelled) for x in names}
            index = index_of(times, self.layout.date_format, self._ids) if times else index
        except (ValueError, OverflowError, re.error) as error:  # as of a bad --date-format
            raise InputError(f"{self.source}, {error}") from None
        frame = pd.DataFrame(values, index)
        if self._ids is not None:
            codes, ids = self._ids.factorize(use_na_sentinel=False)
            frame.insert(0, ID, np.array([unescaped(str(x)) or None for x in ids])[codes])
        if index.is_monotonic_increasing:
            return frame
        records = by_record(index, self._ids)
        backwards = np.lexsort((-np.arange(len(frame)), records.ngroup()))
        return frame.iloc[backwards] if records.is_monotonic_decreasing.all() else frame

    @property
    def _ids(self) -> pd.Series | None:
        return self.columns[self.id].cells if self.id else None

    @cached_property
    def _numeric(self) -> list[str]:
        return [name for name, x in self.columns.items() if name != self.id and x.is_numeric]

    @cached_property
    def _timelike(self) -> list[str]:
        free = {k: x for k, x in self.columns.items() if k not in (*self.named, self.id)}
        several = len(self._numeric) > 1  # a lone column of numbers is the measurement
        return timelike(free, [x for x in self._numeric if x in free and several], self._ids)


def to_csv(frame: pd.DataFrame) -> str:
    """Write a header, and the index if it has a name. No text can act as a spreadsheet formula."""
    frame = frame.reset_index(drop=frame.index.name is None, allow_duplicates=True)
    frame = frame.apply(lambda x: x.map(lambda v: escaped(str(v))) if x.dtype.kind == "O" else x)
    header = [escaped(str(name)) for name in frame.columns]
    return frame.to_csv(index=False, header=header, lineterminator="\n")
