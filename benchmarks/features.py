"""Time each feature on a small and a large input. Run with one thread: OMP_NUM_THREADS=1."""

import argparse
import os
import subprocess
import sysconfig
import tempfile
import time
import tracemalloc
import warnings
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.signal import lfilter

import polytangle as pt
from benchmarks.__main__ import markdown
from polytangle.networks.network import NETWORKS
from polytangle.networks.sites import Sites
from polytangle.networks.tree import chain, random_tree
from polytangle.program.trace import trace_function
from polytangle.solvers.least_squares import RidgePath
from polytangle.solvers.run_error import RunError

QUICK = {"effort": "quick", "n_jobs": 1}
FORM = {"network": "terms", "lags": 3, "input_lags": 3, "order": 3} | QUICK
RNG = np.random.default_rng(0)


def seconds(work):
    """CPU seconds, with those of any command that is run."""
    before = time.process_time() + sum(os.times()[2:4])
    work()
    return time.process_time() + sum(os.times()[2:4]) - before


@cache
def plant(rows):
    """A saturation between two linear filters, with 1% noise."""
    u = RNG.normal(size=rows)
    y = lfilter([0, 0.3], [1, -1.2, 0.5], np.tanh(lfilter([0.5], [1, -0.6], u)))
    return y + 0.01 * y.std() * RNG.normal(size=rows), u


def pairs(rows):
    """The products of neighbours among six variables, with 1% noise."""
    x = RNG.uniform(-1, 1, (rows, 6))
    return x, (x[:, 1:] * x[:, :-1]).sum(axis=1) + 0.01 * RNG.normal(size=rows)


@cache
def model():
    return pt.Forecaster(**FORM).fit(*plant(2000))


@cache
def table(rows):
    pd.DataFrame(dict(zip("yu", plant(rows), strict=True))).to_csv(f"{rows}.csv", index_label="t")
    return f"{rows}.csv"


def command(words):
    program = Path(sysconfig.get_path("scripts"), "polytangle")
    return partial(subprocess.run, [program, *words.split()], check=True, capture_output=True)


def networks():
    """Regression at order 2."""
    for name in ("terms", "powers", *NETWORKS):
        row = {"Network": name}
        for rows in (1000, 10_000):
            fit = pt.PolynomialRegressor(name, order=2, n_jobs=1).fit
            row[f"{rows:,} rows, s"] = seconds(partial(fit, *pairs(rows)))
        yield row


def python():
    """Each feature of the library, on the plant."""
    fits = {
        name: pt.Forecaster(name, **QUICK, warmup=20).fit
        for name in ("lags", "state", "rnn", "flow")
    }
    features = {f"fit, quick, {name}": fit for name, fit in fits.items()} | {
        "diagnose": partial(pt.diagnose, n_jobs=1),
        "compress": partial(pt.compress, model(), 0.1),
        "backtest": partial(pt.backtest, model()),
        "update": lambda y, u: pt.load("m.ptm").update([y], [u]),
        "simulate": lambda y, u: model().simulate(u, y[:3]),
        "report": lambda y, u: pt.report(model(), y, u).html,
    }
    for name, work in features.items():
        times = {f"{n:,} rows, s": seconds(partial(work, *plant(n))) for n in (1000, 20_000)}
        yield {"Feature": name} | times


def commands():
    """The same through the command line, start-up included."""
    form = "--input u --network terms --lags 3 --input-lags 3 --order 3 --effort quick --jobs 1"
    for words in (
        f"fit {{}} {form} --model new.ptm",
        f"fit {{}} {form} --model new.ptm --compress 0.1 --report page.html",
        f"backtest {{}} {form}",
        "diagnose {} --input u",
        "simulate m.ptm {} --to run.csv",
    ):
        times = {f"{n:,} rows, s": seconds(command(words.format(table(n)))) for n in (1000, 20_000)}
        yield {"Command": words.replace(form, "...").format("FILE")} | times


def files():
    """Reading beside pandas, and what is done to a model of 120 terms."""
    for rows in (1000, 1_000_000):
        ours, theirs = (seconds(partial(read, table(rows))) for read in (pt.read, pd.read_csv))
        yield {"Feature": f"read {rows:,} rows", "s": ours, "pandas.read_csv, s": theirs}
    yield {"Feature": "load", "s": seconds(partial(pt.load, "m.ptm"))}
    yield {"Feature": "equations", "s": seconds(model().equations)}
    for kind in ("c", "py", "onnx"):
        yield {"Feature": f"export .{kind}", "s": seconds(partial(model().export, f"m.{kind}"))}
    for sites in (20, 200):
        mps = random_tree(Sites("dual", sites, 3), chain(sites), 16, 1, RNG)
        work = partial(pt.entanglement, mps)
        yield {"Feature": f"entanglement, {sites} sites of bond 16", "s": seconds(work)}


def solvers():
    """Billions of floating-point operations a second, beside a plain matrix product."""
    x = RNG.normal(size=(4000, 1000))
    yield {"Solver": "matrix product", "GFLOP/s": 8 / seconds(lambda: x @ x[:1000])}
    work = partial(RidgePath, lambda rows: rows, x, x[:, :1], np.eye(1000))
    yield {"Solver": "least squares, 1,000 terms", "GFLOP/s": 8 / seconds(work)}
    mps = random_tree(Sites("dual", 10, 3), chain(10), 6, 1, RNG)
    program, x = trace_function(mps, 10), RNG.uniform(-1, 1, (20_000, 10))
    work = partial(RunError(program, [(x, x[:, :1])]).linearised, program.weights)
    rate = len(x) * mps.n_weights**2 / 1e9 / seconds(work)
    yield {"Solver": f"Gauss-Newton, {mps.n_weights:,} weights", "GFLOP/s": rate}


def growth():
    """Quick fits, as the rows grow tenfold. The peak counts arrays beyond the data."""
    cases = {
        "120 terms": (pt.Forecaster(**FORM), plant),
        "state": (pt.Forecaster("state", **QUICK), plant),
        "mps": (pt.PolynomialRegressor("mps", "dual", order=2, **QUICK), pairs),
    }
    for name, (estimator, make) in cases.items():
        for data in map(make, (100_000, 1_000_000, 10_000_000)):
            tracemalloc.start()
            spent, peak = seconds(partial(estimator.fit, *data)), tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            sizes = {"Peak MB": peak / 1e6, "Data MB": sum(x.nbytes for x in data) / 1e6}
            yield {"Model": name, "Rows": f"{len(data[0]):,}", "s": spent} | sizes


def cores():
    """Elapsed seconds of default fits. Run this on an idle machine."""
    logistic = [0.3]
    for _ in range(4999):
        logistic.append(3.9 * logistic[-1] * (1 - logistic[-1]))
    series = {"noisy map, 5,000 rows": [logistic + 0.01 * RNG.normal(size=5000)]}
    series |= {f"plant, {rows:,} rows": plant(rows) for rows in (1000, 20_000)}
    for name, data in series.items():
        row = {"Series": name}
        for jobs in (1, 2):
            start = time.perf_counter()
            pt.Forecaster(n_jobs=jobs).fit(*data)
            row[f"{jobs} cores, s"] = time.perf_counter() - start
        yield row


TABLES = {f.__name__: f for f in (networks, python, commands, files, solvers, growth, cores)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.features", description=__doc__)
    parser.add_argument("tables", nargs="+", choices=TABLES)
    chosen = parser.parse_args().tables
    warnings.simplefilter("ignore", pt.PolytangleWarning)
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        model().save("m.ptm")
        for name in chosen:
            print(markdown(list(TABLES[name]())), end="\n\n", flush=True)
