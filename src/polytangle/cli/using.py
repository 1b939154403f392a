"""The commands that use a saved model."""

import warnings
from collections.abc import Hashable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Annotated
from urllib.parse import unquote

from typer import Argument, Exit, Option

import polytangle as pt
from polytangle.base import InputError
from polytangle.cli import output
from polytangle.cli.console import say, working
from polytangle.cli.data import Data
from polytangle.cli.options import Files, History, ModelFile, Report, Roles, To
from polytangle.cli.output import check_no_measurements, check_target, write_records
from polytangle.io.atomic import Kind
from polytangle.io.layout import Layout

KEPT = "The new rows show no clear gain, so the weights stay. Forecasts now follow these rows."


def forecast(
    model: Annotated[Path, Argument(help="A model file or folder, written by fit.")],
    steps: Annotated[int | None, Option(help="Rows to forecast. Default: as in --future.")] = None,
    history: History = None,
    future: Annotated[Path | None, Option(help="The inputs of the rows to forecast.")] = None,
    at: Annotated[
        list[str] | None, Option(help="A time to forecast at, for a flow. May be repeated.")
    ] = None,
    level: Annotated[
        float | None, Option(help="Add bounds that hold this share of outcomes, such as 0.9.")
    ] = None,
    to: To = None,
    *,
    roles: Roles,
    layout: Layout,
) -> None:
    """Forecast the rows that come next."""
    import pandas as pd

    from polytangle.data.frames import indexed, to_pandas
    from polytangle.data.groups import naming

    check_target(to, Kind.TABLE, model, *history or [], future)
    models = _models(model)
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
        if not (forecaster := models.get(None) or models.get(key)):
            raise InputError(f"{model} has no model for the record {key!r}. Fit one, or drop it.")
        y, u_history = past.pair(key) if past else (None, None)
        u = coming.pair(key)[1] if coming else None
        count, t = steps, _times(at) if at else None
        if u is not None:
            count = len(u) if steps is None else steps
            u = u.iloc[:count]
        with working(), naming(key):
            parts = {"": forecaster.forecast(count, y, u, u_history, t=t)}
            if level is not None:
                with warnings.catch_warnings(action="ignore"):  # the forecast has said it all
                    bounds = forecaster.interval(count, level, y, u, u_history, t=t)
                parts["_lower"], parts["_upper"] = bounds
        names = [name + suffix for suffix in parts for name in summary.outputs]
        tables = [pd.DataFrame(to_pandas(indexed(part))) for part in parts.values()]
        runs[key] = pd.concat(tables, axis=1).set_axis(names, axis=1)
    write_records(runs, to, layout)


def simulate(
    model: ModelFile,
    files: Files,
    warmup: Annotated[
        int | None, Option(help="Rows of measured output to start from. Default: what is needed.")
    ] = None,
    to: To = None,
    *,
    roles: Roles,
    layout: Layout,
) -> None:
    """Run a model freely through measurements, and score the run."""
    from polytangle.data.groups import about, naming

    check_target(to, Kind.TABLE, model, *files)
    forecaster = _forecaster(model)
    check_no_measurements(to, forecaster.summary_.inputs)
    data, runs = Data.read(files, roles, layout, forecaster.summary_), {}
    warmup = forecaster.warmup_ if warmup is None else warmup
    for key, frame in data.records.items():
        y, u = frame[data.outputs], frame[data.inputs]
        with working(), naming(key):
            if not forecaster.warmup_ <= warmup < len(y):
                raise InputError(
                    f"A warm-up of {warmup} rows does not fit: the model needs at least "
                    f"{forecaster.warmup_}, and there are {len(y)} in all. Change --warmup."
                )
            runs[key] = forecaster.simulate(u, y.iloc[:warmup]).set_axis(data.outputs, axis=1)
        errors = (
            forecaster.saved_.fitted.model.y_scaling.nearest(runs[key].to_numpy(), y.to_numpy()) - y
        )
        for name, error in ((errors.iloc[warmup:] ** 2).mean() ** 0.5).dropna().items():
            text = about(key, f"RMSE of {name} after {warmup} warm-up rows: {error:.4g}")
            if to:
                output.show(text, to)
            else:
                say(text)
    write_records(runs, to, layout)


