"""The commands, in the order in which the help lists them."""

from pathlib import Path
from typing import Annotated

import typer

from polytangle.cli.fitting import backtest, diagnose, discover, fit
from polytangle.cli.options import grouped
from polytangle.cli.rows import predict, regress, sobol
from polytangle.cli.using import export, forecast, show, simulate, smooth, update, validate

PICTURE = Path("polytangle-demo.png")
app = typer.Typer(
    help="Learn nonlinear dynamics from time series, as high-order polynomials.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


@app.command()
def demo(
    picture: Annotated[Path, typer.Option(help="Where to save the figure.")] = PICTURE,
) -> None:
    """Fit a chaotic series, forecast it, and draw the result."""
    from polytangle.cli.demo import run_demo

    run_demo(picture)


for command in (
    *(fit, discover, diagnose, forecast, simulate, validate, smooth, backtest, update),
    *(regress, predict, sobol, show, export),
):
    app.command()(grouped(command))
