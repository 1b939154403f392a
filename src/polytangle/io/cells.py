"""What a column of cells holds, and its numbers, as people and spreadsheets write them."""

import re
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa

from polytangle.base import Array, InputError

TEXT = pd.StringDtype("pyarrow")
MISSING = ("", "na", "nan", "n/a", "#n/a", "null", "none")
MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(?:r?uary|ch|il|ust|t?ember|ober|[yte])?"
WEEKDAY = r"(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\W+"
DATE = rf"""(?ix)({WEEKDAY})?(
    \d+([-/])\d+\3\d | \d\d?\.\ ?\d\d?\.\ ?\d\d(\d\d)?\b | \d{{4}}\.\d\d?\.\d\d?\b  # days
  | \d+(th|st|nd|rd)?\W*{MONTH}(\W*\d|$) | {MONTH}\W+\d | \d{{4}}[-/m]\d\d?$ | \d\d?/\d{{4}}$
  | \d{{4}}\W?q[1-4]$ | (q[1-4]\W+|[1-4]q\W?)\d\d(\d\d)?$ | q[1-4]\d{{4}}$  # quarters
  | \d{{8}}[t\ ]\d\d | (\d+\ days?,?\ )?\d+:\d\d  # times of day, and durations
)"""
# Loosely a number or a date, so that a cell that is nearly one is reported and not passed over.
NUMERAL = r"[^\w#\[]*\d([\d\W]|e[-+\d]|d[-+])*([ij]\)?)?$"
VALUE = re.compile(rf"{DATE} | {NUMERAL} | .*\d[\s,/-]+(19|20)\d\d\b")
# A time's name may have a unit or a qualifier, as in time_s, Time [ms] and sample no.
QUALIFIER = (
    r"(\.\d+|[\W_]+(in )?([mnuµμ]?s(ec(ond)?s?)?|min(ute)?s?|h|hrs?|hours?|d|days?"
    r"|weeks?|months?|years?|time|stamp|utc|gmt|local|no|nr|num|number|id|idx|index|step)\W*)?"
)
TIME = "time|timestamp|date|datetime"
TIME_NAME = re.compile(rf"(?i)({TIME}|ds|index|sample){QUALIFIER}|({TIME}) ?[(\[].*")
THOUSANDS = "' \u2019\u00a0\u2009\u202f"  # besides a point or a comma


@dataclass(frozen=True, eq=False)
class Column:
    """Text or stored values, named, and indexed by line."""

    cells: pd.Series
    mark: str | None  # of decimals, if the file leaves no doubt
    separator: str | None

    @cached_property
    def is_numeric(self) -> bool:
        if self.cells.dtype != TEXT:
            return self.cells.dtype.kind != "M"
        filled = [x for x in sampled(self.cells).tolist() if x.lower() not in MISSING]
        return 2 * sum(bool(VALUE.match(x)) for x in filled) > len(filled)

    def values(self, labelled: bool) -> np.ndarray:
        """The numbers, or if the column may be `labelled` and holds only words, those."""
        if labelled and self.cells.dtype == TEXT:
            words = {word.lower() for word in self.cells.unique()} - {""}
            switch = words & {"true", "false"} and words <= {"true", "false", *MISSING}
            if words and not switch and not any(map(VALUE.match, words)):
                return self.cells.mask(self.cells == "").to_numpy(object, na_value=None)
        return self.numbers

    @cached_property
    def numbers(self) -> Array:
        """The values, with NaN for each missing one."""
        cells, mark = self.cells, self.mark
        if cells.dtype.kind == "c" or re.search(r"\d[ij]\)?$", str(cells.iloc[0])):
            remedy = "Save its real and imaginary parts as two columns, or name the columns to use."
            raise InputError(f"column {cells.name!r} is complex. {remedy}")
        if cells.dtype != TEXT:
            return cells.to_numpy(float, na_value=np.nan)
        if mark is None:  # 1,084 is doubtful, and so is 1.084 among semicolons or beside 995
            points = self.separator == ";" or sampled(cells).str.fullmatch(r"-?[1-9]\d\d?").any()
            long = cells[cells.str.len() > 4]
            doubtful = long.str.fullmatch(rf"\W?[1-9]\d?\d?{'[.,]' if points else ','}\d\d\d")
            refuse(
                long, doubtful, "may have decimals or thousands. Pass --decimal , or --decimal ."
            )
        text = cells.str.replace(".", "'").str.replace(",", ".") if mark == "," else cells
        with suppress(pa.ArrowInvalid):
            if not np.isinf(values := _floats(text)).any():
                return values
        text = text.str.strip().str.lower().replace({"true": "1", "false": "0"})
        text = text.mask(text.isin(MISSING), "")
        problem = "is not a number. Correct it, or leave it empty."
        refuse(cells, ~text.str.fullmatch(f"({_number('.')})?"), problem)
        text = text.str.replace("\N{MINUS SIGN}", "-").str.replace("d", "e")
        values = _floats(text.str.replace(f"[,{THOUSANDS}]", "", regex=True))
        refuse(cells, np.isinf(values), problem)
        return values


def decimal_mark(columns: list[pd.Series]) -> str | None:
    """The mark with which more cells are numbers. 0,125 and 1.234.567 tell, but 1,125 does not."""
    text = pd.concat([pd.Series([], dtype=TEXT), *(sampled(x) for x in columns if x.dtype == TEXT)])
    points, commas = (text.str.fullmatch(_number(mark)).sum() for mark in ".,")
    return None if points == commas else "." if points > commas else ","


def sampled(cells: pd.Series) -> pd.Series:
    """The first cells, which show a column of every fifth row, and some from all along."""
    return pd.concat([cells.head(200), cells.iloc[200 :: len(cells) // 200 + 1]])


def refuse(cells: pd.Series, bad: pd.Series | np.ndarray, problem: str) -> None:
    """Name the first cell that is `bad`, if any is."""
    if len(wrong := np.flatnonzero(bad)):
        line, cell = cells.index[wrong[0]], str(cells.iloc[wrong[0]])
        raise InputError(f"line {line}, column {cells.name!r}: {cell!r} {problem}")


def escaped(text: str) -> str:
    """Keep a spreadsheet from taking text for a formula."""
    return re.sub(r"^(?=[-=+@\t\r])", "'", text)


def unescaped(text: str) -> str:
    return re.sub(r"^'(?=[-=+@])", "", text)


def _number(mark: str) -> str:
    whole = rf"(\d+|[1-9]\d?\d?([{'.,'.strip(mark)}{THOUSANDS}]\d\d\d)+)"
    return rf"[-+{chr(0x2212)}]?({whole}([{mark}]\d*)?|[{mark}]\d+)([eEdD][-+]?\d+)?"


def _floats(text: pd.Series) -> Array:
    empty = (text == "") | (text == "NA")
    return np.asarray(pa.array(text.mask(empty) if empty.any() else text).cast(pa.float64()))
