"""What a job has done, kept so that a later run can check it and go on. It survives a kill at any moment."""

import json
import os
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, Self

from facefit._util.files import blaming_output, checksum, exists, replacing, short_stem, try_lock, write_all
from facefit.errors import FacefitError, require
from facefit.results.writer import START, Position

VERSION = 1
SUFFIX = ".facefit"


class Entry(NamedTuple):
    """What became of an item. A later entry replaces an earlier one of the same name.

    Attributes:
        name, place: the item's path and place.
        stamp: the item's when it was begun; None unless it was finished without a fault.
        start, end: the offsets of its rows in the table.
        crc: of the table up to `end`.
        faces, files: how many it gave.
    """

    name: str
    place: str
    stamp: str | None = None
    start: int = 0
    end: int = 0
    crc: int = 0
    faces: int = 0
    files: int = 0


class Journal:
    """A hidden folder beside an output, which one run at a time may use. Use it in a `with` block.

    Its log is JSON Lines that are only ever added to, or replaced whole. Rows reach the table before the log
    tells of them. An array is an Entry, and an object updates the notes:

        version, settings: those of the run that began it.
        header: of the table.
        closed: the table's size and CRC when a run last ended in order; None while one is under way.
        exported: for each file made from the table, the CRCs of the contents that were written to it.

    Args:
        output: the file that it lies beside; with `is_folder`, the folder that it lies in.
        table: the file of rows; None keeps them in the journal's folder.
    """

    def __init__(self, output: Path, table: Path | None, *, is_folder: bool = False) -> None:
        self.output = output
        self._folder = output / SUFFIX if is_folder else _folder_beside(Path(os.path.realpath(output)))
        self.table = table or self._folder / "rows"
        self.entries: dict[str, Entry] = {}  # kept only by a run that resumes
        self.notes: dict[str, Any] = {}
        self.is_resumed = False
        self._log = self._folder / "log"
        self._next_log = self._folder / "next-log"
        self.next_table = self._folder / "next-rows"
        self._lock = ExitStack()
        self._is_locked = False
        self._file: BinaryIO | None = None

    def __enter__(self) -> Self:
        if exists(self._folder):  # otherwise a run that is refused would leave a folder behind
            self._take_lock()
            self._finish_swap()
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._close_log()

    @property
    def position(self) -> Position:
        """Where the rows that are accounted for end."""
        return max((Position(entry.end, entry.crc) for entry in self.entries.values()), default=START)

    def resume(self, settings: dict[str, object]) -> None:
        """Read what was done, if there is a log.

        Raises:
            FacefitError: it was done with other settings, or the table has been edited since.
        """
        if not exists(self._log):
            return
        size = self.table.stat().st_size if exists(self.table) else None
        try:
            self._read(size or 0)
        except (ValueError, TypeError) as error:
            raise self._refusal("its journal is damaged") from error
        if self.notes.get("version") != VERSION:
            raise self._refusal("its journal is from another release")
        begun = self.notes["settings"]
        for name, value in json.loads(json.dumps(settings)).items():
            if begun.get(name) != value:
                shown = f"{name} {'unset' if begun.get(name) is None else begun[name]}"
                raise self._refusal(f"it was begun with {'another model' if name == 'model' else shown}")
        offset, crc = self.notes["closed"] or self.position
        is_resized = self.notes["closed"] and size != offset
        if size is not None and (is_resized or checksum(self.table, offset) != crc):
            raise self._refusal("it has been changed since it was written")
        self.is_resumed = True

    def begin(self, settings: dict[str, object]) -> None:
        """Start writing: after `resume` with what it read, and otherwise afresh."""
        if not self._is_locked:
            self._take_lock()
            require(not exists(self._log), f"{self.output}: another run has just written to it")
        self.notes |= {"version": VERSION, "settings": settings, "closed": None}
        with replacing(self._log, sole_writer=True) as temporary:
            self._write_log(temporary, self.entries.values())
        self._open_log()

    def add(self, entry: Entry) -> None:
        self._append(entry)
        if self.is_resumed:
            self.entries[entry.name] = entry

    def claim(self, name: str, place: str) -> None:
        """Record that an item's files are about to be written, so that a later run may replace them."""
        self.add(self.entries.get(name, Entry(name, place))._replace(place=place, stamp=None))

    def note(self, **notes: object) -> None:
        self._append(notes)
        self.notes |= notes

    def swap(self, entries: list[Entry], closed: Position) -> None:
        """Make `next_table` the table, with these entries. A kill leaves both as they were, or both new."""
        self.entries = {entry.name: entry for entry in entries}
        self.notes["closed"] = closed
        self._close_log()
        with blaming_output(self.table):
            self._write_log(self._next_log, entries)
            self.next_table.chmod(self.table.stat().st_mode)
            self.next_table.replace(self.table.resolve())
        self._finish_swap()
        self._open_log()

    def _finish_swap(self) -> None:
        """A swap has taken place if the next table has gone while the next log is there."""
        with blaming_output(self._log):
            if exists(self.next_table):
                self._next_log.unlink(missing_ok=True)
                self.next_table.unlink()
            with suppress(FileNotFoundError):
                self._next_log.replace(self._log)

    def _read(self, table_size: int) -> None:
        for record in self._records():
            if isinstance(record, dict):
                self.notes |= record
                continue
            entry = Entry(*record)
            if entry.end > table_size:  # the table was deleted, or lost its end in a power cut
                entry = Entry(entry.name, entry.place)
            self.entries[entry.name] = entry

    def _records(self) -> Iterator[Any]:
        with self._log.open("rb") as file:
            # A line without its end was being written when the run was killed.
            yield from (json.loads(line) for line in file if line.endswith(b"\n"))

    def _refusal(self, cause: str) -> FacefitError:
        return FacefitError(
            f"{self.output}: cannot resume: {cause}; --overwrite without --resume starts anew"
        )

    def _take_lock(self) -> None:
        with blaming_output(self.output):
            self._folder.mkdir(parents=True, exist_ok=True)
            file = self._lock.enter_context((self._folder / "lock").open("ab"))
        self._is_locked = try_lock(file)
        if not self._is_locked:
            self._lock.close()
            raise FacefitError(f"{self.output}: another run is writing to it")

    def _write_log(self, path: Path, entries: Iterable[Entry]) -> None:
        with path.open("wb") as file:
            file.write(_line(self.notes))
            file.writelines(map(_line, entries))

    def _open_log(self) -> None:
        with blaming_output(self._log):
            self._file = self._log.open("ab", buffering=0)

    def _close_log(self) -> None:
        if self._file:
            self._file.close()
            self._file = None

    def _append(self, record: object) -> None:
        if self._file is None:
            return
        try:
            with blaming_output(self._log):
                write_all(self._file, _line(record))
        except FacefitError:
            self._close_log()  # nothing may follow half a line
            raise


def _line(record: object) -> bytes:
    return f"{json.dumps(record, separators=(',', ':'))}\n".encode()


def _folder_beside(output: Path) -> Path:
    name = short_stem(output.name)
    if name != output.name:
        name += f"{zlib.crc32(os.fsencode(output.name)):08x}"
    return output.with_name(f".{name}{SUFFIX}")
