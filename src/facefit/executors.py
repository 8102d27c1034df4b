"""Work over `concurrent.futures`, on this machine's cores or on a Dask cluster."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import partial
from itertools import count, islice
from typing import TypeVar

from facefit._util import signals
from facefit._util.parallel import cores
from facefit.errors import require_extra

Item = TypeVar("Item")
Result = TypeVar("Result")

TASKS_AHEAD = 256
LARGEST_TASK = 16
TASKS_OF_EACH_SIZE = 64
POLL_SECONDS = 0.1  # how long a deferred stop signal may go unnoticed


@contextmanager
def open_executor(cluster: str | None = None) -> Iterator[Executor]:
    """A thread on every core, or the workers of a Dask cluster.

    Args:
        cluster: the scheduler's address.

    Raises:
        FacefitError: the scheduler does not answer, has no workers, or has some without facefit. If that
            happens later, the unfinished futures raise it.
    """
    if cluster is None:
        with ThreadPoolExecutor(cores()) as threads:
            yield threads
        return
    require_extra("cluster", "--cluster")
    from facefit._util.cluster import open_cluster

    with open_cluster(cluster) as workers:
        yield workers


def in_order(
    executor: Executor, work: Callable[[Item], Result], items: Iterable[Item]
) -> Generator[Result, None, None]:
    """As `executor.map`, but with a bounded number of items under way. Closing it cancels them.

    Tasks start with one item each and grow: a few items still use every worker, and many share a task's cost.
    """
    remaining = iter(items)
    pending: deque[Future[list[Result]]] = deque()
    try:
        for number in count():
            size = min(1 + number // TASKS_OF_EACH_SIZE, LARGEST_TASK)
            if not (chunk := list(islice(remaining, size))):
                break
            # Inside a partial, the items are hidden from Dask, which would search them for tasks.
            pending.append(executor.submit(partial(_each, work, chunk)))
            while pending and (len(pending) >= TASKS_AHEAD or pending[0].done()):
                yield from _result(pending.popleft())
        while pending:
            yield from _result(pending.popleft())
    finally:
        for future in pending:
            future.cancel()


def _result(future: Future[Result]) -> Result:
    while not future.done():
        signals.check()
        wait([future], POLL_SECONDS)
    return future.result()


def _each(work: Callable[[Item], Result], chunk: list[Item]) -> list[Result]:
    results = []
    for item in chunk:
        signals.check()
        results.append(work(item))
    return results
