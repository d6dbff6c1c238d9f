"""Threads whose count never changes a result.

Work is split into chunks by its size alone, and their results are combined in order. Numba's
`parallel=True` is avoided because it survives neither a fork nor two calling threads.
"""

import contextlib
import functools
import itertools
import os
import queue
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, Future, wait
from typing import Any

import joblib
import networkx as nx
import numpy as np
import scipy.linalg  # noqa: F401  (loads SciPy's BLAS before threadpoolctl looks for it)
from threadpoolctl import OpenBLASController, ThreadpoolController

from .progress import open_progress_bar
from .types import Array
from .validation import check_count

_MIN_CHUNK_OPERATIONS = 1 << 16  # a smaller chunk costs more to schedule than to run


class _CancelEvent(threading.Event):
    """Set once the caller of a task has returned, failed or been interrupted."""

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return _CancelEvent, ()  # joblib itself terminates worker processes


class _ThreadState(threading.local):
    cancel_event: _CancelEvent | None = None  # not None while this thread runs a task


_thread_state = _ThreadState()
_get_core_count = functools.cache(joblib.cpu_count)


def get_thread_count() -> int:
    """Return the configured number of threads. A negative `n_jobs` counts back from all cores."""
    n_jobs = nx.config.backends.community_dag.n_jobs
    if n_jobs is None:
        return int(_get_core_count())
    if isinstance(n_jobs, int) and n_jobs < 0:
        return max(1, int(_get_core_count()) + 1 + n_jobs)
    return check_count("nx.config.backends.community_dag.n_jobs", n_jobs)


def raise_if_cancelled() -> None:
    """End the current task if its caller has failed or was interrupted."""
    if _thread_state.cancel_event is not None and _thread_state.cancel_event.is_set():
        raise CancelledError


def map_threads[T, R](function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """Return `function` of each item, in order. Inside another task the items run serially."""
    items = list(items)
    if outer_event := _thread_state.cancel_event:
        return [_run_task(function, outer_event, item) for item in items]
    if len(items) < 2 or (thread_count := get_thread_count()) == 1:
        return [function(item) for item in items]
    cancel_event = _CancelEvent()
    results: list[Any] = [None] * len(items)
    pending = iter(list(enumerate(items)))

    def run_pending() -> None:
        for index, item in pending:
            results[index] = _run_task(function, cancel_event, item)

    pool = _get_pool(os.getpid())
    futures = pool.submit(run_pending, min(thread_count, len(items)) - 1)
    try:
        run_pending()
        for future in futures:
            if not future.cancel():
                future.result()
    finally:
        cancel_event.set()
        wait([future for future in futures if not future.cancel()])
    return results


def run_interruptibly[R](function: Callable[..., R], *arguments: Any) -> R:
    """Run one long library call on another thread, so that Ctrl-C need not wait for it."""
    future: Future[R] = Future()
    threading.Thread(target=_resolve_future, args=(future, lambda: function(*arguments))).start()
    return future.result()


def split_range(count: int, cost: float = 1, max_chunks: int = 64) -> list[slice]:
    """Split `range(count)` into equal chunks, where one item takes `cost` operations."""
    chunk_count = int(max(1, min(count * cost // _MIN_CHUNK_OPERATIONS, max_chunks, count)))
    bounds = [count * index // chunk_count for index in range(chunk_count + 1)]
    return list(itertools.starmap(slice, itertools.pairwise(bounds)))


def split_rows(indptr: Array, max_chunks: int = 16) -> list[slice]:
    """Split the rows of a CSR matrix into chunks with about equal entry counts."""
    starts = [chunk.start for chunk in split_range(int(indptr[-1]), max_chunks=max_chunks)[1:]]
    bounds = [0, *np.searchsorted(indptr, starts).tolist(), len(indptr) - 1]
    return list(itertools.starmap(slice, itertools.pairwise(bounds)))


def map_fits[T, R](
    function: Callable[[T], R], items: Iterable[T], label: str, progress: bool | None
) -> list[R]:
    """Return `function` of each item, through joblib so that a cluster can run the fits."""
    if _thread_state.cancel_event:
        return map_threads(function, items)
    items, cancel_event = list(items), _CancelEvent()
    backend, _ = joblib.parallel.get_active_backend(prefer="threads")
    return_as = "generator" if backend.supports_return_generator else "list"
    parallel = joblib.Parallel(get_thread_count(), prefer="threads", return_as=return_as)
    # The "multiprocessing" backend uses plain pickle, which rejects closures.
    task = joblib.wrap_non_picklable_objects(functools.partial(_run_fit, function, cancel_event))
    results = []
    try:
        with open_progress_bar(label, progress, len(items)) as update_progress:
            for result in parallel(joblib.delayed(task)(item) for item in items):
                results.append(result)
                update_progress()
    finally:
        cancel_event.set()
    return results


def _run_fit[T, R](function: Callable[[T], R], cancel_event: _CancelEvent, item: T) -> R:
    with limit_blas_threads():
        return _run_task(function, cancel_event, item)


def _run_task[T, R](function: Callable[[T], R], cancel_event: _CancelEvent, item: T) -> R:
    outer_event, _thread_state.cancel_event = _thread_state.cancel_event, cancel_event
    try:
        raise_if_cancelled()
        return function(item)
    finally:
        _thread_state.cancel_event = outer_event


def _resolve_future[R](future: Future[R], function: Callable[[], R]) -> None:
    if future.set_running_or_notify_cancel():
        try:
            future.set_result(function())
        except BaseException as error:
            future.set_exception(error)


class _ThreadPool:
    """Daemon workers. `ThreadPoolExecutor` rejects work once the main thread has ended."""

    def __init__(self) -> None:
        self._tasks: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self._worker_count = 0

    def submit(self, function: Callable[[], None], count: int) -> list[Future[None]]:
        """Schedule `count` concurrent calls of `function`."""
        while self._worker_count < count:
            self._worker_count += 1
            threading.Thread(target=self._run_worker, name="community_dag", daemon=True).start()
        futures: list[Future[None]] = [Future() for _ in range(count)]
        for future in futures:
            self._tasks.put(functools.partial(_resolve_future, future, function))
        return futures

    def _run_worker(self) -> None:
        while True:
            self._tasks.get()()


class _BlasLimit:
    """One limit shared by all running calls, lifted when the last of them ends."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.call_count = 0
        self.limiter: Any = None


# Keyed by process ID, because a forked child inherits neither threads nor usable locks.
_get_pool = functools.cache(lambda process_id: _ThreadPool())
_blas_limits: dict[int, _BlasLimit] = {}
_get_blas_libraries = functools.cache(lambda: ThreadpoolController().select(user_api="blas"))


@contextlib.contextmanager
def limit_blas_threads() -> Iterator[None]:
    """Keep BLAS on one thread: its own would compete with ours and change the rounding."""
    limit = _blas_limits.setdefault(os.getpid(), _BlasLimit())  # atomic, unlike functools.cache
    with limit.lock:
        if limit.call_count == 0:
            limit.limiter = _get_blas_libraries().limit(limits=1)
            # threadpoolctl would otherwise ignore all other threads, one of which may end last.
            OpenBLASController.clear_controlling_thread()
        limit.call_count += 1
    try:
        yield
    finally:
        with limit.lock:
            limit.call_count -= 1
            if limit.call_count == 0:
                limit.limiter.restore_original_limits()
                OpenBLASController.clear_controlling_thread()
