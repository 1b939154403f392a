"""The commands and their options. The work is in `fitting` and `using`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from polytangle.base import InputError
from polytangle.cli.options import Choices, LawChoices, Limits, RegressorChoices, Roles, grouped
from polytangle.io.layout import Layout

app = typer.Typer(
    help="Learn nonlinear dynamics from time series, as high-order polynomials.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)

Model = Annotated[Path, Argument(help="A model file, written by fit.")]
Regressor = Annotated[Path, Argument(help="A model file, written by regress.")]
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
@grouped
def fit(
    files: Files,
    model: Annotated[Path, Option(help="Where to save the model.")],
    report: Report = None,
    compress: Compress = None,
    each: Annotated[
        bool, Option("--each", help="Save a model for each record, in a folder.")
    ] = False,
    cluster: Cluster = None,
    *,
    roles: Roles,
    choices: Choices,
    layout: Layout,
) -> None:
    """Fit a model to measurements. What is not set is chosen from the data."""
    from polytangle.cli import fitting

    if not each:
        fitting.fit(files, model, report, compress, cluster, roles, choices, layout)
    elif report or compress is not None:
        raise InputError("--report and --compress are for one model. Drop them, or --each.")
    else:
        fitting.fit_folder(files, model, cluster, roles, choices, layout)


@app.command()
@grouped
def discover(
    files: Files,
    model: Annotated[Path | None, Option(help="Also save the law as a model.")] = None,
    latex: Annotated[bool, Option("--latex", help="Print the equations as LaTeX.")] = False,
    digits: Annotated[int, Option(help="The digits of each coefficient.")] = 4,
    *,
    law: LawChoices,
    roles: Roles,
    layout: Layout,
) -> None:
    """Find the differential equation behind measurements, and print it."""
    from polytangle.cli import fitting

    fitting.discover(files, model, "latex" if latex else "text", digits, law, roles, layout)


@app.command()
@grouped
def diagnose(
    files: Files,
    report: Report = None,
    *,
    limits: Limits,
    roles: Roles,
    layout: Layout,
) -> None:
    """Find the lags, order and network that a series needs, from its entanglement."""
    from polytangle.cli import fitting

    fitting.diagnose(files, report, limits, roles, layout)


@app.command()
@grouped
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
    from polytangle.cli import using

    using.forecast(model, steps, history or [], future, at or [], level, to, roles, layout)


@app.command()
@grouped
def simulate(
    model: Model,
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
    from polytangle.cli import using

    using.simulate(model, files, warmup, to, roles, layout)


@app.command()
@grouped
def validate(
    model: Model,
    files: Files,
    steps: Annotated[int, Option(help="Also give the fit this many steps ahead.")] = 10,
    report: Report = None,
    strict: Annotated[bool, Option("--strict", help="Exit with status 1 if it fails.")] = False,
    *,
    roles: Roles,
    layout: Layout,
) -> None:
    """Test a model on new measurements, and say what it lacks."""
    from polytangle.cli import using

    if not using.validate(model, files, steps, report, roles, layout) and strict:
        raise typer.Exit(1)


@app.command()
@grouped
def smooth(model: Model, files: Files, to: To = None, *, roles: Roles, layout: Layout) -> None:
    """Write the measured outputs without their noise, spikes and holes."""
    from polytangle.cli import using

    using.smooth(model, files, to, roles, layout)


@app.command()
@grouped
def backtest(
    files: Files,
    folds: Annotated[int, Option(help="How many times to fit, each on more of the past.")] = 3,
    test: Annotated[float, Option(help="The last share of the rows, which is forecast.")] = 0.3,
    to: Annotated[Path | None, Option(help="Write every forecast here, as CSV.")] = None,
    cluster: Cluster = None,
    *,
    roles: Roles,
    choices: Choices,
    layout: Layout,
) -> None:
    """Score forecasts from rolling origins, beside two baselines."""
    from polytangle.cli import fitting

    fitting.backtest(files, folds, test, to, cluster, roles, choices, layout)


@app.command()
@grouped
def update(
    model: Model,
    files: Files,
    to: Annotated[Path, Option(help="Where to save the updated model.")],
    roles: Roles,
    layout: Layout,
) -> None:
    """Fold new rows into a model."""
    from polytangle.cli import using

    using.update(model, files, to, roles, layout)


@app.command()
@grouped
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
    from polytangle.cli import rows

    rows.regress(files, model, output, input or [], weight, compress, form, layout)


@app.command()
@grouped
def predict(
    model: Regressor,
    files: Files,
    std: Annotated[bool, Option("--std", help="Add each value's standard deviation.")] = False,
    to: To = None,
    *,
    layout: Layout,
) -> None:
    """Evaluate a function on each row of a table."""
    from polytangle.cli import rows

    rows.predict(model, files, std, to, layout)


@app.command()
def sobol(model: Regressor) -> None:
    """Print the share of a function's variance that is due to each input."""
    from polytangle.cli import rows

    rows.sobol(model)


@app.command()
def show(
    model: Model,
    equations: Annotated[bool, Option("--equations", help="Print the equations instead.")] = False,
    latex: Annotated[bool, Option("--latex", help="Print the equations as LaTeX.")] = False,
    digits: Annotated[int | None, Option(help="Shorten the equations to this many digits.")] = None,
    expand: Annotated[bool, Option(help="Expand a polynomial, or show steps and clamps.")] = True,
    max_terms: Annotated[int, Option(help="The most terms to expand.")] = 300,
) -> None:
    """Print what a fit chose and its held-out error, or its equations."""
    from polytangle.estimators.loading import load

    fitted, form = load(model), "latex" if latex else "text"
    if equations or latex or digits or not expand:
        print(fitted.equations(form, digits=digits, expand=expand, max_terms=max_terms))
    else:
        print(fitted.summary_)


@app.command()
@grouped
def export(
    model: Model,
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
    from polytangle.cli import using

    using.export(model, to, history or [], roles, layout, dtype, jacobian, filter)