def validate(
    model: ModelFile,
    files: Files,
    steps: Annotated[int, Option(help="Also give the fit this many steps ahead.")] = 10,
    report: Report = None,
    strict: Annotated[bool, Option("--strict", help="Exit with status 1 if it fails.")] = False,
    *,
    roles: Roles,
    layout: Layout,
) -> None:
    """Test a model on new measurements, and say what it lacks."""
    check_target(report, Kind.REPORT, model, *files)
    forecaster = _forecaster(model)
    y, u = Data.read(files, roles, layout, forecaster.summary_).whole()
    with working():
        found = pt.validate(forecaster, y, u, steps=(1, steps))
    output.show(found, report)
    if report:
        pt.report(forecaster, y, u).save(report)
        say(f"Saved {report}")
    if strict and not found.passed:
        raise Exit(1)


def smooth(model: ModelFile, files: Files, to: To = None, *, roles: Roles, layout: Layout) -> None:
    """Write the measured outputs without their noise, spikes and holes."""
    from polytangle.data.groups import naming

    check_target(to, Kind.TABLE, model, *files)
    forecaster = _forecaster(model)
    check_no_measurements(to, forecaster.summary_.inputs)
    data, smoothed = Data.read(files, roles, layout, forecaster.summary_), {}
    for key in data.records:
        with working(), naming(key):
            smoothed[key] = forecaster.smooth(*data.pair(key)).set_axis(data.outputs, axis=1)
    write_records(smoothed, to, layout)


def update(
    model: ModelFile,
    files: Files,
    to: Annotated[Path, Option(help="Where to save the updated model.")],
    roles: Roles,
    layout: Layout,
) -> None:
    """Fold new rows into a model."""
    check_target(to, Kind.MODEL, *files)
    forecaster = _forecaster(model)
    y, u = Data.read(files, roles, layout, forecaster.summary_).whole()
    before = forecaster.summary_.windows
    with working():
        forecaster.update(y, u).save(to)
    used = forecaster.summary_.windows - before
    output.show(f"The weights moved to fit {used:,} new rows." if used else KEPT, to)
    say(f"Saved {to}")


def show(
    model: ModelFile,
    equations: Annotated[bool, Option("--equations", help="Print the equations instead.")] = False,
    latex: Annotated[bool, Option("--latex", help="Print the equations as LaTeX.")] = False,
    digits: Annotated[int | None, Option(help="Shorten the equations to this many digits.")] = None,
    expand: Annotated[bool, Option(help="Expand a polynomial, or show steps and clamps.")] = True,
    max_terms: Annotated[int, Option(help="The most terms to expand.")] = 300,
) -> None:
    """Print what a fit chose and its held-out error, or its equations."""
    fitted, form = pt.load(model), "latex" if latex else "text"
    if equations or latex or digits or not expand:
        print(fitted.equations(form, digits=digits, expand=expand, max_terms=max_terms))
    else:
        print(fitted.summary_)


def export(
    model: ModelFile,
    to: Annotated[Path, Argument(help="The file to write: .c, .h, .m, .py, .onnx or .fmu.")],
    history: History = None,
    dtype: Annotated[str, Option(help="For C: float64 or float32.")] = "float64",
    jacobian: Annotated[bool, Option("--jacobian", help="For C: add the derivatives.")] = False,
    filter: Annotated[bool, Option("--filter", help="For C: add the Kalman filter.")] = False,
    *,
    roles: Roles,
    layout: Layout,
) -> None:
    """Write a model as C, MATLAB, NumPy, ONNX or an FMU, to run without polytangle."""
    check_target(to, Kind.EXPORT, model, *history or [])
    fitted = pt.load(model)
    past = Data.read(history, roles, layout, fitted.summary_).whole() if history else ()
    with working():
        if filter or past:
            _forecaster(model).export(to, *past, dtype=dtype, jacobian=jacobian, filter=filter)
        else:
            fitted.export(to, dtype=dtype, jacobian=jacobian)
    say(f"Saved {to}")


def _times(texts: list[str]) -> object:
    import pandas as pd

    with suppress(ValueError):
        return pd.Index([float(text) for text in texts])
    try:
        return pd.to_datetime(texts, format="ISO8601")
    except ValueError:
        raise InputError(
            f"Cannot read --at {texts}. Give numbers, or dates as YYYY-MM-DD HH:MM."
        ) from None


def _models(path: Path) -> "dict[Hashable, pt.Forecaster | pt.NeuralForecaster]":
    """Load a model, or a folder of them by id."""
    files = sorted(path.glob("*.ptm"))
    return {unquote(file.stem): _forecaster(file) for file in files} or {None: _forecaster(path)}


def _forecaster(path: Path) -> "pt.Forecaster | pt.NeuralForecaster":
    if not isinstance(model := pt.load(path), pt.Forecaster | pt.NeuralForecaster):
        raise InputError(f"{path} is a function of rows, with no time or history. Use predict.")
    return model
