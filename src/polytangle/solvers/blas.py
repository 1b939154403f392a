"""Hold BLAS to one thread, so that results do not depend on the number of cores."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from threading import Lock

from threadpoolctl import LibController, OpenBLASController, ThreadpoolController


class _ProcessLimit:
    """One thread for the libraries whose limit is global. The last holder lifts it."""

    def __init__(self) -> None:
        self.lock = Lock()
        self.holders = 0
        self.former: dict[LibController, int] = {}

    def __enter__(self) -> None:
        with self.lock:
            self.holders += 1
            for library in _libraries()[0]:
                if (threads := library.num_threads) != 1:
                    self.former[library] = threads
                    _set_threads(library, 1)

    def __exit__(self, *error: object) -> None:
        with self.lock:
            self.holders -= 1
            while self.former and not self.holders:
                library, threads = self.former.popitem()
                if library.num_threads == 1:  # or else someone has set it since
                    _set_threads(library, threads)


_PROCESS_LIMIT = _ProcessLimit()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Limit BLAS in the calling thread. Such blocks may nest, and may overlap in threads."""
    with _PROCESS_LIMIT, _libraries()[1].limit(limits=1):
        yield


def _set_threads(library: LibController, threads: int) -> None:
    """threadpoolctl ignores all threads but the first to set a limit, until that is cleared."""
    OpenBLASController.clear_controlling_thread(force=True)
    library.set_num_threads(threads)
    OpenBLASController.clear_controlling_thread()


@cache
def _libraries() -> tuple[list[LibController], ThreadpoolController]:
    """The libraries with one limit for the process, and those with a limit for each thread."""
    import scipy.linalg  # noqa: F401  (it loads a BLAS of its own)

    blas = ThreadpoolController().select(user_api="blas")
    by_thread = blas.select(internal_api="mkl", threading_layer="openmp")
    return [x for x in blas.lib_controllers if x not in by_thread.lib_controllers], by_thread
