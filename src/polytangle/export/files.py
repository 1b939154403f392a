"""Choose a writer by a file's extension."""

import re
from os import PathLike
from pathlib import Path

from polytangle.base import Array, InputError
from polytangle.export.graph import to_onnx
from polytangle.export.schedule import Schedule
from polytangle.export.source import Interface, to_c, to_python
from polytangle.program.program import Program

WRITERS = {".c": to_c, ".py": to_python, ".onnx": to_onnx}


def exported(
    path: str | PathLike[str],
    program: Program,
    outputs: tuple[str, ...],
    inputs: tuple[str, ...],
    start: Array,
) -> bytes:
    """Return the contents of the file, whose stem also names what it defines."""
    file = Path(path if isinstance(path, str | PathLike) else "")
    suffix, stem = file.suffix.lower(), file.stem
    if suffix not in WRITERS:
        raise InputError(f"Cannot export to {path}. End the name with {', '.join(WRITERS)}.")
    name = re.sub(r"^(?![A-Za-z])", "model_", re.sub(r"\W", "_", stem, flags=re.ASCII))
    return WRITERS[suffix](Schedule.of(program), Interface(name, outputs, inputs, start))
