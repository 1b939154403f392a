"""Frames and series of any library, through narwhals. Inside, they are all pandas objects."""

from collections.abc import Hashable
from contextlib import suppress
from importlib import import_module
from importlib.util import find_spec
from typing import Any, TypeAlias

import narwhals as nw
import pandas as pd
import pyarrow as pa

from polytangle.base import ID, InputError, require_memory

# An array, a frame or series of any library, or a list of them. A result takes the form of the
# data that were fitted, which no static type can follow.
Data: TypeAlias = Any
Pandas: TypeAlias = pd.Series | pd.DataFrame

TIME = "ds"
LIBRARIES = ("pandas", "polars", "pyarrow")  # those in which results come back


def is_foreign(data: Data) -> bool:
    """Whether this is a frame or series of a library other than pandas and Dask."""
    return _wrapped(data) is not None


def is_dask(data: Data) -> bool:
    return hasattr(data, "to_delayed")


def collected(data: Data) -> Data:
    """Bring a lazy frame into memory. One from Dask becomes a pandas object."""
    if is_dask(data):
        require_memory(int(data.size.compute()), "The Dask frame", "Select fewer rows or ids.")
        return data.compute()
    frame = _wrapped(data)
    return frame.collect().to_native() if isinstance(frame, nw.LazyFrame) else data


def to_pandas(data: Data) -> Data:
    """Convert a frame or series. Anything else is returned as it is."""
    data = collected(data)
    frame = _wrapped(data)
    if isinstance(frame, nw.Series):
        return frame.to_pandas().rename(frame.name or None)
    if isinstance(frame, nw.DataFrame):
        dates = [name for name, dtype in frame.schema.items() if dtype == nw.Date]
        return frame.with_columns(nw.col(x).cast(nw.Datetime("us")) for x in dates).to_pandas()
    return data


def columns_of(data: Data) -> list[Hashable]:
    frame = _wrapped(data)
    if isinstance(frame, nw.DataFrame | nw.LazyFrame):
        return list(frame.collect_schema())
    return list(getattr(data, "columns", ())) if getattr(data, "ndim", 0) == 2 else []


def stamps_of(data: Data) -> pd.Index | None:
    return data.index if isinstance(data, Pandas) else None


def indexed(data: Data) -> Data:
    """Return a pandas object that is indexed by its times. What has no stamps stays as it is."""
    data = collected(data)
    table = to_pandas(data)
    if not isinstance(table, Pandas):
        return data
    kinds = table.dtypes.items() if table.ndim == 2 and table.index.dtype.kind != "M" else ()
    times = [name for name, dtype in kinds if name == TIME or dtype.kind == "M"]
    table = table.set_index(times[0]) if times else table
    if is_foreign(data) and not times and isinstance(table.index, pd.RangeIndex):
        return data
    stamps = _stamps(table.index)
    if times and stamps.inferred_type == "string":
        raise InputError(f"{TIME} holds text that is not YYYY-MM-DD. Convert it to dates.")
    return table if stamps is table.index else table.set_axis(stamps)


def library_of(data: Data) -> str:
    """Name the library in which the results for this data come back."""
    frame = _wrapped(data)
    if frame is None:
        return "pandas"
    return frame.implementation.value if frame.implementation.value in LIBRARIES else "pandas"


def resolution_of(data: Data) -> str | None:
    """Return the unit of a foreign frame's dates, such as "ms", or "D" if they are whole days."""
    frame = _wrapped(data)
    schema = frame.collect_schema() if isinstance(frame, nw.DataFrame | nw.LazyFrame) else {}
    dates = (dtype for dtype in schema.values() if dtype in (nw.Date, nw.Datetime))
    return next((getattr(dtype, "time_unit", "D") for dtype in dates), None)


def from_pandas(result: Pandas, library: str, resolution: str | None = None) -> Data:
    """Convert a result, with a frame's stamps as a column, if that library is installed."""
    if library == "pandas" or library not in LIBRARIES or not find_spec(library):
        return result
    backend = import_module(library)
    if isinstance(result, pd.Series):
        return nw.new_series(str(result.name or ""), result.to_numpy(), backend=backend).to_native()
    if any(result.index.names) or result.index.dtype.kind in "mM":
        result = result.reset_index(names=[name or TIME for name in result.index.names])
    table = pa.table({str(name): _column(x, resolution) for name, x in result.items()})
    table = table.select(sorted(table.column_names, key=lambda name: name != ID))
    return nw.from_arrow(table, backend=backend).to_native()


def _wrapped(data: Data) -> nw.DataFrame | nw.LazyFrame | nw.Series | None:
    if isinstance(data, Pandas) or is_dask(data):
        return None
    if isinstance(data, pa.RecordBatch):
        data = pa.table(data)
    frame = nw.from_native(data, allow_series=True, pass_through=True)
    return frame if isinstance(frame, nw.DataFrame | nw.LazyFrame | nw.Series) else None


def _column(values: pd.Series, resolution: str | None) -> pa.Array:
    column = pa.array(values.to_numpy(object) if values.dtype.kind == "O" else values)
    if resolution and values.dtype.kind == "M":
        dtype = pa.date32() if resolution == "D" else pa.timestamp(resolution, column.type.tz)
        return column.cast(dtype, safe=False)
    return column


def _stamps(index: pd.Index) -> pd.Index:
    """Give stamps that are text, Python objects or Arrow values the usual type of pandas."""
    if isinstance(index.dtype, pd.ArrowDtype) and index.dtype.kind in "iufmM":
        return pd.Index(pa.array(index).to_pandas(date_as_object=False), name=index.name)
    if index.inferred_type in ("string", "date", "datetime") and len(index):
        with suppress(ValueError):
            # Offsets differ across a clock change. The last is the one that forecasts keep.
            zone = pd.to_datetime(index[-1:], format="ISO8601").tz
            return pd.to_datetime(index, format="ISO8601", utc=True).tz_convert(zone)
    return index
