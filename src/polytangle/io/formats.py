"""Named columns from each kind of file. Libraries do the decoding."""

import gzip
import re
import sys
from collections.abc import Iterator, Mapping
from io import BytesIO
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from polytangle.base import InputError, require_memory
from polytangle.io.cells import TEXT
from polytangle.io.grid import SAMPLE, Columns, find_header
from polytangle.io.layout import Layout
from polytangle.io.text import read_text

MAX_TEXT, MAX_BINARY = 2**27, 2**31  # bytes


class Contents(NamedTuple):
    columns: Columns
    how: str  # they were read, in a few words
    separator: str | None = None


def read_columns(path: Path, layout: Layout) -> Contents:
    """Read a file by its extension. The path - is standard input."""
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


def _text(path: Path, layout: Layout) -> Contents:
    from ftfy import guess_bytes

    content = sys.stdin.buffer.read(MAX_TEXT + 1) if str(path) == "-" else path.read_bytes()
    if content.startswith(b"\x1f\x8b"):
        with gzip.open(BytesIO(content)) as file:
            content = file.read(MAX_TEXT + 1)
    _require_size(len(content), MAX_TEXT)
    # ftfy is slow, and blocks of ASCII would tell it nothing.
    blocks = (content[k : k + 4096] for k in range(0, len(content), 4096))
    encoding = layout.encoding or guess_bytes(b"".join(x for x in blocks if not x.isascii()))[1]
    text = content if encoding == "utf-8" else content.decode(encoding).encode()
    if b"\0" in text:
        raise InputError("it is not text. Check its extension and --encoding, or save it as CSV.")
    cells, header, separator = read_text(text, layout)
    how = f"{encoding.removeprefix('sloppy-')} text split at {separator!r}, {header}"
    return Contents(header.columns(cells), how, separator)


def _workbook(path: Path, layout: Layout) -> Contents:
    with pd.ExcelFile(path, engine="calamine") as book:
        sheet = layout.sheet or book.sheet_names[0]
        if sheet not in book.sheet_names:
            raise InputError(f"it has no sheet {sheet!r}. Choose from {book.sheet_names}.")
        cells = pd.read_excel(book, sheet, header=None, dtype=object, na_filter=False)
    cells = cells.map(_cell_text).astype(TEXT).set_axis(cells.index + 1)
    try:
        first = cells.head(SAMPLE + (layout.header or 0))
        header = find_header(first.T.to_dict("list"), layout.header)
    except InputError as error:
        raise InputError(f"in sheet {sheet!r}, {error} --sheet picks another.") from None
    return Contents(header.columns(cells.loc[header.start :]), f"sheet {sheet!r}, {header}")


def _cell_text(cell: object) -> str:
    """A stored 1.084 is written 1.0840, which nothing takes for a thousand."""
    text = " ".join(str(cell).split())
    return f"{text}0" if isinstance(cell, float) and text[-4:-3] == "." else text


def _parquet(path: Path, layout: Layout) -> Contents:
    from pyarrow.dataset import dataset

    stored = dataset(path, partitioning="hive")
    require_memory(stored.count_rows() * len(stored.schema), "it", "Fit a folder with --cluster.")
    sizes = {part.path: part.count_rows() for part in stored.get_fragments()}
    ranks = {name: rank for rank, name in enumerate(sorted(sizes, key=_natural))}
    rows = np.repeat([ranks[name] for name in sizes], list(sizes.values())).argsort(kind="stable")
    frame = pd.read_parquet(path).iloc[rows]
    frame = frame.rename_axis([name or f"__{k}__" for k, name in enumerate(frame.index.names)])
    frame = frame.reset_index(allow_duplicates=True).set_axis(range(1, len(frame) + 1))
    columns = {}
    for name, column in frame.items():
        internal = re.fullmatch(r"__\w+__", str(name))  # an index that had no name
        if column.dtype.kind not in "biufM":
            column = column.astype(TEXT).fillna("")
        if not (internal and column.dtype.kind in "iu"):
            columns["index" if internal else str(name)] = column
    return Contents(columns, "Parquet")


def _natural(name: str) -> list[str | int]:
    """Sort part.2 before part.10."""
    return [int(x) if x.isdecimal() else x for x in re.split(r"(\d+)", name)]


def _numpy(path: Path, layout: Layout) -> Contents:
    with path.open("rb") as file:
        loaded = np.load(file, allow_pickle=False)
        if isinstance(loaded, np.ndarray):
            return _arrays({"": loaded})
        _require_size(sum(part.file_size for part in loaded.zip.infolist()), MAX_BINARY)
        return _arrays(loaded)


def _matlab(path: Path, layout: Layout) -> Contents:
    from pymatreader import read_mat

    return _arrays(_by_name(read_mat(str(path))))


def _by_name(variables: Mapping[str, object]) -> dict[str, object]:
    """Sort the user's variables, as version 7.3 keeps no order. Only MATLAB's own start oddly."""
    names = sorted((name for name in variables if name[:1].isalpha()), key=_natural)
    values = ((name, variables[name]) for name in names)
    return {name: _by_name(x) if isinstance(x, Mapping) else x for name, x in values}


def _arrays(arrays: Mapping[str, object]) -> Contents:
    columns = {name: pd.Series(x, np.arange(len(x)) + 1) for name, x in _vectors(arrays, "")}
    if not columns:
        raise InputError("it holds no vector or matrix of real numbers. Save one for each record.")
    return Contents(columns, "arrays, with time along the longer axis")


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
    **dict.fromkeys([".npy", ".npz"], (_numpy, MAX_BINARY)),
    ".mat": (_matlab, MAX_BINARY),
}
