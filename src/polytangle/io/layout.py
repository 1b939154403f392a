"""The ways to override how a file is read. The notes are also the command line's help."""

from dataclasses import dataclass
from typing import Annotated


@dataclass(frozen=True)
class Layout:
    """Whatever is None is recognised from the file."""

    time: Annotated[str | None, "The time column, or 'none' to take rows as consecutive."] = None
    id: Annotated[str | None, "The column that tells records apart. Default: unique_id."] = None
    rows: Annotated[str | None, "Use only the rows START:STOP, as in a Python slice."] = None
    header: Annotated[int | None, "The line that holds the column names, or 0 for none."] = None
    separator: Annotated[str | None, "The character between cells, 'tab' or 'space'."] = None
    decimal: Annotated[str | None, "The decimal mark: . or ,"] = None
    date_format: Annotated[str | None, "How dates are written, such as %d/%m/%Y."] = None
    encoding: Annotated[str | None, "The text encoding, such as cp1252."] = None
    sheet: Annotated[str | None, "The sheet of a workbook. Default: the first."] = None
