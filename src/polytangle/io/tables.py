"""A file's columns as a data frame, with its times as the index; and CSV written back."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from polytangle.base import ID, Array, InputError
from polytangle.io import cells
from polytangle.io.cells import DATE, MISSING, TIME_NAME, VALUE
from polytangle.io.formats import read_columns
from polytangle.io.grid import Columns
from polytangle.io.layout import Layout

COUNTER_NAME = re.compile(r"(t|k|n|step|year|month|day|seconds?)(\W.*|_\w{1,3})?", re.IGNORECASE)
COMPACT = {"%Y%m": r"(19|20)\d\d(0[1-9]|1[0-2])", "%Y%m%d": r"(19|20)\d\d[01]\d[0-3]\d"}
CALENDAR = {"yr": "year", "mon": "month"} | {
    x: x for x in ("year", "month", "day", "hour", "minute")
}


def read(path: str | PathLike[str], columns: Sequence[str] | None = None, **layout: Any) -> Any:
    """Read a file of measurements as a data frame that `Forecaster` takes.

    It holds the named `columns`, by default all that are measurements. Times become the index, and
    ids the column unique_id. The further arguments are the fields of `Layout`.
    """
    names = [columns] if isinstance(columns, str) else list(columns or ())
    table = Table.open(Path(path), Layout(**layout)).keeping(names)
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
        columns, how = read_columns(path, layout)
        columns = {
            name: x.iloc[rows].rename(name) for name, x in columns.items() if len(x.iloc[rows])
        }
        if not columns:
            raise InputError(f"{path} has no rows to use. Check the file, and --rows.")
        return cls(str(path), how, columns, layout)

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
        usual = next((name for name in self.columns if name.lower() == ID), None)
        return self.find(self.layout.id) if self.layout.id else usual

    @cached_property
    def channels(self) -> list[str]:
        """The columns that hold measurements."""
        return [x for x in self._numeric if x not in (*self._timelike, *self.times, self.id)]

    @cached_property
    def times(self) -> list[str]:
        """The columns that together give the time: one, a date and a time, or a calendar's."""
        if self.layout.time:
            return [] if self.layout.time.lower() == "none" else [self.find(self.layout.time)]
        dated = [name for name in self._timelike if self._dated(name)]
        parts = [name for name in self._timelike if name.lower() in CALENDAR]
        if dated:
            clock = [x for x in dated[1:2] if re.match(r"\d\d?:\d\d", str(self.columns[x].iloc[0]))]
            return dated[:1] + clock
        if {"year", "month"} <= {CALENDAR[name.lower()] for name in parts}:
            return parts
        counters = [x for x in self._timelike if x not in parts or self._rises(x)]
        return sorted(counters, key=lambda name: not TIME_NAME.fullmatch(name))[:1]

    def frame(self, names: Sequence[str]) -> pd.DataFrame:
        """Return the named columns in order of time, and the ids if there are any."""
        found = list(map(self.find, names))
        lengths = {x: len(self.columns[x]) for x in (*found, *self.times, self.id) if x}
        if len(set(lengths.values())) > 1:
            raise InputError(
                f"{self.source}: the lengths differ, {lengths}. Name the columns to use."
            )
        try:
            values = {
                name: self._numbers(column) for name, column in zip(names, found, strict=True)
            }
            rows = max(lengths.values(), default=0) or max(map(len, self.columns.values()))
            frame = pd.DataFrame(values, self._index if self.times else pd.RangeIndex(rows))
        except InputError as error:
            raise InputError(f"{self.source}, {error}") from None
        if self.id:
            frame.insert(0, ID, [cells.unescaped(str(x)) or None for x in self.columns[self.id]])
        return frame.iloc[::-1] if frame.index.is_monotonic_decreasing else frame

    @cached_property
    def _numeric(self) -> list[str]:
        def numeric(column: pd.Series) -> bool:
            filled = [x for x in column[:: len(column) // 200 + 1] if str(x).lower() not in MISSING]
            if column.dtype != object:
                return column.dtype.kind != "M"
            return 2 * sum(bool(VALUE.match(x)) for x in filled) > len(filled) > 0

        return [name for name, column in self.columns.items() if numeric(column)]

    @cached_property
    def _timelike(self) -> list[str]:
        """The columns of dates, and those of numbers that count time or rows."""
        free = [name for name in self.columns if name not in (*self.named, self.id)]
        several = len(self._numeric) > 1  # a lone column of numbers is the measurement
        numeric = [name for name in free if several and name in self._numeric]
        found = {name for name in free if self._dated(name)}
        found |= {x for x in numeric if TIME_NAME.fullmatch(x) or x.lower() in CALENDAR}
        found |= {x for x in numeric if COUNTER_NAME.fullmatch(x) and self._rises(x)}
        first = None if found else next(name for name in self.columns if name != self.id)
        doubtful = [name for name in numeric if name == first or re.fullmatch(r"c\d+", name)]
        found |= {name for name in doubtful if self._rises(name, evenly=True)}
        return [name for name in free if name in found]

    def _dated(self, name: str) -> bool:
        column = self.columns[name]
        return column.dtype.kind == "M" or bool(DATE.match(str(column.iloc[0])))

    def _rises(self, name: str, evenly: bool = False) -> bool:
        column = self.columns[name]
        text = column.str.replace(",", ".") if column.dtype == object else column
        values = pd.to_numeric(text, errors="coerce").astype(float)
        steps = (values.groupby(self.columns[self.id]) if self.id else values).diff().dropna()
        even = ((steps - steps.median()).abs() <= 0.01 * steps.median()).mean() > 0.9
        return not values.hasnans and len(steps) > 0 and (steps > 0).all() and (even or not evenly)

    @cached_property
    def _mark(self) -> str | None:
        return self.layout.decimal or cells.decimal_mark(self.columns[x] for x in self._numeric)

    def _numbers(self, name: str) -> Array:
        return cells.numbers(self.columns[name], self._mark)

    @cached_property
    def _index(self) -> pd.Index:
        name, column = self.times[0], self.columns[self.times[0]]
        if column.dtype.kind == "M":
            return pd.DatetimeIndex(column, name=name)
        if len(self.times) > 1 and not self._dated(name):
            parts = pd.DataFrame({CALENDAR[x.lower()]: self._numbers(x) for x in self.times})
            stamps = pd.to_datetime(parts.assign(day=parts.get("day", 1)), errors="coerce")
            cells.refuse(column, stamps.isna(), "starts no date. Correct it, or pass --time none.")
            return pd.DatetimeIndex(stamps, name="date")
        compact = (
            form for form, digits in COMPACT.items()
            if all(re.fullmatch(digits, str(cell)) for cell in column)
        )  # fmt: skip
        if (spelling := self.layout.date_format or next(compact, None)) or self._dated(name):
            text = column.astype(str)
            for other in self.times[1:]:
                text = text.str.removesuffix(" 00:00:00") + " " + self.columns[other]
            return cells.dates(text.rename(name), spelling).rename(name)
        values = self._numbers(name)
        cells.refuse(column, np.isnan(values), "is no time. Fill it in, or pass --time none.")
        if name.lower() == "date" and ((values > 2e4) & (values < 8e4)).all():  # spreadsheet days
            return pd.to_datetime(values, unit="D", origin="1899-12-30").round("s").rename(name)
        return pd.Index(values.astype(int) if (values % 1 == 0).all() else values, name=name)


def to_csv(frame: pd.DataFrame) -> str:
    """Write a header, and the index if it has a name. No text can act as a spreadsheet formula."""
    frame = frame.reset_index(drop=frame.index.name is None, allow_duplicates=True)
    frame = frame.apply(
        lambda x: x.map(lambda v: cells.escaped(str(v))) if x.dtype.kind == "O" else x
    )
    header = [cells.escaped(str(name)) for name in frame.columns]
    return frame.to_csv(index=False, header=header, lineterminator="\n")
