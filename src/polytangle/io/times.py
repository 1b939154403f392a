"""Which columns of a table give the time, and the index that they make."""

import re
from contextlib import suppress

import numpy as np
import pandas as pd

from polytangle.base import Array, InputError
from polytangle.io.cells import DATE, MONTH, QUALIFIER, TEXT, TIME, TIME_NAME, numbers, refuse
from polytangle.io.dates import read_dates, through_midnight
from polytangle.io.grid import Columns

COUNTER_NAME = re.compile(rf"(t|k|n|step|year|month|day|seconds?){QUALIFIER}", re.IGNORECASE)
LOOSE_NAME = re.compile(rf"({TIME})[\W_].*", re.IGNORECASE)
NO_NAME = re.compile(r"c\d+|Unnamed: \d+|__\w+__")
COMPACT_DATE = r"(19|20)\d\d(0[1-9]|1[0-2])([0-3]\d(\d{4}|\d{6})?)?"
CALENDAR = {"yr": "year", "mon": "month"}
CALENDAR |= {x: x for x in ("year", "quarter", "month", "day", "hour", "minute")}


def dated(column: pd.Series) -> bool:
    cell = next(filter(None, map(str, column.head(10))), "")
    compact = str(column.name).lower() == "date" and re.fullmatch(r"(19|20)\d{6}", cell)
    return column.dtype.kind == "M" or bool(compact or DATE.match(cell))


def timelike(
    columns: Columns, numeric: list[str], first: str | None, ids: pd.Series | None
) -> list[str]:
    """Return the columns of dates, and the `numeric` ones that count time or rows."""
    counts = {name: column for name, column in columns.items() if name in numeric}
    found = {name for name, column in columns.items() if dated(column) or _names_months(column)}
    found |= {x for x in counts if TIME_NAME.fullmatch(x) or x.lower() in CALENDAR}
    if not any(name.lower() in ("year", "yr") for name in found):
        found = {x for x in found if x.lower() != "quarter" or dated(columns[x])}
    found |= {x for x in counts if COUNTER_NAME.fullmatch(x) and _steps(counts[x], ids).min() > 0}
    if not found:
        found = {x for x in counts if _could_be_time(counts[x], x == first, ids)}
    found |= {x for x in counts if NO_NAME.fullmatch(x) and _is_even(_steps(counts[x], ids))}
    return [name for name in columns if name in found]


def time_columns(columns: Columns, ids: pd.Series | None) -> list[str]:
    """Of timelike columns, pick one, a date and a time of day, or the parts of a date."""
    dates = [name for name, column in columns.items() if dated(column)]
    clocks = [name for name in dates if re.match(r"\d\d?:\d\d", str(columns[name].iloc[0]))]
    if dates:
        return [name for name in dates if name not in clocks][:1] + clocks[:1]
    parts = {CALENDAR[name.lower()]: name for name in columns if name.lower() in CALENDAR}
    if "year" in parts and parts.keys() & {"month", "quarter"}:
        return list(parts.values())
    whole = [x for x in parts.values() if _is_sorted(_steps(columns[x], ids))]
    counters = [name for name in columns if name.lower() not in CALENDAR or name in whole]
    return sorted(counters, key=lambda name: (_counts_rows(name), name not in whole))[:1]


def stamps(
    columns: list[pd.Series], spelling: str | None, ids: pd.Series | None
) -> pd.Index | None:
    """Read the time columns as dates or durations, or return None if they only hold numbers."""
    first, *others = columns
    if first.dtype.kind == "M" and not others:
        return pd.DatetimeIndex(first)
    if others and not dated(first):
        return read_dates(_joined_parts(columns), None).rename("date")
    text = first.astype(TEXT).fillna("")
    compact = re.fullmatch(COMPACT_DATE, text.iloc[0]) and text.str.fullmatch(COMPACT_DATE).all()
    if not (spelling or compact or dated(first)):
        return None
    for clock in others:
        text = (text.str.removesuffix(" 00:00:00") + " " + clock).rename(first.name)
    index = read_dates(text, spelling).rename(first.name)
    if isinstance(index, pd.TimedeltaIndex):
        return pd.Index(_by_record(pd.Series(index), ids).transform(through_midnight))
    return index


