"""How the stamps of a record go on."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from pandas.tseries.frequencies import to_offset

from polytangle.base import InputError


@dataclass(frozen=True)
class Clock:
    """A last stamp and a step: numbers, or the text of a date and of a pandas frequency."""

    kind: str  # "number", "datetime", "period" or "timedelta"
    last: float | str
    step: float | str
    zone: str | None = None
    name: str | None = None
    day: int | None = None  # of the month, for steps of months; a shorter month gives its last
    weekdays: str | None = None  # the working days of the step "C", such as "Mon Tue Sat"
    holidays: tuple[str, ...] = ()  # coming dates that the step "C" is known to skip

    def after(self, steps: int) -> pd.Index:
        """Return the next stamps."""
        if self.kind == "number":
            stamps = np.add(self.last, np.multiply(self.step, np.arange(1, steps + 1)))
            digits = max(11 - int(np.log10(self.step)), 0)
            return pd.Index(stamps.round(digits) if digits < 300 else stamps, name=self.name)
        ranges = {"period": pd.period_range, "timedelta": pd.timedelta_range}
        try:
            if self.kind in ranges:
                stamps = ranges[self.kind](self.last, periods=steps + 1, freq=self.step)
            elif self.keeps_calendar:
                stamps = self.dates(pd.Timestamp(self.stamp).tz_localize(None), periods=steps + 1)
                stamps = _localized(stamps, self.zone) if self.zone else stamps
            else:
                stamps = pd.date_range(self.stamp, periods=steps + 1, freq=self.step)
        except (OverflowError, ValueError):
            raise InputError(f"{steps:,} steps pass the last possible date. Use fewer.") from None
        return stamps[1:].rename(self.name)

    def dates(
        self, start: pd.Timestamp, end: pd.Timestamp | None = None, periods: int | None = None
    ) -> pd.DatetimeIndex:
        """Return a stretch of the calendar in local time, up to `end` or of so many `periods`."""
        if self.day:
            months = pd.date_range(start.replace(day=1), end, periods, self.step)
            return months + pd.to_timedelta(np.minimum(months.days_in_month, self.day) - 1, "D")
        working = self.weekdays and pd.offsets.CDay(weekmask=self.weekdays, holidays=self.holidays)
        return pd.date_range(start, end, periods, working or self.step)

    @property
    def stamp(self) -> float | pd.Timestamp | pd.Timedelta | pd.Period:
        """The last stamp, as an index holds it."""
        if self.kind == "datetime":
            last = pd.Timestamp(self.last)
            return last.tz_convert(self.zone) if self.zone else last
        if self.kind == "period":
            return pd.Period(self.last, self.step)
        return pd.Timedelta(self.last) if self.kind == "timedelta" else self.last

    @property
    def span(self) -> float:
        """The length of a step. For dates it is the mean, in seconds."""
        if self.kind == "number":
            return float(self.step)
        stamps = replace(self, holidays=()).after(13)
        stamps = stamps.to_timestamp() if self.kind == "period" else stamps
        return (stamps[-1] - stamps[0]).total_seconds() / 12

    @property
    def keeps_calendar(self) -> bool:
        """Whether the steps follow local dates, rather than last for a fixed time."""
        if self.kind != "datetime":
            return False
        step = to_offset(self.step)
        return isinstance(step, pd.offsets.Day) or not isinstance(step, pd.offsets.Tick)

    @property
    def counts_rows(self) -> bool:
        """Whether the stamps are only row numbers, which say nothing of time."""
        return (self.kind, self.step, self.name) == ("number", 1, None)


def _localized(stamps: pd.DatetimeIndex, zone: str) -> pd.DatetimeIndex:
    """Place local times in a zone, even those that its clock changes skip or repeat."""
    first = np.ones(len(stamps), bool)
    return stamps.tz_localize(zone, ambiguous=first, nonexistent="shift_forward")
