"""Judge a model as it would have been used: fitted to the past, and run on what came next."""

from dataclasses import dataclass, replace
from numbers import Real

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from polytangle.analysis import timing
from polytangle.analysis.fitting import fit_model
from polytangle.base import ID, Array, Indices, InputError, whole_number
from polytangle.data import records
from polytangle.data.frames import Data, collected
from polytangle.data.groups import Key
from polytangle.data.holes import held
from polytangle.data.records import Channels
from polytangle.data.series import Series, ages
from polytangle.data.times import read_timed
from polytangle.models.declarations import read_channels, with_categories
from polytangle.models.fitted import Fitted
from polytangle.models.saved import Estimator, Saved, settings_of
from polytangle.models.settings import Settings
from polytangle.solvers.workers import Progress

COMPARED = ["model", "linear", "last value"]


@dataclass(frozen=True, eq=False)
class Backtest:
    """The forecasts of a backtest, and their errors. Tables are in the library of the data.

    Example:
        >>> model = pt.Forecaster("lags", order=1, lags=2, n_jobs=1)
        >>> pt.backtest(model, np.sin(np.arange(60)), horizon=4, folds=1).forecasts.shape
        (18, 8)
    """

    _table: pd.DataFrame
    _outputs: Channels

    @property
    def forecasts(self) -> Data:
        """A row for each time and output: its fold, its step, the truth and each forecast."""
        return self._outputs.in_library(self._table, None)

    def rmse(self, by: str | list[str] = "output") -> Data:
        """Return the RMS errors, in the data's units.

        Args:
            by: The columns of `forecasts` to group by, such as "step" or "fold".

        Returns:
            A row for each group, and a column for the model and for each baseline.

        Example:
            >>> model = pt.Forecaster("lags", order=1, lags=2, n_jobs=1)
            >>> pt.backtest(model, np.sin(np.arange(60)), horizon=4, folds=1).rmse("step").shape
            (4, 3)
        """
        return self._outputs.in_library(self._errors(by), None)

    def _errors(self, by: str | list[str]) -> pd.DataFrame:
        table = self._table
        squares = table.assign(**table[COMPARED].sub(table["truth"], axis=0) ** 2)
        return squares.groupby(by, sort=False)[COMPARED].mean() ** 0.5

    def __repr__(self) -> str:
        table, errors = self._table, self._errors("output").rename_axis(None)
        runs = (table["step"] == 1).sum() // table["output"].nunique()
        return (
            f"RMSE of {runs:,} runs of up to {table['step'].max():,} steps, from "
            f"{table['fold'].nunique()} fits to earlier rows\n"
            + errors.to_string(float_format="{:.3g}".format, col_space=11)
        )


def backtest(
    model: Estimator,
    y: Data,
    u: Data = None,
    *,
    t: ArrayLike | None = None,
    horizon: int | None = None,
    folds: int = 3,
    test: float = 0.3,
    progress: Progress | None = None,
    client: object = None,
) -> Backtest:
    """Forecast the last time stamps, each from a fit to the rows before it.

    Args:
        model: A forecaster, which does not change. For each fold its settings and a linear
            baseline are fitted afresh, scaling included.
        y: The outputs, as in `Forecaster.fit`. A Dask frame is brought into memory.
        u: The inputs, in the same form.
        t: Uneven times. The model runs through them; the linear baseline takes rows as even.
        horizon: The steps of each run. By default, those that the model was chosen for.
        folds: The number of parts that the held-out stretch is cut into.
        test: The share of the time stamps to hold out.
        progress: Called with the stage, the work done, and its total.
        client: A Dask client, whose workers then do the searches.

    Returns:
        The `forecasts` and their `rmse`, beside those of a linear model and of the last value.

    Example:
        >>> model = pt.Forecaster("lags", order=1, lags=2, n_jobs=1)
        >>> result = pt.backtest(model, np.sin(np.arange(60)), horizon=4, folds=1)
        >>> result.rmse()["model"].round(6).tolist()
        [0.0]
    """
    settings, y, u = settings_of(model, "backtest"), collected(y), collected(u)
    outputs, inputs = read_channels(settings, y, u)
    settings = replace(settings, channels=with_categories(settings.channels, inputs))
    linear = Settings("lags", order=1, warmup=settings.warmup, horizon=settings.horizon)
    linear.effort, linear.n_jobs = settings.effort, settings.n_jobs
    linear.channels, linear.noise = settings.channels, getattr(settings, "noise", "gaussian")
    linear.grid = getattr(settings, "grid", None)
    horizon = settings.horizon if horizon is None else whole_number("horizon", horizon, 1)
    read, span, gaps = read_timed(settings.dynamics, outputs, inputs, y, u, t)
    series, complete = records.join(record.series for record in read.values())
    labels, gaps = _labels(read)[complete], None if gaps is None else gaps[complete]
    fold, tables = _folds(labels["time"], whole_number("folds", folds, 1, 1000), test), []
    for k in np.unique(fold[fold > 0]):
        past, names = series.select(fold < k), (outputs.names, inputs.names)
        steps = None if gaps is None else gaps[fold < k]
        fit = fit_model(settings, past, names, progress, steps, client, span)
        baseline = fit_model(linear, past, names, progress)
        horizon = horizon or fit.summary.horizon
        warmup = max(1, fit.model.warmup, baseline.model.warmup)
        rows, step = tiled(series, (fold == k) & (series.age >= warmup), horizon)
        columns = {
            "truth": series.y[rows],
            "model": timed_runs(timing.through(fit, series, gaps), rows, step),
            "linear": runs(baseline, series, rows, step),
            "last value": fit.model.y_scaling.nearest(held(series.y)[rows - step], series.y[rows]),
        }
        table = labels.iloc[rows.repeat(outputs.count)]
        table = table.assign(fold=k, step=step.repeat(outputs.count), output=names[0] * len(rows))
        tables.append(table.assign(**{name: x.ravel() for name, x in columns.items()}))
    return Backtest(pd.concat(tables).dropna(subset="truth").reset_index(drop=True), outputs)


