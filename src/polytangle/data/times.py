"""Records whose times may be uneven. Only a continuous model, a flow, can follow those."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from polytangle.base import Array, InputError
from polytangle.data.clock import Clock
from polytangle.data.frames import Data, Pandas, is_foreign, stamps_of, to_pandas
from polytangle.data.groups import Key, naming, paired, split
from polytangle.data.records import Channels, Record, read_record, read_records, read_table
from polytangle.data.stamps import clock_at, is_uneven, kind_of

EVEN = 1e-6  # of a step: times that keep to it this closely are even
DISCRETE = (
    "This model takes fixed steps of {span:g}, so it cannot follow the times {what}. "
    "Resample the data, or fit a continuous model with dynamics='flow'."
)


class Timed(NamedTuple):
    records: dict[Key, Record]
    span: float  # the usual step
    gaps: Array | None  # from each row to the next, in usual steps; None if that is always 1


def read_timed(
    dynamics: str, outputs: Channels, inputs: Channels, y: Data, u: Data, t: Data
) -> Timed:
    """Read records to fit at the times `t`. For a flow, an uneven index stands in for them."""
    indexes = [x.index for x in split(y).values() if isinstance(x, Pandas)]
    if t is None and not (dynamics == "flow" and any(map(is_uneven, indexes))):
        read = read_records(outputs, inputs, y, u)
        *_, last = read.values()
        return Timed(read, last.clock.span if last.clock else 1.0, None)
    read = {}
    for key, (own, drive, times) in paired(y, u, t).items():
        with naming(key):
            stamps = as_stamps(stamps_of(own) if times is None else times, "t")
            read[key] = stamped(outputs, inputs, own, drive, stamps, ("y", "u"), 1.0)
    steps = [np.diff(elapsed(record.stamps, record.stamps[-1])) for record in read.values()]
    span = float(np.median(np.concatenate(steps))) if any(map(len, steps)) else 1.0
    gaps = np.concatenate([np.append(own / span, 1) for own in steps])
    if not is_even(gaps) and dynamics not in ("auto", "flow"):
        raise InputError(f"Only a flow takes uneven times. Drop dynamics={dynamics!r}.")
    for key, record in read.items():
        read[key] = record._replace(clock=record.clock and clock_at(record.stamps, span))
    return Timed(read, span, None if is_even(gaps) else gaps)


def is_even(gaps: Array) -> bool:
    return np.allclose(gaps, 1, rtol=0, atol=EVEN)


def as_stamps(t: Data, what: str) -> pd.Index:
    """Read rising times: numbers, dates or durations."""
    t = to_pandas(t) if is_foreign(t) else t
    name = str(getattr(t, "name", None) or "t")
    dated = np.ndim(t) == 1 and kind_of(stamps := pd.Index(t)) in ("datetime", "timedelta")
    if not dated:
        values = read_table(np.atleast_1d(t), what).values
        if values.shape[1] != 1:
            raise InputError(f"{what} has shape {values.shape}. Give one time for each row.")
        stamps = pd.Index(values[:, 0])
    if not len(stamps) or stamps.hasnans:
        raise InputError(f"{what} is empty or has missing times. Give one for each row.")
    if len(wrong := np.flatnonzero(~(stamps[1:] > stamps[:-1]))):
        repeated = stamps[wrong[0] + 1] in stamps[: wrong[0] + 1]
        remedy = "Drop or average the duplicates" if repeated else "Sort the rows by time"
        raise InputError(f"{what} does not increase at row {wrong[0] + 2}. {remedy}.")
    return stamps.rename(name)


def elapsed(stamps: pd.Index, origin: object) -> Array:
    """Return the time from `origin` to each stamp. That between dates is in seconds."""
    try:
        since = stamps - origin
    except TypeError:
        raise InputError(
            f"The time {stamps[0]} cannot be compared with {origin}. Give times of that kind."
        ) from None
    return since.total_seconds().to_numpy() if since.dtype.kind == "m" else since.to_numpy(float)


def stamped(
    outputs: Channels,
    inputs: Channels,
    y: Data,
    u: Data,
    stamps: pd.Index,
    names: tuple[str, str],
    span: float,
) -> Record:
    """Read one record, with `stamps` in place of any index."""
    own, given = stamps_of(y), stamps_of(u)
    if own is not None and given is not None and not own.equals(given):
        raise InputError(f"{names[0]} and {names[1]} have different indexes. Align them first.")
    y, u = (x.reset_index(drop=True) if isinstance(x, Pandas) else x for x in (y, u))
    record = read_record(outputs, inputs, y, u, names, None)
    if len(stamps) != len(record.series):
        raise InputError(
            f"There are {len(stamps)} times for the {len(record.series)} rows of {names[0]}. "
            "Give one for each row."
        )
    clock = clock_at(stamps, span) if record.clock or kind_of(stamps) != "number" else None
    return record._replace(stamps=stamps, clock=clock, timed=True)


@dataclass(frozen=True)
class Pace:
    """How a fitted model keeps time."""

    clock: Clock | None
    span: float
    continuous: bool
    uneven: bool  # whether it was fitted at uneven times

    @property
    def counts_rows(self) -> bool:
        """Whether it was given no times, so that a step is its unit."""
        return (not self.clock or self.clock.counts_rows) and self.span == 1 and not self.uneven

    def stamps(self, index: pd.Index | None, t: Data, what: str) -> pd.Index | None:
        """Return the times that the model must follow, or None for rows at its usual step."""
        if t is None:
            return as_stamps(index, "The index") if self.follows(index) else None
        stamps = as_stamps(t, what)
        if self.continuous:
            return stamps
        if not is_even(np.diff(elapsed(stamps, stamps[0])) / self.span):
            raise InputError(DISCRETE.format(span=self.span, what=what))
        return None

    def is_time(self, index: pd.Index | None) -> bool:
        """Whether an index holds times of the model's kind, rather than numbers of rows."""
        if index is None or not len(index) or self.counts_rows:
            return False
        numbered = index.dtype.kind in "iu" and index.name is None and (np.diff(index) == 1).all()
        return not numbered and kind_of(index) == (self.clock.kind if self.clock else "number")

    def follows(self, index: pd.Index | None) -> bool:
        """Whether the model must follow an index, since its usual step will not do."""
        if (
            index is None
            or not (self.continuous and self.is_time(index))
            or kind_of(index) == "period"
        ):
            return False
        return self.uneven or is_uneven(index, self.clock or Clock("number", 0, self.span))

    def read(
        self, channels: tuple[Channels, Channels], y: Data, u: Data, t: Data, names: tuple[str, ...]
    ) -> Record:
        """Read one record. `names` are those of the arguments y, u and t."""
        if (stamps := self.stamps(stamps_of(y), t, names[2])) is None:
            return read_record(*channels, y, u, (names[0], names[1]), self.clock)
        record = stamped(*channels, y, u, stamps, (names[0], names[1]), self.span)
        named = record.clock and self.clock and replace(record.clock, name=self.clock.name)
        return record._replace(clock=named or record.clock)
