"""Fit ten million rows of Parquet on two local workers that could not hold them."""

import resource
import tempfile
import time
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
from distributed import Client, LocalCluster
from scipy.signal import lfilter

import polytangle as pt

FILES, ROWS, INPUTS, LIMIT = 100, 100_000, list("abcdefghijk"), 800e6


def record(seed, noise):
    rng = np.random.default_rng(seed)
    u = rng.uniform(-1, 1, (ROWS, len(INPUTS)))
    y = lfilter([1], [1, -0.7], (u[:, 1:] * u[:, :-1]).sum(axis=1))
    return pd.DataFrame(u, columns=INPUTS).assign(y=y + noise * y.std() * rng.normal(size=ROWS))


def peak_bytes():
    return 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


if __name__ == "__main__":
    form = {"network": "terms", "order": 2, "lags": 1, "input_lags": 0}
    options = {"host": "127.0.0.1", "dashboard_address": None, "memory_limit": LIMIT}
    with (
        tempfile.TemporaryDirectory() as folder,
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Client(cluster) as client,
    ):
        for k in range(FILES):
            record(k, 0.1).to_parquet(Path(folder, f"part.{k}.parquet"))
        frame, workers, start = dd.read_parquet(folder), set(client.nthreads()), time.perf_counter()
        model = pt.Forecaster(**form).fit(frame["y"], frame[INPUTS], client=client)
        print(
            f"{FILES * ROWS * 12 * 8 / 1e6:,.0f} MB of rows, {LIMIT / 1e6:,.0f} MB for each worker"
        )
        print(
            f"{time.perf_counter() - start:.0f} s; no restart: {workers == set(client.nthreads())}"
        )
        print(f"Peak of a worker: {max(client.run(peak_bytes).values()) / 1e6:,.0f} MB")
    sample, clean = record(0, 0.1)[:16_000], record(FILES, 0)
    for fit in (model, pt.Forecaster(**form).fit(sample["y"], sample[INPUTS])):
        summary, error = fit.summary_, -fit.score(clean["y"], clean[INPUTS])
        print(f"{summary.windows:,} rows, {summary.n_weights} weights: error {error:.2g}")
