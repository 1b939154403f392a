"""What a command writes, and the checks that are made before any work."""

from __future__ import annotations

import os
import sys
from collections.abc import Collection, Hashable
from io import BufferedReader
from pathlib import Path
from stat import S_ISFIFO
from typing import TYPE_CHECKING, cast

from polytangle.base import ID, InputError
from polytangle.cli.console import say
from polytangle.io import atomic
from polytangle.io.layout import Layout

if TYPE_CHECKING:
    import pandas as pd

BOUNDS = ("_lower", "_upper", "_std")  # columns that a run with other options leaves out


def check_target(target: Path | None, kind: atomic.Kind, *sources: Path | None) -> None:
    """Refuse a place that cannot be written, or whose contents would be lost."""
    if target is None:
        return
    if any(_same_file(source, target) for source in filter(None, sources)):
        raise InputError(f"Writing {target} would replace an input file. Choose another name.")
    atomic.check_writable(target, kind)


def check_no_measurements(target: Path | None, inputs: Collection[str]) -> None:
    """Refuse to replace a table that has a column of the model's inputs, as results never do."""
    _refuse_loss(target, [name for name in _header(target) if name in inputs])


def show(result: object, *targets: Path | None) -> None:
    """Print a result: on standard error, if one of the files goes to standard output."""
    taken = any(atomic.descriptor(target) == 1 for target in filter(None, targets))
    print(result, file=sys.stderr if taken else sys.stdout)


def write_records(records: dict[Hashable, pd.DataFrame], to: Path | None, layout: Layout) -> None:
    """Write one record, or a long table of them."""
    from polytangle.data.groups import gathered

    write_csv(gathered(records, None not in records), to, layout)


def write_csv(frame: pd.DataFrame, to: Path | None, layout: Layout) -> None:
    """Write UTF-8, whatever the terminal's encoding. No column of an earlier table may be lost."""
    from polytangle.io.tables import to_csv

    content = to_csv(frame.rename(columns={ID: layout.id or ID})).encode(errors="replace")
    if to is None:
        sys.stdout.buffer.write(content)
        sys.stdout.buffer.flush()
    else:
        old, new = _header(to), atomic.table_header(content[: atomic.HEAD])
        lost = (name for name in old[1:] or old if name not in new)  # the first may be the time
        _refuse_loss(to, [name for name in lost if not name.endswith(BOUNDS)])
        atomic.write_atomically(to, content)
        say(f"Saved {to}")


def _header(table: Path | None) -> list[str]:
    if table is None or atomic.is_stream(table) or not table.exists():
        return []
    with table.open("rb") as file:
        return atomic.table_header(file.read(atomic.HEAD))


def _refuse_loss(table: Path | None, lost: list[str]) -> None:
    if lost:
        raise InputError(
            f"Writing {table} would replace measurements of {lost[0]}, which the results lack. "
            "Choose another name, or delete the file first."
        )


def _same_file(source: Path, target: Path) -> bool:
    if not target.exists():
        return os.path.realpath(source) == os.path.realpath(target)
    try:
        read = os.stat(0 if str(source) == "-" else source)
    except OSError:  # the reader will say what is wrong with it
        return False
    if not target.is_file():
        return False
    if str(source) == "-" and S_ISFIFO(read.st_mode):
        return _is_piped_in(target)
    return os.path.samestat(read, target.stat())


def _is_piped_in(file: Path) -> bool:
    """Whether standard input starts with the file's first block. Nothing is consumed."""
    with file.open("rb") as opened:
        block = opened.read(4096)
    return bool(block) and cast(BufferedReader, sys.stdin.buffer).peek().startswith(block)
