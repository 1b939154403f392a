"""The options, and groups of them, that several commands share."""

import inspect
from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields, is_dataclass
from functools import wraps
from pathlib import Path
from typing import Annotated, get_args

from typer import Argument, Option

ModelFile = Annotated[Path, Argument(help="A model file, written by fit.")]
RegressorFile = Annotated[Path, Argument(help="A model file, written by regress.")]
Compress = Annotated[
    float | None, Option(help="Shrink the model, for this share more error, such as 0.1.")
]
To = Annotated[Path | None, Option(help="Write the CSV here instead of to standard output.")]
Files = Annotated[
    list[Path],
    Argument(help="Text, Excel, Parquet, NumPy or MATLAB files, or - for standard input."),
]
Report = Annotated[Path | None, Option(help="Also write a page of figures, as HTML.")]
Cluster = Annotated[str | None, Option(help="The address of a Dask scheduler to do the work.")]
History = Annotated[
    list[Path] | None, Option(help="Recent rows to go on from. Default: the training data.")
]


@dataclass(frozen=True)
class Roles:
    output: Annotated[
        list[str] | None, "Columns to predict. Default: the model's, or all but the inputs."
    ] = None
    input: Annotated[list[str] | None, "Columns that drive the outputs."] = None


@dataclass(frozen=True)
class Choices:
    """The settings of a `Forecaster` or, with `cell`, of a `NeuralForecaster`."""

    effort: Annotated[str, "quick, normal or thorough."] = "normal"
    warmup: Annotated[int | None, "The most past rows that a run may need."] = None
    horizon: Annotated[int | None, "The steps ahead to choose and judge the model for."] = None
    dynamics: Annotated[str, "How the polynomial is wired in time: lags, state, rnn or flow."] = (
        "auto"
    )
    network: Annotated[str, "symmetric, mps, tree, ..."] = "auto"
    representation: Annotated[str, "original or dual sites."] = "auto"
    order: Annotated[int | None, "The degree; 1 is linear."] = None
    lags: Annotated[list[str] | None, "N for 1..N, or a list such as 1,2,24; or NAME=LAGS."] = None
    input_lags: Annotated[list[str] | None, "N for 0..N, or a list; or NAME=LAGS."] = None
    bond_dim: Annotated[int | None, "The largest bond."] = None
    channel: Annotated[
        list[str] | None, "NAME=KIND, where KIND is real, positive, log, angle or category."
    ] = None
    noise: Annotated[str, "robust, or gaussian to discount no cell."] = "robust"
    grid: Annotated[str | None, "The columns are points of a field, such as 128 or 32,32."] = None
    states: Annotated[int | None, "The number of hidden states. It gives one small model."] = None
    integrator: Annotated[bool | None, "Whether the outputs sum their changes."] = None
    integrating: Annotated[list[str] | None, "An output that does, if not all do."] = None
    feedthrough: Annotated[bool | None, "Whether an input acts in its own row."] = None
    dead_time: Annotated[list[str] | None, "The rows before an input acts; or NAME=ROWS."] = None
    stable: Annotated[bool | None, "Whether every equilibrium in range is stable."] = None
    cell: Annotated[
        str | None, "Train a PyTorch layer instead: ttlstm, ttrnn, tensorized, conv or lstm."
    ] = None
    hidden_size: Annotated[int | None, "The units of the cell."] = None
    updates: Annotated[int | None, "The most gradient steps to train the cell for."] = None
    learning_rate: Annotated[float | None, "The largest step in training the cell."] = None
    jobs: Annotated[int | None, "The most cores to use. Default: all."] = None
    device: Annotated[str | None, "A PyTorch device such as cuda, for the work on rows."] = None
    seed: Annotated[int, "The random seed."] = 0


@dataclass(frozen=True)
class LawChoices:
    """What `discover` is told of the law."""

    feature: Annotated[list[str] | None, "A further variable, such as 'sin(angle)'."] = None
    term: Annotated[list[str] | None, "One of the only terms to use, such as 'x*y'."] = None
    order: Annotated[int | None, "The degree of the terms."] = None
    discrete: Annotated[bool | None, "Find a map from row to row instead."] = None
    effort: Annotated[str, "quick, normal or thorough."] = "normal"


@dataclass(frozen=True)
class RegressorChoices:
    """The settings of a `PolynomialRegressor`."""

    effort: Annotated[str, "quick, normal or thorough."] = "normal"
    network: Annotated[str, "product, symmetric, mps, tree, ..."] = "auto"
    representation: Annotated[str, "original or dual sites."] = "auto"
    order: Annotated[int | None, "The degree; 1 is linear."] = None
    bond_dim: Annotated[int | None, "The largest bond."] = None
    noise: Annotated[str, "robust, or gaussian to discount no row."] = "robust"
    jobs: Annotated[int | None, "The most cores to use. Default: all."] = None
    seed: Annotated[int, "The random seed."] = 0


@dataclass(frozen=True)
class Limits:
    """How far `diagnose` searches."""

    error: Annotated[float, "Error to allow, as a share of a linear one."] = 0.01
    lags: Annotated[int | None, "The most lags of the outputs to consider."] = None
    input_lags: Annotated[int | None, "The same for the inputs."] = None
    order: Annotated[int | None, "The highest degree to consider."] = None


def grouped(command: Callable[..., None]) -> Callable[..., None]:
    """Offer the fields of each dataclass that a command takes as options, after its own."""
    own = list(inspect.signature(command).parameters.values())
    types: dict[str, type] = {p.name: p.annotation for p in own}
    groups = {name: kind for name, kind in types.items() if is_dataclass(kind)}
    options = [
        inspect.Parameter(
            field.name,
            inspect.Parameter.KEYWORD_ONLY,
            default=field.default,
            annotation=Annotated[get_args(field.type)[0], Option(help=get_args(field.type)[1])],
        )
        for group in groups.values()
        for field in fields(group)
    ]

    @wraps(command, assigned=("__name__", "__doc__"))
    def run(**given: object) -> None:
        for name, group in groups.items():
            given[name] = group(**{field.name: given.pop(field.name) for field in fields(group)})
        command(**given)

    shown = [p for p in own if p.name not in groups] + options
    vars(run)["__signature__"] = inspect.Signature(shown)
    return run


def as_flags(group: object) -> Iterator[str]:
    """Write the options that were given back as words of a command line."""
    for name, given in vars(group).items():
        for value in given if isinstance(given, list) else [given]:
            if value is not None:
                yield from (f"--{name.replace('_', '-')}", str(value))
