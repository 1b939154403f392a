"""The commands for a table of independent rows, which has no time."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

import polytangle as pt
from polytangle.analysis.compress import checked_tolerance
from polytangle.base import InputError
from polytangle.cli.console import say, working
from polytangle.cli.options import RegressorChoices
from polytangle.cli.output import check_no_measurements, check_target, show, write_csv
from polytangle.estimators.regressor import PolynomialRegressor
from polytangle.io.atomic import Kind
from polytangle.io.layout import Layout
from polytangle.io.tables import Table


def regress(
    paths: list[Path],
    to: Path,
    outputs: list[str],
    inputs: list[str],
    weight: str | None,
    tolerance: float | None,
    form: RegressorChoices,
    layout: Layout,
) -> None:
    check_target(to, Kind.MODEL, *paths)
    if tolerance is not None:
        checked_tolerance(tolerance)
    first, *_ = tables = _opened(paths, layout)
    outputs = [*map(first.find, outputs)]
    taken = [*outputs, *map(first.find, [weight] if weight else [])]
    inputs = [*map(first.find, inputs)] or [x for x in first.features if x not in taken]
    if not inputs or len({*taken, *inputs}) < len(taken + inputs):
        raise InputError(f"Cannot predict {taken} from {inputs}. Name other columns with --input.")
    frame = _complete(tables, taken + inputs)
    say(f"  outputs: {', '.join(outputs)}; inputs: {', '.join(inputs)}")
    x, y = frame[inputs], frame[outputs if outputs[1:] else outputs[0]]
    settings = {"n_jobs": form.jobs, "random_state": form.seed, "effort": form.effort}
    model = PolynomialRegressor(form.network, form.representation, form.order, form.bond_dim)
    with working() as progress:
        model.set_params(**settings, noise=form.noise).fit_showing(
            x, y, frame[taken[-1]] if weight else None, progress
        )
        if tolerance is not None:
            model = pt.compress(model, tolerance, y, x, progress=progress)
    model.save(to)
    show(model.summary_, to)
    say(f"Saved {to}")


def predict(path: Path, files: list[Path], std: bool, to: Path | None, layout: Layout) -> None:
    check_target(to, Kind.TABLE, path, *files)
    model = _regressor(path)
    inputs, outputs = model.summary_.inputs, model.summary_.outputs
    check_no_measurements(to, inputs)
    frame = _complete(_opened(files, layout), inputs)
    x = frame if hasattr(model, "feature_names_in_") else frame.to_numpy()
    with working():
        parts = model.predict(x, return_std=True) if std else (model.predict(x),)
    names = [name + suffix for suffix in ("", "_std")[: len(parts)] for name in outputs]
    write_csv(pd.concat(map(pd.DataFrame, parts), axis=1).set_axis(names, axis=1), to, layout)


def sobol(path: Path) -> None:
    model = _regressor(path)
    with working():
        results = [pt.sobol(model, output=k) for k in range(len(model.summary_.outputs))]
    print(*results, sep="\n\n")


def _regressor(path: Path) -> PolynomialRegressor:
    if not isinstance(model := pt.load(path), PolynomialRegressor):
        raise InputError(f"{path} is a model of a time series. Use forecast or simulate.")
    return model


def _opened(paths: list[Path], layout: Layout) -> list[Table]:
    return [Table.open(path, replace(layout, time="none")) for path in paths]


def _complete(tables: list[Table], names: Sequence[str]) -> pd.DataFrame:
    """Read the named columns in the files' order, and refuse a row that lacks one."""
    frames = [table.keeping(names).frame(names)[list(names)] for table in tables]
    for table, frame in zip(tables, frames, strict=True):
        say(f"Read {len(frame):,} rows of {table.source} ({table.how})")
        rows, columns = frame.isna().to_numpy().nonzero()
        if len(rows):
            where = f"{table.source} has no {names[columns[0]]} in row {rows[0] + 1}"
            raise InputError(f"{where}. Fill the empty cells, or drop their rows.")
    return pd.concat(frames, ignore_index=True)
