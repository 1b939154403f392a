"""Write a file whole or not at all."""

import os
from pathlib import Path
from uuid import uuid4

from polytangle.base import InputError


def write_atomically(path: str | os.PathLike[str], content: bytes) -> None:
    """Replace the file at `path`. An error or an interruption leaves what was there before."""
    target = Path(path).resolve()
    if target.exists() and not target.is_file():
        raise InputError(f"Cannot write {path}: it is not a regular file. Give a file name.")
    scratch = target.with_name(f".{uuid4().hex}.partial")
    try:
        with scratch.open("xb") as file:
            if target.exists():
                scratch.chmod(target.stat().st_mode)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        scratch.replace(target)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Choose another place.") from None
    finally:
        if scratch.exists():
            scratch.unlink()
