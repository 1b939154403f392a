"""Records to fit, whose times may be uneven. Only a flow can follow those."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from polytangle.base import Array, InputError
from polytangle.data.clock import Clock
from polytangle.data.frames import Data, Pandas, stamps_of
from polytangle.data.groups import Key, naming, paired, split
from polytangle.data.records import Channels, Record, read_record, read_records, read_table
from polytangle.data.stamps import is_uneven


class Timed(NamedTuple):
    records: dict[Key, Record]
    span: float  # the usual step
    gaps: Array | None  # from each row to the next, in usual steps; None if that is always 1


def read_timed(
    dynamics: str, outputs: Channels, inputs: Channels, y: Data, u: Data, t: Data
) -> Timed:
    """Read records at the times `t`. For a flow, an uneven index of numbers stands in for them."""
    indexes = [x.index for x in split(y).values() if isinstance(x, Pandas)]
    if t is None and not (dynamics == "flow" and any(map(is_uneven, indexes))):
        read = read_records(outputs, inputs, y, u)
        *_, last = read.values()
        return Timed(read, last.clock.span if last.clock else 1.0, None)
    read = {}
    for key, parts in paired(y, u, t).items():
        with naming(key):
            read[key] = _stamped(outputs, inputs, *parts)
    steps = [np.diff(record.stamps) for record in read.values()]
    span = float(np.median(np.concatenate(steps))) if any(map(len, steps)) else 1.0
    gaps = np.concatenate([np.append(own / span, 1) for own in steps])
    uneven = not np.allclose(gaps, 1, rtol=0, atol=1e-6)
    if uneven and dynamics not in ("auto", "flow"):
        raise InputError(f"Only a flow takes uneven times. Drop dynamics={dynamics!r}.")
    for key, record in read.items():
        read[key] = record._replace(clock=record.clock and replace(record.clock, step=span))
    return Timed(read, span, gaps if uneven else None)


def _stamped(outputs: Channels, inputs: Channels, y: Data, u: Data, t: Data) -> Record:
    """Read one record, with `t` in place of any index."""
    t = stamps_of(y) if t is None else t
    y, u = (x.reset_index(drop=True) if isinstance(x, Pandas) else x for x in (y, u))
    record = read_record(outputs, inputs, y, u, ("y", "u"), None)
    times = read_table(np.asarray(t), "t").values
    if times.shape != (len(record.series), 1):
        raise InputError(f"t needs one number for each of the {len(record.series)} rows of y.")
    if len(wrong := np.flatnonzero(~(np.diff(times[:, 0]) > 0))):
        repeated = times[wrong[0] + 1, 0] in times[: wrong[0] + 1]
        remedy = "Drop or average the duplicates" if repeated else "Sort the rows by time"
        raise InputError(f"t does not increase at row {wrong[0] + 2}. {remedy}.")
    clock = Clock("number", times.item(-1), 1, name=str(getattr(t, "name", None) or "t"))
    return record._replace(stamps=pd.Index(times[:, 0]), clock=record.clock and clock)
