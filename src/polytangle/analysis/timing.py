"""Lay out the caller's rows in time, for a model that may have to follow their stamps."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from polytangle.base import Array, Indices, InputError
from polytangle.data import records
from polytangle.data.frames import Data
from polytangle.data.groups import Key, naming, paired
from polytangle.data.records import Record
from polytangle.data.series import Series
from polytangle.data.stamps import kind_of
from polytangle.data.times import Pace, as_stamps, elapsed, is_even
from polytangle.models.continuous import odes_of, reach_for, refined, timed
from polytangle.models.fitted import Fitted
from polytangle.models.saved import Saved
from polytangle.models.settings import Settings

UNSTAMPED = (
    "The model was fitted at uneven times, and these rows have none, so they are taken to be "
    "{span:g} apart. Pass t."
)


class Rows(NamedTuple):
    """Complete rows, and the form of a model that steps through them."""

    fitted: Fitted
    series: Series  # with further rows in any gap that is too long for one step
    places: Indices  # of the caller's rows


def pace_of(saved: Saved) -> Pace:
    return Pace(saved.clock, saved.span, bool(odes_of(saved.fitted)), saved.uneven)


def training_end(saved: Saved) -> Record:
    """Return the rows that were kept of the training data, with their stamps if those are known."""
    clock, rows = saved.clock, len(saved.ending)
    record = Record(saved.ending, pd.RangeIndex(0), clock, saved.outputs.flat)
    pace, times = pace_of(saved), saved.times
    if not pace.continuous or (clock.kind == "period" if clock else times is None):
        return record
    stamps = saved.span * np.arange(1 - rows, 1) if times is None else times
    if clock:
        ago = stamps - stamps[-1:]
        stamps = clock.stamp + (ago if clock.kind == "number" else pd.to_timedelta(ago, "s"))
    return record._replace(stamps=pd.Index(stamps), timed=pace.uneven)


def ended(saved: Saved, fitted: Fitted, last: Record) -> Saved:
    """Keep `fitted`, with the end of the record that its forecasts go on from."""
    ending, times = fitted.ending(last.series), None
    if odes_of(fitted) and (last.timed or not last.clock) and 0 < len(ending) <= len(last.stamps):
        stamps = last.stamps[-len(ending) :]
        times = elapsed(stamps, 0 if kind_of(stamps) == "number" else stamps[-1])
    uneven = saved.uneven or (last.timed and not is_even(gaps_of(last, saved.span)))
    return replace(
        saved, fitted=fitted, ending=ending, clock=last.clock, times=times, uneven=uneven
    )


def read_new(saved: Saved, y: Data, u: Data, t: Data) -> tuple[dict[Key, Record], str]:
    """Read records for a fitted model, by id. The note says if their times had to be assumed."""
    pace, channels, read = pace_of(saved), (saved.outputs, saved.inputs), {}
    if t is None and not pace.continuous:
        return records.read_records(*channels, y, u, saved.clock), ""
    for key, (own, drive, times) in paired(y, u, t).items():
        with naming(key):
            read[key] = pace.read(channels, own, drive, times, ("y", "u", "t"))
    assumed = pace.uneven and not all(record.timed for record in read.values())
    return read, UNSTAMPED.format(span=saved.span) if assumed else ""


def gaps_of(record: Record, span: float) -> Array:
    """Return the usual steps from each row to the next. The last row's is 1."""
    gaps = np.ones(len(record.series))
    if record.timed and len(gaps):
        stamps = record.stamps[len(record.stamps) - len(gaps) :]
        gaps[:-1] = np.diff(elapsed(stamps, record.stamps[-1])) / span
    return gaps


def joined(saved: Saved, read: dict[Key, Record], screen: bool = False) -> Rows:
    series, complete = records.join(record.series for record in read.values())
    series = without_suspects(saved, series)[0] if screen else series
    if not any(record.timed for record in read.values()):
        return through(saved.fitted, series, None)
    gaps = np.concatenate([gaps_of(record, saved.span) for record in read.values()])
    return through(saved.fitted, series, gaps[complete])


def without_suspects(saved: Saved, series: Series) -> tuple[Series, int]:
    """Blank and count the gross cells. A filter alone believes a stuck sensor, and any input."""
    from polytangle.selection.outliers import screened  # the other uses of a model need no SciPy

    if not isinstance(saved.settings, Settings):
        return series, 0
    series, outliers = screened(series, saved.settings)
    return series, len(outliers)


def through(fitted: Fitted, series: Series, gaps: Array | None) -> Rows:
    if gaps is None:
        return Rows(fitted, series, np.arange(len(series)))
    reach = reach_for(gaps)
    return Rows(timed(fitted, reach), *refined(fitted, series, gaps, reach))


def times_wanted(saved: Saved, past: Record, index: pd.Index | None, t: Data) -> pd.Index | None:
    """Return `t`, or the `index` of the coming inputs unless it goes on by usual steps."""
    pace = pace_of(saved)
    if t is not None:
        return as_stamps(t, "t")
    if index is None or not (pace.is_time(past.stamps) and pace.is_time(index)):
        return None
    both = past.stamps[-1:].append(index)
    return as_stamps(index, "The index of u") if pace.follows(both) else None


def steps_to(saved: Saved, past: Record, wanted: pd.Index) -> Array:
    """Return the usual steps from the last row of the past to each time that is wanted."""
    pace = pace_of(saved)
    dated = (
        past.timed
        or pace.is_time(past.stamps)
        or (pace.counts_rows and past.stamps.dtype.kind == "i")
    )
    if not (len(past.stamps) and dated):
        raise InputError(
            "The history has no times, so the distance to those wanted is unknown. Pass a history "
            "with t_history, or with its times as the index."
        )
    steps = elapsed(wanted, past.stamps[-1]) / saved.span
    if not steps[0] > 0:
        raise InputError(
            f"The time {wanted[0]} does not come after the history, which ends at "
            f"{past.stamps[-1]}. Ask for later times, or pass an earlier history."
        )
    return steps


def ahead(saved: Saved, past: Record, steps: Array, u: Array) -> tuple[Series, Rows]:
    """Lay out a run to these many steps after the past. Return the past and the coming rows."""
    gaps, rows = gaps_of(past, saved.span)[:-1], len(past.series)
    reach, unknown = reach_for(gaps), np.full((len(u), saved.outputs.count), np.nan)
    both = Series.of(np.vstack([past.series.y, unknown]), np.vstack([past.series.u, u]))
    longest = np.where(np.arange(len(both)) < rows - 1, reach, 1)
    series, places = refined(
        saved.fitted, both, np.hstack([gaps, np.diff(steps, prepend=0), 1]), longest
    )
    known = np.arange(len(series)) <= places[rows - 1]
    coming = Rows(timed(saved.fitted, reach), series.select(~known), places[rows:] - known.sum())
    return series.select(known), coming
