"""The commands and their options. The work is in `jobs`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

app = typer.Typer(
    help="Learn nonlinear dynamics from time series, as high-order polynomials.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)

Model = Annotated[Path, Argument(help="A model file, written by fit.")]
To = Annotated[Path | None, Option(help="Write the CSV here instead of to standard output.")]
Time = Annotated[str | None, Option(help="The time column, or 'none'. Default: recognised.")]
Decimal = Annotated[str | None, Option(help="The decimal mark, where the file is ambiguous.")]
Columns = list[str] | None


@app.command()
def demo(
    picture: Annotated[Path, Option(help="Where to save the figure.")] = Path(
        "polytangle-demo.png"
    ),
) -> None:
    """Fit a chaotic series, forecast it, and draw the result."""
    from polytangle.cli.demo import run_demo

    run_demo(picture)


@app.command()
def fit(
    files: Annotated[list[Path], Argument(help="CSV files, each a separate record.")],
    model: Annotated[Path, Option(help="Where to save the model.")],
    outputs: Annotated[
        Columns, Option("--output", help="Columns to predict. Default: all but the inputs.")
    ] = None,
    inputs: Annotated[Columns, Option("--input", help="Columns that drive the outputs.")] = None,
    warmup: Annotated[int | None, Option(help="The most past rows a run may need.")] = None,
    horizon: Annotated[int | None, Option(help="Steps ahead to choose the model for.")] = None,
    effort: Annotated[str, Option(help="quick, normal or thorough.")] = "normal",
    dynamics: Annotated[str, Option(help="lags or state.")] = "auto",
    network: Annotated[str, Option(help="symmetric, mps, tree, ...")] = "auto",
    representation: Annotated[str, Option(help="original or dual sites.")] = "auto",
    order: Annotated[int | None, Option(help="The degree; 1 is linear.")] = None,
    lags: Annotated[str | None, Option(help="N for 1..N, or a list such as 1,2,24.")] = None,
    input_lags: Annotated[str | None, Option(help="N for 0..N, or a list.")] = None,
    bond_dim: Annotated[int | None, Option(help="The largest bond.")] = None,
    jobs: Annotated[int | None, Option(help="The most cores to use. Default: all.")] = None,
    seed: Annotated[int, Option(help="The random seed.")] = 0,
    time: Time = None,
    decimal: Decimal = None,
) -> None:
    """Fit a model to measurements. What is not set is chosen from the data."""
    from polytangle.cli import jobs as work
    from polytangle.estimators.forecaster import Forecaster

    forecaster = Forecaster(
        dynamics, network, representation, order, work.parse_lags(lags),
        work.parse_lags(input_lags), bond_dim, warmup, horizon, effort, jobs, seed,
    )  # fmt: skip
    work.fit(forecaster, files, outputs or [], inputs or [], model, work.Reader(time, decimal))


@app.command()
def forecast(
    model: Model,
    steps: Annotated[
        int | None, Option(help="Rows to forecast. Default: those of --future.")
    ] = None,
    history: Annotated[
        Path | None, Option(help="Recent rows to go on from. Default: the training data.")
    ] = None,
    future: Annotated[Path | None, Option(help="The inputs of the rows to forecast.")] = None,
    to: To = None,
    time: Time = None,
    decimal: Decimal = None,
) -> None:
    """Forecast the rows that come next."""
    from polytangle.cli import jobs

    jobs.forecast(model, steps, history, future, to, jobs.Reader(time, decimal))


@app.command()
def simulate(
    model: Model,
    file: Annotated[Path, Argument(help="The inputs, and the outputs of the warm-up rows.")],
    warmup: Annotated[
        int | None, Option(help="Rows of measured output to start from. Default: what is needed.")
    ] = None,
    to: To = None,
    time: Time = None,
    decimal: Decimal = None,
) -> None:
    """Run a model freely through a file, and score the run."""
    from polytangle.cli import jobs

    jobs.simulate(model, file, warmup, to, jobs.Reader(time, decimal))


@app.command()
def show(model: Model) -> None:
    """Print what a fit chose, and its held-out error."""
    from polytangle.estimators.forecaster import load

    print(load(model).summary_)
