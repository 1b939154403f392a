"""The table in delimited text or a sheet: below titles, with its names and maybe its units."""

import csv
import re
from collections.abc import Iterable
from io import BytesIO
from itertools import islice
from statistics import mode

import pandas as pd
import pyarrow as pa
from pyarrow.compute import ascii_trim_whitespace
from pyarrow.csv import ConvertOptions, InvalidRow, ParseOptions, ReadOptions, read_csv

from polytangle.base import InputError
from polytangle.io.cells import MISSING, TEXT, TIME_NAME, VALUE, unescaped
from polytangle.io.layout import Layout

SAMPLE = 500  # the rows that show how a table is laid out
Rows = dict[int, list[str]]  # by line
# Cells such as #1 and #DIV/0! start no comment.
COMMENT = re.compile(rb"\n[ \t]*(?:%|//|```|sep=|#(?![\d,;]|N/A|[A-Z/0]+[!?]))[#%/ ]*(.*)")
COMMA_NUMBERS = re.compile(r"(\s*[-+]?\d+(,\d+)?([eE][-+]?\d+)?(?=\s|$))+\s*")


def split_text(content: bytes, layout: Layout) -> tuple[pd.DataFrame, str]:
    """Return the cells of UTF-8 text by line, with NA past each line's end, and the separator."""
    if b"\r" in content:
        content = content.replace(b"\r\r\n", b"\n").replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    commented = any(mark in content for mark in b"#%/`=")  # then NUL stands for each comment
    text = COMMENT.sub(b"\n\0", b"\n" + content)[1:] if commented else content
    filled = ((n, x.decode()) for n, x in enumerate(BytesIO(text), 1) if x.strip(b"\0 \t\n,;|"))
    sample = dict(islice(filled, SAMPLE)) or {1: ""}
    separator = layout.separator or _separator(sample.values(), layout.decimal)
    separator = {"tab": "\t", "\\t": "\t", "space": " "}.get(separator, separator)
    rows = [_cells(x, separator) for x in sample.values()]
    line = layout.header or min(sample) - 1  # NumPy and others write the names as the last comment
    if line and (
        names := COMMENT.match(b"\n" + b"".join(islice(BytesIO(content), line - 1, line)))
    ):
        fits = len(_cells(names[1].decode(), separator)) == len(rows[0])
        if layout.header or (fits and any(map(VALUE.match, rows[0]))):
            text = b"\n" * (line - 1) + names[1] + b"\n" + text.split(b"\n", line)[-1]
    grid = _parse(text, separator, mode(map(len, rows)))
    return grid[grid[0] != "\0"], separator


def _separator(sample: Iterable[str], decimal: str | None) -> str:
    """The first of the usual separators that most lines hold. A lone column gets a tab."""
    lines = [line.strip(" \n") for line in sample]
    words = [line for line in lines if not COMMA_NUMBERS.fullmatch(line)]
    if not (words or decimal) and all(re.fullmatch(r"\S+,\S+", line) for line in lines):
        raise InputError(f"{lines[0]!r} may be one number or two. Pass --decimal , or --decimal .")
    commas_in_numbers = 2 * len(words) <= len(lines) and not any("," in line for line in words)
    marks = "\t;| " if commas_in_numbers and decimal != "." else "\t;|, "
    return next((mark for mark in marks if 2 * sum(mark in x for x in lines) > len(lines)), "\t")


def _cells(line: str, separator: str) -> list[str]:
    [row] = csv.reader([line.strip(" \n")], delimiter=separator, skipinitialspace=True)
    return [cell.strip() for cell in row] or [""]


def _parse(text: bytes, separator: str, length: int) -> pd.DataFrame:
    """Arrow takes the rows of the usual `length`, and hands back the others."""
    if separator == " ":
        text = b"\n".join(b" ".join(line.split()) for line in text.split(b"\n"))
    if quoted := b'"' in text:
        gap = re.escape(separator)
        text = re.sub(f'({gap}) +"'.encode(), rb'\1"', text)  # a space would hide the quotation
        whole_row = rf'"(?<=[\n{gap}]")[^"\n]*\n([^"\n{gap}]*{gap}){{{length - 1}}}'
        if stray := re.search(whole_row.encode(), text):
            line = text.count(b"\n", 0, stray.start()) + 1
            raise InputError(f"line {line} has a stray quotation mark. Remove it.")
    names, others = [str(k) for k in range(length)], {}

    def set_aside(row: InvalidRow) -> str:
        others[row.number] = dict(enumerate(_cells(row.text, separator)))
        return "skip"

    table = read_csv(
        pa.BufferReader(text or b"\n"),
        ReadOptions(use_threads=False, block_size=2**22, column_names=names),
        ParseOptions(
            delimiter=separator,
            newlines_in_values=quoted,
            ignore_empty_lines=False,
            invalid_row_handler=set_aside,
        ),
        ConvertOptions(column_types=dict.fromkeys(names, pa.large_string()), check_utf8=False),
    )
    lines = pd.RangeIndex(1, len(table) + len(others) + 1).difference(list(others))
    columns = map(ascii_trim_whitespace, table) if b" " in text or b"\t" in text else table
    grid = pd.DataFrame({k: pd.array(x, TEXT) for k, x in enumerate(columns)}, lines)
    rest = pd.DataFrame.from_dict(others, "index", TEXT)
    return pd.concat([grid, rest]).sort_index() if others else grid


