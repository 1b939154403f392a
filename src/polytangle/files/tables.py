"""Columns of numbers from a CSV file, with its time column as their index, and CSV written back."""

import re
import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from polytangle.base import Array, InputError
from polytangle.files.text_table import MISSING, NUMBER, read_cells

TIME_NAME = re.compile(r"(time|timestamp|date|datetime|ds|index|sample)(\W.*|_\w{1,3})?", re.I)
MAYBE_TIME_NAME = re.compile(r"(t|k|n|c1|step|year|month|day|seconds)(\W.*)?", re.I)
CALENDAR_NAMES = ("year", "month", "day", "hour")
DATE = re.compile(r"\d+[-/.:]\d+[-/.:]\d+|^\d{4}[-/]\d\d?$|[a-z]{3}\W+\d|\d\W[a-z]{3}", re.I)


@dataclass(frozen=True, eq=False)
class CsvFile:
    path: Path
    cells: pd.DataFrame
    decimal: str | None

    @classmethod
    def read(cls, path: Path, decimal: str | None = None) -> Self:
        return cls(path, read_cells(path), decimal)

    def find(self, name: str) -> str:
        """Return the column of this name, in any letter case."""
        columns = list(self.cells)
        found = [name] if name in columns else [c for c in columns if c.lower() == name.lower()]
        if len(found) != 1:
            raise InputError(f"{self.path} has no column {name!r}. It has: {', '.join(columns)}.")
        return found[0]

    def channels(self) -> list[str]:
        """The columns that hold measurements: mostly numbers, and no part of a date."""
        return [
            name
            for name, cells in self.cells.items()
            if name.lower() not in CALENDAR_NAMES
            and sum(bool(NUMBER.fullmatch(cell)) for cell in cells.iloc[:1000])
            > sum(cell.lower() not in MISSING for cell in cells.iloc[:1000]) / 2
        ]

    def time_column(self, taken: Sequence[str]) -> str | None:
        """The first column, among those not `taken`, that holds dates or is named as time."""
        taken, channels = [name.lower() for name in taken], self.channels()
        for name in (name for name in self.cells if name.lower() not in taken):
            if channels == [name]:
                continue
            if TIME_NAME.fullmatch(name) or DATE.search(self.cells[name].iloc[0]):
                return name
            if MAYBE_TIME_NAME.fullmatch(name) and NUMBER.fullmatch(self.cells[name].iloc[0]):
                steps = np.diff(self.numbers(name))
                if (steps > 0).all() and (name != "c1" or np.allclose(steps, steps[:1], 0.01, 0)):
                    return name
        return None

    def frame(self, names: Sequence[str], time: str | None) -> pd.DataFrame:
        """Return the named columns, indexed by the `time` column."""
        index = pd.RangeIndex(len(self.cells)) if time is None else self._times(time)
        return pd.DataFrame({name: self.numbers(self.find(name)) for name in names}, index)

    def numbers(self, name: str) -> Array:
        cells = self.cells[name]
        with suppress(ValueError):
            return np.array(cells.tolist(), float)
        cells = cells.str.replace("\N{MINUS SIGN}", "-").mask(
            cells.str.lower().isin(MISSING), "nan"
        )
        commas = cells[cells.str.contains(",")]
        thousands = commas.str.fullmatch(r"[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?").all()
        if len(commas) and thousands and not self.decimal and not cells.str.contains(r"\.").any():
            raise self._bad(name, commas.index[0], "is ambiguous. Pass --decimal , or --decimal .")
        if self.decimal == "," or not (self.decimal or thousands):
            cells = cells.str.replace(r"\.(?=\d{3}[.,])", "", regex=True).str.replace(",", ".")
        cells = cells.str.replace(r"(?<=\d)[,' \xa0\u202f](?=\d{3}(\D|$))", "", regex=True)
        bad = pd.to_numeric(cells, errors="coerce").isna() & (cells != "nan")
        if bad.any():
            raise self._bad(name, bad.idxmax(), "is not a number. Correct it, or leave it empty")
        return np.array(cells.tolist(), float)

    def _times(self, name: str) -> pd.Index:
        cells = self.cells[name]
        compact = cells.str.fullmatch(r"(19|20)\d\d[01]\d[0-3]\d").all() and "date" in name.lower()
        if NUMBER.fullmatch(cells.iloc[0]) and not compact and not DATE.search(cells.iloc[0]):
            values = self.numbers(name)
            return pd.Index(values.astype(int) if (values % 1 == 0).all() else values, name=name)
        zoned = bool(re.search(r":\d\d(\.\d+)? ?(Z|[-+]\d\d:?\d\d)$", cells.iloc[0]))
        with warnings.catch_warnings(action="ignore"):  # pandas remarks on the format it infers
            readings = [
                pd.DatetimeIndex(pd.to_datetime(cells, errors="coerce", utc=zoned, **how))
                for how in ({"format": "ISO8601"}, {"dayfirst": False}, {"dayfirst": True})
            ]
        if not readings[0].hasnans:
            return readings[0]
        best, other = sorted(readings[1:], key=_unevenness)
        if best.hasnans:
            line = cells.index[best.isna().argmax()]
            raise self._bad(name, line, "is not a date. Correct it, or pass --time none")
        if _unevenness(best) == _unevenness(other) and not best.equals(other):
            line = cells.index[(best != other).argmax()]
            raise self._bad(name, line, "may start with the day or the month. Use YYYY-MM-DD")
        return best

    def _bad(self, name: str, line: int, problem: str) -> InputError:
        cell = self.cells.at[line, name]
        return InputError(f"{self.path}, line {line}, column {name!r}: {cell!r} {problem}.")


def _unevenness(times: pd.DatetimeIndex) -> tuple[int, float]:
    steps = np.diff(times.asi8.astype(float))
    forward = len(steps) and steps.min() > 0
    return int(times.isna().sum()), steps.max() / steps.min() if forward else np.inf


def to_csv(frame: pd.DataFrame) -> str:
    """Write a header, and the index if it has a name. No name can act as a spreadsheet formula."""
    frame = frame.reset_index(drop=frame.index.name is None, allow_duplicates=True)
    header = [re.sub(r"^(?=[-=+@\t\r])", "'", str(name)) for name in frame.columns]
    return frame.to_csv(index=False, header=header, lineterminator="\n")
