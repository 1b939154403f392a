"""Fold new rows into a fitted model, keeping its form and staying near its weights."""

from dataclasses import replace

import numpy as np
import pandas as pd

from polytangle.analysis import timing
from polytangle.analysis.fitting import losses
from polytangle.base import Indices
from polytangle.data.frames import Data
from polytangle.data.records import Record, ending, join
from polytangle.data.sampling import spread
from polytangle.data.series import Series
from polytangle.data.stamps import follows
from polytangle.data.times import elapsed
from polytangle.identification.refinement import (
    followed,
    mean_squares,
    penalised_steps,
    run_error,
    steady_steps,
    tiles,
)
from polytangle.models.continuous import LONGEST
from polytangle.models.dynamics import Dynamics, each_member
from polytangle.models.fitted import Fitted
from polytangle.models.saved import Saved
from polytangle.program.weights import weights_of, with_weights
from polytangle.solvers.blas import one_blas_thread

MIN_RUNS, MAX_ROWS = 8, 20_000


def with_new_rows(saved: Saved, y: Data, u: Data, t: Data) -> tuple[Saved, list[str]]:
    """See `Forecaster.update`. Also return what the caller should be warned of."""
    read, note = timing.read_new(saved, y, u, t)
    if None in read and not saved.outputs.long:
        read = {None: continued(saved, read[None])}
    *_, last = read.values()
    found = {key: timing.without_suspects(saved, record.series) for key, record in read.items()}
    read = {key: read[key]._replace(series=series) for key, (series, _) in found.items()}
    series, _ = join(record.series for record in read.values())
    notes = [note, losses(read, series, 0)]
    if outliers := sum(count for _, count in found.values()):
        notes.append(f"Outliers discounted in the new rows: {outliers:,}.")
    if past := saved.fitted.excursion(series.y, series.u):
        notes.append(f"The new rows pass the model's range: {past[1]}. Only a new fit widens it.")
    with one_blas_thread():
        fitted = updated_through(saved.fitted, rows := timing.joined(saved, read))
        if fitted is not saved.fitted and not _honoured(saved, fitted, rows):
            fitted = saved.fitted
            notes.append("The weights stay, since new ones would go against stable or integrator.")
    return timing.ended(saved, fitted, last), notes


def _honoured(saved: Saved, fitted: Fitted, rows: timing.Rows) -> bool:
    from polytangle.selection.admissibility import still_honours

    return still_honours(saved.settings, fitted, rows.series)


def continued(saved: Saved, record: Record) -> Record:
    """Put the last training rows before new ones, unless the stamps show that they lie apart."""
    end, clock, new = timing.training_end(saved), saved.clock, record.series
    old = ending(end.series, saved.fitted.model.warmup)
    counted = record.clock is None or (record.clock.counts_rows and record.stamps[0] == 0)
    if counted and not record.timed:
        record = _numbered_on(saved, end, record)
    elif record.timed:
        if (
            not len(end.stamps)
            or not 0 < elapsed(record.stamps, end.stamps[-1])[0] / saved.span <= LONGEST
        ):
            return record
    elif clock and not follows(clock, record.stamps):
        return record
    if record.timed or (len(end.stamps) and not clock):
        record = record._replace(
            stamps=end.stamps[len(end.stamps) - len(old) :].append(record.stamps)
        )
    age = np.where(new.age == np.arange(len(new)), new.age + len(old), new.age)
    rows = np.vstack([old.y, new.y]), np.vstack([old.u, new.u]), np.append(old.age, age)
    return record._replace(series=Series(*rows))


def _numbered_on(saved: Saved, end: Record, record: Record) -> Record:
    """Give rows that have no times those that follow the training data, by usual steps."""
    clock, count = saved.clock, len(record.series)
    if clock:
        stamps = clock.after(count)
        clock = replace(
            clock, last=stamps[-1].item() if clock.kind == "number" else str(stamps[-1])
        )
    elif len(end.stamps):
        stamps = pd.Index(end.stamps[-1] + saved.span * np.arange(1, count + 1))
    else:
        return record
    return record._replace(stamps=stamps, clock=clock or record.clock, timed=end.timed)


def updated_through(fitted: Fitted, rows: timing.Rows) -> Fitted:
    """As `updated`, for rows that may be uneven. No run crosses a very long gap."""
    measured = np.zeros(len(rows.series), bool)
    measured[rows.places] = True
    moved = updated(rows.fitted, rows.series.select(measured))
    if moved is rows.fitted:
        return fitted
    summary = replace(fitted.summary, windows=moved.summary.windows)
    return replace(
        fitted, model=with_weights(fitted.model, weights_of(moved.model)), summary=summary
    )


def updated(fitted: Fitted, series: Series) -> Fitted:
    """Return `fitted` itself if the new rows are too few or show no clear gain."""
    model, summary, series = fitted.model, fitted.summary, fitted.model.standardised(series)
    longest = series.age.max(initial=0) + 1 - model.warmup
    steps = int(max(min(steady_steps(model), summary.horizon, longest // 16), 1))
    starts = spread(tiles(series, model.warmup, steps), MAX_ROWS // steps)
    if len(starts) < MIN_RUNS:
        return fitted
    dynamics = each_member(model.dynamics, series, lambda m, own: _moved(m, own, starts, steps))
    if np.array_equal(weights_of(dynamics), weights_of(model)):
        return fitted
    summary = replace(summary, windows=summary.windows + int((series.age >= model.warmup).sum()))
    return replace(fitted, model=replace(model, dynamics=dynamics), summary=summary)


def _moved(dynamics: Dynamics, series: Series, starts: Indices, steps: int) -> Dynamics:
    """Choose the penalty on the last quarter of the runs, then fit all of them with it."""
    parts = *np.split(starts, [len(starts) * 3 // 4]), starts
    early, late, everything = (run_error(dynamics, series, part, steps) for part in parts)
    origin, (weights, place) = late.program.weights, followed(early.r_factor, late)
    gains = late(origin) ** 2 - late(weights) ** 2
    gains = gains.reshape(-1, series.y.shape[1]).mean(axis=1)
    if not gains.mean() > 2.5 * gains.std() / np.sqrt(len(gains)):  # within its standard error
        return dynamics
    both = np.stack(
        [weights, penalised_steps(everything.r_factor(weights), weights, origin)[place]]
    )
    return with_weights(dynamics, both[mean_squares(everything, both).argmin()])
