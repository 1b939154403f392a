"""A model as an FMI 2.0 co-simulation unit: its C source, compiled for this machine."""

import os
import shlex
import shutil
import subprocess
import sys
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory
from uuid import NAMESPACE_OID, uuid5
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipFile, ZipInfo

from polytangle.base import InputError, distinct
from polytangle.export.c_source import Writer, to_c
from polytangle.export.schedule import Schedule
from polytangle.export.source import Interface, rendered

PLATFORMS = {"win32": ("win", "dll"), "darwin": ("darwin", "dylib")}
DESCRIPTION = "modelDescription.xml"


def to_fmu(s: Schedule, interface: Interface) -> bytes:
    compiler = _compiler()
    header = to_c(s, interface._replace(name="model"), header=True)
    guid = uuid5(NAMESPACE_OID, header.decode())
    wrapper = rendered("fmu.c", interface, guid=guid, writer=Writer("model", single=False))
    variables = distinct(map(_printable, interface.inputs + interface.outputs), taken=["time"])
    system, extension = PLATFORMS.get(sys.platform, ("linux", "so"))
    binary = f"binaries/{system}{64 if sys.maxsize > 2**32 else 32}/{interface.name}.{extension}"
    return _zipped(
        {
            DESCRIPTION: rendered(DESCRIPTION, interface, guid=guid, variables=variables),
            "sources/model.h": header,
            "sources/fmu.c": wrapper,
            binary: _compiled(compiler, header, wrapper),
        }
    )


def _printable(name: str) -> str:
    """Escape the control characters, which FMI or XML forbid."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in name)


def _compiler() -> list[str]:
    choices = [os.environ["CC"]] if os.environ.get("CC", "").strip() else ["cc", "gcc", "clang"]
    for choice in choices:
        command = shlex.split(choice, posix=os.name == "posix")
        if shutil.which(command[0]):
            return command
    raise InputError(
        f"An FMU needs a C compiler, and none was found (tried {', '.join(choices)}). "
        "Install gcc or clang, or name one in the environment variable CC."
    )


def _compiled(compiler: list[str], header: bytes, wrapper: bytes) -> bytes:
    with TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "model.h").write_bytes(header)
        (folder / "fmu.c").write_bytes(wrapper)
        options = ["-std=c99", "-O1", "-shared", "-fPIC", "-o", str(folder / "fmu.bin")]
        command = [*compiler, *options, str(folder / "fmu.c"), "-lm"]
        done = subprocess.run(command, capture_output=True, text=True, errors="replace")
        if done.returncode or not (folder / "fmu.bin").exists():
            raise InputError(
                f"The C compiler {compiler[0]} could not build the FMU: {done.stderr[-300:]!r}. "
                "Name a working gcc or clang in the environment variable CC."
            )
        return (folder / "fmu.bin").read_bytes()


def _zipped(files: dict[str, bytes]) -> bytes:
    """The description is not compressed, so that `io.atomic` can tell who wrote the file."""
    with ZipFile(content := BytesIO(), "w") as archive:
        for name, data in files.items():
            entry = ZipInfo(name)
            entry.external_attr = 0o100644 << 16
            archive.writestr(entry, data, ZIP_STORED if name == DESCRIPTION else ZIP_DEFLATED)
    return content.getvalue()
