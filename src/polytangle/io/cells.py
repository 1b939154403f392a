"""What a cell of text holds, and its number, as people and spreadsheets write them."""

import re
from collections.abc import Iterable
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import ArrayLike

from polytangle.base import Array, InputError

TEXT = pd.StringDtype("pyarrow")
MISSING = ("", "na", "nan", "n/a", "#n/a", "null", "none")
MONTH = (
    "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(?:uary|ruary|ch|il|y|ust|t?ember|t|e|ober)?"
)
WEEKDAY = r"(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\W+"
DATE = re.compile(
    rf"""({WEEKDAY})?(
        \d+([-/])\d+\3\d | \d\d?\.\ ?\d\d?\.\ ?\d\d(\d\d)?\b | \d{{4}}\.\d\d?\.\d\d?\b  # days
      | \d+(th|st|nd|rd)?\W*{MONTH}(\W*\d|$) | {MONTH}\W+\d | \d{{4}}[-/m]\d\d?$ | \d\d?/\d{{4}}$
      | \d{{4}}\W?q[1-4]$ | (q[1-4]\W+|[1-4]q\W?)\d\d(\d\d)?$ | q[1-4]\d{{4}}$  # quarters
      | \d{{8}}[t\ ]\d\d | (\d+\ days?,?\ )?\d+:\d\d  # times of day, and durations
    )""",
    re.IGNORECASE | re.VERBOSE,
)
# Loosely a number or a date, so that a cell that is nearly one is reported and not passed over.
VALUE = re.compile(
    DATE.pattern + r"| [-+\u2212($€£]*[.,]?\d([\d\W]|e[-+\d]|d[-+])*([ij]\)?)?$"
    r"| .*\d[\s,/-]+(19|20)\d\d\b",
    DATE.flags,
)
# A time's name may have a unit or a qualifier, as in time_s, Time [ms] and sample no.
QUALIFIER = (
    r"(\.\d+|[\W_]+(in )?([mnuµμ]?s(ec(ond)?s?)?|min(ute)?s?|h|hrs?|hours?|d|days?"
    r"|weeks?|months?|years?|time|stamp|utc|gmt|local|no|nr|num|number|id|idx|index|step)\W*)?"
)
TIME = "time|timestamp|date|datetime"
TIME_NAME = re.compile(rf"({TIME}|ds|index|sample){QUALIFIER}|({TIME}) ?[(\[].*", re.IGNORECASE)
NUMBER = r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?"
GROUPED = "[-+]?[1-9]\\d{0,2}([,' \u2019\u00a0\u2009\u202f]\\d{3})+(\\.\\d*)?"
THOUSANDS = "[-+\u2212]?[1-9]\\d{0,2}[.,]\\d{3}"  # or three decimals


def escaped(text: str) -> str:
    """Keep a spreadsheet from taking text for a formula."""
    return re.sub(r"^(?=[-=+@\t\r])", "'", text)


def unescaped(text: str) -> str:
    return re.sub(r"^'(?=[-=+@])", "", text)


def decimal_mark(columns: Iterable[pd.Series]) -> str | None:
    """The mark that some number leaves no doubt of, as 0,125 and 1.234.567 do but 1,125 not."""
    texts = [x.iloc[:: len(x) // 2000 + 1] for x in columns if x.dtype == TEXT]
    sure = [x[~x.str.fullmatch(THOUSANDS)] for x in texts]
    for mark, other in (".,", ",."):
        decimals = rf"\W?[^{mark}a-zA-Z]*[{mark}]\d+([eEdD][-+]?\d+)?"
        thousands = rf"\W?\d+([{other}]\d{{3}}){{2,}}"
        if any(x.str.fullmatch(f"({decimals}|{thousands})").any() for x in sure):
            return mark
    return None


def refuse_doubtful(cells: pd.Series, separator: str | None) -> None:
    """With no decimal mark known, 1,084 is doubtful. So is 1.084 among semicolons or beside 995."""
    doubtful = cells[cells.str.len() > 4]
    doubtful = doubtful[doubtful.str.fullmatch(THOUSANDS)]
    if len(doubtful) and separator != ";" and not cells.str.fullmatch(r"-?[1-9]\d\d?").any():
        doubtful = doubtful[doubtful.str.contains(",", regex=False)]
    hint = "Pass --decimal , or --decimal ."
    refuse(doubtful, doubtful != "", f"may have decimals or thousands. {hint}")


def are_labels(cells: pd.Series) -> bool:
    """Whether these are names of categories: words, and not only those of a switch."""
    words = {word.lower() for word in cells.unique()} - {""}
    switch = bool(words & {"true", "false"}) and words <= {"true", "false", *MISSING}
    return bool(words) and not switch and not any(map(VALUE.match, words))


def numbers(cells: pd.Series, mark: str | None) -> Array:
    """Read a column, with NaN for each missing value."""
    if cells.dtype.kind == "c" or re.search(r"\d[ij]\)?$", str(cells.iloc[0])):
        remedy = "Save its real and imaginary parts as two columns, or name the columns to use."
        raise InputError(f"column {cells.name!r} is complex. {remedy}")
    if cells.dtype != TEXT:
        return cells.to_numpy(float, na_value=np.nan)
    text = cells.str.replace(".", "'").str.replace(",", ".") if mark == "," else cells
    with suppress(pa.ArrowInvalid):
        if not np.isinf(values := _floats(text)).any():
            return values
    odd = ~text.str.fullmatch(NUMBER)
    text = text.mask(odd, _plain(text[odd]))
    bad = ~text[odd].str.fullmatch(f"({NUMBER}|nan)")
    refuse(cells[odd], bad, "is not a number. Correct it, or leave it empty.")
    values = _floats(text)
    refuse(cells, np.isinf(values), "is too large. Correct it, or leave it empty.")
    return values


def refuse(cells: pd.Series, bad: ArrayLike, problem: str) -> None:
    """Name the first cell that is `bad`, if any is."""
    if (bad := np.asarray(bad, bool)).any():
        line, cell = cells.index[bad.argmax()], str(cells.iloc[bad.argmax()])
        raise InputError(f"line {line}, column {cells.name!r}: {cell!r} {problem}")


def _floats(text: pd.Series) -> Array:
    empty = (text == "") | (text == "NA")
    return np.asarray(pa.array(text.mask(empty) if empty.any() else text).cast(pa.float64()))


def _plain(text: pd.Series) -> pd.Series:
    """Spell numbers, switches and missing values as Arrow reads them."""
    text = text.str.lower().str.replace("\N{MINUS SIGN}", "-")
    text = text.mask(text.str.fullmatch(GROUPED), text.str.replace(r"[^-+.\d]", "", regex=True))
    text = text.str.replace("d+", "e+").str.replace("d-", "e-")
    return text.replace({"true": "1", "false": "0"} | dict.fromkeys(MISSING, "nan"))
