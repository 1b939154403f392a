"""Spread independent fits over the cores."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

from joblib import cpu_count
from threadpoolctl import threadpool_limits

Item = TypeVar("Item")
Result = TypeVar("Result")
Progress = Callable[[str, int, int], None]  # (what is being done, how many are done, of how many)


@dataclass(frozen=True)
class Workers:
    pool: ThreadPoolExecutor
    progress: Progress

    def map(self, what: str, task: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        futures = [self.pool.submit(task, item) for item in items]
        results = []
        for done, future in enumerate(futures):
            self.progress(what, done, len(futures))
            results.append(future.result())
        return results


@contextmanager
def start_workers(n_jobs: int | None, progress: Progress | None) -> Iterator[Workers]:
    """Start threads that each use one BLAS thread, so results do not depend on their number."""
    pool = ThreadPoolExecutor(min(n_jobs or cpu_count(), cpu_count()))
    try:
        with threadpool_limits(1, "blas"):
            yield Workers(pool, progress or (lambda what, done, total: None))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
