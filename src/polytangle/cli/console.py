"""Messages and progress, on standard error."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache


def say(message: str) -> None:
    print(message, file=sys.stderr)


@contextmanager
def working() -> Iterator[Callable[[str, int, int], None]]:
    """Show a progress bar on a terminal once it is called, and explain any pause to compile."""
    from numba.core import event
    from rich import progress
    from rich.console import Console

    explain = cache(lambda: say("Compiling the stepping loops. This happens only once."))

    class Compiling(event.Listener):
        def on_start(self, event: object) -> None:
            explain()

        def on_end(self, event: object) -> None:
            pass

    bar = progress.Progress(
        "{task.description}",
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeElapsedColumn(),
        console=Console(stderr=True),
        transient=True,
        disable=not sys.stderr.isatty(),
        redirect_stdout=False,
    )
    task = bar.add_task("", visible=False)
    with bar, event.install_listener("numba:compile", Compiling()):
        yield lambda what, done, total: bar.update(
            task, description=f"Fitting {what}", completed=done, total=total, visible=True
        )
