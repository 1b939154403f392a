"""Which columns of a table give the time, and the index that they make."""

import re
from contextlib import suppress

import numpy as np
import pandas as pd

from polytangle.base import InputError
from polytangle.io.cells import DATE, QUALIFIER, TEXT, TIME_NAME, Column, refuse, sampled
from polytangle.io.dates import read_dates

COUNTER_NAME = re.compile(rf"(?i)(t|k|n|step|year|month|day|seconds?){QUALIFIER}")
DATE_NAME = re.compile(r"(?i)(\w+[ _])?(date|datetime|ds)")
NO_NAME = re.compile(r"c\d+|Unnamed: \d+|#")
COMPACT_DATE = r"(19|20)\d\d(0[1-9]|1[0-2])([0-3]\d(\d{4}|\d{6})?)?"
CALENDAR = {"yr": "year", "mon": "month"}
CALENDAR |= {x: x for x in ("year", "quarter", "month", "day", "hour", "minute")}
DAY = pd.Timedelta(days=1)


def timelike(columns: dict[str, Column], counts: list[str], ids: pd.Series | None) -> list[str]:
    """Return the columns of dates, and those of `counts` that count time or rows."""
    found = {name for name, column in columns.items() if _is_dated(column.cells)}
    found |= {x for x in columns if x.lower() in CALENDAR and counts}
    found |= set(filter(TIME_NAME.fullmatch, counts))
    found |= {x for x in counts if COUNTER_NAME.fullmatch(x) and _steps(columns[x], ids).min() > 0}
    doubtful = {*filter(NO_NAME.fullmatch, columns), *([] if found else list(columns)[:1])}
    found |= {x for x in counts if x in doubtful and _counts(columns[x], ids)}
    return [name for name in columns if name in found]


def time_columns(columns: dict[str, Column], ids: pd.Series | None) -> list[str]:
    """Of timelike columns, pick one, a date and a time of day, or the parts of a date."""
    if dates := [name for name, column in columns.items() if _is_dated(column.cells)]:
        clocks = [name for name in dates if re.match(r"\d+:", str(columns[name].cells.iloc[0]))]
        return [name for name in dates if name not in clocks][:1] + clocks[:1]
    parts = {CALENDAR[name.lower()]: name for name in columns if name.lower() in CALENDAR}
    if "year" in parts and parts.keys() & {"month", "quarter"}:
        return list(parts.values())
    whole = [x for x in parts.values() if abs(np.sign(_steps(columns[x], ids)).mean()) == 1]
    counters = whole + [name for name in columns if name.lower() not in CALENDAR]
    rows = f"(?i)index|sample|k|n|step|{NO_NAME.pattern}"
    return sorted(counters, key=lambda name: bool(re.match(rows, name)))[:1]


def index_of(columns: list[Column], spelling: str | None, ids: pd.Series | None) -> pd.Index:
    """Read the time columns as dates, durations or numbers."""
    first, *others = (column.cells for column in columns)
    if first.dtype.kind == "M" and not others:
        return pd.DatetimeIndex(first)
    compact = _text(sampled(first)).str.fullmatch(COMPACT_DATE).all()
    if not (others or spelling or compact or _is_dated(first)):
        x = columns[0].numbers
        refuse(first, np.isnan(x), "is no time. Fill it in, or pass --time none.")
        if DATE_NAME.fullmatch(first.name) and ((x > 2e4) & (x < 8e4)).all():  # a sheet's days
            return pd.to_datetime(x, unit="D", origin="1899-12-30").round("s").rename(first.name)
        return pd.Index(x.astype(int) if (x == x.round()).all() else x, name=first.name)
    text = _text(first)
    if text.iloc[0].isdecimal() and not (compact or spelling):
        text = text.str.replace(r"^(\d\d?)(\d\d)(\d\d)$", r"\1-\2-\3", regex=True)
    if others and _is_dated(first):
        text = (text.str.removesuffix(" 00:00:00") + " " + others[0]).rename(first.name)
    elif others:
        part = {CALENDAR[x.name.lower()]: _text(x) for x in (first, *others)}
        month = part["month"] if "month" in part else "Q" + part["quarter"].str.lstrip("Qq")
        day = part["year"] + " " + month + " " + part.get("day", "1")
        text = (day + " " + part.get("hour", "0") + ":" + part.get("minute", "0")).rename("date")
    index = read_dates(text, spelling).rename(text.name)
    if index.dtype.kind == "m" and index.max() < DAY:
        return pd.Index(by_record(index, ids).transform(_through_midnight))
    return index


def by_record(values: pd.Index | pd.Series, ids: pd.Series | None) -> pd.api.typing.SeriesGroupBy:
    return pd.Series(values).groupby(np.zeros(len(values)) if ids is None else ids.factorize()[0])


def _through_midnight(times: pd.Series) -> pd.Series:
    """Add a day at each midnight that times of day pass, in either direction."""
    sign = -1 if -DAY / 2 < times.diff().median() < 0 * DAY else 1
    days = sign * (sign * times.diff() <= -DAY / 2).cumsum()
    return times + DAY * (days - days.min())


def _text(cells: pd.Series) -> pd.Series:
    return cells if cells.dtype == TEXT else cells.astype(TEXT).fillna("").str.removesuffix(".0")


def _is_dated(cells: pd.Series) -> bool:
    text = _text(cells.head(100))
    named = DATE_NAME.fullmatch(cells.name) and text.str.fullmatch(r"\d\d[0-3]\d{3}(\d\d)?").any()
    return bool(named or re.match(DATE, next(filter(None, text), "")))


def _steps(column: Column, ids: pd.Series | None) -> pd.Series:
    """The steps within records, or none if a cell is no number."""
    with suppress(InputError):
        if not (values := pd.Series(column.numbers)).hasnans:
            return (values if ids is None else by_record(values, ids)).diff().dropna()
    return pd.Series(dtype=float)


def _counts(column: Column, ids: pd.Series | None) -> bool:
    """Whether all steps rise, and nine in ten alike. Years and named counters may fall instead."""
    steps, name = _steps(column, ids), str(column.cells.name)
    if COUNTER_NAME.fullmatch(name) or re.fullmatch(r"(1[89]|20)\d\d", str(column.cells.iloc[0])):
        steps *= np.sign(steps.sum())
    return steps.min() > 0 and np.isclose(steps, steps.median(), rtol=0.01, atol=0).mean() > 0.9
