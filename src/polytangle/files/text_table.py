"""Find the names and the cells in delimited text, as people and spreadsheets save it."""

import csv
import re
from collections import Counter
from pathlib import Path

import pandas as pd
from charset_normalizer import from_bytes

from polytangle.base import InputError

MAX_BYTES = 2**29
NUMBER = re.compile(r"[-+−]?(\d[\d.,' ]*|[.,]\d+)([eE][-+]?\d+)?")  # noqa: RUF001
MISSING = ("", "na", "nan", "n/a", "#n/a", "null", "none")


def read_cells(path: Path) -> pd.DataFrame:
    """Return the text of each cell, indexed by line number. Unnamed columns are c1, c2, ..."""
    lines = {
        number: line
        for number, line in enumerate(_text(path).splitlines(), 1)
        if line.strip(" \t,;|\x1a") and not line.startswith("sep=")
    }
    comments = [n for n, line in lines.items() if re.match(r"\s*[#%](?!N/A)", line)]
    remarks = {number: lines.pop(number).lstrip("#% ") for number in comments}
    if not lines:
        raise InputError(f"{path} has no rows. Give a CSV file with a column for each channel.")
    separator = _separator(list(lines.values()))
    rows = dict(zip(lines, _split(list(lines.values()), separator), strict=False))
    [((width, numbers), _)] = Counter(map(_shape, list(rows.values())[-200:])).most_common(1)
    if not numbers:
        raise InputError(f"{path} has no column of numbers. Check that it is a CSV file.")
    first = next(n for n, row in rows.items() if _is_data(row, width, numbers))
    above = [row for number, row in rows.items() if number < first]
    if not above and first - 1 in remarks:
        above = _split([remarks[first - 1]], separator)
    body = {number: row for number, row in rows.items() if number >= first}
    names = _names(above, width)
    if ragged := [n for n, row in body.items() if len(row) < width or any(row[len(names) :])]:
        raise InputError(
            f"Line {ragged[0]} of {path} has {len(body[ragged[0]])} cells, where other rows have "
            f"{width}. Correct or remove it: {lines[ragged[0]][:60]!r}"
        )
    cells = pd.DataFrame([row[: len(names)] for row in body.values()], list(body), dtype=object)
    return cells.reindex(columns=range(len(names))).fillna("").set_axis(names, axis=1)


def _text(path: Path) -> str:
    try:
        if (size := path.stat().st_size) > MAX_BYTES:
            raise InputError(
                f"{path} has {size:,} bytes, past the limit of {MAX_BYTES:,}. Split it."
            )
        text = from_bytes(path.read_bytes()).best()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    if text is None or "\0" in str(text):
        raise InputError(f"{path} is not a text file. Save it as CSV.")
    return str(text).lstrip("\ufeff")


def _separator(lines: list[str]) -> str:
    """The first of the usual separators that most late lines hold. A lone column gets a tab."""
    sample = lines[-20:]
    decimal_commas = all(re.fullmatch(r"\s*-?\d+(,\d+([eE][-+]?\d+)?)?\s*", s) for s in sample[1:])
    if decimal_commas and "," not in lines[0]:
        return "\t"
    held = (s for s in "\t;|, " if 2 * sum(s in line.strip() for line in sample) > len(sample))
    return next(held, "\t")


def _split(lines: list[str], separator: str) -> list[list[str]]:
    if separator == " ":
        lines = [line.strip() for line in lines]
    rows = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    try:
        return [[cell.strip() for cell in row] for row in rows]
    except csv.Error as error:
        raise InputError(f"Cannot split {lines[rows.line_num - 1][:60]!r}: {error}.") from None


def _shape(row: list[str]) -> tuple[int, int]:
    """Count the cells up to the last filled one, and the numbers among them."""
    width = max((k + 1 for k, cell in enumerate(row) if cell), default=1)
    return width, sum(bool(NUMBER.fullmatch(cell)) for cell in row)


def _is_data(row: list[str], width: int, numbers: int) -> bool:
    labels = [cell for cell in row if cell]
    if len(row) > 1 and len(labels) > 1 and labels == list(map(str, range(len(labels)))):
        return False  # the names that pandas gives to unnamed columns
    found = _shape(row)[1]
    absent = sum(cell.lower() in MISSING for cell in row[:width])
    return len(row) >= width and found + absent >= numbers and (found > 0 or absent == width)


def _names(above: list[list[str]], width: int) -> list[str]:
    """Pick the header from the rows above the data: below any title, above any row of units."""
    full = [row for row in above[-2:] if _shape(row)[0] >= width]
    full = [row for row in full if not re.fullmatch(r"[(\[].*[)\]]", row[width - 1])] or full
    header = full[-1 if width == 1 else 0] if full else [""] * width
    header = header[: max(width, _shape(header)[0])]
    names = [re.sub(r"^'(?=[-=+@])", "", name) or f"c{k + 1}" for k, name in enumerate(header)]
    return [
        f"{name}.{names[:k].count(name)}" if name in names[:k] else name
        for k, name in enumerate(names)
    ]
