"""Free runs from the caller's rows. Each returns a note too, if it left the range seen."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from polytangle.base import Array, InputError, require_memory, whole_number
from polytangle.data.frames import Data, Pandas, is_foreign, stamps_of
from polytangle.data.groups import about, naming, paired, split
from polytangle.data.records import Channels, Record, ending, read_inputs, read_record, read_table
from polytangle.data.series import Series
from polytangle.data.stamps import follows, future, require_consecutive
from polytangle.models.fitted import Fitted, Start
from polytangle.models.saved import Saved


class Run(NamedTuple):
    """A forecast, with what it was made from."""

    y: Array
    start: Start
    u: Array
    wrap: Callable[[Array], Array | Pandas]  # gives values like y the caller's index and names


def origin(saved: Saved, history: Any, u_history: Any) -> Record:
    """Return the last rows of `history`, or of the training data, from which a run starts."""
    record = known_past(saved, history, u_history)
    source = "the training data" if history is None else "history"
    return record._replace(series=_warmup(saved, record.series, source))


def known_past(saved: Saved, history: Data, u_history: Data) -> Record:
    """Return all of `history`, or else the rows that were kept of the training data."""
    if history is not None:
        y, u, names = _single(history), _single(u_history), ("history", "u_history")
        return read_record(saved.outputs, saved.inputs, y, u, names, saved.clock)
    if u_history is not None:
        raise InputError("u_history belongs to a history. Pass both, or neither.")
    if saved.outputs.long:
        raise InputError("The model was fitted to several series. Give the history to go on from.")
    return Record(saved.ending, pd.RangeIndex(0), saved.clock, saved.outputs.flat)


def forecasts(
    saved: Saved, steps: int, history: Any, u_history: Any, u: Any
) -> tuple[dict[Any, Run], str]:
    """Go on from each record of `history`, by id."""
    steps, runs, notes = whole_number("steps", steps, 1, 2**62), {}, []
    for key, parts in paired(history, u_history, u).items():
        with naming(key):
            runs[key], note = _forecast(saved, steps, *parts)
        notes += [about(key, note)] if note else []
    return runs, next(iter(notes), "")


def _forecast(saved: Saved, steps: int, history: Any, u_history: Any, u: Any) -> tuple[Run, str]:
    past, _, clock, flat = origin(saved, history, u_history)
    width = 4 * (saved.outputs.count + saved.inputs.count)
    require_memory(steps * width, f"A run of {steps:,} steps", "Forecast in shorter pieces.")
    drive = read_inputs(saved.inputs, u, steps, "u", "one for each future step")
    index = future(clock, steps, stamps_of(u))
    start = saved.fitted.start(past)
    y, note = noted_run(saved, start, drive, 0)
    return Run(y, start, drive, partial(saved.outputs.wrap, index=index, flat=flat)), note


def simulate(saved: Saved, u: Any, y0: Any) -> tuple[Any, str]:
    if u is None:
        raise InputError("simulate needs inputs. For a model without any, use forecast.")
    given, (y, _, stamps, flat) = _single(u), saved.outputs.read(_single(y0), "y0")
    index = stamps_of(given)
    framed = index is not None or is_foreign(given)
    rows = len(given if framed else read_table(given, "u", saved.inputs.categories).values)
    drive = read_inputs(saved.inputs, given, rows, "u", "one for each step")
    if len(drive) < len(y):
        raise InputError(f"u has {len(drive)} rows, but must include the {len(y)} rows of y0.")
    if index is not None:
        require_consecutive(index, "u", saved.clock)
        if stamps is not None and not index[: len(y)].equals(stamps):
            raise InputError("y0 and u start with different indexes. Include the rows of y0 in u.")
    past = _warmup(saved, Series.of(y, drive[: len(y)]), "y0")
    run, note = noted_run(saved, saved.fitted.start(past), drive[len(y) :], len(y))
    result = saved.outputs.wrap(np.concatenate([y, run]), index, flat)
    return saved.outputs.in_library(result, u), note


def continued(saved: Saved, record: Record) -> Record:
    """Put the last training rows before new ones, unless the stamps show that they lie apart."""
    old, new, clock = ending(saved.ending, saved.fitted.model.warmup), record.series, saved.clock
    unstamped = record.clock is None or (record.clock.counts_rows and record.stamps[0] == 0)
    if clock and unstamped:
        last = clock.after(len(new))[-1]
        last = last.item() if clock.kind == "number" else str(last)
        record = record._replace(clock=replace(clock, last=last))
    elif clock and not follows(clock, record.stamps):
        return record
    age = new.age + len(old) * (new.age == np.arange(len(new)))
    rows = np.vstack([old.y, new.y]), np.vstack([old.u, new.u]), np.append(old.age, age)
    return record._replace(series=Series(*rows))


def _single(data: Any) -> Any:
    first, *others = split(data).values()
    if others:
        raise InputError(f"There are {len(others) + 1} records here. Pass one at a time.")
    return first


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