def find_table(grid: pd.DataFrame, line: int | None) -> tuple[dict[str, pd.Series], str]:
    """Return the columns, and where their names were. Unnamed ones are c1, c2, ..."""
    filled = (grid != "").fillna(False).astype(bool)
    rows = grid[filled.any(axis=1)]
    head = rows.loc[line:].head(SAMPLE).astype(object).itertuples()
    sample = {n: [cell for cell in row if cell is not pd.NA] for n, *row in head}
    line, start, last = _header(sample, line)
    names = [" ".join(x.split()) for x in sample[line]] if line else [""] * grid.shape[1]
    lone = not filled.loc[line or start :, 1:].any(axis=None)  # then an empty line is an empty cell
    body = (grid if lone else rows).loc[start : rows.index[-1]]
    if (ragged := body[last].isna() | filled.loc[start:, len(names) :].any(axis=1)).any():
        row = list(grid.loc[ragged.idxmax()].dropna())
        raise InputError(
            f"line {ragged.idxmax()} has {len(row)} cells, {row[:6]}, where the table has "
            f"{len(names)}. Correct or remove it, or pass --separator or --header."
        )
    labels = [unescaped(name) or f"c{k}" for k, name in enumerate(names, 1)]
    labels = [f"{x}.{labels[:k].count(x)}" if x in labels[:k] else x for k, x in enumerate(labels)]
    kept = [k for k, name in enumerate(names) if name or filled.loc[start:, k].any()]
    where = f"names on line {line}" if line else "no names"
    return {labels[k]: body[k].fillna("") for k in kept}, where


def _header(rows: Rows, line: int | None) -> tuple[int, int, int]:
    """Return the line of names or 0, the first line of data, and the last column in use."""
    found = {n: {k for k, x in enumerate(row) if VALUE.match(x)} for n, row in rows.items()}
    if not (line in rows if line else any(found.values())):
        raise InputError("it has no rows of numbers. Check the file, --header and --sheet.")
    late = [n for n in reversed(rows) if found[n]] or [max(rows)]
    usual = mode(frozenset(found[n]) for n in late)
    width = mode(max(k for k, x in enumerate(rows[n], 1) if x) for n in late)
    above = []  # the rows above the data that have a word for a value
    for n, row in rows.items():
        if any(x.lower() not in MISSING for k, x in enumerate(row) if k in usual - found[n]):
            above.append(n)
        elif 2 * len(usual & found[n]) > len(usual):
            break
    titles = [n for n in above if not usual & found[n]]
    line = _line_of_names(rows, above, titles, width) if line is None else line
    return line, max([line, *titles]) + 1 if line else min(rows.keys() - above), width - 1


def _line_of_names(rows: Rows, above: list[int], titles: list[int], width: int) -> int:
    """Pick the names from the rows `above` the data, among titles, groups and units."""
    top, last = rows[min(rows)], rows[max(rows)]
    counts = len(top) > 1 and [x for x in top if x] == [*map(str, range(len(top) - top.count("")))]
    if counts and not (top[0] and any(map(str.isdecimal, last))):
        return min(rows)  # the names that pandas gives to unnamed columns

    def merit(n: int) -> tuple[int, ...]:
        names = {x for x in rows[n][: len(last)] if x[:1] not in "([" and not x.endswith(":")}
        attached = n + 1 in rows or n == above[-1]
        return n in titles, any(map(TIME_NAME.fullmatch, rows[n])), attached, len(names)

    several = [n for n in above if any(rows[n][width > 1 :])]
    wide = [n for n in several if len(rows[n]) >= width]
    if not wide and titles and titles[-1] in several:
        problem = f"line {titles[-1]} has {len(rows[titles[-1]])} names above rows of {width} cells"
        raise InputError(f"{problem}. Pass --separator, or --header 0 if these are not names.")
    return max(wide[-2:], key=merit, default=0)
