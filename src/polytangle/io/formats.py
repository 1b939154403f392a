"""Named columns from each kind of file. Libraries do the decoding."""

import gzip
import sys
from collections.abc import Iterator, Mapping
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from polytangle.base import InputError, require_memory
from polytangle.io.grid import Columns, find_table
from polytangle.io.layout import Layout
from polytangle.io.text import text_columns

MAX_TEXT, MAX_BINARY = 2**27, 2**31  # bytes


def read_columns(path: Path, layout: Layout) -> tuple[Columns, str]:
    """Return the columns, and a few words on how they were read. The path - is standard input."""
    reader, limit = READERS.get(path.suffix.lower(), (_text, MAX_TEXT))
    try:
        if str(path) != "-":
            _require_size(path.stat().st_size, limit)
        return (_parquet if path.is_dir() else reader)(path, layout)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except MemoryError:
        raise
    except Exception as error:  # each library has its own errors for a file that it cannot read
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"Cannot read {path}: {cause}. Check the path and the file.") from None


def _require_size(size: int, limit: int) -> None:
    if size > limit:
        sizes = f"{size >> 20:,} MiB or more, past the limit of {limit >> 20:,} MiB"
        raise InputError(f"it holds {sizes}. Split it, or fit a Parquet folder with --cluster.")


def _text(path: Path, layout: Layout) -> tuple[Columns, str]:
    from ftfy import guess_bytes

    content = sys.stdin.buffer.read(MAX_TEXT + 1) if str(path) == "-" else path.read_bytes()
    if content.startswith(b"\x1f\x8b"):
        content = gzip.open(BytesIO(content)).read(MAX_TEXT + 1)  # noqa: SIM115
    _require_size(len(content), MAX_TEXT)
    named = layout.encoding
    text, encoding = (content.decode(named), named) if named else guess_bytes(content)
    if "\0" in text:
        raise InputError("it is not text. Check its extension and --encoding, or save it as CSV.")
    columns, separator, header = text_columns(text.lstrip("\ufeff"), layout)
    return columns, f"{encoding.removeprefix('sloppy-')} text split at {separator!r}, {header}"


def _workbook(path: Path, layout: Layout) -> tuple[Columns, str]:
    with pd.ExcelFile(path, engine="calamine") as book:
        sheet = layout.sheet or book.sheet_names[0]
        if sheet not in book.sheet_names:
            raise InputError(f"it has no sheet {sheet!r}. Choose from {book.sheet_names}.")
        cells = pd.read_excel(book, sheet, header=None, dtype=object, na_filter=False).to_numpy()
    rows = {n: [" ".join(str(cell).split()) for cell in row] for n, row in enumerate(cells, 1)}
    try:
        columns, header = find_table(rows, layout.header)
    except InputError as error:
        raise InputError(f"in sheet {sheet!r}, {error} --sheet picks another.") from None
    return columns, f"sheet {sheet!r}, {header}"


def _parquet(path: Path, layout: Layout) -> tuple[Columns, str]:
    from pyarrow.dataset import dataset

    stored = dataset(path, partitioning="hive")
    require_memory(stored.count_rows() * len(stored.schema), "it", "Fit a folder with --cluster.")
    frame = pd.read_parquet(path)
    frame = frame.reset_index(drop=frame.index.name is None and frame.index.dtype.kind in "iu")
    frame.index += 1
    return {
        str(name): x
        if x.dtype.kind in "biufM"
        else x.astype(str).astype(object).where(x.notna(), "")
        for name, x in frame.items()
    }, "Parquet"


def _numpy(path: Path, layout: Layout) -> tuple[Columns, str]:
    with path.open("rb") as file:
        loaded = np.load(file, allow_pickle=False)
        if isinstance(loaded, np.ndarray):
            return _arrays({"": loaded})
        _require_size(sum(part.file_size for part in loaded.zip.infolist()), MAX_BINARY)
        return _arrays(loaded)


def _matlab(path: Path, layout: Layout) -> tuple[Columns, str]:
    from pymatreader import read_mat

    return _arrays(read_mat(str(path)))


def _arrays(arrays: Mapping[str, Any]) -> tuple[Columns, str]:
    columns = {name: pd.Series(x, np.arange(len(x)) + 1) for name, x in _vectors(arrays, "")}
    if not columns:
        raise InputError("it holds no vector or matrix of real numbers. Save one for each record.")
    return columns, "arrays, with time along the longer axis"


def _vectors(value: Any, name: str) -> Iterator[tuple[str, np.ndarray]]:
    """A vector keeps its name. A matrix gives name1, name2, ... and a structure name.field."""
    if getattr(getattr(value, "dtype", None), "names", None):
        value = {field: value[field] for field in value.dtype.names}
    if isinstance(value, Mapping):
        for key, part in value.items():
            yield from _vectors(part, f"{name}.{key}".lstrip("."))
    elif isinstance(value, np.ndarray) and value.dtype.kind in "biufM" and value.size > 1:
        x = np.squeeze(value).astype(value.dtype.newbyteorder("="))
        if x.ndim == 1:
            yield name or "c1", x
        elif x.ndim == 2:
            columns = x.T if len(x) >= x.shape[1] else x
            yield from ((f"{name or 'c'}{k}", column) for k, column in enumerate(columns, 1))


READERS = {
    **dict.fromkeys([".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"], (_workbook, MAX_TEXT // 4)),
    **dict.fromkeys([".parquet", ".pq"], (_parquet, MAX_BINARY)),
    **dict.fromkeys([".npy", ".npz"], (_numpy, MAX_BINARY)),
    ".mat": (_matlab, MAX_BINARY),
}
