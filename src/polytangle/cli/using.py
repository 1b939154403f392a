"""The commands that use a saved model."""

import warnings
from collections.abc import Hashable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote

import pandas as pd

import polytangle as pt
from polytangle.base import InputError
from polytangle.cli.console import say, working
from polytangle.cli.data import Data
from polytangle.cli.options import Roles
from polytangle.cli.output import check_no_measurements, check_target, show, write_records
from polytangle.data.frames import indexed, to_pandas
from polytangle.data.groups import about, naming
from polytangle.estimators.estimator import Estimator
from polytangle.estimators.forecaster import Forecaster
from polytangle.estimators.loading import load
from polytangle.estimators.neural import NeuralForecaster
from polytangle.io.atomic import Kind
from polytangle.io.layout import Layout

KEPT = "The new rows show no clear gain, so the weights stay. Forecasts now follow these rows."


def forecast(
    path: Path,
    steps: int | None,
    history: list[Path],
    future: Path | None,
    at: list[str],
    level: float | None,
    to: Path | None,
    roles: Roles,
    layout: Layout,
) -> None:
    check_target(to, Kind.TABLE, path, *history, future)
    models = _models(path)
    summary = next(iter(models.values())).summary_
    check_no_measurements(to, summary.inputs)
    if bool(summary.inputs) != bool(future):
        raise InputError(
            f"The model has inputs {[*summary.inputs]}. Give their coming values with --future."
            if summary.inputs
            else "The model has no inputs. Drop --future."
        )
    if steps is None and not future and not at:
        raise InputError("Say how many rows to forecast, with --steps.")
    past = Data.read(history, roles, layout, summary) if history else None
    whole = replace(layout, rows=None) if history else layout  # --rows picks from the history
    if len(next(iter(models.values())).saved_.inputs.categories) == len(summary.inputs):
        whole = replace(whole, header=1 if whole.header is None else whole.header)  # all is text
    coming = Data.read([future], roles, whole, summary, outputs=False) if future else None
    runs = {}
    for key in past.records if past else models:
        if not (model := models.get(None) or models.get(key)):
            raise InputError(f"{path} has no model for the record {key!r}. Fit one, or drop it.")
        y, u_history = past.pair(key) if past else (None, None)
        u = coming.pair(key)[1] if coming else None
        count, t = steps, _times(at) if at else None
        if u is not None:
            count = len(u) if steps is None else steps
            u = u.iloc[:count]
        with working(), naming(key):
            parts = {"": model.forecast(count, y, u, u_history, t=t)}
            if level is not None:
                with warnings.catch_warnings(action="ignore"):  # the forecast has said it all
                    bounds = model.interval(count, level, y, u, u_history, t=t)
                parts["_lower"], parts["_upper"] = bounds
        names = [name + suffix for suffix in parts for name in summary.outputs]
        tables = [pd.DataFrame(to_pandas(indexed(part))) for part in parts.values()]
        runs[key] = pd.concat(tables, axis=1).set_axis(names, axis=1)
    write_records(runs, to, layout)


def simulate(
    path: Path, files: list[Path], warmup: int | None, to: Path | None, roles: Roles, layout: Layout
) -> None:
    check_target(to, Kind.TABLE, path, *files)
    model = _forecaster(path)
    check_no_measurements(to, model.summary_.inputs)
    data, runs = Data.read(files, roles, layout, model.summary_), {}
    warmup = model.warmup_ if warmup is None else warmup
    for key, frame in data.records.items():
        y, u = frame[data.outputs], frame[data.inputs]
        with working(), naming(key):
            if not model.warmup_ <= warmup < len(y):
                raise InputError(
                    f"A warm-up of {warmup} rows does not fit: the model needs at least "
                    f"{model.warmup_}, and there are {len(y)} in all. Change --warmup."
                )
            runs[key] = model.simulate(u, y.iloc[:warmup]).set_axis(data.outputs, axis=1)
        errors = model.saved_.fitted.model.y_scaling.nearest(runs[key].to_numpy(), y.to_numpy()) - y
        for name, error in ((errors.iloc[warmup:] ** 2).mean() ** 0.5).dropna().items():
            text = about(key, f"RMSE of {name} after {warmup} warm-up rows: {error:.4g}")
            if to:
                show(text, to)
            else:
                say(text)
    write_records(runs, to, layout)


def validate(
    path: Path, files: list[Path], steps: int, page: Path | None, roles: Roles, layout: Layout
) -> bool:
    check_target(page, Kind.REPORT, path, *files)
    model = _forecaster(path)
    y, u = Data.read(files, roles, layout, model.summary_).whole()
    with working():
        found = pt.validate(model, y, u, steps=(1, steps))
    show(found, page)
    if page:
        pt.report(model, y, u).save(page)
        say(f"Saved {page}")
    return found.passed


def smooth(path: Path, files: list[Path], to: Path | None, roles: Roles, layout: Layout) -> None:
    check_target(to, Kind.TABLE, path, *files)
    model = _forecaster(path)
    check_no_measurements(to, model.summary_.inputs)
    data, smoothed = Data.read(files, roles, layout, model.summary_), {}
    for key in data.records:
        with working(), naming(key):
            smoothed[key] = model.smooth(*data.pair(key)).set_axis(data.outputs, axis=1)
    write_records(smoothed, to, layout)


def update(path: Path, files: list[Path], to: Path, roles: Roles, layout: Layout) -> None:
    check_target(to, Kind.MODEL, *files)
    model = _forecaster(path)
    y, u = Data.read(files, roles, layout, model.summary_).whole()
    before = model.summary_.windows
    with working():
        model.update(y, u).save(to)
    used = model.summary_.windows - before
    show(f"The weights moved to fit {used:,} new rows." if used else KEPT, to)
    say(f"Saved {to}")


def export(
    path: Path,
    to: Path,
    history: list[Path],
    roles: Roles,
    layout: Layout,
    dtype: str,
    jacobian: bool,
    filter: bool,
) -> None:
    check_target(to, Kind.EXPORT, path, *history)
    model = load(path)
    past = Data.read(history, roles, layout, model.summary_).whole() if history else ()
    with working():
        if filter or past:
            _forecaster(path).export(to, *past, dtype=dtype, jacobian=jacobian, filter=filter)
        else:
            model.export(to, dtype=dtype, jacobian=jacobian)
    say(f"Saved {to}")


def _times(texts: list[str]) -> pd.Index:
    with suppress(ValueError):
        return pd.Index([float(text) for text in texts])
    try:
        return pd.to_datetime(texts, format="ISO8601")
    except ValueError:
        raise InputError(
            f"Cannot read --at {texts}. Give numbers, or dates as YYYY-MM-DD HH:MM."
        ) from None


def _models(path: Path) -> dict[Hashable, Estimator]:
    """Load a model, or a folder of them by id."""
    files = sorted(path.glob("*.ptm"))
    return {unquote(file.stem): _forecaster(file) for file in files} or {None: _forecaster(path)}


def _forecaster(path: Path) -> Forecaster | NeuralForecaster:
    if not isinstance(model := load(path), Forecaster | NeuralForecaster):
        raise InputError(f"{path} is a function of rows, with no time or history. Use predict.")
    return model
