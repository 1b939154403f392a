"""Dates and times of day from text. pandas parses them; the order of the fields is chosen here."""

import re
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow.compute import list_element, split_pattern

from polytangle.base import Indices
from polytangle.io.cells import MONTH, TEXT, WEEKDAY, refuse

# The orders of a date's fields, in strptime's letters. Of two that agree, the first is taken.
ORDERS = "Ymd dmY mdY dmy mdy ymd dbY bdY Ybd dby bdy ybd Ym mY Yb bY by yb"
QUARTERS = {"1": " jan ", "2": " apr ", "3": " jul ", "4": " oct "}
COMPACT_TIME = r"^(\d{8})[T ]?(\d\d)(\d\d)(\d\d)?"
DURATION = r"(\d+ days?,? )?\d+:[0-5]\d(:[\d.]+)?"
NO_DATE = "is not a date. Correct it, or pass --date-format or --time none."
Factorised = tuple[Indices, pd.Index]  # each cell's place among the distinct values, and those


def read_dates(cells: pd.Series, spelling: str | None) -> pd.Index:
    """Read dates, or as durations the times that have no date."""
    if spelling:
        stamps = pd.to_datetime(cells.array, format=spelling, utc="%z" in spelling, errors="coerce")
        refuse(cells, stamps.isna(), NO_DATE)
        return _in_century(stamps) if "%y" in spelling else stamps
    with suppress(pa.ArrowInvalid):  # ISO 8601. Arrow is slow to fail, so try one stamp first.
        pa.array(cells.head(1)).cast(pa.timestamp("us"))
        return pd.DatetimeIndex(np.asarray(pa.array(cells).cast(pa.timestamp("us"))))
    if re.fullmatch(DURATION, cells.iloc[0]) and cells.str.fullmatch(DURATION).all():
        return pd.to_timedelta(cells.str.replace(r"^(\d+:\d\d)$", r"\1:00", regex=True).array)
    (day_codes, days), (codes, clocks) = _split(cells)
    clocks = clocks.str.replace(r":$|(?:UTC|GMT)([-+])", r"\1", regex=True).str.replace(",", ".")
    dated = ("1970-01-01 " + clocks).str.replace("01 24:00", "02 00:00")
    moments = pd.to_datetime(dated, format="mixed", utc=True, errors="coerce").tz_localize(None)
    refuse(cells, (moments.isna() | clocks.str.match(r"\d+:\d+\."))[codes], NO_DATE)
    clock, zoned = moments[codes] - pd.Timestamp("1970"), clocks.str.contains("[-+ZUG]")[codes]
    refuse(cells, zoned != zoned[0], "must have a UTC offset, or no stamp may.")
    if (days == "").all():
        return clock
    stamps = (_days(day_codes, days, cells) + clock).tz_localize("UTC" if zoned[0] else None)
    daily = zoned[0] and clocks.str[:5].nunique() == 1  # in UTC, midnight may be the day before
    return stamps.tz_convert(pd.Timestamp(dated[codes[-1]]).tz) if daily else stamps


def _split(cells: pd.Series) -> tuple[Factorised, Factorised]:
    """Part the days from the times of day. Stamps seldom repeat, but up to their hour they do."""
    if re.match(COMPACT_TIME, cells.iloc[0]):
        cells = cells.str.replace(COMPACT_TIME, r"\1 \2:\3:\4", regex=True)
    if not (timed := cells.str.contains(":", regex=False)).all():
        cells = cells.where(timed, cells + " 0:00")
    halves = split_pattern(pa.array(cells), ":", max_splits=1)
    (head, heads), (tail, tails) = (
        pd.array(list_element(halves, k), TEXT).factorize() for k in (0, 1)
    )
    parts = pd.Series(heads).str.extract(r"(.*?)[ ,T_]*(\d*)$")
    (day, days), (hour, hours) = parts[0].factorize(), parts[1].factorize()
    codes, pairs = pd.factorize(hour[head] * len(tails) + tail)
    return (day[head], days), (codes, hours[pairs // len(tails)] + ":" + tails[pairs % len(tails)])


def _days(codes: Indices, distinct: pd.Index, cells: pd.Series) -> pd.DatetimeIndex:
    """Read days in the order of fields that makes them clearly the most regular."""
    fields = [_fields(day) for day in distinct]
    orders = [x for x in ORDERS.split() if _ordered(fields[:1], x).notna()[0]] or ["Ymd"]
    readings = {order: _ordered(fields, order) for order in orders}
    # A year of two digits seldom comes first, except as in ISO 8601.
    usual = {order: dates for order, dates in readings.items() if order[0] != "y"}
    if re.search(r"[^-\d]", distinct[0]) and any(map(_is_plausible, usual.values())):
        readings = usual
    best, *rivals = sorted(readings.values(), key=_irregularity)
    refuse(cells, best.isna()[codes], NO_DATE)
    first = "the year or the day" if len(readings) > len(usual) else "the day or the month"
    unsorted, _, unevenness = _irregularity(best)
    hint = "Pass --date-format, such as %d/%m/%Y or %y-%m-%d."
    for rival in (x for x in rivals if _irregularity(x) <= (unsorted, 0, 3 * unevenness)):
        refuse(cells, (rival != best)[codes], f"may start with {first}. {hint}")
    if orders[0] in ("by", "yb") and np.mean(np.diff(best.month, prepend=0) == 0) > 0.4:
        refuse(cells, cells != "", f"may hold a day or a year. {hint}")
    return best[codes]


def _fields(day: str) -> str:
    """Set off a date's fields by spaces, with a month's short name for a month or a quarter."""
    day = re.sub(rf"^{WEEKDAY}|(?<=\d)(st|nd|rd|th)", "", day.lower())
    day = re.sub(r"^([1-4])q|q([1-4])", lambda match: QUARTERS[match[1] or match[2]], day)
    day = re.sub(r"^(\d{4})m?(\d\d?)(\d\d)?$", r"\1 \2 \3", re.sub(MONTH, r" \1 ", day))
    return " ".join(re.findall(r"\w+", day))


def _ordered(fields: list[str], order: str) -> pd.DatetimeIndex:
    dates = pd.to_datetime(fields, format=" ".join(f"%{x}" for x in order), errors="coerce")
    return _in_century(dates) if "y" in order and dates.notna().any() else dates


def _in_century(dates: pd.DatetimeIndex) -> pd.DatetimeIndex:
    """Put years of two digits in the shortest span that ends at most ten years from now."""
    years = np.unique(dates.dropna().year)
    last = years[np.diff(years, append=years[0] + 100).argmax()]
    dates = dates.where(dates.year <= last, dates - pd.DateOffset(years=100))
    return dates - pd.DateOffset(years=100) if last > pd.Timestamp.now().year + 10 else dates


def _is_plausible(dates: pd.DatetimeIndex) -> bool:
    """Whether dates are sorted, and not all anniversaries of a day such as 24 January."""
    yearly = len(dates) > 1 and dates.day.nunique() == dates.month.nunique() == 1
    return not _irregularity(dates)[0] and not (yearly and 1 < dates.day.max() < 30)


def _irregularity(dates: pd.DatetimeIndex) -> tuple[bool, int, float]:
    """Whether the dates are unsorted, how many are missing, and the longest step by the least."""
    known = dates.dropna()
    unsorted = not (known.is_monotonic_increasing or known.is_monotonic_decreasing)
    steps = np.diff(np.unique(known.asi8))
    return unsorted, len(dates) - len(known), steps.max() / steps.min() if len(steps) else 1.0
