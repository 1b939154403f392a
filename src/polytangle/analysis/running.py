"""Free runs from the caller's rows. Each returns a note too, if it left the range seen."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from polytangle.analysis import timing
from polytangle.analysis.grids import for_history
from polytangle.base import Array, InputError, require_memory, whole_number
from polytangle.data.frames import Data, Pandas, is_foreign, stamps_of
from polytangle.data.groups import Key, about, naming, paired, split
from polytangle.data.records import Channels, Record, read_inputs, read_table
from polytangle.data.series import Series
from polytangle.data.stamps import future, require_consecutive
from polytangle.data.times import DISCRETE, as_stamps
from polytangle.models.fitted import Fitted, Start
from polytangle.models.saved import Saved

YOUNG = "It has {} of the {} rows that a run starts from. The earlier ones were estimated."


class Run(NamedTuple):
    """A forecast, with what it was made from."""

    y: Array
    start: Start
    u: Array
    wrap: Callable[[Array], Array | Pandas]  # gives values like y the caller's index and names
    fitted: Fitted  # in the form that takes `u`
    steps: Array | None = None  # at uneven times, the usual steps from the history to each row
    even: Callable[[], "Run"] | None = None  # then makes the same run at whole steps


def origin(saved: Saved, history: Data, u_history: Data, t_history: Data = None) -> Record:
    """Return the last rows of `history`, or of the training data, from which a run starts."""
    record = known_past(saved, history, u_history, t_history)
    source = "the training data" if history is None else "history"
    return record._replace(series=_warmup(saved, record.series, source))


def known_past(saved: Saved, history: Data, u_history: Data, t_history: Data = None) -> Record:
    """Return all of `history`, or else the rows that were kept of the training data."""
    if history is not None:
        parts = _single(history), _single(u_history), _single(t_history)
        names = "history", "u_history", "t_history"
        return timing.pace_of(saved).read((saved.outputs, saved.inputs), *parts, names)
    if u_history is not None or t_history is not None:
        name = "t_history" if u_history is None else "u_history"
        raise InputError(f"{name} belongs to a history. Pass both, or neither.")
    if saved.outputs.long:
        raise InputError("The model was fitted to several series. Give the history to go on from.")
    return timing.training_end(saved)


def state_after(saved: Saved, past: Record) -> Array:
    """Return the state one usual step after the rows that `origin` gave."""
    if not past.timed:
        return saved.fitted.start(past.series).state
    series, coming = timing.ahead(saved, past, np.ones(1), past.series.u[-1:])
    return coming.fitted.start(series).state[: saved.fitted.model.n_state]


def forecasts(
    saved: Saved,
    steps: int | None,
    history: Data,
    u_history: Data,
    u: Data,
    t: Data = None,
    t_history: Data = None,
) -> tuple[dict[Key, Run], str]:
    """Go on from each record of `history`, by id."""
    if t is not None and not timing.pace_of(saved).continuous:
        raise InputError(DISCRETE.format(span=saved.span, what="t"))
    if steps is not None or t is None:
        steps = whole_number("steps", steps, 1, 2**62)
    saved = for_history(saved, history)
    runs, notes, times = {}, [], split(t)
    records = paired(history, u_history, t_history, u)
    for key, (y, u_past, t_past, drive) in records.items():
        with naming(key):
            if (wanted := times.get(key, times.get(None))) is None and t is not None:
                raise InputError("t has no times for it. Give one array, or one for each record.")
            past = known_past(saved, y, u_past, t_past)
            series = (
                _extended(saved, past.series)
                if len(records) > 1 and not past.timed
                else past.series
            )
            source = "the training data" if y is None else "history"
            if len(series) > len(past.series):
                notes.append(about(key, YOUNG.format(len(past.series), len(series))))
            past = past._replace(series=_warmup(saved, series, source))
            runs[key], note = _forecast(saved, past, steps, drive, wanted)
        notes += [about(key, note)] if note else []
    return runs, next(iter(notes), "")


def _forecast(saved: Saved, past: Record, steps: int | None, u: Data, t: Data) -> tuple[Run, str]:
    wanted = timing.times_wanted(saved, past, stamps_of(u), t)
    count = steps if wanted is None else len(wanted)
    if count is None or steps not in (None, count):
        raise InputError(f"steps={steps} does not match the {count} times given. Change one.")
    width = 4 * (saved.outputs.count + saved.inputs.count)
    require_memory(count * width, f"A run of {count:,} steps", "Forecast in shorter pieces.")
    drive = read_inputs(saved.inputs, u, count, "u", "one for each future step")
    if wanted is None:
        index = future(past.clock, count, stamps_of(u))
    else:
        index = wanted.rename(past.clock.name) if past.clock else None
    run, note = _ran(saved, past, drive, 0, wanted)
    return run._replace(wrap=partial(saved.outputs.wrap, index=index, flat=past.flat)), note


def _ran(
    saved: Saved, past: Record, u: Array, offset: int, wanted: pd.Index | None
) -> tuple[Run, str]:
    """Run on from the past: to the times that are wanted, or else by usual steps."""
    if wanted is None and not past.timed:
        start = saved.fitted.start(past.series)
        y, note = noted_run(saved, start, u, offset)
        return Run(y, start, u, np.asarray, saved.fitted), note
    require_inputs(saved.inputs, u, offset)
    if wanted is None:
        return _timed_run(saved, past, u, np.arange(1.0, len(u) + 1))
    steps = timing.steps_to(saved, past, wanted)
    run, note = _timed_run(saved, past, u, steps)

    def even() -> Run:
        whole = np.arange(1.0, np.ceil(steps[-1]) + 1)
        held = np.vstack([past.series.u[-1:], u])[steps.searchsorted(whole, "right")]
        return _timed_run(saved, past, held, whole)[0]

    return run._replace(steps=steps, even=even), note


def _timed_run(saved: Saved, past: Record, u: Array, steps: Array) -> tuple[Run, str]:
    series, (fitted, coming, places) = timing.ahead(saved, past, steps, u)
    start = fitted.start(series)
    y, clamped = fitted.run(start.state, coming.u)
    clamped = None if clamped is None else int(places.searchsorted(clamped))
    y, u = y[places], coming.u[places]
    note = " ".join(_notes(fitted, start.past, y, u, clamped))
    return Run(y, start, u, np.asarray, fitted), note


def simulate(saved: Saved, u: Data, y0: Data, t: Data = None) -> tuple[Data, str]:
    if u is None and t is None:
        raise InputError("simulate needs inputs. For a model without any, use forecast.")
    saved = for_history(saved, y0)
    given, (y, _, stamps, flat) = _single(u), saved.outputs.read(_single(y0), "y0")
    index, pace = stamps_of(given), timing.pace_of(saved)
    times = pace.stamps(index, _single(t), "t")
    drive = read_inputs(saved.inputs, given, _rows(saved, given, t), "u", "one for each step")
    if len(drive) < len(y):
        raise InputError(f"u has {len(drive)} rows, but must include the {len(y)} rows of y0.")
    if index is not None:
        if t is None and times is None:
            require_consecutive(index, "u", saved.clock)
        if stamps is not None and not index[: len(y)].equals(stamps):
            raise InputError("y0 and u start with different indexes. Include the rows of y0 in u.")
    series = _warmup(saved, Series.of(y, drive[: len(y)]), "y0")
    past, wanted = Record(series, pd.RangeIndex(0), None, flat), None
    if times is not None and len(times) > len(y):
        past, wanted = past._replace(stamps=times[: len(y)], timed=True), times[len(y) :]
    run, note = _ran(saved, past, drive[len(y) :], len(y), wanted)
    if times is None and pace.uneven:
        note = f"{timing.UNSTAMPED.format(span=saved.span)} {note}".strip()
    index = times if given is None and stamps is not None else index
    result = saved.outputs.wrap(np.concatenate([y, run.y]), index, flat)
    return saved.outputs.in_library(result, y0 if u is None else u), note


def _rows(saved: Saved, u: Data, t: Data) -> int:
    if t is not None:
        return len(as_stamps(_single(t), "t"))
    framed = stamps_of(u) is not None or is_foreign(u)
    return len(u if framed else read_table(u, "u", saved.inputs.categories).values)


def _single(data: Data) -> Data:
    first, *others = split(data).values()
    if others:
        raise InputError(f"There are {len(others) + 1} records here. Pass one at a time.")
    return first


def _extended(saved: Saved, series: Series) -> Series:
    """Lengthen a young record by its likeliest past, so that it does not stop the others.

    That past repeats the record at the lag at which the record best repeats itself.
    """
    rows, needed = len(series), saved.fitted.fewest_rows
    if rows >= needed or series.age[-1] < rows - 1 or np.isnan(series.y).any():
        return series
    lags = range(1, 2 * rows // 3 + 1)
    lag = min(lags, key=lambda k: np.mean((series.y[k:] - series.y[:-k]) ** 2), default=1)
    earlier = np.append(np.arange(rows - needed, 0) % lag, np.arange(rows))
    return Series.of(series.y[earlier], series.u[earlier])


def _warmup(saved: Saved, series: Series, source: str) -> Series:
    needed = saved.fitted.fewest_rows
    if len(past := saved.fitted.ending(series)) < needed:
        raise InputError(
            f"The model starts from {needed} consecutive rows, but {source} "
            f"ends with {len(past)}. Give more history, or fit with a smaller warmup."
        )
    return past


def require_inputs(inputs: Channels, u: Array, offset: int = 0) -> None:
    if np.isnan(u).any():
        row, k = np.argwhere(np.isnan(u))[0]
        row, name = offset + row + 1, inputs.names[k]
        raise InputError(f"The input {name} is missing in row {row}. A run needs every input.")


def noted_run(saved: Saved, start: Start, u: Array, offset: int) -> tuple[Array, str]:
    require_inputs(saved.inputs, u, offset)
    y, clamped = saved.fitted.run(start.state, u)
    return y, " ".join(_notes(saved.fitted, start.past, y, u, clamped))


def _notes(fitted: Fitted, past: Series, y: Array, u: Array, clamped: int | None) -> Iterator[str]:
    """Say where a run left the training data, and where it first differed from its equations."""
    left = "The run left the range seen in training"
    if found := fitted.excursion(past.y, past.u):
        yield f"{left} at step 0, in its history: {found[1]}."
    elif found := fitted.excursion(y, u):
        yield f"{left} at step {found[0] + 1}: {found[1]}."
    elif departure := fitted.support.departure(y):
        row, k, how = departure
        name = fitted.summary.outputs[k]
        yield f"The run left the attractor of the data near step {row + 1}: {name} {how}."
    if clamped is not None:
        yield f"A clamp first acted at step {clamped + 1}: from there the polynomial is bounded."