def counted(column: pd.Series, values: Array) -> pd.Index:
    """Make an index of a column's numbers. Those named as dates may be a spreadsheet's days."""
    refuse(column, np.isnan(values), "is no time. Fill it in, or pass --time none.")
    named = str(column.name).lower() in ("date", "datetime", "ds")
    if named and ((values > 2e4) & (values < 8e4)).all():
        return pd.to_datetime(values, unit="D", origin="1899-12-30").round("s").rename(column.name)
    return pd.Index(values.astype(int) if (values % 1 == 0).all() else values, name=column.name)


def oldest_first(frame: pd.DataFrame, ids: pd.Series | None) -> pd.DataFrame:
    """Reverse each record that runs newest first."""
    if frame.index.is_monotonic_increasing:
        return frame
    rows, times = np.arange(len(frame)), _by_record(pd.Series(frame.index), ids)
    for key in times.size().index[times.first() > times.last()]:
        if times.get_group(key).is_monotonic_decreasing:
            rows[times.indices[key]] = times.indices[key][::-1]
    return frame.iloc[rows]


def _joined_parts(columns: list[pd.Series]) -> pd.Series:
    """Write a year, a month or quarter, and any day, hour and minute as one date."""
    texts = (column.astype(TEXT).fillna("").str.removesuffix(".0") for column in columns)
    parts = {CALENDAR[str(text.name).lower()]: text for text in texts}
    if "month" not in parts:
        return (parts["year"] + " Q" + parts["quarter"].str.lstrip("Qq")).rename("year")
    day = parts["year"] + "-" + parts["month"] + "-" + parts.get("day", "1")
    minute = parts["minute"].str.pad(2, fillchar="0") if "minute" in parts else "00"
    return (day + " " + parts.get("hour", "0") + ":" + minute).rename("year")


def _names_months(column: pd.Series) -> bool:
    named = str(column.name).lower() in CALENDAR
    return named and bool(re.fullmatch(f"{MONTH}|q[1-4]", str(column.iloc[0]).lower()))


def _counts_rows(name: str) -> bool:
    return bool(NO_NAME.fullmatch(name) or re.match("index|sample|k|n|step", name.lower()))


def _could_be_time(column: pd.Series, first: bool, ids: pd.Series | None) -> bool:
    """Judge a column of a file in which nothing is plainly the time."""
    name = str(column.name)
    steps = _steps(column, ids)
    if LOOSE_NAME.fullmatch(name):
        return _is_sorted(steps)
    counts = COUNTER_NAME.fullmatch(name) or re.fullmatch(r"(1[89]|20)\d\d", str(column.iloc[0]))
    return first and (_is_even(steps) or (bool(counts) and _is_even(-steps)))


def _by_record(values: pd.Series, ids: pd.Series | None) -> pd.api.typing.SeriesGroupBy:
    return values.groupby(np.zeros(len(values)) if ids is None else pd.Series(ids.factorize()[0]))


def _steps(column: pd.Series, ids: pd.Series | None) -> pd.Series:
    """The steps within records, or none if a cell is no number."""
    commas = any("," in str(cell) for cell in column.head(100))
    with suppress(InputError):
        if not (values := pd.Series(numbers(column, "," if commas else "."))).hasnans:
            return (values if ids is None else _by_record(values, ids)).diff().dropna()
    return pd.Series(dtype=float)


def _is_sorted(steps: pd.Series) -> bool:
    return steps.min() > 0 or steps.max() < 0


def _is_even(steps: pd.Series) -> bool:
    """Whether all steps rise, and nine in ten by the same amount."""
    return steps.min() > 0 and np.isclose(steps, steps.median(), rtol=0.01, atol=0).mean() > 0.9
