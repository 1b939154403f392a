"""The calendar that dates keep to: of all that place them, the one with the fewest empty places."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from typing import NamedTuple

import numpy as np
import pandas as pd

from polytangle.base import Array, Indices
from polytangle.data.clock import Clock
from polytangle.data.spacing import TOLERANCE, lateness

HOUR, DAY = 3600, 86400
WEEK = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
CLOSURE = 4  # the most working days in a row that count as holidays
HOLIDAYS = 0.1  # their largest share of the rows, beyond one closure
ZONES = (  # one for each common rule of summer time
    *("Europe/Paris", "Europe/London", "Europe/Athens", "Europe/Moscow", "Atlantic/Azores"),
    *("America/New_York", "America/Mexico_City", "America/Havana", "America/Santiago"),
    *("America/Sao_Paulo", "America/Asuncion", "Australia/Sydney", "Pacific/Auckland"),
    *("Asia/Jerusalem", "Asia/Beirut", "Asia/Tehran", "Africa/Cairo", "Africa/Casablanca"),
)


class Placed(NamedTuple):
    clock: Clock
    counts: Indices  # of steps from each stamp to the next
    empty: int  # the places of the calendar that have no stamp
    moved: int  # the stamps that are only near their place


def elapsed(index: pd.DatetimeIndex | pd.TimedeltaIndex, usual: float | None = None) -> Array:
    """Return the seconds between stamps, without the hours that clock changes add or take away."""
    intervals = _seconds(index)
    if isinstance(index, pd.TimedeltaIndex) or not len(intervals):
        return intervals
    step = usual or np.quantile(intervals, 0.5, method="lower")
    jumps = np.abs(np.abs(intervals - step) - HOUR) <= TOLERANCE * min(step, HOUR)
    if not jumps.any() or step > DAY / 2:
        return intervals
    others = [index.tz_localize(None)] if index.tz else _in_zones(index, np.flatnonzero(jumps))
    readings = [intervals, *(x for x in map(_seconds, others) if not np.isnan(x).any())]
    return min(readings, key=lambda x: ((x <= 0).sum(), (np.abs(x - step) > HOUR / 2).sum()))


def on_calendar(index: pd.DatetimeIndex, blank: Clock, usual: Clock | None) -> Placed | None:
    """Place rising stamps on the `usual` calendar, or else on the best. `blank` lacks a step."""
    local = index.tz_localize(None)
    dates, time = _dates(local, _seconds(index))
    kept = usual and replace(usual, zone=blank.zone, name=blank.name)
    found = _place(dates, kept) if kept and kept.keeps_calendar else None
    if found is None:
        clocks = dict.fromkeys(_candidates(dates, index.freq, blank, daily=time is not None))
        placed = filter(None, (_place(dates, clock) for clock in clocks))
        found = min(placed, key=lambda x: (x.empty, x.moved), default=None)
    if found is None:
        return None
    # Moving the last stamp, rather than localising a date, keeps clear of ambiguous times.
    due = pd.Timestamp(found.clock.last) + (time or timedelta(0))
    last = index[-1] + (due - local[-1])
    last += due - last.tz_localize(None)
    holidays = tuple(day for day in found.clock.holidays if day > str(due))
    return found._replace(clock=replace(found.clock, last=str(last), holidays=holidays))


def name_of(step: pd.DateOffset | None) -> str | None:
    """Return the text of a frequency. A plain `DateOffset` has none that pandas can read."""
    return None if step is None or type(step) is pd.DateOffset else step.freqstr


def _seconds(index: pd.DatetimeIndex | pd.TimedeltaIndex) -> Array:
    return np.asarray((index[1:] - index[:-1]) / timedelta(seconds=1))


def _in_zones(local: pd.DatetimeIndex, jumps: Indices) -> Iterator[pd.DatetimeIndex]:
    """Read local times in each zone that changes its clocks after one of the rows `jumps`."""
    first = np.append(True, local.asi8[1:] > np.maximum.accumulate(local.asi8)[:-1])
    rows = np.column_stack([jumps, jumps + 1]).ravel()
    for zone in ZONES:
        ends = local[rows].tz_localize(zone, ambiguous=first[rows], nonexistent="NaT")
        if (np.abs(_seconds(ends) - _seconds(local[rows]))[::2] == HOUR).any():
            yield local.tz_localize(zone, ambiguous=first, nonexistent="NaT")


def _dates(
    local: pd.DatetimeIndex, intervals: Array
) -> tuple[pd.DatetimeIndex, pd.Timedelta | None]:
    """Split stamps into dates and their one time of day, if they keep to one."""
    if intervals.min() < DAY / 2:
        return local, None
    time = local[-1] - local[-1].normalize()
    offsets = np.asarray((local - time - (local - time).round("D")).total_seconds())
    drifts = len(intervals) > 1 and not np.ptp(intervals) and offsets.any()
    if drifts or np.ptp(offsets) > TOLERANCE * DAY:
        return local, None
    if abs(late := lateness(offsets)) != HOUR:  # which is a clock change, and so lasts
        time = (time - timedelta(seconds=late)) % timedelta(days=1)
    return (local - time).round("D"), time


def _candidates(
    dates: pd.DatetimeIndex, declared: pd.DateOffset | None, blank: Clock, daily: bool
) -> Iterator[Clock]:
    """Yield the calendars that the dates suggest. Of two that fit as well, the first is taken."""
    if isinstance(declared, pd.offsets.CDay) and declared.n == 1:
        week = " ".join(np.compress(declared.calendar.weekmask, WEEK))
        yield replace(blank, step="C", weekdays=week, holidays=tuple(map(str, declared.holidays)))
    parts = [part for part in (dates, dates[:12], dates[-12:], dates[:3]) if len(part) > 2]
    steps = [declared, *(pd.DatetimeIndex(part, freq="infer").freq for part in parts)]
    named = (replace(blank, step=step) for step in map(name_of, steps) if step)
    yield from (clock for clock in named if clock.keeps_calendar)
    if not daily:
        return
    days = int(np.quantile(_seconds(dates), 0.5, method="lower") // DAY)
    if days > 25:
        months, day = round(days / 30.44), int(pd.Series(dates.day).mode().max())
        for step in ("MS", "ME", "BMS", "BME"):
            yield replace(blank, step=f"{months}{step}" if months > 1 else step)
        yield replace(blank, step=f"{months}MS", day=day)
    elif days > 12:
        yield from (replace(blank, step=step) for step in ("SMS", "SME"))
    yield replace(blank, step=f"{days}D" if days > 1 else "D")
    weekdays = np.unique(dates.day_of_week)
    if days < 7 and len(dates) > 5 and weekdays.max() < 5:
        yield replace(blank, step="B")
    if days < 7 and 1 < len(weekdays) < 7 and len(dates) > 2 * len(weekdays):
        yield replace(blank, step="C", weekdays=" ".join(np.take(WEEK, weekdays)))


def _place(dates: pd.DatetimeIndex, clock: Clock) -> Placed | None:
    """Give each date its own place on a calendar, if most are exact and the rest are near."""
    with suppress(OverflowError, ValueError):  # a step far too long leaves the possible dates
        slack = timedelta(days=TOLERANCE * _seconds(dates).min() // DAY)
        grid = clock.dates(dates[0], dates[-1] + slack)
        if not len(grid) or grid[0] > dates[0] + slack:
            grid = clock.dates(dates[0] - slack, dates[-1] + slack)
        places = grid.get_indexer(dates, "nearest", tolerance=slack)
        counts, moved = np.diff(places), int((~dates.isin(grid)).sum())
        empty = int((counts - 1).sum())
        if clock.step in ("B", "C") and _has_holidays(counts):
            counts = np.where(counts <= CLOSURE + 1, np.minimum(counts, 1), counts)
        if places.min() >= 0 and counts.min() == 1 and 2 * moved <= len(dates):
            return Placed(replace(clock, last=str(grid[places[-1]])), counts, empty, moved)
    return None


def _has_holidays(counts: Indices) -> bool:
    """Whether so few working days are absent that they were closed, rather than lost."""
    return (counts[counts <= CLOSURE + 1] - 1).sum() <= CLOSURE + HOLIDAYS * len(counts)
