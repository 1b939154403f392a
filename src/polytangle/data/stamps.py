"""The index of a pandas record: where it has gaps, and which clock it keeps."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.tseries.frequencies import to_offset

from polytangle.base import Array, Indices, InputError
from polytangle.data.calendars import DAY, HOUR, elapsed, name_of, on_calendar
from polytangle.data.clock import Clock
from polytangle.data.spacing import LONGEST, TOLERANCE, spacing

KINDS = {pd.DatetimeIndex: "datetime", pd.PeriodIndex: "period", pd.TimedeltaIndex: "timedelta"}


def read_index(index: pd.Index, usual: Clock | None = None) -> tuple[Indices, Clock]:
    """Return the rows that follow a gap, and the clock, which must keep the `usual` pace."""
    gaps, _, clock = read_gaps(index, usual)
    return gaps, clock


def read_gaps(index: pd.Index, usual: Clock | None) -> tuple[Indices, Array, Clock]:
    """As `read_index`, with the rows that each gap lacks. Labels that are not times have none."""
    if index.nlevels > 1:
        raise InputError("The index has several levels. Make them the columns unique_id and ds.")
    if (kind := kind_of(index)) is None:
        return np.empty(0, int), np.empty(0), Clock("number", len(index) - 1, 1)
    regular = isinstance(index, pd.RangeIndex) or (kind in ("datetime", "timedelta") and index.freq)
    if regular and len(index) > LONGEST and index[0] < index[1]:  # its end tells all
        index = index[-100:]
    usual = usual if usual and usual.kind == kind and not usual.counts_rows else None
    intervals = _intervals(index, usual)
    _require_rising(index, intervals)
    name = None if index.name is None else str(index.name)
    blank = Clock(kind, str(index[-1]), "D", _zone(index), name)
    read = {"number": _numbers, "period": _periods}.get(kind, _times)
    counts, clock = read(index, intervals, blank, usual)
    if (uneven := np.isnan(counts)).any():
        remedy = "Resample the data evenly, fit a continuous model with dynamics='flow'"
        raise _refusal(index, int(uneven.argmax()) + 1, f"is off the usual step. {remedy}")
    if usual and not clock.counts_rows and not 0.7 < clock.span / usual.span < 1.45:
        problem = f"starts steps of {clock.step}, not the model's {usual.step}. Resample"
        raise _refusal(index, 0, problem)
    gaps = np.flatnonzero(counts > 1)
    return gaps + 1, counts[gaps] - 1, clock


def is_uneven(index: pd.Index, usual: Clock | None = None) -> bool:
    """Whether the stamps are rising times that keep to no step, or not to the `usual` one."""
    if kind_of(index) in (None, "period") or not (
        index.is_monotonic_increasing and index.is_unique
    ):
        return False
    try:
        _, clock = read_index(index, usual)
    except InputError:
        return True
    return bool(usual and clock.step != usual.step and abs(clock.span / usual.span - 1) > 1e-3)


def clock_at(stamps: pd.Index, span: float) -> Clock:
    """Return the clock that goes on from the last of any rising stamps, by steps of `span`."""
    kind, name = str(kind_of(stamps)), str(stamps.name or "t")
    if kind == "number":
        return Clock(kind, float(stamps[-1]), span, name=name)
    step = to_offset(pd.Timedelta(round(1e9 * span))).freqstr
    return Clock(kind, str(stamps[-1]), step, _zone(stamps), name)


def is_sorted(index: pd.Index) -> bool:
    """Whether the stamps are in order of time. Local ones go back when the clocks do."""
    dated = isinstance(index, pd.DatetimeIndex)
    return index.is_monotonic_increasing or (dated and bool((elapsed(index) > 0).all()))


def follows(clock: Clock, index: pd.Index) -> bool:
    """Whether the first stamp is the clock's next, but for jitter, holidays or a clock change."""
    if kind_of(index) != clock.kind or bool(_zone(index)) != bool(clock.zone):
        return False
    first = index[:1].tz_convert(clock.zone) if clock.zone else index[:1]
    if clock.kind == "number":
        return bool(abs(first[0] - clock.after(1)[0]) < 2 * TOLERANCE * clock.span)
    if clock.kind == "period":
        return first[0] == clock.after(1)[0]
    with suppress(InputError):
        gaps, found = read_index(pd.Index([clock.stamp, first[0]]), clock)
        return not len(gaps) and found.step == clock.step
    return False


