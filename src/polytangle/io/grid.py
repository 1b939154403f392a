"""Find the table in rows of text: below titles and comments, with its names and maybe its units."""

from dataclasses import dataclass
from statistics import mode

import pandas as pd

from polytangle.base import InputError
from polytangle.io.cells import MISSING, TEXT, TIME_NAME, VALUE, unescaped

Rows = dict[int, list[str]]  # by line number
Columns = dict[str, pd.Series]  # each indexed by line number
SAMPLE = 1000  # the rows that show how a table is laid out


@dataclass(frozen=True)
class Header:
    """What the first rows say about a table."""

    line: int  # of the names, or 0
    names: list[str]
    start: int  # the first line of data
    width: int  # the fewest cells that a row may have

    def __str__(self) -> str:
        return f"names on line {self.line}" if self.line else "no names"

    def joined(self, cells: pd.DataFrame, others: Rows) -> pd.DataFrame:
        """Give `cells`, and rows of `others` lengths, a cell for each name."""
        count = len(self.names)
        overfull = cells[(cells.iloc[:, count:] != "").any(axis=1)].head(1)
        for line, row in (others | overfull.T.to_dict("list")).items():
            if any(row[count:]) or (len(row) < self.width and any(row)):
                raise InputError(
                    f"line {line} has {len(row)} cells, {row[:6]}, where the table has {count}. "
                    "Correct or remove it, or pass --separator or --header."
                )
        cells = cells.reindex(columns=range(count), fill_value="").astype(TEXT)
        if not others:
            return cells
        padded = [(row + [""] * count)[:count] for row in others.values()]
        rest = pd.DataFrame(padded, list(others), cells.columns, TEXT)
        return pd.concat([cells, rest]).sort_index()

    def columns(self, cells: pd.DataFrame) -> Columns:
        """Name the columns, and leave out what is empty. In a lone column, only the end is."""
        cells = pd.DataFrame({k: column.str.strip() for k, column in cells.items()}, copy=False)
        filled = (cells != "").astype(bool)
        kept = filled.any(axis=1)
        cells = cells[kept if self.width > 1 else kept[::-1].cummax()[::-1]]
        names = _unique(self.names)
        return {names[k]: cells[k] for k in cells if self.names[k] or filled[k].any()}


def find_header(rows: Rows, line: int | None) -> Header:
    """Find the names, unless their `line` is given, and the first row that is like the last."""
    rows = {n: row for n, row in rows.items() if any(row) and n >= (line or 0)}
    late = [row for row in list(rows.values())[-200:] if _values(row)]
    if not late and line and line in rows and len(rows) > 1:  # a table of categories alone
        return Header(line, rows[line], line + 1, len(rows[line]))
    if not late:
        raise InputError("it has no rows of numbers. Give a table with a column for each channel.")
    width, count = mode((_width(row), _values(row)) for row in late)
    first = next((n for n, row in rows.items() if _is_data(row[:width], width, count, late[-1])), 0)
    above = {n: row[:width] for n, row in rows.items() if n < first}
    line = _line_of_names(above, width) if line is None else line
    if not line:
        return Header(0, [""] * max(map(len, late)), first, width)
    if line not in rows:
        raise InputError(f"line {line} is empty, so it holds no names. Change --header.")
    units = [n for n, row in above.items() if len(row) == width and not _values(row)]
    return Header(line, rows[line], max([line, *units]) + 1, width)


def _values(row: list[str]) -> int:
    return sum(bool(VALUE.match(cell)) for cell in row)


def _width(row: list[str]) -> int:
    """Count the cells up to the last filled one."""
    return max((k for k, cell in enumerate(row, 1) if cell), default=0)


def _is_data(row: list[str], width: int, count: int, last: list[str]) -> bool:
    labels = [cell for cell in row if cell]
    counted = len(row) > 1 and labels == list(map(str, range(len(labels))))
    if counted and (not row[0] or not any(map(str.isdecimal, last))):
        return False  # the names that pandas gives to unnamed columns
    absent = sum(cell.lower() in MISSING for cell in row)
    return len(row) >= width and _values(row) >= max(count - absent, 1)


def _line_of_names(above: Rows, width: int) -> int:
    """Pick the names from the rows above the data, among titles, groups and units."""

    def merit(n: int) -> tuple[int, ...]:
        row = above[n]
        names = {cell for cell in row if cell[:1] not in "([" and not cell.endswith(":")}
        timed = any(map(TIME_NAME.fullmatch, row))
        attached = n + 1 in above or n == max(above)
        return not _values(row), timed, attached, len(names), -n

    wide = [n for n, row in above.items() if len(row) == width and _width(row) >= min(width, 2)]
    last = above[max(above)] if above else []
    if not wide and _width(last) > 1 and not _values(last):
        raise InputError(
            f"line {max(above)} has {len(last)} names, {last[:6]}, above rows of {width} cells. "
            "Pass --separator, or --header 0 if these are not names."
        )
    return max(wide[-2:], key=merit, default=0)


def _unique(names: list[str]) -> list[str]:
    """Call unnamed columns c1, c2, ..., and number the repeats of a name."""
    names = [unescaped(name) or f"c{k}" for k, name in enumerate(names, 1)]
    return [f"{x}.{names[:k].count(x)}" if x in names[:k] else x for k, x in enumerate(names)]
