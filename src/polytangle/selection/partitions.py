"""Fit one lag model to more rows than memory holds, on Dask.

The form is chosen on a sample. Gauss-Newton then moves the weights to fit every row: each partition
is reduced, where it lies, to the R factor of a QR, and only those factors travel.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from polytangle.base import Array, InputError
from polytangle.data import records
from polytangle.data.clock import Clock
from polytangle.data.frames import Data
from polytangle.data.groups import Key, naming
from polytangle.data.records import Channels
from polytangle.data.sampling import spread
from polytangle.data.series import Series
from polytangle.identification.refinement import followed, run_error, steady_steps, tiles
from polytangle.models.declarations import read_channels, with_categories
from polytangle.models.dynamics import Scaled
from polytangle.models.fitted import Fitted
from polytangle.models.outliers import Outliers
from polytangle.models.saved import Saved
from polytangle.models.settings import Settings
from polytangle.program.weights import weights_of, with_weights
from polytangle.selection.fitting import fit_series
from polytangle.selection.outliers import screened, with_outliers
from polytangle.solvers.blas import one_blas_thread
from polytangle.solvers.lapack import update_r_factor
from polytangle.solvers.workers import Progress, silent

SAMPLE = 16_000  # rows that choose the form; a quarter as many again judge the weights
SAMPLED = 8  # partitions that they come from


class PartitionSample(NamedTuple):
    """The rows that are brought back from a partition, and its counts."""

    ids: set[Key]
    rows: int
    incomplete: int
    outliers: Outliers
    check: Series  # its first rows, which no weight is fitted to
    sample: Series  # its last rows
    ending: Series
    clock: Clock | None


@dataclass(frozen=True)
class Reader:
    settings: Settings
    outputs: Channels
    inputs: Channels
    clock: Clock | None

    @classmethod
    def of(cls, settings: Settings, y: Data, u: Data) -> "Reader | None":
        if not len(y):
            return None
        channels = read_channels(settings, y, u)
        return cls(settings, *channels, [*records.read_records(*channels, y, u).values()][-1].clock)

    def read(self, number: int, y: Data, u: Data) -> dict[Key, records.Record]:
        with naming(f"partition {number + 1}"):
            return records.read_records(self.outputs, self.inputs, y, u, self.clock)

    def sample(self, number: int, y: Data, u: Data, quota: int) -> PartitionSample | None:
        if not len(y):
            return None
        read = self.read(number, y, u)
        series, complete = records.join(record.series for record in read.values())
        series, outliers = screened(series, self.settings)
        rows, quota = np.arange(len(series)), min(quota, 4 * len(series) // 5)
        *_, last = read.values()
        return PartitionSample(
            ids=set(read),
            rows=len(series),
            incomplete=int((~complete).sum()),
            outliers=outliers.labelled(read, np.flatnonzero(complete)[outliers.rows]),
            check=series.select(rows < quota // 4),
            sample=series.select(rows >= len(rows) - quota),
            ending=records.ending_with_holes(last.series, quota),
            clock=last.clock,
        )

    def r_factor(
        self, number: int, y: Data, u: Data, skip: int, model: Scaled, steps: int
    ) -> Array:
        series, _ = records.join(record.series for record in self.read(number, y, u).values())
        series, _ = screened(series, self.settings)
        series = model.standardised(series.select(np.arange(len(series)) >= skip))
        starts, weights = tiles(series, model.warmup, steps), weights_of(model)
        if not len(starts):
            return np.zeros((len(weights) + 1,) * 2)
        with one_blas_thread():
            return run_error(model.dynamics, series, starts, steps).r_factor(weights)


def fit_partitions(
    settings: Settings, y: Data, u: Data, progress: Progress | None, client: object
) -> tuple[Saved, str]:
    """Fit Dask frames or series, of which each partition is a record. Also return any losses."""
    import dask

    if settings.dynamics not in ("auto", "lags"):
        raise InputError(f"dynamics={settings.dynamics!r} needs the rows in memory. Use 'lags'.")
    compute, parts = partial(dask.compute, scheduler=client), _parts(y, u)
    report = progress or silent
    readers = (compute(dask.delayed(partial(Reader.of, settings))(*part))[0] for part in parts)
    reader = next(filter(None, readers), None)
    if reader is None:
        raise InputError("y has no rows. Give the measurements.")
    sampled = {*spread(np.arange(len(parts)), SAMPLED - 1).tolist(), len(parts) - 1}
    report("a sample", 0, 1)
    quotas = [SAMPLE // len(sampled) if k in sampled else 0 for k in range(len(parts))]
    take = dask.delayed(reader.sample)
    samples = compute(*(take(k, *parts[k], quota) for k, quota in enumerate(quotas)))
    found = {k: own for k, own in enumerate(samples) if own}
    sample, check = (
        records.join(getattr(s, name) for s in found.values())[0] for name in ("sample", "check")
    )
    names = reader.outputs.names, reader.inputs.names
    channels = with_categories(settings.channels, reader.inputs)
    lagged = replace(settings, dynamics="lags", channels=channels)
    fitted = fit_series(lagged, sample, names, progress, None, client)

    def r_factor(model: Scaled, steps: int) -> Array:
        report(f"all {len(parts):,} partitions", 0, 1)
        task = dask.delayed(partial(reader.r_factor, model=model, steps=steps))
        level = [task(k, *parts[k], len(own.check)) for k, own in found.items()]
        while len(level) > 1:
            level = [dask.delayed(_merged)(*level[k : k + 4]) for k in range(0, len(level), 4)]
        return compute(*level)[0]

    fitted = _corrected(fitted, check, r_factor)
    *_, last = found.values()
    windows = sum(max(s.rows - len(s.check) - fitted.model.warmup, 0) for s in found.values())
    fitted = replace(fitted, summary=replace(fitted.summary, windows=windows))
    ending = fitted.ending(last.ending)
    span = last.clock.span if last.clock else 1.0
    lost = sum(own.incomplete for own in found.values())
    note = f"Rows in long holes, which split the data: {lost:,}." if lost else ""
    ids = {key for own in found.values() for key in own.ids}
    outputs = replace(reader.outputs, long=len(ids) > 1)
    outliers = Outliers.joined([own.outliers for own in found.values()], len(ids) > 1)
    fitted = with_outliers(fitted, outliers)
    return Saved(settings, fitted, outputs, reader.inputs, ending, last.clock, span), note


def _parts(y: Data, u: Data) -> list[tuple[Data, Data]]:
    if u is not None and getattr(u, "npartitions", None) != y.npartitions:
        raise InputError("y and u are partitioned differently. Take both from one Dask frame.")
    # Optimising would fuse partitions, and differently for y and for u.
    inputs = [None] * y.npartitions if u is None else u.to_delayed(optimize_graph=False)
    return list(zip(y.to_delayed(optimize_graph=False), inputs, strict=True))


@one_blas_thread()
def _merged(*factors: Array) -> Array:
    return update_r_factor(None, np.vstack(factors))


def _corrected(fitted: Fitted, check: Series, r_factor: Callable[[Scaled, int], Array]) -> Fitted:
    """Take steps on all the rows while they improve runs through the `check` rows."""
    model, check = fitted.model, fitted.model.standardised(check)
    steps = min(steady_steps(model) if model.n_state else 1, fitted.summary.horizon)
    steps = int(max(min(steps, check.age.max(initial=0) + 1 - model.warmup), 1))
    if not len(starts := tiles(check, model.warmup, steps)):
        raise InputError(
            f"The partitions are too short for a warm-up of {model.warmup} rows. Merge them with "
            "`repartition`, or lower warmup."
        )
    runs = run_error(model.dynamics, check, starts, steps)
    weights, _ = followed(lambda weights: r_factor(with_weights(model, weights), steps), runs)
    return replace(fitted, model=with_weights(model, weights))
