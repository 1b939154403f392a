"""The connection to a Dask cluster, and folders of Parquet that its workers read themselves."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from polytangle.base import ID, InputError
from polytangle.cli.data import Data
from polytangle.cli.options import Roles
from polytangle.io.layout import Layout
from polytangle.io.tables import Table


@contextmanager
def connected(address: str | None) -> Iterator[Any]:
    """Yield a client, or None if there is no address."""
    if address is None:
        yield None
        return
    try:
        from distributed import Client

        client = Client(address, timeout=10)
    except ModuleNotFoundError:
        raise InputError('--cluster needs Dask: pip install "dask[distributed]"') from None
    except (OSError, ValueError) as error:
        raise InputError(f"No scheduler answers at {address} ({error}). Check --cluster.") from None
    with client:
        yield client


def partitioned(folder: Path, roles: Roles, layout: Layout) -> tuple[Any, Any]:
    """Return outputs and inputs as Dask frames, with a partition for each file."""
    from dask.dataframe import from_map
    from dask.utils import natural_sort_key

    files = sorted(folder.resolve().rglob("[!._]*.parquet"), key=lambda p: natural_sort_key(str(p)))
    if not files or layout.rows:
        raise InputError(
            f"On a cluster, {folder} must hold .parquet files, and --rows is not taken."
        )
    first = Data.read(files[:1], roles, layout)
    read, ids = partial(_frame, first.outputs + first.inputs, layout), [ID] * first.long
    frame = from_map(read, files, meta=read(files[0]).iloc[:0], enforce_metadata=False)
    return frame[ids + first.outputs], frame[ids + first.inputs] if first.inputs else None


def _frame(names: list[str], layout: Layout, path: Path) -> pd.DataFrame:
    return Table.open(path, layout).keeping(names).frame(names)
