"""Spread independent fits over the cores, or over the workers of a Dask cluster."""

import pickle
import warnings
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeVar

from polytangle.solvers.blas import one_blas_thread

if TYPE_CHECKING:
    from distributed import Client

Item = TypeVar("Item")
Result = TypeVar("Result")
Progress = Callable[[str, int, int], None]  # (what is being done, how many are done, of how many)


def silent(what: str, done: int, total: int) -> None:
    """The `Progress` of a caller who asked for none."""


@dataclass(frozen=True)
class Workers:
    pool: ThreadPoolExecutor
    progress: Progress
    client: "Client | None" = None

    def map(self, what: str, task: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        if self.client:
            futures = _send(self.client, task, items)
        else:
            futures = [self.pool.submit(one_blas_thread()(task), item) for item in items]
        results = []
        for done, future in enumerate(futures):
            self.progress(what, done, len(futures))
            results.append(future.result())
        return results

    def __reduce__(self) -> tuple[type, tuple[()]]:
        """A task may carry these along, but does not spread work further."""
        return type(None), ()


@contextmanager
def start_workers(
    n_jobs: int | None, progress: Progress | None, client: "Client | None" = None
) -> Iterator[Workers]:
    from joblib import cpu_count  # which heeds a container's quota

    pool = ThreadPoolExecutor(min(n_jobs or cpu_count(), cpu_count()))
    try:
        with one_blas_thread():
            yield Workers(pool, progress or silent, client)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def _send(
    client: "Client", task: Callable[[Item], Result], items: Iterable[Item]
) -> list[Future[Result]]:
    """The scheduler keeps the task and its data, so that it can replace a worker that dies."""
    from cloudpickle import dumps

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        shared = client.submit(pickle.loads, dumps(task), pure=False)
        return [client.submit(_call, shared, dumps(item), pure=False) for item in items]


def _call(task: Callable[[Item], Result], item: bytes) -> Result:
    with one_blas_thread():
        return task(pickle.loads(item))
