"""What a command writes, and the checks that are made before any work."""

import os
import sys
from collections.abc import Collection, Hashable
from io import BufferedReader
from pathlib import Path
from stat import S_ISFIFO
from typing import cast

import pandas as pd

from polytangle.base import ID, InputError
from polytangle.cli.console import say
from polytangle.data.groups import gathered
from polytangle.io import atomic
from polytangle.io.layout import Layout
from polytangle.io.tables import to_csv


def check_target(target: Path | None, kind: atomic.Kind, *sources: Path | None) -> None:
    """Refuse a place that cannot be written, or whose contents would be lost."""
    if target is None:
        return
    if any(_same_file(source, target) for source in filter(None, sources)):
        raise InputError(f"Writing {target} would replace an input file. Choose another name.")
    atomic.check_writable(target, kind)


def check_no_measurements(target: Path | None, inputs: Collection[str]) -> None:
    """Refuse to replace a table that has a column of the model's inputs, as results never do."""
    if target is None or atomic.is_stream(target) or not target.exists():
        return
    with target.open("rb") as file:
        names = atomic.table_header(file.read(atomic.HEAD))
    if found := [name for name in names if name in inputs]:
        raise InputError(
            f"Writing {target} would replace measurements of {found[0]}. Choose another name."
        )


def show(result: object, *targets: Path | None) -> None:
    """Print a result: on standard error, if one of the files goes to standard output."""
    taken = any(atomic.descriptor(target) == 1 for target in filter(None, targets))
    print(result, file=sys.stderr if taken else sys.stdout)


def write_records(records: dict[Hashable, pd.DataFrame], to: Path | None, layout: Layout) -> None:
    """Write one record, or a long table of them."""
    write_csv(gathered(records, None not in records), to, layout)


def write_csv(frame: pd.DataFrame, to: Path | None, layout: Layout) -> None:
    """Write UTF-8, whatever the terminal's encoding."""
    content = to_csv(frame.rename(columns={ID: layout.id or ID})).encode(errors="replace")
    if to is None:
        sys.stdout.buffer.write(content)
        sys.stdout.buffer.flush()
    else:
        atomic.write_atomically(to, content)
        say(f"Saved {to}")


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
