"""The process's one pool of threads. The kernels release the GIL, so Python threads fill the cores."""

from __future__ import annotations

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import lru_cache
from itertools import chain, islice
from typing import TypeVar

import numpy as np

from betahat.caching import once
from betahat.errors import RequestError

Item = TypeVar("Item")
Result = TypeVar("Result")

_WORTH_A_THREAD = 2**16  # values

_this_thread = threading.local()


def thread_count() -> int:
    """BETAHAT_THREADS, or else the cores that this process may use."""
    if setting := os.environ.get("BETAHAT_THREADS"):
        if not setting.isdecimal() or int(setting) < 1:
            raise RequestError(f"BETAHAT_THREADS is {setting!r}. Set it to a whole number from 1.")
        return int(setting)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _work_alone() -> None:
    """Make this thread do its own work, as a thread of a pool must: waiting on the pool could deadlock."""
    _this_thread.alone = True


@contextmanager
def working_alone() -> Iterator[None]:
    """The same for a while, on a thread that is only borrowed."""
    before = getattr(_this_thread, "alone", False)
    _work_alone()
    try:
        yield
    finally:
        _this_thread.alone = before


def keep_freed_memory() -> None:
    """Once glibc has freed this much it reuses blocks, and stops faulting each in anew (see mallopt(3))."""
    np.empty(31 << 20, np.uint8)


@lru_cache(maxsize=1)
def _pool(threads: int, process: int) -> ThreadPoolExecutor:
    """Keyed by process, because a forked child inherits the pool but not its threads."""
    keep_freed_memory()
    return ThreadPoolExecutor(threads, "betahat", _work_alone)


def _usable_threads() -> int:
    return 1 if getattr(_this_thread, "alone", False) else thread_count()


def in_background(work: Callable[[], Result], size: int = _WORTH_A_THREAD) -> Callable[[], Result]:
    """Start some work on so many values. Returns the call that waits for its result."""
    if size < _WORTH_A_THREAD or (threads := _usable_threads()) == 1:
        return once(work)
    return _pool(threads, os.getpid()).submit(work).result


def map_for(size: int) -> Callable[[Callable[[Item], Result], Iterable[Item]], Iterator[Result]]:
    """For items of so many values each: `ordered_map`, unless handing one over takes longer than doing it."""
    return map if size < _WORTH_A_THREAD else ordered_map


def ordered_map(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """`map` on all cores, in order, taking only a few items ahead of the results."""
    remaining = iter(items)
    head = list(islice(remaining, 2))
    alone = len(head) < 2 or (threads := _usable_threads()) == 1
    remaining = chain((head.pop(0) for _ in range(len(head))), remaining)
    if alone:
        yield from map(work, remaining)
        return
    pool = _pool(threads, os.getpid())
    pending: deque[Future[Result]] = deque()
    try:
        for item in remaining:
            pending.append(pool.submit(work, item))
            if len(pending) >= 2 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        for future in pending:
            future.cancel()
