"""From the caller's data to all that a forecaster keeps. SciPy is imported only once it fits."""

from dataclasses import replace
from functools import partial

import numpy as np

from polytangle.analysis import timing
from polytangle.base import Array, InputError
from polytangle.data import records
from polytangle.data.frames import Data, is_dask
from polytangle.data.groups import Key
from polytangle.data.records import Record
from polytangle.data.series import Series
from polytangle.data.times import read_timed
from polytangle.models.declarations import read_channels, with_categories
from polytangle.models.fitted import Fitted, Names
from polytangle.models.neural import NeuralSettings, refuse
from polytangle.models.saved import Saved, recent_rows
from polytangle.models.settings import Settings
from polytangle.solvers.workers import Progress


def fit_data(
    settings: Settings | NeuralSettings,
    y: Data,
    u: Data,
    t: Data = None,
    progress: Progress | None = None,
    client: object = None,
    sample: Series | None = None,
) -> tuple[Saved, str]:
    """Return what `Estimator.fit` keeps for checked settings, and what it warns of.

    Given a `sample` of the rows, only the names, the clock and the last rows come from the data.
    """
    if isinstance(settings, Settings) and is_dask(y):
        if t is not None:
            raise InputError("t needs the rows in memory. Drop it, or pass y.compute().")
        if settings.knowledge or settings.by_channel:
            what = settings.knowledge or "Giving lags by channel"
            raise InputError(f"{what} needs the rows in memory. Drop it, or pass y.compute().")
        from polytangle.selection.partitions import fit_partitions

        return fit_partitions(settings, y, u, progress, client)
    outputs, inputs = read_channels(settings, y, u)
    read, span, gaps = read_timed(settings.dynamics, outputs, inputs, y, u, t)
    series, complete = records.join(record.series for record in read.values())
    *_, last = read.values()
    gaps = None if gaps is None else gaps[complete]
    names = outputs.names, inputs.names
    if sample is None:
        declared = replace(settings, channels=with_categories(settings.channels, inputs))
        fitted = fit_model(declared, series, names, progress, gaps, client, span)
    else:
        fitted = fit_model(settings, sample, names, progress)
    if sample is None and len(fitted.outliers):
        places = np.flatnonzero(complete)[fitted.outliers.rows]
        fitted = replace(fitted, outliers=fitted.outliers.labelled(read, places))
        rows = places - (len(complete) - len(last.series))
        last = last._replace(series=fitted.outliers.blanked(last.series, rows))
    if lost := losses(read, series, fitted.fewest_rows):
        lost += f" The fit used {fitted.summary.windows:,} windows."
    recent = recent_rows(max(read.values(), key=lambda record: len(record.series)), fitted)
    saved = Saved(settings, fitted, outputs, inputs, last.series, last.clock, span, recent=recent)
    return timing.ended(saved, fitted, last), lost


def fit_model(
    settings: Settings | NeuralSettings,
    series: Series,
    names: Names,
    progress: Progress | None,
    gaps: Array | None = None,
    client: object = None,
    span: float = 1.0,
) -> Fitted:
    """As `selection.fitting.fit_series`, for the settings of either forecaster."""
    from polytangle.selection.fitting import fit_series
    from polytangle.selection.knowledge import fit_informed
    from polytangle.selection.neural import fit_neural

    if isinstance(settings, Settings):
        if gaps is not None and settings.dead_time:
            raise InputError("dead_time counts rows, and these are unevenly spaced. Resample them.")
        fit = partial(
            fit_series, names=names, progress=progress, gaps=gaps, client=client, span=span
        )
        return fit_informed(fit, settings, series, names)
    if gaps is not None or client:
        refuse("Fitting on a cluster" if client else "Fitting uneven times")
    return fit_neural(settings, series, names, progress)


def losses(read: dict[Key, Record], series: Series, warmup: int) -> str:
    """Describe what was left out or filled in, once the records were joined into `series`."""
    missing = sum(len(record.series) for record in read.values()) - len(series)
    counts = {
        "Rows in long holes, which split the data": missing,
        "Missing inputs that were bridged": np.isnan(series.u).sum(),
        "Gaps in time, which split the data": sum(
            (r.series.age[1:] == 0).sum() for r in read.values()
        ),
        f"Records too short for a warm-up of {warmup}": sum(
            part.stop - part.start <= warmup for part in series.records()
        ),
    }
    return " ".join(f"{what}: {count:,}." for what, count in counts.items() if count)
