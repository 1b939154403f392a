"""Choose a writer by a file's extension."""

import re
from collections.abc import Callable
from functools import partial
from os import PathLike
from pathlib import Path

from polytangle.base import Array, InputError, one_of
from polytangle.export.c_filter import FilterParts
from polytangle.export.c_source import to_c
from polytangle.export.fmu import to_fmu
from polytangle.export.graph import to_onnx
from polytangle.export.schedule import Schedule
from polytangle.export.source import Interface, to_matlab, to_python
from polytangle.models.saved import Saved

WRITERS: dict[str, Callable[..., bytes]] = {
    ".c": to_c,
    ".py": to_python,
    ".onnx": to_onnx,
    ".h": partial(to_c, header=True),
    ".m": to_matlab,
    ".fmu": to_fmu,
}
C_DEFAULTS = {"dtype": "float64", "jacobian": False, "filter": None}


def exported(
    path: str | PathLike[str],
    saved: Saved,
    start: Array,
    dtype: object,
    jacobian: bool,
    filter: FilterParts | None,
) -> bytes:
    """Return the contents of the file, whose stem also names what it defines."""
    file = Path(path if isinstance(path, str | PathLike) else "")
    if (suffix := file.suffix.lower()) not in WRITERS:
        raise InputError(f"Cannot export to {path}. End the name with {', '.join(WRITERS)}.")
    name = re.sub(r"^(?![A-Za-z])", "model_", re.sub(r"\W", "_", file.stem, flags=re.ASCII))
    if suffix == ".m" and name != file.stem:
        raise InputError(f"MATLAB cannot call a function in {file.name}. Name it {name}.m.")
    dtype = one_of("dtype", getattr(dtype, "__name__", str(dtype)), ("float64", "float32"))
    options = {"dtype": dtype, "jacobian": jacobian, "filter": filter}
    asked = {key: value for key, value in options.items() if value != C_DEFAULTS[key]}
    if asked and suffix not in (".c", ".h"):
        raise InputError(f"{next(iter(asked))} is an option of C. Export to a .c or .h file.")
    fitted, summary = saved.fitted, saved.fitted.summary
    usual = fitted.model.u_scaling.mean
    interface = Interface(name, summary.outputs, summary.inputs, start, float(saved.span), usual)
    interface = interface._replace(channels=summary.channels)
    return WRITERS[suffix](Schedule.of(fitted.program), interface, **asked)
