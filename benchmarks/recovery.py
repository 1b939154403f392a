"""How well the tensor networks recover known functions from samples.

Run `python -m benchmarks.recovery [table ...] [--only network ...]` with one BLAS thread.
"""

import argparse
import resource
import time

import numpy as np

from polytangle.networks import draw
from polytangle.networks.sites import Sites
from polytangle.program.weights import weights_of, with_weights
from polytangle.solvers.split import Split
from polytangle.solvers.tensor import fit_tensor_network

FORMS = [  # network, sites, bond dimension, rows
    ("mps", Sites("dual", 8, 2), 3, 3000),
    ("mps", Sites("original", 8, 4), 2, 600),
    ("tree", Sites("dual", 8, 2), 3, 3000),
    ("tree", Sites("original", 8, 4), 2, 600),
    ("graded", Sites("dual", 8, 3), 2, 1000),
    ("ring", Sites("dual", 6, 2), 2, 1000),
    ("shared", Sites("original", 4, 5), 3, 400),
    ("shared", Sites("dual", 6, 2), 3, 1000),
    ("tied", Sites("original", 4, 4), 3, 1000),
    ("tied", Sites("original", 3, 6), 3, 1000),
    ("mera", Sites("dual", 4, 2), 2, 500),
    ("mera", Sites("dual", 8, 1), 2, 600),
]


def relative_error(truth, fit, variables, rows, rng):
    """Fit `rows` uniform samples of `truth`, and score on 1,000 fresh ones."""
    x = rng.uniform(-1, 1, (rows + 1000, variables))
    y = np.concatenate([truth(part) for part in np.array_split(x, 20)])
    error = fit(x[:rows], y[:rows])(x[rows:]) - y[rows:]
    return np.linalg.norm(error) / np.linalg.norm(y[rows:])


def cold(name, sites, bond_dim):
    def fit(x, y):
        scale = np.sqrt(np.mean(y**2))
        settings = {"representation": sites.representation, "order": sites.order}
        network = fit_tensor_network(name, x, y / scale, bond_dim=bond_dim, **settings)
        return lambda x: scale * network(x)

    return fit


def perturbed(truth, rng):
    weights = weights_of(truth)
    noise = 0.05 * np.sqrt(np.mean(weights**2)) * rng.normal(size=len(weights))
    return lambda x, y: Split(x, y, len(x)).refine(with_weights(truth, weights + noise), 200, 0.0)


def report(label, trial, seeds=10):
    start = time.process_time()
    errors = np.array([trial(np.random.default_rng(100 + seed)) for seed in range(seeds)])
    seconds = (time.process_time() - start) / seeds
    print(
        f"{label}: {np.count_nonzero(errors < 1e-6)} of {seeds} below 1e-6, "
        f"median error {np.median(errors):.0e}, {seconds:.1f} s each",
        flush=True,
    )


def own_form(only, warm=False):
    """A random network of each form, from a cold start."""
    for name, sites, bond_dim, rows in FORMS:

        def trial(rng, name=name, sites=sites, bond_dim=bond_dim, rows=rows):
            truth = getattr(draw, name)(sites, bond_dim, 1, rng)
            fit = perturbed(truth, rng) if warm else cold(name, sites, bond_dim)
            return relative_error(truth, fit, sites.n_variables, rows, rng)

        if name in (only or [name]):
            report(f"{name}, {len(sites)} {sites.representation} sites, bond {bond_dim}", trial)


def samples(only):
    """The rows that `graded` and `mps` need for one polynomial of total degree 3."""
    sites = Sites("dual", 8, 3)
    for name in only or ("graded", "mps"):
        for rows in 125, 250, 500, 1000, 2000:

            def trial(rng, name=name, rows=rows):
                truth = draw.graded(sites, 1, 1, rng)
                return relative_error(truth, cold(name, sites, None), 8, rows, rng)

            report(f"{name}, {rows} rows", trial, 5)


def memory(only):
    """An `mps` of 30 variables at order 8 and bond 8, on 100,000 rows."""

    def truth(x):  # four waves, of rank 2 each
        waves = 0.3 * np.random.default_rng(0).normal(size=(30, 4))
        return np.cos(x @ waves + 1).sum(axis=1, keepdims=True)

    for representation in only or ("dual", "original"):
        fit = cold("mps", Sites(representation, 30, 8), 8)
        report(representation, lambda rng, fit=fit: relative_error(truth, fit, 30, 100_000, rng), 1)
        print(f"peak memory {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MiB")


TABLES = {
    "cold": own_form,
    "warm": lambda only: own_form(only or ["shared", "tied", "mera"], warm=True),
    "samples": samples,
    "memory": memory,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", help=", ".join(TABLES))
    parser.add_argument("--only", nargs="+", help="networks; for memory, representations")
    options = parser.parse_args()
    for table in options.tables or TABLES:
        TABLES[table](options.only)
