"""Cells from delimited text. The first rows show the layout, and Arrow parses the table."""

import csv
import re
from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator
from io import BytesIO
from itertools import accumulate, islice
from statistics import mode

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow.csv import ConvertOptions, InvalidRow, ParseOptions, ReadOptions, read_csv

from polytangle.base import InputError
from polytangle.io.cells import TEXT, VALUE
from polytangle.io.grid import SAMPLE, Header, Rows, find_header
from polytangle.io.layout import Layout

# Cells such as #1 and #DIV/0! start no comment.
COMMENT = re.compile(rb"\n[ \t]*(?:%|//|```|sep=|#(?!\d|N/A|[A-Z/0]+[!?]))[#%/ ]*(.*)")
COMMA_NUMBERS = re.compile(r"(\s*[-+]?\d+(,\d+)?([eE][-+]?\d+)?(?=\s|$))+\s*")
SEPARATORS = {"tab": "\t", "\\t": "\t", "space": " "}


def read_text(text: bytes, layout: Layout) -> tuple[pd.DataFrame, Header, str]:
    """Return the cells of UTF-8 text by line number, the header, and the separator."""
    if b"\r" in text:
        text = text.replace(b"\r\r\n", b"\n").replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    text, comments = _without_comments(text.removeprefix(BOM_UTF8).rstrip(b"\x1a"))
    size = SAMPLE + (layout.header or 0) + len(comments)
    separator = layout.separator or _separator(islice(_lines(text), size), layout.decimal)
    separator = SEPARATORS.get(separator, separator)
    text = _unpadded(text, separator)
    rows = dict(islice(_rows(_lines(text), separator), size))
    header = find_header(rows | _commented_names(comments, rows, separator, layout), layout.header)
    lengths = [len(row) for line, row in rows.items() if line >= header.start and row]
    cells = _parse(text, separator, header, max(mode(lengths or [1]), header.width))
    return cells[~cells.index.isin(comments)], header, separator


def _without_comments(text: bytes) -> tuple[bytes, dict[int, bytes]]:
    """Empty the lines of comments, and return what they said by line number."""
    if not any(mark in text for mark in b"#%`=") and (b"/" not in text or b"//" not in text):
        return text, {}
    parts = COMMENT.split(b"\n" + text)
    numbers = accumulate(part.count(b"\n") + 1 for part in parts[:-1:2])
    return b"\n".join(parts[::2])[1:], dict(zip(numbers, parts[1::2], strict=True))


def _lines(text: bytes) -> Iterator[str]:
    return map(bytes.decode, BytesIO(text))


def _separator(sample: Iterable[str], decimal: str | None) -> str:
    """The first of the usual separators that most lines hold. A lone column gets a tab."""
    lines = [line.strip(" \n") for line in sample if line.strip(" \t\n,;|")]
    words = [line for line in lines if not COMMA_NUMBERS.fullmatch(line)]
    pairs = lines and not words and all(re.fullmatch(r"\S+,\S+", line) for line in lines)
    if pairs and not decimal:
        raise InputError(f"{lines[0]!r} may be one number or two. Pass --decimal , or --decimal .")
    commas_in_numbers = 2 * len(words) <= len(lines) and not any("," in line for line in words)
    marks = "\t;| " if commas_in_numbers and decimal != "." else "\t;|, "
    return next((mark for mark in marks if 2 * sum(mark in x for x in lines) > len(lines)), "\t")


def _unpadded(text: bytes, separator: str) -> bytes:
    """Remove the spaces that Arrow would take for separators, or that hide a quotation mark."""
    if separator == " ":
        return b"\n".join(b" ".join(line.split()) for line in text.split(b"\n"))
    return re.sub(f'({re.escape(separator)}) +"'.encode(), rb'\1"', text) if b'"' in text else text


def _rows(lines: Iterable[str], separator: str) -> Iterator[tuple[int, list[str]]]:
    """Yield each row after the number of its last line. A quoted cell may run over several."""
    reader, line = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True), 1
    try:
        for row in reader:
            yield reader.line_num, [" ".join(cell.split()) for cell in row]
            line = reader.line_num + 1
    except csv.Error:
        raise InputError(f"line {line} has a stray quotation mark. Remove it.") from None


def _commented_names(said: dict[int, bytes], rows: Rows, separator: str, layout: Layout) -> Rows:
    """NumPy and others write the names as the last comment above the numbers."""
    first = next((line for line, row in rows.items() if any(row)), 0)
    if not first or (line := layout.header or first - 1) not in said:
        return {}
    [(_, names)] = _rows([_unpadded(said[line], separator).decode()], separator)
    fits = sum(map(bool, names)) == sum(map(bool, rows[first]))
    return {line: names} if layout.header or (fits and any(map(VALUE.match, rows[first]))) else {}


def _parse(text: bytes, separator: str, header: Header, length: int) -> pd.DataFrame:
    """Arrow takes the rows of the usual `length`, and hands back the others."""
    names, others = [str(k) for k in range(length)], {}

    def set_aside(row: InvalidRow) -> str:
        others[row.number - header.start] = row.text
        return "skip"

    block = len(text) if b'"' in text else 2**22  # a quoted cell must not straddle two
    table = read_csv(
        pa.BufferReader(text),
        ReadOptions(
            use_threads=False, block_size=block, skip_rows=header.start - 1, column_names=names
        ),
        ParseOptions(delimiter=separator, ignore_empty_lines=False, invalid_row_handler=set_aside),
        ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
    )
    lines = np.arange(header.start, header.start + len(table) + len(others))
    if b'"' in text and lines[-1] <= text.count(b"\n", 0, -1):  # fewer rows than lines
        lines = np.array([n for n, _ in _rows(_lines(text), separator) if n >= header.start])
    cells = table.to_pandas(types_mapper=lambda _: TEXT).set_axis(range(length), axis=1)
    cells.index = np.delete(lines, list(others))
    rows = (row for _, row in _rows(others.values(), separator))
    return header.joined(cells, dict(zip(lines[list(others)], rows, strict=True)))
