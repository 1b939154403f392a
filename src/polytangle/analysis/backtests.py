"""Judge a model as it would have been used: fitted to the past, and run on what came next."""

from dataclasses import dataclass, replace
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from polytangle.base import ID, Array, Indices, InputError, whole_number
from polytangle.data import records
from polytangle.data.series import Scaling, Series
from polytangle.data.times import read_timed
from polytangle.models.fitted import Fitted
from polytangle.models.settings import Settings
from polytangle.solvers.workers import Progress

if TYPE_CHECKING:
    from polytangle.estimators.estimator import Estimator

CONTENDERS = ["model", "linear", "last value"]


@dataclass(frozen=True, eq=False)
class Backtest:
    """`forecasts` has a row for each time and output: the truth, the model and the baselines."""

    forecasts: pd.DataFrame

    def rmse(self, by: str | list[str] = "output") -> pd.DataFrame:
        """The RMS errors in the data's units, grouped by columns such as "step" or "fold"."""
        table = self.forecasts
        squares = table.assign(**table[CONTENDERS].sub(table["truth"], axis=0) ** 2)
        return squares.groupby(by, sort=False)[CONTENDERS].mean() ** 0.5

    def __repr__(self) -> str:
        table = self.forecasts
        runs = (table["step"] == 1).sum() // table["output"].nunique()
        return (
            f"RMSE of {runs:,} runs of up to {table['step'].max():,} steps, from "
            f"{table['fold'].nunique()} fits to earlier rows\n"
            + self.rmse().rename_axis(None).to_string(float_format="{:.3g}".format, col_space=11)
        )


def backtest(
    model: "Estimator", y: Any, u: Any = None, *, t: Any = None, horizon: int | None = None,
    folds: int = 3, test: float = 0.3, progress: Progress | None = None, client: Any = None,
) -> Backtest:  # fmt: skip
    """Forecast the last `test` share of the time stamps, in runs of `horizon` steps.

    That stretch is cut into `folds` parts. For each, the settings of `model` and a linear baseline
    are fitted afresh, scaling included, to the rows before it. `model` itself does not change.
    With uneven times `t`, the model runs through them; the linear baseline takes rows as even.
    """
    from polytangle.search.fitting import fit_series

    settings, (outputs, inputs) = model.checked(), map(records.Channels.of, "yu", (y, u))
    linear = Settings("lags", order=1, warmup=settings.warmup, horizon=settings.horizon)
    linear.effort, linear.n_jobs = settings.effort, settings.n_jobs
    horizon = settings.horizon if horizon is None else whole_number("horizon", horizon, 1)
    read, _, gaps = read_timed(settings.dynamics, outputs, inputs, y, u, t)
    series, complete = records.join(record.series for record in read.values())
    labels, gaps = _labels(read)[complete], None if gaps is None else gaps[complete]
    fold, tables = _folds(labels["time"], whole_number("folds", folds, 1, 1000), test), []
    for k in np.unique(fold[fold > 0]):
        past, names = series.select(fold < k), (outputs.names, inputs.names)
        steps = None if gaps is None else gaps[fold < k]
        fit = model.fit_series(past, names, progress, steps, client)
        baseline = fit_series(linear, past, names, progress)
        horizon = horizon or fit.summary.horizon
        warmup = max(1, fit.model.warmup, baseline.model.warmup)
        rows, step = tiled(series, (fold == k) & (series.age >= warmup), horizon)
        entrants = (
            (fit, series) if gaps is None else with_gaps(fit, series, gaps),
            (baseline, series),
        )
        values = [series.y[rows], *(runs(*entrant, rows, step) for entrant in entrants)]
        columns = zip(["truth", *CONTENDERS], [*values, series.y[rows - step]], strict=True)
        table = labels.iloc[rows.repeat(outputs.count)]
        table = table.assign(fold=k, step=step.repeat(outputs.count), output=names[0] * len(rows))
        tables.append(table.assign(**{name: x.ravel() for name, x in columns}))
    return Backtest(pd.concat(tables, ignore_index=True))


def tiled(series: Series, chosen: np.ndarray, horizon: int) -> tuple[Indices, Indices]:
    """Cover the chosen rows with consecutive runs. Return the rows, and each one's step from 1."""
    if not chosen.any():
        raise InputError("No row to judge has enough history. Give more rows, or lower warmup.")
    return np.flatnonzero(chosen), series.select(chosen).age % min(horizon, len(series)) + 1


def runs(fitted: Fitted, series: Series, rows: Indices, step: Indices) -> Array:
    """Make all the runs that `tiled` laid out, in one batch."""
    starts, longest = rows[step == 1], int(step.max())
    u = np.pad(series.u, ((0, longest), (0, 0)))  # short runs go on into rows that are discarded
    y = fitted.runs(fitted.model.start(series, starts), u, starts, longest)
    return y[np.cumsum(step == 1) - 1, step - 1]


def with_gaps(fitted: Fitted, series: Series, gaps: Array) -> tuple[Fitted, Series]:
    """Make the length of each step the last input of a fitted flow, and of a series."""
    started: Any = fitted.model.dynamics
    scaling = fitted.model.u_scaling
    model = replace(
        fitted.model, dynamics=replace(started, stepper=replace(started.stepper, timed=True)),
        u_scaling=Scaling(np.append(scaling.mean, 0), np.append(scaling.deviation, 1)),
    )  # fmt: skip
    return replace(fitted, model=model), replace(series, u=np.column_stack([series.u, gaps]))


def _labels(read: dict[Any, records.Record]) -> pd.DataFrame:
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
