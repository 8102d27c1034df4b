"""What training tells the user, on standard error."""

from collections.abc import Iterable, Iterator
from itertools import islice
from time import monotonic
from typing import TypeVar

from rich.console import Console
from rich.progress import track

Item = TypeVar("Item")


class Progress:
    def __init__(self, verbose: bool = False) -> None:
        self._console = Console(stderr=True, quiet=not verbose, markup=False, highlight=False, soft_wrap=True)
        self._start = monotonic()

    def say(self, text: str) -> None:
        minutes, seconds = divmod(int(monotonic() - self._start), 60)
        self._console.print(f"[{minutes:2}:{seconds:02}] {text}")

    def track(self, items: Iterable[Item], total: int, label: str) -> Iterator[Item]:
        """The first `total` items, under a bar where there is a terminal."""
        hidden = self._console.quiet or not self._console.is_terminal
        yield from track(
            islice(items, total), label, total, console=self._console, transient=True, disable=hidden
        )
