"""Dates and times of day from text. pandas parses them; the order of the fields is chosen here."""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import timezone
from zoneinfo import available_timezones

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from polytangle.base import InputError
from polytangle.io.cells import MONTH, TEXT, WEEKDAY, refuse

DAY = pd.Timedelta(days=1)
# The orders of a date's fields, in strptime's letters. Of two that agree, the first is taken.
ORDERS = "Ymd dmY mdY dmy mdy ymd dbY bdY Ybd dby bdy ybd Ym mY Yb bY by yb"
QUARTERS = {"1": " jan ", "2": " apr ", "3": " jul ", "4": " oct "}
CLOCK = r"^(\d\d)(?::(\d\d(?:[.,]\d+)?))? ?([ap]m)? ?(z|utc|gmt)?(?:([-+]\d\d?):?(\d\d)?)?$"
COMPACT_TIME = r"^(\d{8})[T ]?(\d\d)(\d\d)"  # as in 20240131T2359, where seconds may follow
DAYS = r"(\d+ days?)?"  # at the start of a duration
USUAL_ZONES = ("CET", "Europe/London", "EET", "EST5EDT", "CST6CDT", "MST7MDT", "PST8PDT")
NO_DATE = "is not a date. Correct it, or pass --date-format or --time none."


def read_dates(cells: pd.Series, spelling: str | None) -> pd.Index:
    """Read dates, or as durations the times that have no date."""
    refuse(cells, cells == "", NO_DATE)
    if spelling:
        return _spelled(cells, spelling)
    with suppress(pa.ArrowInvalid):
        return pd.DatetimeIndex(np.asarray(pa.array(cells).cast(pa.timestamp("us"))))  # ISO 8601
    day, clock, offset = _split(cells)
    refuse(cells, clock.isna(), NO_DATE)
    if re.fullmatch(DAYS, day.iloc[0]):
        refuse(cells, ~day.str.fullmatch(DAYS), NO_DATE)
        return clock + DAY * ("0" + day.str.rstrip(" days")).astype(int).to_numpy()
    refuse(cells, clock > DAY, NO_DATE)
    local = _days(day, cells) + clock
    if offset.isna().all():
        return local
    refuse(cells, offset.isna(), "has no UTC offset, as others have. Give it one.")
    return _zoned(local, (local - offset).tz_localize("UTC"))


def through_midnight(times: pd.Series) -> pd.Series:
    """Add a day to times of day at each midnight that they pass, in either direction."""
    steps = times.diff()
    if times.max() > DAY:
        return times
    if (steps < 0 * DAY).sum() > (steps > 0 * DAY).sum() and steps.abs().median() < DAY / 2:
        passed = (steps > DAY / 2).cumsum()
        return times + DAY * (passed.iloc[-1] - passed)
    return times + DAY * (steps <= -DAY / 2).cumsum()


def _split(cells: pd.Series) -> tuple[pd.Series, pd.TimedeltaIndex, pd.TimedeltaIndex]:
    """Return the day as text, the time of day, and the UTC offset."""
    if re.match(COMPACT_TIME, cells.iloc[0]):
        cells = cells.str.replace(COMPACT_TIME, r"\1 \2:\3", regex=True)
        cells = cells.str.replace(r"( \d\d:\d\d)(\d\d)", r"\1:\2", regex=True)
    # Stamps seldom repeat, but their halves on either side of the first colon do.
    timed = cells.where(cells.str.contains(":", regex=False), cells + " 0:00")
    halves = pc.split_pattern(pa.array(timed), ":", max_splits=1)
    head, tail = (pd.Series(pc.list_element(halves, k), dtype=TEXT) for k in (0, 1))
    start, rest = _once_each(head, _day_and_hour), _once_each(tail, _minutes_and_offset)
    hours = start["hour"].where(rest["half"].isna(), start["hour"] % 12 + rest["half"])
    clock = hours * pd.Timedelta(hours=1) + rest["minutes"]
    return start["day"], pd.TimedeltaIndex(clock), pd.TimedeltaIndex(rest["offset"].array)


def _once_each(cells: pd.Series, parse: Callable[[pd.Series], pd.DataFrame]) -> pd.DataFrame:
    codes, distinct = cells.factorize()
    return parse(pd.Series(distinct)).take(codes).set_axis(cells.index)


def _day_and_hour(text: pd.Series) -> pd.DataFrame:
    parts = text.str.extract(r"^(?:(.*?)(?:,? +|[T_]))?(\d+)$")
    return pd.DataFrame({"day": parts[0].fillna(""), "hour": parts[1].astype("Int64")})


def _minutes_and_offset(text: pd.Series) -> pd.DataFrame:
    minute, second, half, utc, hours, minutes = (
        part for _, part in text.str.lower().str.extract(CLOCK).items()
    )
    seconds = 60 * minute.astype(float) + second.fillna("0").str.replace(",", ".").astype(float)
    hours = hours.mask(hours.isna() & utc.notna(), "+0")
    offset = pd.to_timedelta(hours + ":" + minutes.fillna("00") + ":00").dt.as_unit("us")
    elapsed = pd.to_timedelta((1e9 * seconds.where(seconds <= 3600)).round())
    if not elapsed.dt.nanoseconds.any():  # nanoseconds would confine dates to 1678-2261
        elapsed = elapsed.dt.as_unit("us")
    noon = half.map({"am": 0, "pm": 12}).astype("Int64")
    return pd.DataFrame({"minutes": elapsed, "half": noon, "offset": offset})


