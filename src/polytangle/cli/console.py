"""Messages and progress, on standard error."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from shutil import get_terminal_size


def say(message: str) -> None:
    _status("")
    print(message, file=sys.stderr)


def _status(text: str) -> None:
    """On a terminal, replace the last line, and leave it for the next message to overwrite."""
    if sys.stderr.isatty():
        width = get_terminal_size().columns - 1
        print(text[:width].ljust(width), end="\r", file=sys.stderr, flush=True)


def _show_progress(what: str, done: int, total: int) -> None:
    _status(f"[{'#' * (20 * done // max(total, 1)):.<20}] {done}/{total} Fitting {what}")


@contextmanager
def working() -> Iterator[Callable[[str, int, int], None]]:
    """Show a progress bar on a terminal once it is called, and explain any pause to compile."""
    from numba.core import event

    explain = cache(lambda: say("Compiling the stepping loops. This happens only once."))

    class Compiling(event.Listener):
        def on_start(self, event: object) -> None:
            explain()

        def on_end(self, event: object) -> None:
            pass

    try:
        with event.install_listener("numba:compile", Compiling()):
            yield _show_progress
    finally:
        _status("")
