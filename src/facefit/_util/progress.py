"""Progress on standard error: a Rich bar on a terminal, and a line now and then in a log."""

import sys
from collections.abc import Iterable, Iterator, Sized
from contextlib import suppress
from datetime import timedelta
from time import monotonic
from typing import TYPE_CHECKING, Self, TypeVar

if TYPE_CHECKING:
    import rich.progress

Item = TypeVar("Item")

BAR_SECONDS = 0.25  # between updates; work that ends before the first never pays for importing Rich
LOG_SECONDS = 10.0


def say(text: str) -> None:
    """Print a line on standard error, above any bar. A terminal that has hung up must not stop the work."""
    with suppress(OSError):
        print(text, file=sys.stderr)


def complain(text: str) -> None:
    """Report a fault in one line, even if it quotes a name with a line break."""
    say(f"facefit: {' '.join(text.splitlines())}")


class Progress:
    """Counts steps towards a total. Use it in a `with` block, which takes the bar away.

    Args:
        label: what is being done.
        total: the number of steps, if it is known.
        done: steps that an earlier run took; they do not count towards the rate.
        quiet: show nothing.
        plain: show lines even on a terminal, as when results are printed there too.
    """

    def __init__(
        self, label: str, total: int | None, *, done: int = 0, quiet: bool = False, plain: bool = False
    ) -> None:
        self._label = label
        self._total = total
        self._done = self._done_earlier = done
        self._quiet = quiet
        self._has_bar = not plain and sys.stderr.isatty()
        self._began = self._shown = monotonic()
        self._bar: rich.progress.Progress | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            with suppress(OSError):
                self._bar.stop()

    def advance(self, steps: int = 1, detail: str = "") -> None:
        """Count steps. `detail` says how far the one under way has come."""
        self._done += steps
        now = monotonic()
        if self._quiet or now - self._shown < (BAR_SECONDS if self._has_bar else LOG_SECONDS):
            return
        self._shown = now
        text = "; ".join(filter(None, (self._describe(now), detail)))
        if self._has_bar:
            with suppress(OSError):
                self._draw(text)
        else:
            say(f"{self._label}: {text}")

    def _describe(self, now: float) -> str:
        parts = [f"{self._done:,}" if self._total is None else f"{self._done:,} of {self._total:,}"]
        if self._done > self._done_earlier and now > self._began:
            rate = (self._done - self._done_earlier) / (now - self._began)
            parts.append(f"{rate:,.1f} a second" if rate >= 1 else f"{1 / rate:,.1f} s each")
            if self._total is not None:
                parts.append(f"{timedelta(seconds=round((self._total - self._done) / rate))} left")
        return ", ".join(parts)

    def _draw(self, text: str) -> None:
        if self._bar is None:
            from rich.console import Console
            from rich.progress import BarColumn, TextColumn
            from rich.progress import Progress as Bar

            self._bar = Bar(
                TextColumn("{task.description}", markup=False),
                BarColumn(),
                TextColumn("{task.fields[text]}", markup=False),
                console=Console(stderr=True, soft_wrap=True),
                auto_refresh=False,
                transient=True,
                redirect_stdout=False,  # results must stay on standard output
            )
            self._task = self._bar.add_task(self._label, total=self._total, text=text)
            self._bar.start()
        self._bar.update(self._task, completed=self._done, text=text, refresh=True)


def with_progress(
    items: Iterable[Item], label: str, total: int | None = None, *, quiet: bool = False
) -> Iterator[Item]:
    """The items, each counted as a step of a `Progress`. `total` is by default their number, if they have one."""
    if total is None and isinstance(items, Sized):
        total = len(items)
    with Progress(label, total, quiet=quiet) as progress:
        for item in items:
            yield item
            progress.advance()