def _spelled(cells: pd.Series, spelling: str) -> pd.Index:
    try:
        stamps = pd.to_datetime(cells.array, format=spelling, utc="%z" in spelling, errors="coerce")
    except (ValueError, re.error) as error:
        raise InputError(f"column {cells.name!r}: {error}. Check --date-format.") from None
    refuse(cells, stamps.isna(), NO_DATE)
    if "%z" in spelling:
        local = pd.to_datetime(cells.array, format=spelling.split("%z")[0], exact=False)
        return _zoned(local, stamps)
    return _in_century(stamps) if "%y" in spelling else stamps


def _days(days: pd.Series, cells: pd.Series) -> pd.DatetimeIndex:
    """Read days in the order of fields that makes them clearly the most regular."""
    codes, distinct = days.factorize()
    readings = _readings(distinct)
    order, *rivals = sorted(readings, key=lambda order: _irregularity(readings[order]))
    best = readings[order]
    refuse(cells, best.isna()[codes], NO_DATE)
    unsorted, _, unevenness = _irregularity(best)
    hint = "Pass --date-format, such as %d/%m/%Y or %y-%m-%d."
    for rival in rivals:
        if _irregularity(readings[rival]) <= (unsorted, 0, 3 * unevenness):
            first = "the year or the day" if "y" in rival[0] + order[0] else "the day or the month"
            refuse(cells, (readings[rival] != best)[codes], f"may start with {first}. {hint}")
    if order in ("by", "yb") and (best.month[1:] == best.month[:-1]).sum() >= len(best) / 2:
        refuse(cells, cells != "", f"may hold a day or a year. {hint}")
    return best[codes]


def _readings(days: pd.Index) -> dict[str, pd.DatetimeIndex]:
    """Read the days in each order that suits many of them."""
    fields = [_fields(day) for day in days]
    trial = fields[:: len(fields) // 20 + 1]
    valid = {order: _ordered(trial, order).notna().sum() for order in ORDERS.split()}
    orders = [order for order in valid if 2 * valid[order] >= max(valid.values()) > 0] or ["Ymd"]
    readings = {order: _ordered(fields, order) for order in orders}
    # A year of two digits seldom comes first, except with hyphens as in ISO 8601.
    usual = {order: dates for order, dates in readings.items() if order[0] != "y"}
    hyphens = re.fullmatch(r"[-\d]+", days[0])
    return usual if not hyphens and any(map(_is_plausible, usual.values())) else readings


def _is_plausible(dates: pd.DatetimeIndex) -> bool:
    """Whether dates are sorted, and not all anniversaries of a day such as 24 January."""
    yearly = len(dates) > 1 and dates.day.nunique() == dates.month.nunique() == 1
    return not _irregularity(dates)[0] and not (yearly and 1 < dates.day.max() < 30)


def _fields(day: str) -> str:
    """Set off a date's fields by spaces, with a month's short name for a month or a quarter."""
    day = re.sub(rf"^{WEEKDAY}|(?<=\d)(st|nd|rd|th)", "", day.lower())
    day = re.sub(r"^([1-4])q|q([1-4])", lambda match: QUARTERS[match[1] or match[2]], day)
    day = re.sub(r"^(\d{4})m?(\d\d?)(\d\d)?$", r"\1 \2 \3", re.sub(MONTH, r" \1 ", day))
    return " ".join(re.findall(r"\w+", day))


def _ordered(fields: list[str], order: str) -> pd.DatetimeIndex:
    spelling = " ".join(f"%{letter}" for letter in order)
    dates = pd.to_datetime(fields, format=spelling, errors="coerce")
    return _in_century(dates) if "y" in order and dates.notna().any() else dates


def _in_century(dates: pd.DatetimeIndex) -> pd.DatetimeIndex:
    """Put years of two digits in the shortest span that ends at most ten years from now."""
    years = np.unique(dates.dropna().year)
    last = years[np.diff(years, append=years[0] + 100).argmax()]
    dates = dates.where(dates.year <= last, dates - pd.DateOffset(years=100))
    return dates - pd.DateOffset(years=100) if last > pd.Timestamp.now().year + 10 else dates


def _irregularity(dates: pd.DatetimeIndex) -> tuple[bool, int, float]:
    """Whether the dates are unsorted, how many are missing, and the longest step by the least."""
    known = dates.dropna()
    unsorted = not (known.is_monotonic_increasing or known.is_monotonic_decreasing)
    steps = np.diff(np.unique(known.asi8))
    return unsorted, len(dates) - len(known), steps.max() / steps.min() if len(steps) else 1.0


def _zoned(local: pd.DatetimeIndex, utc: pd.DatetimeIndex) -> pd.DatetimeIndex:
    """Return UTC, or, if the stamps keep to the local calendar, a zone that has their offsets."""
    offsets = (local - utc.tz_localize(None)).unique()
    times = [(x - x.normalize()).round("15min").nunique() for x in (local, utc)]
    if len(offsets) == 1 and times[0] == 1:
        return utc.tz_convert(timezone(offsets[0]))
    if 1.5 * times[0] > times[1] or local.nunique() < utc.nunique():
        return utc
    zoned = (utc.tz_convert(zone) for zone in (*USUAL_ZONES, *sorted(available_timezones())))
    return next((stamps for stamps in zoned if stamps.tz_localize(None).equals(local)), local)
