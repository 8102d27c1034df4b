"""Work over `concurrent.futures`, on this machine's cores or on a Dask cluster."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import CancelledError, Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from itertools import count, islice
from typing import TypeVar

from facefit._util.parallel import cores
from facefit.errors import FacefitError, require_extra

Item = TypeVar("Item")
Result = TypeVar("Result")

TASKS_AHEAD = 256
LARGEST_TASK = 16


@contextmanager
def open_executor(cluster: str | None = None) -> Iterator[Executor]:
    """A thread on every core, or the workers of the Dask scheduler at this address."""
    if cluster is None:
        with ThreadPoolExecutor(cores()) as threads:
            yield threads
        return
    require_extra("cluster", "--cluster")
    from distributed import Client, KilledWorker
    from distributed.comm import CommClosedError

    try:
        client = Client(cluster, set_as_default=False)
    except (OSError, ValueError, RuntimeError) as error:
        raise FacefitError(f"{cluster}: cannot reach a Dask scheduler: {error}") from error
    with client:
        try:
            yield client.get_executor(pure=False)
        except (KilledWorker, CancelledError, CommClosedError) as error:
            raise FacefitError(f"{cluster}: the cluster gave up: {str(error) or 'it was closed'}") from error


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
            if not (chunk := list(islice(remaining, min(1 + number // 64, LARGEST_TASK)))):
                break
            # Inside a partial, the items are hidden from Dask, which would search them for tasks.
            pending.append(executor.submit(partial(_each, work, chunk)))
            while pending and (len(pending) >= TASKS_AHEAD or pending[0].done()):
                yield from pending.popleft().result()
        while pending:
            yield from pending.popleft().result()
    finally:
        for future in pending:
            future.cancel()


def _each(work: Callable[[Item], Result], chunk: list[Item]) -> list[Result]:
    return [work(item) for item in chunk]