def require_consecutive(index: pd.Index, what: str, usual: Clock | None) -> None:
    if len(index) and len(gaps := read_index(index, usual)[0]):
        raise _refusal(index, gaps[0], f"of {what} follows a gap. Run each part separately")


def future(clock: Clock | None, steps: int, given: pd.Index | None) -> pd.Index | None:
    """Return the stamps of a forecast. Those `given` with its inputs must go on from the clock.

    Dates that are given are kept, since they know of holidays and clock changes to come.
    """
    expected = clock.after(steps) if clock else None
    if given is None:
        return expected
    require_consecutive(given, "the future inputs", clock)
    if clock is None or expected is None or clock.kind == "number" or kind_of(given) != clock.kind:
        return expected
    if not follows(clock, given):
        raise _refusal(given, 0, f"of the future inputs should be {expected[0]}. Correct it")
    return (given.tz_convert(clock.zone) if clock.zone else given).rename(clock.name)


def kind_of(index: pd.Index) -> str | None:
    return KINDS.get(type(index), "number" if index.dtype.kind in "iuf" else None)


def _zone(index: pd.Index) -> str | None:
    """Name the time zone, whichever library made it. One with no name gives its last offset."""
    if getattr(index, "tz", None) is None:
        return None
    with suppress(KeyError, ValueError, pa.ArrowException):
        name = pa.timestamp("s", index.tz).tz
        if index[-1].tz_convert(name).utcoffset() == index[-1].utcoffset():
            return name
    return index[-1].isoformat()[-6:]


def _intervals(index: pd.Index, usual: Clock | None = None) -> Array:
    """Return the time from each stamp to the next: in seconds, periods, or the numbers' unit."""
    if (absent := index.isna()).any():
        raise _refusal(index, int(absent.argmax()), "is missing. Fill it in")
    if isinstance(index, pd.PeriodIndex):
        return np.diff(index.asi8) / index.freq.n
    if kind_of(index) != "number":
        return elapsed(index, usual.span if usual else None)
    values = index.to_numpy(float if index.dtype.kind == "f" else np.int64)
    if (endless := np.isinf(values)).any():
        raise _refusal(index, int(endless.argmax()), "is not finite. Correct it")
    return np.diff(values).astype(float)


def _require_rising(index: pd.Index, intervals: Array) -> None:
    if not len(wrong := np.flatnonzero(intervals <= 0) + 1):
        return
    if len(twins := np.flatnonzero(index[: wrong[0]] == index[wrong[0]])):
        problem = f"repeats that of row {twins[-1] + 1}. Drop or average the duplicates"
        raise _refusal(index, wrong[0], f"{problem}, tell separate records apart by an id")
    raise _refusal(index, wrong[0], "does not come after the one before. Sort the rows")


def _numbers(
    index: pd.Index, intervals: Array, blank: Clock, usual: Clock | None
) -> tuple[np.ndarray, Clock]:
    counts, step, late = spacing(intervals, usual.span if usual else None)
    [last] = index[-1:].tolist()
    if index.dtype.kind != "f" and step == int(step):
        return counts, replace(blank, last=last - round(late), step=int(step))
    return counts, replace(blank, last=last - late, step=step)


def _periods(
    index: pd.PeriodIndex, intervals: Array, blank: Clock, usual: Clock | None
) -> tuple[np.ndarray, Clock]:
    return intervals, replace(blank, step=index.freqstr)


def _times(
    index: pd.Index, intervals: Array, blank: Clock, usual: Clock | None
) -> tuple[np.ndarray, Clock]:
    """Try calendars, such as months and working days, and then a fixed duration."""
    if not len(intervals) and usual:
        return intervals, replace(usual, last=blank.last, zone=blank.zone, name=blank.name)
    if not len(intervals):
        return intervals, replace(blank, step=name_of(index.freq) or "D")
    timed = usual and not usual.keeps_calendar and np.isclose(np.median(intervals), usual.span)
    if blank.kind == "datetime" and not timed and (placed := on_calendar(index, blank, usual)):
        return placed.counts, placed.clock
    counts, step, late = spacing(intervals, usual.span if usual else None, (DAY, HOUR, 60))
    duration, delay = (pd.Timedelta(round(1e9 * seconds)) for seconds in (step, late))
    last = index[-1] - delay if delay else index[-1]
    return counts, replace(blank, last=str(last), step=to_offset(duration).freqstr)


def _refusal(index: pd.Index, row: int, problem: str) -> InputError:
    return InputError(
        f"The time stamp {index[row]} in row {row + 1} {problem}, or drop the time "
        "index or column to treat the rows as consecutive."
    )
