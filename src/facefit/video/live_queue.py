"""Keeping up with a source that does not wait."""

import threading
from collections import deque
from collections.abc import Callable, Iterator
from time import monotonic
from typing import Generic, TypeVar

Item = TypeVar("Item")

PATIENCE = 0.1  # seconds that an item may wait while there is a newer one
BACKLOG = 32  # networks deliver frames in bursts, which a quick reader should get whole


class LatestQueue(Generic[Item]):
    """Draws items in a thread of its own, and drops those that the reader is too slow for.

    That thread also calls `release` after `close`, since a source must not be freed while it is being read.
    """

    def __init__(self, items: Iterator[Item], release: Callable[[], None]) -> None:
        self._waiting: deque[tuple[float, Item]] = deque(maxlen=BACKLOG)
        self._changed = threading.Condition()
        self._closed = threading.Event()
        self._ended = False
        self._error: Exception | None = None
        self._thread = threading.Thread(target=self._draw, args=(items, release), daemon=True)
        self._thread.start()

    def __iter__(self) -> Iterator[Item]:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._waiting or self._ended)
                if not self._waiting:
                    break
                arrival, item = self._waiting.popleft()
                if monotonic() - arrival > PATIENCE and self._waiting:
                    continue
            yield item
        if self._error:
            raise self._error

    def close(self) -> None:
        self._closed.set()
        self._thread.join(1.0)

    def end(self, error: Exception | None) -> None:
        """Let the reader finish, even while the source is still being waited for. The first call counts."""
        with self._changed:
            if not self._ended:
                self._ended = True
                self._error = error
                self._changed.notify()

    def _draw(self, items: Iterator[Item], release: Callable[[], None]) -> None:
        try:
            for item in items:
                if self._closed.is_set() or self._ended:
                    break
                with self._changed:
                    self._waiting.append((monotonic(), item))
                    self._changed.notify()
        except Exception as error:
            self.end(error)
        self.end(None)
        self._closed.wait()
        release()
