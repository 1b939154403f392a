"""The index of a pandas record: where it has gaps, and how it goes on."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from polytangle.base import Indices, InputError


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
            stamps = self.last + self.step * np.arange(1, steps + 1)  # type: ignore[operator]
            return pd.Index(stamps, name=self.name)
        ranges = {"datetime": pd.date_range, "period": pd.period_range}
        last = pd.Timestamp(self.last).tz_convert(self.zone) if self.zone else self.last
        make = ranges.get(self.kind, pd.timedelta_range)
        return make(last, periods=steps + 1, freq=self.step, name=self.name)[1:]


def read_index(index: pd.Index, usual: Clock | None = None) -> tuple[Indices, Clock]:
    """Return each row's position in whole steps, and the clock.

    The step is that of the `usual` clock if it is of the same kind. Labels that are not times are
    taken as consecutive.
    """
    name = None if index.name is None else str(index.name)
    kinds = {pd.DatetimeIndex: "datetime", pd.PeriodIndex: "period", pd.TimedeltaIndex: "timedelta"}
    kind = kinds.get(type(index), "number")
    if kind == "number" and index.dtype.kind not in "iuf":
        return np.arange(len(index)), Clock(kind, len(index) - 1, 1)
    backwards = np.flatnonzero(~np.asarray(index[1:] > index[:-1]))
    if len(backwards):
        raise _refusal(index, backwards[0] + 1, "does not come after the one before. Sort the rows")
    step = (
        usual.step
        if usual and usual.kind == kind and (kind != "number" or len(index) < 2)
        else None
    )
    if kind == "number":
        whole, values = index.dtype.kind != "f", index.to_numpy()
        positions = _positions(index, np.diff(values).astype(float))
        step = step or (values[-1] - values[0]).item() / max(int(positions[-1]), 1) or 1
        step = int(step) if whole and step == int(step) else step
        return positions, Clock(kind, values[-1].item(), step, name=name)
    if kind == "period":
        positions = (index.asi8 - index.asi8[0]) // index.freq.n
        return positions, Clock(kind, str(index[-1]), index.freqstr, name=name)
    positions, step = _calendar(index, step)
    zone = str(index.tz) if getattr(index, "tz", None) else None
    return positions, Clock(kind, str(index[-1]), step, zone, name)


def require_consecutive(index: pd.Index, what: str, usual: Clock | None) -> None:
    gaps = np.flatnonzero(np.diff(read_index(index, usual)[0]) > 1) if len(index) else []
    if len(gaps):
        raise _refusal(index, gaps[0] + 1, f"of {what} follows a gap. Run each part separately")


def require_dates(given: pd.DatetimeIndex, expected: pd.Index | None) -> None:
    """Check that dated future inputs are those of the rows to be forecast."""
    if isinstance(expected, pd.DatetimeIndex) and (wrong := given != expected).any():
        row = wrong.argmax()
        raise _refusal(given, row, f"of the future inputs should be {expected[row]}. Correct it")


def _calendar(index: pd.Index, usual: Any) -> tuple[Indices, str]:
    """Try frequencies such as months and business days, then a fixed duration."""
    make = pd.date_range if isinstance(index, pd.DatetimeIndex) else pd.timedelta_range
    parts = (part for part in (index, index[:12], index[-12:], index[:3]) if len(part) > 2)
    for step in filter(None, [usual, index.freqstr, *map(pd.infer_freq, parts)]):
        grid = make(index[0], periods=4 * len(index) + 1000, freq=step)
        if (positions := grid.get_indexer(index)).min() >= 0:
            return positions, step
    if len(index) < 2:
        return np.zeros(1, int), "D"
    positions = _positions(index, np.asarray((index[1:] - index[:-1]).total_seconds()))
    return positions, pd.tseries.frequencies.to_offset(
        (index[-1] - index[0]) / positions[-1]
    ).freqstr


def _positions(index: pd.Index, gaps: np.ndarray) -> Indices:
    """Count whole steps between stamps, which may be rounded by up to a fifth of a step."""
    ratio = gaps / np.quantile(gaps, 0.5, method="lower") if len(gaps) else gaps
    uneven = np.flatnonzero((ratio < 0.8) | ((ratio < 4) & (np.abs(ratio - ratio.round()) > 0.2)))
    if len(uneven):
        raise _refusal(index, uneven[0] + 1, "is off the usual step. Resample the data evenly")
    return np.append(0, np.cumsum(ratio.round())).astype(int)


def _refusal(index: pd.Index, row: int, problem: str) -> InputError:
    return InputError(
        f"The time stamp {index[row]} in row {row + 1} {problem}, or drop the time "
        "index or column to treat the rows as consecutive."
    )
