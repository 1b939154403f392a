"""Find the table in rows of text: below titles and comments, with its names and maybe its units."""

import csv
import re
from collections import Counter

import pandas as pd

from polytangle.base import InputError
from polytangle.io.cells import MISSING, TIME_NAME, VALUE, unescaped
from polytangle.io.layout import Layout

Grid = dict[int, list[str]]  # by line number
Columns = dict[str, pd.Series]  # each indexed by line number, and of dtype object if it is text
COMMENT = re.compile(r"\s*(%|//|```|sep=|#(?!\d|N/A|[A-Z/0]+[!?]))[#%/ ]*")
COMMA_NUMBERS = re.compile(r"(\s*[-+]?\d+(,\d+)?([eE][-+]?\d+)?(?=\s|$))+\s*")


def split_text(text: str, layout: Layout) -> tuple[Grid, str]:
    """Return the cells of each line, and the separator."""
    lines = dict(enumerate(re.split(r"\r*\n|\r", text.rstrip().rstrip("\x1a")), 1))
    remarks = {
        n: lines.pop(n)[m.end() :] for n, x in list(lines.items()) if (m := COMMENT.match(x))
    }
    filled = [n for n, line in lines.items() if line.strip(" \t,;|")]
    given = {"tab": "\t", "\\t": "\t", "space": " "}.get(layout.separator or "", layout.separator)
    separator = given or _separator([lines[n] for n in filled[:20] + filled[20:][-200:]], layout)
    rows = _split(lines, separator)
    header = layout.header or (filled[0] - 1 if filled else 0)
    if header in remarks:  # NumPy and others write the names as the last comment
        names = _split({header: remarks[header]}, separator)
        below = rows.get(header + 1, [])
        if layout.header or (_shape(below)[0] == _shape(names[header])[0] and _values(below)):
            rows = names | rows
    return rows, separator


def find_table(rows: Grid, header: int | None) -> tuple[Columns, str]:
    """Return the columns, and where their names were. Unnamed ones are c1, c2, ..."""
    filled = {n: row for n, row in rows.items() if any(row) and n >= (header or 0)}
    late = [row for row in list(filled.values())[-200:] if _values(row)]
    if not late:
        raise InputError("it has no rows of numbers. Give a table with a column for each channel.")
    [((width, count), _)] = Counter(map(_shape, late)).most_common(1)
    first = next(
        (n for n, row in filled.items() if _is_data(row[:width], width, count, late[-1])), 0
    )
    above = {n: row[:width] for n, row in filled.items() if n < first}
    words = [n for n, row in above.items() if len(row) == width and not _values(row)]
    header = _header(above, width) if header is None else header
    if header and header not in filled:
        raise InputError(f"line {header} is empty, so it holds no names. Change --header.")
    start = max([header, *words]) + 1 if header else first
    names = filled[header] if header else [""] * max(len(row) for row in late)
    lone = _shape(names)[0] == width == 1  # in a lone column, an empty line is an empty cell
    body = {n: row or [""] for n, row in rows.items() if n >= start and (lone or n in filled)}
    for n, row in body.items():
        if len(row) < width or any(row[len(names) :]):
            raise InputError(
                f"line {n} has {len(row)} cells, {row[:6]}, where the table has {len(names)}. "
                "Correct or remove it, or pass --separator or --header."
            )
    padded = [(row + [""] * len(names))[: len(names)] for row in body.values()]
    cells = pd.DataFrame(padded, list(body), range(len(names)), dtype=object)
    columns = {
        name: cells[k] for k, name in enumerate(_unique(names))
        if names[k] or cells[k].any()
    }  # fmt: skip
    return columns, f"names on line {header}" if header else "no names"


def _separator(lines: list[str], layout: Layout) -> str:
    """The first of the usual separators that most lines hold. A lone column gets a tab."""
    words = [line for line in lines if not COMMA_NUMBERS.fullmatch(line)]
    bare = 2 * len(words) <= len(lines) and not any("," in line for line in words)
    pairs = lines and not words and all(re.fullmatch(r"\S+,\S+", line) for line in lines)
    if pairs and not layout.decimal:
        raise InputError(f"{lines[0]!r} may be one number or two. Pass --decimal , or --decimal .")
    marks = "\t;| " if bare and layout.decimal != "." else "\t;|, "
    return next((s for s in marks if 2 * sum(s in x.strip(" ") for x in lines) > len(lines)), "\t")


def _split(lines: dict[int, str], separator: str) -> Grid:
    numbers = list(lines)
    texts = (f"{line.strip() if separator == ' ' else line}\n" for line in lines.values())
    reader, rows, start = (
        csv.reader(texts, delimiter=separator, skipinitialspace=True, strict=True),
        {},
        0,
    )
    try:
        for row in reader:  # a quoted cell may run over several lines
            start = reader.line_num
            rows[numbers[start - 1]] = [" ".join(cell.split()) for cell in row]
    except csv.Error:
        raise InputError(f"line {numbers[start]} has a stray quotation mark. Remove it.") from None
    return rows


def _values(row: list[str]) -> int:
    return sum(bool(VALUE.match(cell)) for cell in row)


def _shape(row: list[str]) -> tuple[int, int]:
    """Count the cells up to the last filled one, and the values among them."""
    return max((k + 1 for k, cell in enumerate(row) if cell), default=0), _values(row)


def _is_data(row: list[str], width: int, count: int, last: list[str]) -> bool:
    labels = [cell for cell in row if cell]
    counted = len(row) > 1 and labels == list(map(str, range(len(labels))))
    if counted and (not row[0] or not any(map(str.isdecimal, last))):
        return False  # the names that pandas gives to unnamed columns
    absent = sum(cell.lower() in MISSING for cell in row)
    return len(row) >= width and _values(row) >= max(count - absent, 1)


def _header(above: Grid, width: int) -> int:
    """Pick the names from the rows above the data, among titles, groups and units."""

    def merit(n: int) -> tuple[int, ...]:
        row = above[n]
        names = {cell for cell in row if cell[:1] not in "([" and not cell.endswith(":")}
        timed = any(map(TIME_NAME.fullmatch, row))
        attached = n + 1 in above or n == max(above)
        return not _values(row), timed, attached, min(len(names), width), -n

    wide = [n for n, row in above.items() if len(row) >= width and _shape(row)[0] > (width > 1)]
    last = above[max(above)] if above else []
    if not wide and _shape(last)[0] > 1 and not _values(last):
        raise InputError(
            f"line {max(above)} has {len(last)} names, {last[:6]}, above rows of {width} cells. "
            "Pass --separator, or --header 0 if these are not names."
        )
    return max(wide[-2:], key=merit, default=0)


def _unique(names: list[str]) -> list[str]:
    names = [unescaped(name) or f"c{k}" for k, name in enumerate(names, 1)]
    return [f"{x}.{names[:k].count(x)}" if x in names[:k] else x for k, x in enumerate(names)]
