"""The commands for a table of independent rows, which has no time."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

import polytangle as pt
from polytangle.base import InputError, checked_tolerance
from polytangle.cli.console import say, working
from polytangle.cli.options import Compress, Files, RegressorChoices, RegressorFile, To
from polytangle.cli.output import check_no_measurements, check_target, show, write_csv
from polytangle.io.atomic import Kind
from polytangle.io.layout import Layout

if TYPE_CHECKING:
    import pandas as pd

    from polytangle.io.tables import Table


def regress(
    files: Files,
    model: Annotated[Path, Option(help="Where to save the model.")],
    output: Annotated[list[str], Option(help="Columns to predict.")],
    input: Annotated[
        list[str] | None, Option(help="Columns to predict from. Default: all the others.")
    ] = None,
    weight: Annotated[str | None, Option(help="A column of the rows' weights.")] = None,
    compress: Compress = None,
    *,
    form: RegressorChoices,
    layout: Layout,
) -> None:
    """Fit a function to a table of independent rows, which has no time."""
    check_target(model, Kind.MODEL, *files)
    if compress is not None:
        checked_tolerance(compress)
    first, *_ = tables = _opened(files, layout)
    outputs = [*map(first.find, output)]
    taken = [*outputs, *map(first.find, [weight] if weight else [])]
    inputs = [*map(first.find, input or [])] or [x for x in first.features if x not in taken]
    if not inputs or len({*taken, *inputs}) < len(taken + inputs):
        raise InputError(f"Cannot predict {taken} from {inputs}. Name other columns with --input.")
    frame = _complete(tables, taken + inputs)
    say(f"  outputs: {', '.join(outputs)}; inputs: {', '.join(inputs)}")
    x, y = frame[inputs], frame[outputs if outputs[1:] else outputs[0]]
    settings = {"n_jobs": form.jobs, "random_state": form.seed, "effort": form.effort}
    regressor = pt.PolynomialRegressor(form.network, form.representation, form.order, form.bond_dim)
    with working() as progress:
        regressor.set_params(**settings, noise=form.noise).fit_showing(
            x, y, frame[taken[-1]] if weight else None, progress
        )
        if compress is not None:
            regressor = pt.compress(regressor, compress, y, x, progress=progress)
    regressor.save(model)
    show(regressor.summary_, model)
    say(f"Saved {model}")


def predict(
    model: RegressorFile,
    files: Files,
    std: Annotated[bool, Option("--std", help="Add each value's standard deviation.")] = False,
    to: To = None,
    *,
    layout: Layout,
) -> None:
    """Evaluate a function on each row of a table."""
    import pandas as pd

    check_target(to, Kind.TABLE, model, *files)
    regressor = _regressor(model)
    inputs, outputs = regressor.summary_.inputs, regressor.summary_.outputs
    check_no_measurements(to, inputs)
    frame = _complete(_opened(files, layout), inputs)
    x = frame if hasattr(regressor, "feature_names_in_") else frame.to_numpy()
    with working():
        parts = regressor.predict(x, return_std=True) if std else (regressor.predict(x),)
    names = [name + suffix for suffix in ("", "_std")[: len(parts)] for name in outputs]
    write_csv(pd.concat(map(pd.DataFrame, parts), axis=1).set_axis(names, axis=1), to, layout)


def sobol(model: RegressorFile) -> None:
    """Print the share of a function's variance that is due to each input."""
    regressor = _regressor(model)
    with working():
        results = [pt.sobol(regressor, output=k) for k in range(len(regressor.summary_.outputs))]
    print(*results, sep="\n\n")


def _regressor(path: Path) -> "pt.PolynomialRegressor":
    if not isinstance(model := pt.load(path), pt.PolynomialRegressor):
        raise InputError(f"{path} is a model of a time series. Use forecast or simulate.")
    return model


def _opened(paths: list[Path], layout: Layout) -> list["Table"]:
    from polytangle.io.tables import Table

    return [Table.open(path, replace(layout, time="none")) for path in paths]


def _complete(tables: list["Table"], names: Sequence[str]) -> "pd.DataFrame":
    """Read the named columns in the files' order, and refuse a row that lacks one."""
    import pandas as pd

    frames = [table.keeping(names).frame(names)[list(names)] for table in tables]
    for table, frame in zip(tables, frames, strict=True):
        say(f"Read {len(frame):,} rows of {table.source} ({table.how})")
        rows, columns = frame.isna().to_numpy().nonzero()
        if len(rows):
            where = f"{table.source} has no {names[columns[0]]} in row {rows[0] + 1}"
            raise InputError(f"{where}. Fill the empty cells, or drop their rows.")
    return pd.concat(frames, ignore_index=True)