def tiled(series: Series, chosen: np.ndarray, horizon: int) -> tuple[Indices, Indices]:
    """Cover the chosen rows with consecutive runs. Return the rows, and each one's step from 1."""
    if not (chosen & ~np.isnan(series.y).all(axis=1)).any():
        raise InputError("No row to judge has enough history. Give more rows, or lower warmup.")
    return np.flatnonzero(chosen), series.select(chosen).age % min(horizon, len(series)) + 1


def runs(fitted: Fitted, series: Series, rows: Indices, step: Indices) -> Array:
    """Make all the runs that `tiled` laid out, in one batch. Angles lie nearest the truth."""
    starts, longest = rows[step == 1], int(step.max())
    series = replace(series, u=held(series.u))
    u = np.pad(series.u, ((0, longest), (0, 0)))  # short runs go on into rows that are discarded
    y = fitted.runs(fitted.states(series, starts), u, starts, longest)
    return fitted.model.y_scaling.nearest(y[np.cumsum(step == 1) - 1, step - 1], series.y[rows])


def timed_runs(laid_out: timing.Rows, rows: Indices, step: Indices) -> Array:
    """As `runs`, for `rows` that count only the caller's own. A run crosses the others."""
    fitted, series, places = laid_out
    if len(places) == len(series):
        return runs(fitted, series, rows, step)
    counts = np.diff(places, prepend=-1)[rows]  # the steps that lead up to each row
    lasts = counts.cumsum() - 1
    crossed = np.arange(lasts[-1] + 1) + (places[rows] - lasts).repeat(counts)
    first = np.isin(np.arange(len(crossed)), (lasts + 1 - counts)[step == 1])
    return runs(fitted, series, crossed, ages(first) + 1)[lasts]


def score(saved: Saved, y: Data, u: Data, t: Data) -> tuple[float, str]:
    """See `Estimator.score`."""
    read, note = timing.read_new(saved, y, u, t)
    series, _ = records.join(record.series for record in read.values())
    chosen = series.age >= (saved.settings.warmup or saved.fitted.fewest_rows)
    rows, step = tiled(series, chosen, saved.settings.horizon or len(series))
    errors = timed_runs(timing.joined(saved, read), rows, step) - series.y[rows]
    squares = (errors / saved.fitted.model.y_scaling.deviation) ** 2
    return -float(np.sqrt(squares.mean(where=~np.isnan(series.y[rows])))), note


def _labels(read: dict[Key, records.Record]) -> pd.DataFrame:
    if len({isinstance(record.stamps[0], Real) for record in read.values()}) > 1:
        raise InputError("Only some records are dated. Give dates to all of them, or to none.")
    labels = pd.concat(pd.DataFrame({ID: key, "time": r.stamps}) for key, r in read.items())
    return labels.dropna(axis=1, how="all")


def _folds(times: pd.Series, folds: int, test: float) -> Indices:
    """Number each row's fold, or give it 0. Rows with one stamp share a fold, in every record."""
    if not isinstance(test, Real) or not 0 < test < 1:
        raise InputError(f"test={test!r} is not a share of the rows. Give one such as 0.3.")
    rank, stamps = pd.factorize(times, sort=True)
    held = round(test * len(stamps))
    if not folds <= held < len(stamps):
        raise InputError(
            f"test={test} holds out {held} of {len(stamps)} rows, which cannot make {folds} folds "
            "and a past. Change test or folds."
        )
    return np.maximum((rank - len(stamps) + held) * folds // held + 1, 0)
