"""Write a file whole or not at all, and never over something that would be lost."""

import csv
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum
from io import StringIO
from os import PathLike
from pathlib import Path
from uuid import uuid4

from polytangle.base import InputError

HEAD = 2**24  # the bytes of a file that tell its kind


class Kind(StrEnum):
    """What polytangle writes. A file is replaced only by another of its kind."""

    MODEL = "a model"
    EXPORT = "an exported model"
    REPORT = "a report"
    PICTURE = "a PNG picture"
    TABLE = "a table of results"


SIGNATURES = {
    Kind.MODEL: rb'.{8}\{[^\0]*"polytangle":',
    Kind.EXPORT: (
        rb'(/\* |"""|% )A model written by polytangle'
        rb"|\x08.\x12\x0apolytangle"  # ONNX
        rb'|PK\x03\x04.{26}modelDescription\.xml<[^<]*<[^<]* generationTool="polytangle"'
    ),
    Kind.REPORT: rb"(?i:<!doctype html>).*<footer>Made with polytangle",
    Kind.PICTURE: rb"\x89PNG",
}


def write_atomically(path: str | PathLike[str], content: bytes) -> None:
    """Replace the file at `path`. An error or an interruption leaves what was there before.

    A stream, such as a pipe or /dev/stdout, is written to as it is.
    """
    check_writable(path, _kind_of(content[:HEAD]))
    with _explained(path):
        if not is_stream(path):
            _replace(Path(path).resolve(), content)
        elif (number := descriptor(path)) is None:
            Path(path).write_bytes(content)
        else:
            sys.stdout.flush()
            with open(number, "wb", closefd=False) as stream:  # to reopen it would empty it
                stream.write(content)


def check_writable(path: str | PathLike[str], kind: Kind | None) -> None:
    """Raise InputError unless a file of this kind can go to `path`, and nothing is lost by it."""
    if not isinstance(path, str | PathLike) or "\0" in str(path):
        raise InputError(f"Cannot write to {path!r}. Give a file name.")
    with _explained(path):
        if (number := descriptor(path)) is not None:
            os.write(number, b"")
        elif not is_stream(path):
            target = Path(os.path.realpath(path))
            _check_folder(path, target.parent)
            if os.path.lexists(target):
                _check_replaceable(path, kind)


def is_stream(path: str | PathLike[str]) -> bool:
    return descriptor(path) is not None or Path(path).is_fifo() or Path(path).is_char_device()


def descriptor(path: str | PathLike[str]) -> int | None:
    """The open file descriptor that `path` names, as /dev/stdout names 1."""
    link, descriptors = Path(path), os.path.realpath("/dev/fd")
    for _ in range(40):  # as many links as Linux follows
        if link.name.isdecimal() and os.path.realpath(link.parent) == descriptors:
            return int(link.name)
        if not link.is_symlink():
            break
        link = link.parent / link.readlink()
    return None


def _check_folder(path: str | PathLike[str], folder: Path) -> None:
    if not folder.is_dir():
        raise InputError(f"Cannot write {path}. Give a file name in a folder that exists.")
    # Red Hat's systems mark / and root's home as read-only, and mean root to write there.
    if _is_read_only(folder) and str(folder) not in ("/", os.path.expanduser("~")):
        raise InputError(f"Cannot write {path}: its folder is read-only. Choose another place.")
    with _scratch(folder) as scratch:
        scratch.touch()


def _check_replaceable(path: str | PathLike[str], kind: Kind | None) -> None:
    target = Path(path)
    if not target.is_file():
        raise InputError(f"Cannot write {path}: it is not a regular file. Give a file name.")
    if _is_read_only(target):
        raise InputError(f"Cannot write {path}: it is read-only. Choose another name.")
    with target.open("rb") as file:
        head = file.read(HEAD)
    if head and (kind is None or _kind_of(head) != kind):
        raise InputError(
            f"Cannot write {path}: it holds something other than {kind or 'what is being saved'}, "
            "which would be lost. Choose another name, or delete the file first."
        )


def _is_read_only(path: Path) -> bool:
    """The mode counts too, since `os.access` lets root write anything."""
    return not (path.stat().st_mode & 0o222 and os.access(path, os.W_OK))


def _kind_of(head: bytes) -> Kind | None:
    for kind, signature in SIGNATURES.items():
        if re.match(signature, head, re.DOTALL):
            return kind
    return Kind.TABLE if table_header(head) else None


def table_header(head: bytes) -> list[str]:
    """The column names, if `head` starts as results do: a header, then a like row of numbers."""
    rows = csv.reader(StringIO(head.decode(errors="replace"), newline=""))
    try:
        names, cells = next(rows), next(rows)
        float(cells[-1] or "nan")
    except (StopIteration, csv.Error, IndexError, ValueError):
        return []
    return names if len(names) == len(cells) else []


def _replace(target: Path, content: bytes) -> None:
    with _scratch(target.parent) as scratch:
        with scratch.open("xb") as file:
            if target.exists():
                scratch.chmod(target.stat().st_mode)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        scratch.replace(target)


@contextmanager
def _scratch(folder: Path) -> Iterator[Path]:
    scratch = folder / f".{uuid4().hex}.partial"
    try:
        yield scratch
    finally:
        if scratch.exists():
            scratch.unlink()


@contextmanager
def _explained(path: str | PathLike[str]) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Choose another place.") from None
