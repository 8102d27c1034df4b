"""A Dask cluster as an executor that gives up in one line, where Dask's own would wait for ever."""

import logging
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future, InvalidStateError
from contextlib import ExitStack, contextmanager, suppress
from importlib.util import find_spec
from time import monotonic
from typing import Any

from distributed import Client, KilledWorker

from facefit._util.parallel import cores
from facefit.errors import FacefitError, require

ANSWER_SECONDS = 15.0  # for the scheduler to answer
WORKERS_SECONDS = 30.0  # for a first worker to join, or another after the last has left
CLOSE_SECONDS = 3.0
WATCH_SECONDS = 0.5  # between questions to the scheduler

_DASK_LOGGERS = ("distributed", "tornado")


@contextmanager
def open_cluster(address: str) -> Iterator[Executor]:
    """See `facefit.executors.open_executor`."""
    with ExitStack() as stack:
        # Dask logs tracebacks about the very faults that are reported here.
        names = [name for name in list(logging.root.manager.loggerDict) if name.startswith(_DASK_LOGGERS)]
        for logger in map(logging.getLogger, names):
            stack.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.CRITICAL + 1)
        client = _connect(address)
        stack.callback(_close, client)
        cluster = stack.enter_context(_Cluster(client, address))
        cluster.check_installation()
        yield cluster


def _connect(address: str) -> Client:
    """Dask's timeout does not cover the handshake, which a frozen scheduler never ends. So a thread waits."""
    connected: Future[Client] = Future()

    def connect() -> None:
        try:
            connected.set_result(Client(address, set_as_default=False, timeout=ANSWER_SECONDS))
        except Exception as error:
            connected.set_exception(error)

    threading.Thread(target=connect, daemon=True).start()
    try:
        return connected.result(ANSWER_SECONDS)
    except (OSError, ValueError, RuntimeError) as error:
        cause = str(error) or f"no answer in {ANSWER_SECONDS:g} s"
        raise FacefitError(f"{address}: cannot reach a Dask scheduler: {cause}") from error


def _close(client: Client) -> None:
    with suppress(OSError):  # a scheduler that has gone cannot say goodbye
        client.close(CLOSE_SECONDS)


class _Cluster(Executor):
    """Gives out futures of its own, so that a watching thread can fail them when the cluster is lost."""

    def __init__(self, client: Client, address: str) -> None:
        self._client = client
        self._address = address
        self._executor = client.get_executor(pure=False)
        self._tasks: dict[Future[Any], Future[Any]] = {}  # Dask's future for each of ours
        self._fault: str | None = None
        self._lock = threading.Lock()
        self._is_closed = threading.Event()
        threading.Thread(target=self._watch, daemon=True).start()

    def submit(self, work: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Future[Any]:
        future: Future[Any] = Future()
        with self._lock:
            require(self._fault is None, f"{self._address}: {self._fault}")
            try:
                task = self._tasks[future] = self._executor.submit(work, *arguments, **keywords)
            except Exception:  # Dask raises several kinds, down to a bare Exception
                require(self._client.status == "running", f"{self._address}: the scheduler has gone")
                raise
        task.add_done_callback(lambda _: self._pass_on(task, future))
        return future

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        self._is_closed.set()
        self._give_up("the connection was closed")

    def check_installation(self) -> None:
        """Wait for a worker, and refuse a cluster on which facefit cannot be imported."""
        self.submit(int).result()
        try:
            asked = self._client.run(find_spec, "facefit", on_error="ignore", callback_timeout=ANSWER_SECONDS)
        except OSError as error:
            raise FacefitError(f"{self._address}: the workers do not answer") from error
        if lacking := [worker for worker, spec in asked.items() if spec is None]:
            raise FacefitError(
                f"{self._address}: facefit is not installed on {len(lacking)} worker(s), such as {lacking[0]}"
            )
        try:  # the scheduler unpacks every task too
            self.submit(cores).result()
        except RuntimeError as error:
            raise FacefitError(f"{self._address}: facefit is not installed on the scheduler") from error

    def _pass_on(self, task: Future[Any], future: Future[Any]) -> None:
        with self._lock:
            self._tasks.pop(future, None)
        if task.cancelled():
            self._fail(future, "the scheduler has gone, or has cancelled the work")
        elif isinstance(error := task.exception(), ImportError):
            self._fail(future, f"a worker lacks this release of facefit: {error}")
        elif isinstance(error, KilledWorker):
            self._fail(future, "a task ended every worker that tried it; they may be short of memory")
        else:
            with suppress(InvalidStateError):  # cancelled or failed meanwhile
                if error:
                    future.set_exception(error)
                else:
                    future.set_result(task.result())

    def _fail(self, future: Future[Any], fault: str) -> None:
        with suppress(InvalidStateError):
            future.set_exception(FacefitError(f"{self._address}: {fault}"))

    def _give_up(self, fault: str) -> None:
        with self._lock:
            self._fault = self._fault or fault
            futures = list(self._tasks)
        for future in futures:
            self._fail(future, self._fault)

    def _watch(self) -> None:
        needed_since = monotonic()
        while not self._is_closed.wait(WATCH_SECONDS):
            with self._lock:
                tasks = dict(self._tasks)
            try:
                workers = self._client.nthreads(callback_timeout=ANSWER_SECONDS)
            except Exception:  # whatever the kind, there was no answer
                self._give_up("the scheduler has stopped answering")
                return
            if workers or not tasks:
                needed_since = monotonic()
            elif monotonic() - needed_since > WORKERS_SECONDS:
                self._give_up(f"the cluster has had no workers for {WORKERS_SECONDS:g} s")
                return
            for future, task in tasks.items():
                if future.cancelled():
                    task.cancel()
