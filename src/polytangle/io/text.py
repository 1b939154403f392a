"""Columns from delimited text. The rows of a long, regular table go to Arrow's parser."""

import re
from contextlib import suppress
from io import BytesIO

import numpy as np

from polytangle.base import ID
from polytangle.io.grid import Columns, find_table, split_text
from polytangle.io.layout import Layout

ENDS = 2**17  # the characters at each end that show how a long table is laid out
NUMBER = r"[-+]?\d*\.?\d+([eE][-+]?\d+)?"


def text_columns(text: str, layout: Layout) -> tuple[Columns, str, str]:
    """Return the columns, the separator, and where the names were."""
    if len(text) > 4 * ENDS:
        with suppress(ValueError):  # reading every line says what is wrong, if anything is
            return _regular(text, layout)
    return _by_line(text, layout)


def _by_line(text: str, layout: Layout) -> tuple[Columns, str, str]:
    rows, separator = split_text(text, layout)
    columns, header = find_table(rows, layout.header)
    return columns, separator, header


def _regular(text: str, layout: Layout) -> tuple[Columns, str, str]:
    """Raise ValueError unless every row is full, and no cell needs a second look."""
    from pyarrow import csv

    ends = text[: text.index("\n", ENDS)] + text[text.index("\n", -ENDS) :]
    sample, separator, header = _by_line(ends, layout)
    first = next(iter(sample.values())).index[0]
    body = text.split("\n", first - 1)[-1].rstrip()
    marks = ['"', "#", "%", "//", "```", "sep=", *[","] * (separator != ",")]
    if layout.decimal == "," or separator == " " or any(mark in body for mark in marks):
        raise ValueError
    ids = ID, (layout.id or ID).strip().lower()
    texts = {
        name: "string" for name, cells in sample.items()
        if name.lower() in ids or not cells.str.fullmatch(NUMBER).all()
    }  # fmt: skip
    table = csv.read_csv(
        BytesIO(body.encode()), csv.ReadOptions(column_names=list(sample)),
        csv.ParseOptions(delimiter=separator, ignore_empty_lines=False),
        csv.ConvertOptions(column_types=texts, null_values=[]),
    ).to_pandas().astype(dict.fromkeys(texts, object))  # fmt: skip
    for name, cells in table.items():
        if name in texts:  # no cell is empty, or has space to trim
            sound = not re.search(r"(^|\0)(\0|$|\s)|\s(\0|$|\s)|[^\S ]", "\0".join(cells))
        else:
            sound = cells.dtype.kind in "if" and np.isfinite(cells).all()
        if not sound or len(table) != body.count("\n") + 1:
            raise ValueError
    table.index += first
    return dict(table.items()), separator, header
