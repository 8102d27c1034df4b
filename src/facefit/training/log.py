"""What training tells the user, on standard error."""

from collections.abc import Iterable, Iterator
from itertools import islice
from time import monotonic
from typing import TypeVar

from facefit._util.progress import say, with_progress

Item = TypeVar("Item")


class TrainingLog:
    def __init__(self, verbose: bool = False) -> None:
        self._verbose = verbose
        self._start = monotonic()

    def say(self, text: str) -> None:
        if self._verbose:
            minutes, seconds = divmod(int(monotonic() - self._start), 60)
            say(f"[{minutes:2}:{seconds:02}] {text}")

    def track(self, items: Iterable[Item], total: int, label: str) -> Iterator[Item]:
        """The first `total` items, under the progress display."""
        return with_progress(islice(items, total), label, total, quiet=not self._verbose)
