"""Named columns from each kind of file. Libraries do the decoding."""

import gzip
import re
import sys
from codecs import BOM_UTF8
from collections.abc import Iterator, Mapping
from io import BytesIO
from pathlib import Path

import numpy as np
import pandas as pd

from polytangle.base import InputError, require_memory
from polytangle.io.cells import TEXT
from polytangle.io.grid import find_table, split_text
from polytangle.io.layout import Layout

MAX_TEXT, MAX_BINARY = 2**27, 2**31  # bytes
Contents = tuple[dict[str, pd.Series], str, str | None]  # columns, how they were read, separator


def read_columns(path: Path, layout: Layout) -> Contents:
    """Read a file by its extension. The path - is standard input."""
    reader, limit = READERS.get(path.suffix.lower(), (_text, MAX_TEXT))
    try:
        _require_size(0 if str(path) == "-" else path.stat().st_size, limit)
        return (_parquet if path.is_dir() else reader)(path, layout)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except Exception as error:  # each library has its own errors for a file that it cannot read
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"Cannot read {path}: {cause}. Check the path and the file.") from None


def _require_size(size: int, limit: int) -> None:
    if size > limit:
        sizes = f"{size >> 20:,} MiB or more, past the limit of {limit >> 20:,} MiB"
        raise InputError(f"it holds {sizes}. Split it, or fit a Parquet folder with --cluster.")


def _text(path: Path, layout: Layout) -> Contents:
    from ftfy import guess_bytes

    content = sys.stdin.buffer.read(MAX_TEXT + 1) if str(path) == "-" else path.read_bytes()
    if content.startswith(b"\x1f\x8b"):
        content = gzip.GzipFile(fileobj=BytesIO(content)).read(MAX_TEXT + 1)
    _require_size(len(content), MAX_TEXT)
    encoding = layout.encoding or ("ASCII" if content.isascii() else guess_bytes(content)[1])
    text = content if encoding == "ASCII" else content.decode(encoding).encode()
    if b"\0" in text:
        raise InputError("it is not text. Check its extension and --encoding, or save it as CSV.")
    grid, mark = split_text(text.removeprefix(BOM_UTF8).rstrip(b"\x1a"), layout)
    columns, names = find_table(grid, layout.header)
    return columns, f"{encoding.removeprefix('sloppy-')} text split at {mark!r}, {names}", mark


def _workbook(path: Path, layout: Layout) -> Contents:
    with pd.ExcelFile(path, engine="calamine") as book:
        if (sheet := layout.sheet or book.sheet_names[0]) not in book.sheet_names:
            raise InputError(f"it has no sheet {sheet!r}. Choose from {book.sheet_names}.")
        cells = pd.read_excel(book, sheet, header=None, dtype=object, na_filter=False)
    # A stored 1.084 is written 1.0840, which nothing takes for a thousand.
    grid = cells.map(
        lambda x: f"{x}0" if type(x) is float and f"{x}"[-4:-3] == "." else f"{x}".strip()
    )
    columns, names = find_table(grid.astype(TEXT).set_axis(grid.index + 1), layout.header)
    return columns, f"sheet {sheet!r}, {names}", None


def _parquet(path: Path, layout: Layout) -> Contents:
    from pyarrow.dataset import dataset

    files = sorted(dataset(path).files, key=_natural)
    stored = dataset(files, partitioning="hive", partition_base_dir=str(path))
    require_memory(stored.count_rows() * len(stored.schema), "it", "Fit a folder with --cluster.")
    frame = stored.to_table().to_pandas().rename_axis(index={"__null_dask_index__": None})
    numbered = frame.index.name is None and frame.index.dtype.kind in "iu"
    frame = frame.reset_index(drop=numbered, allow_duplicates=True).rename(columns=str)
    frame.index += 1
    text = {name: TEXT for name, x in frame.items() if x.dtype.kind not in "biufM"}
    return dict(frame.astype(text).fillna(dict.fromkeys(text, "")).items()), "Parquet", None


def _arrays(path: Path, layout: Layout) -> Contents:
    from pymatreader import read_mat

    matlab = path.suffix.lower() == ".mat"
    stored = read_mat(str(path)) if matlab else np.load(path, allow_pickle=False)
    if archive := getattr(stored, "zip", None):
        _require_size(sum(part.file_size for part in archive.infolist()), MAX_BINARY)
    if not (found := dict(_vectors(stored, ""))):
        raise InputError("it holds no vector or matrix of real numbers. Save one for each record.")
    names = sorted(found, key=_natural) if matlab else found  # as version 7.3 keeps no order
    columns = {name: pd.Series(found[name], range(1, len(found[name]) + 1)) for name in names}
    return columns, "arrays, with time along the longer axis", None


def _natural(name: str) -> list[str | int]:
    """Sort part.2 before part.10."""
    return [int(x) if x.isdecimal() else x for x in re.split(r"(\d+)", name)]


def _vectors(value: object, name: str) -> Iterator[tuple[str, np.ndarray]]:
    """A vector keeps its name. A matrix gives name1, name2, ... and a structure name.field."""
    if isinstance(value, np.ndarray) and value.dtype.names:
        value = {field: value[field] for field in value.dtype.names}
    if isinstance(value, Mapping):
        for key, part in value.items():
            yield from _vectors(part, f"{name}.{key}".lstrip("."))
    elif isinstance(value, np.ndarray) and value.dtype.kind in "biufcM" and value.size > 1:
        x = np.squeeze(value).astype(value.dtype.newbyteorder("="))
        if x.ndim == 1:
            yield name or "c1", x
        elif x.ndim == 2:
            columns = x.T if len(x) >= x.shape[1] else x
            yield from ((f"{name or 'c'}{k}", column) for k, column in enumerate(columns, 1))


READERS = {
    **dict.fromkeys([".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"], (_workbook, MAX_TEXT // 4)),
    **dict.fromkeys([".parquet", ".pq"], (_parquet, MAX_BINARY)),
    **dict.fromkeys([".npy", ".npz", ".mat"], (_arrays, MAX_BINARY)),
}
