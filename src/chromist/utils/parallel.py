"""Thread-level parallelism. NumPy, OpenCV, libvips and ONNX Runtime release the GIL."""

import math
import os
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import TypeVar

from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")

_CGROUP_ROOT = Path("/sys/fs/cgroup")
_CGROUP_MEMBERSHIP_PATH = Path("/proc/self/cgroup")
_THREAD_NAME_PREFIX = "chromist-pool"

_max_thread_count = 8  # further threads mostly wait for the GIL


def get_cpu_count() -> int:
    """Return the number of CPUs available, given the affinity mask and a container's quota."""
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return max(1, math.ceil(min(count or 1, _read_cpu_quota())))


def get_thread_count() -> int:
    """Return the number of threads that one job uses."""
    return min(get_cpu_count(), _max_thread_count)


def limit_to_one_thread() -> None:
    """Make this process single-threaded, as one of a process per CPU. Call it before any job."""
    import cv2

    global _max_thread_count
    _max_thread_count = 1
    cv2.setNumThreads(1)
    _get_blas_controller().limit(limits=1)


def parallel_map(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """Return `function` of each item, in order, computed on the shared thread pool.

    No call is still running when this returns or raises.
    """
    items = list(items)
    if len(items) < 2 or must_run_inline():
        return list(map(function, items))
    pending, results = deque(enumerate(items)), {}

    def drain_queue() -> None:
        try:
            while True:
                try:
                    index, item = pending.popleft()
                except IndexError:
                    return
                results[index] = function(item)
        finally:
            pending.clear()  # after a failure, the other threads stop too

    # The caller works too: `Executor.map` wakes a thread for each item, which slows a click.
    worker_count = min(get_thread_count(), len(items)) - 1
    futures = [_get_pool().submit(drain_queue) for _ in range(worker_count)]
    try:
        drain_queue()
    finally:
        wait(started := [future for future in futures if not future.cancel()])
    for future in started:
        future.result()
    return [results[index] for index in range(len(items))]


def async_map(function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Like `parallel_map`, but return at once. Reading a result waits for it."""
    return map(function, items) if must_run_inline() else _get_pool().map(function, items)


def stream_map(
    function: Callable[[Item], Result], items: Iterable[Item], *, read_ahead: int = 0
) -> Generator[Result, None, None]:
    """Like `parallel_map`, but lazy.

    One item per thread is read ahead of the consumer, or `read_ahead` items if that is more.
    """
    if must_run_inline():
        yield from map(function, items)
        return
    thread_count = get_thread_count()
    futures: deque[Future[Result]] = deque()
    # A private pool, because long tasks would starve `parallel_map` in the consumer.
    pool = ThreadPoolExecutor(thread_count, thread_name_prefix=_THREAD_NAME_PREFIX)
    try:
        for item in items:
            futures.append(pool.submit(function, item))
            if len(futures) > max(thread_count, read_ahead):
                yield futures.popleft().result()
        while futures:
            yield futures.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


class _BlasLimiter:
    """A reference count on the process-wide BLAS thread limit."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.user_count = 0
        self.active_limit = ExitStack()


_blas_limiter = _BlasLimiter()


@contextmanager
def limit_blas_threads() -> Iterator[None]:
    """Run NumPy's linear algebra on the calling thread.

    BLAS threads busy-wait for milliseconds after a call, on the CPUs that the renderer needs next.
    """
    limiter = _blas_limiter
    with limiter.lock:
        if not limiter.user_count:
            limiter.active_limit.enter_context(_get_blas_controller().limit(limits=1))
        limiter.user_count += 1
    try:
        yield
    finally:
        with limiter.lock:
            limiter.user_count -= 1
            if not limiter.user_count:
                limiter.active_limit.close()


def must_run_inline() -> bool:
    """Return whether the calling thread must not hand work to other threads.

    A pool thread that waited for the pool could deadlock, and the other cores are busy anyway.
    """
    is_pool_thread = threading.current_thread().name.startswith(_THREAD_NAME_PREFIX)
    return is_pool_thread or get_thread_count() == 1


@cache
def _get_pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(get_thread_count(), thread_name_prefix=_THREAD_NAME_PREFIX)


@cache
def _get_blas_controller() -> ThreadpoolController:
    import numpy  # noqa: F401  (the controller sees only libraries that are already loaded)

    return ThreadpoolController().select(user_api="blas")


@cache
def _read_cpu_quota() -> float:
    """Return the lowest CPU quota of this process's cgroups in CPUs, or infinity."""
    directories = {_CGROUP_ROOT, _CGROUP_ROOT / "cpu"}
    with suppress(OSError, ValueError):
        for line in _CGROUP_MEMBERSHIP_PATH.read_text().splitlines():
            _, controllers, group_name = line.split(":", 2)
            if not controllers or "cpu" in controllers.split(","):
                group = Path(group_name.lstrip("/"))
                directories |= {_CGROUP_ROOT / controllers / p for p in (group, *group.parents)}
    quotas = [math.inf]
    for directory in directories:
        for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):  # cgroup v2, v1
            with suppress(OSError, ValueError):  # "max" in v2 and -1 in v1 mean no quota
                text = " ".join((directory / name).read_text() for name in names)
                quota_us, period_us = map(int, text.split())
                if quota_us > 0:
                    quotas.append(quota_us / period_us)
    return min(quotas)


def _reset_after_fork() -> None:
    """The child has none of the parent's threads, and a lock that one of them held stays held."""
    global _blas_limiter
    _blas_limiter = _BlasLimiter()
    _get_pool.cache_clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_after_fork)
