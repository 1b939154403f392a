"""The command line. Heavy imports wait inside the commands, so that help is quick."""

import atexit
import gc
import os
import sys
import warnings
from collections.abc import Iterator
from io import TextIOWrapper

from polytangle.base import InputError
from polytangle.cli.commands import app
from polytangle.cli.console import say


def main() -> None:
    """Run a command. Bad input ends in one message and exit status 2."""
    gc.set_threshold(20_000)  # searching the libraries for garbage is a fifth of a short command
    atexit.register(gc.freeze)
    warnings.showwarning = lambda message, *rest: say(f"Warning: {message}")
    if isinstance(sys.stdout, TextIOWrapper):  # a name need not fit the terminal's encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(list(_repeat_flags(sys.argv[1:])), prog_name="polytangle")
    except (InputError, MemoryError, OSError) as error:
        say(f"Error: {str(error) or 'Out of memory. Use fewer rows or a smaller model.'}")
        sys.exit(2)


def _repeat_flags(words: list[str]) -> Iterator[str]:
    """Read `--input a b` as `--input a --input b`."""
    flag = None
    for previous, word in zip(["", *words], words, strict=False):
        if previous in ("--input", "--output"):
            flag = previous
        elif flag and not word.startswith("-") and not os.path.exists(word):
            yield flag
        else:
            flag = None
        yield word
