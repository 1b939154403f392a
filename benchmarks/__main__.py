"""Print one table of benchmarks, with polytangle and its peers side by side."""

import argparse
from pathlib import Path

from benchmarks import (
    chaos,
    compression,
    dirt,
    fields,
    lattices,
    laws,
    made_plants,
    measures,
    plants,
    population,
    series,
    speed,
    tensor,
    volterra,
)
from benchmarks.runner import HERE, Runner

TABLES = {
    "chaos": chaos,
    "compression": compression,
    "dirt": dirt,
    "fields": fields,
    "lattices": lattices,
    "laws": laws,
    "made_plants": made_plants,
    "measures": measures,
    "plants": plants,
    "population": population,
    "series": series,
    "tensor": tensor,
    "volterra": volterra,
    "speed": speed,
}


def parse_options():
    """Read the command line."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("table", choices=TABLES)
    add("--data", type=Path, default=HERE / "data", help="folder of measured data sets")
    add("--only", nargs="+", metavar="NAME", help="systems, plants or cases to run")
    add("--regimes", nargs="+", choices=chaos.REGIMES, default=chaos.REGIMES, help="for chaos")
    add("--seeds", type=int, default=1, metavar="N", help="fits of each plant")
    add("--effort", choices=plants.EFFORTS, help="passed to Forecaster")
    add("--each-effort", action="store_true", help="for plants, dirt and population")
    peers = [*plants.TIMED_PEERS, "classical"]
    add("--peers", nargs="*", choices=peers, default=peers, help="for the same")
    add("--seconds", nargs="+", type=int, default=[5, 20, 100], help="budgets of those peers")
    add("--dirt", nargs="+", choices=dirt.KINDS, help="kinds, for dirt and population")
    add("--dynamics", choices=["lags", "state", "flow"], help="passed to Forecaster")
    add("--run", choices=["both", "product", "peers"], default="both", help="which side to run")
    add("--resume", action="store_true", help="reuse the product's cached figures")
    add("--remeasure", action="store_true", help="ignore the peers' cached figures")
    add("--threads", type=int, default=1, metavar="N", help="threads for either side")
    add("--peers-python", type=Path, metavar="PATH", help="default: installed into the cache")
    add("--cache", type=Path, default=HERE / ".cache", metavar="DIR")
    return parser.parse_args()


def markdown(rows):
    """Lay out dictionaries as a table, with a dash for a figure that was not measured."""

    def cell(value):
        if not isinstance(value, float):
            return str(value)
        return f"{value:,.0f}" if 1000 <= value < 1e9 else f"{value:.3g}".replace("nan", "-")

    columns = list(dict.fromkeys(column for row in rows for column in row))
    body = [[cell(row.get(column, "")) for column in columns] for row in rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in [columns, ["---"] * len(columns), *body])


if __name__ == "__main__":
    options = parse_options()
    print(markdown(list(TABLES[options.table].rows(Runner(options)))))
