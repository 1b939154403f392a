"""The index of a pandas record: where it has gaps, and how it goes on."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from pandas.tseries.frequencies import to_offset

from polytangle.base import Array, Indices, InputError

KINDS = {pd.DatetimeIndex: "datetime", pd.PeriodIndex: "period", pd.TimedeltaIndex: "timedelta"}


@dataclass(frozen=True)
class Clock:
    """A last stamp and a step: numbers, or the text of a date and of a pandas frequency."""

    kind: str  # "number", "datetime", "period" or "timedelta"
    last: float | str
    step: float | str
    zone: str | None = None
    name: str | None = None

    def after(self, steps: int) -> pd.Index:
        """Return the next stamps."""
        if self.kind == "number":
            stamps = np.add(self.last, np.multiply(self.step, np.arange(1, steps + 1)))
            digits = max(11 - int(np.log10(self.step)), 0)
            return pd.Index(stamps.round(digits) if digits < 300 else stamps, name=self.name)
        ranges = {"datetime": pd.date_range, "period": pd.period_range}
        last = pd.Timestamp(self.last).tz_convert(self.zone) if self.zone else self.last
        make = ranges.get(self.kind, pd.timedelta_range)
        try:
            return make(last, periods=steps + 1, freq=self.step, name=self.name)[1:]
        except (OverflowError, ValueError):
            raise InputError(f"{steps:,} steps pass the last possible date. Use fewer.") from None

    @property
    def span(self) -> float:
        """The length of a step. For dates it is the mean, in seconds."""
        if self.kind == "number":
            return float(self.step)
        stamps: Any = self.after(13)
        stamps = stamps.to_timestamp() if self.kind == "period" else stamps
        return (stamps[-1] - stamps[0]).total_seconds() / 12

    @property
    def counts_rows(self) -> bool:
        """Whether the stamps are only row numbers, which say nothing of time."""
        return (self.kind, self.step, self.name) == ("number", 1, None)

    def goes_on_at(self, stamp: Any) -> bool:
        """Whether `stamp` is the next one."""
        [expected] = self.after(1)
        if self.kind == "number" and isinstance(stamp, int | float | np.number):
            return abs(stamp - expected) < 0.2 * self.span
        return bool(stamp == expected)


def read_index(index: pd.Index, usual: Clock | None = None) -> tuple[Indices, Clock]:
    """Return the rows that follow a gap, and the clock, which must keep the `usual` pace.

    Labels that are not times are taken as consecutive.
    """
    if index.nlevels > 1:
        raise InputError("The index has several levels. Make them the columns unique_id and ds.")
    name = None if index.name is None else str(index.name)
    kind = KINDS.get(type(index), "number")
    if kind == "number" and index.dtype.kind not in "iuf":
        return np.empty(0, int), Clock(kind, len(index) - 1, 1)
    regular = isinstance(index, pd.RangeIndex) or (kind in ("datetime", "timedelta") and index.freq)
    if regular and len(index) > 100_000 and index[0] < index[1]:  # its end tells all
        index = index[-100:]
    backwards = np.flatnonzero(~np.asarray(index[1:] > index[:-1]))
    if len(backwards):
        raise _refusal(index, backwards[0] + 1, "does not come after the one before. Sort the rows")
    if kind == "number" and (endless := np.isinf(index)).any():
        raise _refusal(index, endless.argmax(), "is not finite. Correct it")
    usual = usual if usual and usual.kind == kind and not usual.counts_rows else None
    read = {"number": _numbers, "period": _periods}.get(kind, _calendar)
    positions, last, step = read(index, usual.step if usual else None)
    clock = Clock(kind, last, step, str(index.tz) if getattr(index, "tz", None) else None, name)
    if usual and not clock.counts_rows and not 0.7 < clock.span / usual.span < 1.45:
        raise _refusal(index, 0, f"starts steps of {step}, not the model's {usual.step}. Resample")
    return np.flatnonzero(np.diff(positions) > 1) + 1, clock


def is_uneven(index: pd.Index) -> bool:
    """Whether the stamps are rising numbers that keep to no step."""
    rising = index.dtype.kind in "iuf" and index.is_monotonic_increasing and index.is_unique
    return rising and bool(np.isnan(_whole_steps(np.diff(index))).any())


def require_consecutive(index: pd.Index, what: str, usual: Clock | None) -> None:
    if len(index) and len(gaps := read_index(index, usual)[0]):
        raise _refusal(index, gaps[0], f"of {what} follows a gap. Run each part separately")


def require_future(given: pd.Index, expected: pd.Index | None, usual: Clock | None) -> None:
    """Check that future inputs have no gaps and, if dated, are those of the rows to forecast."""
    dated = type(given) in KINDS and type(given) is type(expected)
    if expected is not None and dated and (wrong := given != expected).any():
        row = wrong.argmax()
        raise _refusal(given, row, f"of the future inputs should be {expected[row]}. Correct it")
    require_consecutive(given, "the future inputs", usual)


def _numbers(index: pd.Index, usual: Any) -> tuple[Indices, Any, Any]:
    values = index.to_numpy()
    positions = _positions(index, np.diff(values).astype(float))
    step = (values[-1] - values[0]).item() / max(int(positions[-1]), 1) or usual or 1
    whole = index.dtype.kind != "f" and step == int(step)
    return positions, values[-1].item(), int(step) if whole else step


def _periods(index: pd.Index, usual: Any) -> tuple[Indices, Any, Any]:
    return (index.asi8 - index.asi8[0]) // index.freq.n, str(index[-1]), index.freqstr


def _calendar(index: pd.Index, usual: Any) -> tuple[Indices, Any, Any]:
    """Try frequencies such as months and business days, then a fixed duration."""
    if len(index) < 2:
        return np.zeros(1, int), str(index[0]), usual or index.freqstr or "D"
    dated = isinstance(index, pd.DatetimeIndex)
    gaps = np.asarray((index[1:] - index[:-1]).total_seconds())
    parts = (part for part in (index, index[:12], index[-12:], index[:3]) if len(part) > 2)
    steps = [usual, index.freqstr, "B" * (dated and len(index) > 5)]
    steps += [type(index)(part, freq="infer").freqstr for part in parts]
    most = int(min(1.2 * gaps.sum() / gaps.min() + 2, 4 * len(index) + 1000))
    for step in filter(None, [*steps, *["MS", "ME"] * dated]):
        with suppress(OverflowError, ValueError):  # a step far too long leaves the calendar
            grid = (pd.date_range if dated else pd.timedelta_range)(index[0], None, most, step)
            positions = grid.get_indexer(index)
            if positions.min() >= 0 and np.diff(positions).min() == 1:
                return positions, str(index[-1]), step
    positions = _positions(index, gaps)
    return positions, str(index[-1]), to_offset((index[-1] - index[0]) / positions[-1]).freqstr


def _positions(index: pd.Index, gaps: np.ndarray) -> Indices:
    """Count whole steps between stamps."""
    if (uneven := np.isnan(steps := _whole_steps(gaps))).any():
        remedy = "Resample the data evenly, fit with dynamics='flow' if the stamps are numbers"
        raise _refusal(index, int(uneven.argmax()) + 1, f"is off the usual step. {remedy}")
    return np.append(0, np.cumsum(steps)).astype(int)


def _whole_steps(gaps: np.ndarray) -> Array:
    """Round gaps to usual steps. Those that are off by more than a fifth of one become NaN."""
    ratio = gaps / np.quantile(gaps, 0.5, method="lower") if len(gaps) else gaps
    uneven = (ratio < 0.8) | ((ratio < 4) & (np.abs(ratio - ratio.round()) > 0.2))
    return np.where(uneven, np.nan, ratio.round())


def _refusal(index: pd.Index, row: int, problem: str) -> InputError:
    return InputError(
        f"The time stamp {index[row]} in row {row + 1} {problem}, or drop the time "
        "index or column to treat the rows as consecutive."
    )
