"""Where a job's rows go, with the journal kept in step."""

import shutil
import sys
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from typing import Self

from facefit._util.files import read_blocks
from facefit.batch.inputs import Item
from facefit.batch.job import Job
from facefit.batch.journal import Entry, Journal
from facefit.results.rows import Rows
from facefit.results.writer import START, ResultWriter


class Table:
    """Use it in a `with` block. No file is touched before `open`, and all are whole after the block.

    A resumed run adds its rows at the end, and sorts them into the order of the items as it closes.

    Args:
        journal: None if no file is written.
        settings: gives what the journal records of them.
        keeps_rows: whether the journal gets a copy of rows that go to standard output, to print them again.
    """

    def __init__(
        self,
        job: Job,
        items: Iterable[Item],
        journal: Journal | None,
        settings: Callable[[], dict[str, object]],
        *,
        keeps_rows: bool,
    ) -> None:
        self._job = job
        self._items = items
        self._journal = journal
        self._settings = settings
        self._keeps_rows = keeps_rows
        self._is_open = False
        self._stack = ExitStack()
        self._file: ResultWriter | None = None
        self._printer: ResultWriter | None = None
        self._start: int | None = None  # of the rows of the item under way

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self._stack.close()
        # After a fault the journal is left as a kill leaves it, since the disk may be full.
        if self._journal and self._file and kind in (None, KeyboardInterrupt):
            self._journal.note(closed=self._file.position)
            if self._journal.is_resumed:
                self._sort(self._journal)
                if self._job.prints_rows:
                    with self._journal.table.open("rb") as rows:
                        shutil.copyfileobj(rows, sys.stdout.buffer)
                    sys.stdout.flush()

    def open(self) -> None:
        if self._is_open:
            return
        job, journal = self._job, self._journal
        if journal:
            journal.begin(self._settings())
        if journal and (self._keeps_rows or not job.prints_rows):
            writer = ResultWriter(journal.table, job.kind, journal.position, journal.notes.get("header"))
            self._file = self._stack.enter_context(writer)
        elif job.table:  # a device or a pipe
            self._file = self._stack.enter_context(ResultWriter(job.table, job.kind))
        if job.prints_rows and not (journal and journal.is_resumed):
            self._printer = self._stack.enter_context(ResultWriter(None, job.kind))
        self._is_open = True
        if header := job.header():
            self.write(header)

    def claim(self, item: Item) -> None:
        """Call before any of the item's own files is written."""
        self.open()
        if self._journal and self._job.home:
            self._journal.claim(str(item.path), str(item.place))

    def write(self, rows: Rows) -> None:
        if self._printer:
            self._printer.write(rows)
        if self._file:
            start = self._file.write(rows)
            if self._start is None and rows.text:
                self._start = start
        if self._journal and self._journal.notes.get("header") != rows.header:
            self._journal.note(header=rows.header)

    def finish(self, item: Item, stamp: str | None, faces: int, files: int) -> None:
        """Record the rows since the last call as this item's. Without a stamp, a later run does it again."""
        end, crc = self._file.position if self._file else START
        start = end if self._start is None else self._start
        self._start = None
        if self._journal and self._is_open:
            self._journal.add(Entry(str(item.path), str(item.place), stamp, start, end, crc, faces, files))

    def _sort(self, journal: Journal) -> None:
        """Rewrite the table if some rows are out of order, or have been replaced by later ones."""
        written = sorted(journal.entries.values(), key=lambda entry: (entry.start, entry.end))
        ranks = {str(item.path): rank for rank, item in enumerate(self._items)}
        rank = -1
        for entry in written:  # what is no longer an input stays after the rows that it followed
            rank = ranks.setdefault(entry.name, rank)
        wanted = sorted(written, key=lambda entry: ranks[entry.name])
        header = Rows(journal.notes.get("header", ""), "")
        assert self._file
        if self._file.holds_only((entry.start, entry.end) for entry in wanted):
            return
        moved = []
        with journal.table.open("rb") as old, ResultWriter(journal.next_table, self._job.kind) as new:
            new.write(header)
            for entry in wanted:
                start = new.copy(read_blocks(old, entry.start, entry.end))
                moved.append(entry._replace(start=start, end=new.position.offset, crc=new.position.crc))
        journal.swap(moved, new.position)
