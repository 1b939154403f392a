"""Numbers and dates from the text of cells, as people and spreadsheets write them."""

import re
import warnings
from collections.abc import Iterable
from contextlib import suppress

import numpy as np
import pandas as pd

from polytangle.base import Array, InputError

MISSING = ("", "na", "nan", "n/a", "#n/a", "null", "none")
# Loosely a number or a date, so that a cell that is nearly one is reported and not passed over.
VALUE = re.compile(r"[-+\u2212($€£]*[.,]?\d[\d\W]*([eEdDTQ][\d\W]+Z?)?$|.*\d[\s,/-]+(19|20)\d\d\b")
DATE = re.compile(
    r"\d+([-/:])\d+\1\d|\d\d?\.\d\d?\.\d{2}(\d\d)?\b|\d+:\d\d|\d{4}([-/]\d\d?|-?Q\d)$"
    r"|\d\d?/\d{4}$|(\d\d?\W+)?(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\W+\d",
    re.IGNORECASE,
)
TIME_NAME = re.compile(r"(time|timestamp|date|datetime|ds|index|sample)(\W.*|_\w{1,3})?", re.I)
GROUPED = r"[-+]?[1-9]\d{0,2}([,' ]\d{3})+(\.\d*)?"
SWAP = str.maketrans(",.", ".,")


def escaped(text: str) -> str:
    """Keep a spreadsheet from taking text for a formula."""
    return re.sub(r"^(?=[-=+@\t\r])", "'", text)


def unescaped(text: str) -> str:
    return re.sub(r"^'(?=[-=+@])", "", text)


def decimal_mark(columns: Iterable[pd.Series]) -> str | None:
    """The mark that some number leaves no doubt of, as 0,125 does and 1,125 does not."""
    texts = (x[:: len(x) // 2000 + 1] for x in columns if x.dtype == object)
    cells = [cell for column in texts for cell in column]
    for mark, table in ((".", {}), (",", SWAP)):
        for cell in (cell.translate(table) for cell in cells if mark in cell):
            decimal = re.fullmatch(r"\W?[\d,' ]*\.\d+([eE][-+]?\d+)?", cell)
            if decimal and not re.fullmatch(r"\W?[1-9]\d{0,2}\.\d{3}", cell):
                return mark
    return None


def numbers(cells: pd.Series, mark: str | None) -> Array:
    """Read a column, with NaN for each missing value."""
    if cells.dtype != object:
        return cells.to_numpy(float, na_value=np.nan)
    with suppress(ValueError):
        if mark != "," and not np.isinf(values := np.array(cells.tolist(), float)).any():
            return values
    if mark is None:
        doubtful = cells.str.fullmatch(r"\W?\d{1,3},\d{3}")
        refuse(cells, doubtful, "may have a decimal comma. Pass --decimal , or --decimal .")
    text = cells.str.translate(SWAP if mark == "," else {}).str.replace("\N{MINUS SIGN}", "-")
    text = text.mask(text.str.fullmatch(GROUPED), text.str.replace("[,' ]", "", regex=True))
    text = text.str.lower().replace({"true": "1", "false": "0"})
    text, missing = text.str.replace(r"(?<=\d)d(?=[-+]\d)", "e", regex=True), text.isin(MISSING)
    bad = ~missing & ~np.isfinite(pd.to_numeric(text, errors="coerce").astype(float))
    refuse(cells, bad, "is not a number. Correct it, or leave it empty.")
    return np.array(text.mask(missing, "nan").tolist(), float)


def dates(cells: pd.Series, spelling: str | None) -> pd.Index:
    """Read dates, or times of day. Of day-first and month-first, take the clearly more regular."""
    if not spelling and cells.str.fullmatch(r"(\d+ days? )?\d+:\d\d(:[\d.]+)?").all():
        return pd.TimedeltaIndex(cells.str.replace(r"^(\d+:\d\d)$", r"\1:00", regex=True))
    zoned = bool(re.search(r":\d\d(\.\d+)? ?(Z|[-+]\d\d:?\d\d)$", cells.iloc[0]))

    def read(**how: object) -> pd.Index:
        with warnings.catch_warnings(action="ignore"):  # pandas remarks on the format it infers
            try:
                return pd.DatetimeIndex(pd.to_datetime(cells, errors="coerce", utc=zoned, **how))
            except (ValueError, re.error) as error:
                raise InputError(f"column {cells.name!r}: {error}. Check --date-format.") from None

    best = other = read(format=spelling or "ISO8601")
    if not spelling and best.isna().mean() > 0.5:
        best, other = sorted([read(dayfirst=False), read(dayfirst=True)], key=_unevenness)
    refuse(cells, best.isna(), "is not a date. Correct it, or pass --date-format or --time none.")
    if _unevenness(other) <= (0, 3 * _unevenness(best)[1]):
        hint = "Pass --date-format, such as %d/%m/%Y."
        refuse(cells, best != other, f"may start with the day or the month. {hint}")
    return best


def refuse(cells: pd.Series, bad: np.ndarray, problem: str) -> None:
    """Name the first cell that is `bad`, if any is."""
    if bad.any():
        line, cell = next(cells[np.asarray(bad)].items())
        raise InputError(f"line {line}, column {cells.name!r}: {cell!r} {problem}")


def _unevenness(times: pd.Index) -> tuple[int, float]:
    steps = np.diff(np.unique(times.dropna().asi8))
    return int(times.isna().sum()), steps.max() / steps.min() if len(steps) else 1.0
