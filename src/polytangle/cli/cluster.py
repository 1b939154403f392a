"""The connection to a Dask cluster, and folders of Parquet that its workers read themselves."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import unquote

from polytangle.base import ID, InputError
from polytangle.cli.data import Data
from polytangle.cli.options import Roles
from polytangle.io.layout import Layout

if TYPE_CHECKING:
    import pandas as pd


@contextmanager
def connected(address: str | None) -> Iterator[object]:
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


def partitioned(folder: Path, roles: Roles, layout: Layout) -> tuple[object, object]:
    """Return outputs and inputs as Dask frames, with a partition for each file."""
    from dask.dataframe import from_map
    from dask.utils import natural_sort_key

    folder = folder.resolve()
    files = sorted(folder.rglob("[!._]*.parquet"), key=lambda p: natural_sort_key(str(p)))
    if not files or layout.rows:
        raise InputError(
            f"On a cluster, {folder} must hold .parquet files, and --rows is not taken."
        )
    keys = [_id_in(file.relative_to(folder), layout.id or ID) for file in files]
    if any(keys) and not all(keys):
        stray = files[[bool(key) for key in keys].index(False)]
        raise InputError(f"{stray} is in no folder named {layout.id or ID}=... Move it into one.")
    layout = replace(layout, id=None) if any(keys) else layout
    first = Data.read(files[:1], roles, layout)
    read = partial(_frame, first.outputs, first.inputs, layout)
    meta = read(files[0], keys[0]).iloc[:0]
    frame = from_map(read, files, keys, meta=meta, enforce_metadata=False)
    ids = [ID] if ID in meta else []
    return frame[ids + first.outputs], frame[ids + first.inputs] if first.inputs else None


def _id_in(path: Path, column: str) -> str | None:
    """Return the id that a path gives in Hive's way, as site=a/part.parquet does for site."""
    pairs = (unquote(part).partition("=") for part in path.parent.parts)
    return next((value for name, _, value in pairs if name.lower() == column.lower()), None)


def _frame(
    y: list[str], u: list[str], layout: Layout, path: Path, key: str | None
) -> "pd.DataFrame":
    from polytangle.io.tables import Table

    frame = Table.open(path, layout).keeping(y + u).frame(y + u, labelled=u)
    return frame.assign(**{ID: key}) if key else frame
