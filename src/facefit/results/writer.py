"""Writing rows while they arrive."""

import sys
import zlib
from collections.abc import Iterable
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple, Self

from facefit._util.files import PathLike, blaming_output, write_all
from facefit.errors import require
from facefit.results.rows import Rows


class Position(NamedTuple):
    """A place between two rows of a file: its offset in bytes, and the CRC-32 of all that comes before."""

    offset: int = 0
    crc: int = 0


START = Position()

_OPENING, _SEPARATOR, _CLOSING, _EMPTY = b"[\n", b",\n", b"\n]\n", b"[]\n"  # of a JSON array


class ResultWriter:
    """Streams Rows to a file. Use it in a `with` block, which closes a JSON array however it ends.

    Args:
        path: None for standard output.
        kind: of the rows.
        position: where to cut an existing file off and go on.
        header: that file's, if the position lies after it.
    """

    def __init__(
        self, path: PathLike | None, kind: str, position: Position = START, header: str | None = None
    ) -> None:
        self.path = None if path is None else Path(path)
        self.kind = kind
        self.position = position
        self.header = header if position.offset else None
        self._file: BinaryIO
        if self.path is None:
            self._file = sys.stdout.buffer
            return
        with blaming_output(self.path):
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self._file = self.path.open("r+b" if position.offset else "wb", buffering=0)
            if position.offset:
                self._cut_off()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._file if self.path else nullcontext():
            if self.kind == "json":
                self._emit(_CLOSING if self.position.offset else _EMPTY)

    def write(self, rows: Rows) -> int:
        """Add rows, and the header if they are the first.

        Returns:
            The offset of their first byte. From there to `position` is what `copy` takes.
        """
        if self.header is None:
            self._emit(rows.header.encode(errors="surrogateescape"))
            self.header = rows.header
        require(rows.header == self.header, f"{self.path}: has other columns than these results")
        text = rows.text[:-1].replace("\n", ",\n") if self.kind == "json" else rows.text
        return self.copy([text.encode(errors="surrogateescape")] if text else [])

    def copy(self, blocks: Iterable[bytes]) -> int:
        """Add rows as another file of this kind holds them. Returns the offset of their first byte."""
        separator = b""
        if self.kind == "json":
            separator = _SEPARATOR if self.position.offset else _OPENING
        start = self.position.offset
        for block in blocks:
            self._emit(separator + block)
            start += len(separator)
            separator = b""
        return start

    def holds_only(self, spans: Iterable[tuple[int, int]]) -> bool:
        """Whether the closed file is these (start, end) spans of rows, in this order, and no others."""
        is_array = self.kind == "json"
        offset = len((self.header or "").encode(errors="surrogateescape"))
        for start, end in spans:
            if end > start:
                if start != offset + is_array * len(_SEPARATOR):
                    return False
                offset = end
        return self.position.offset == offset + is_array * len(_CLOSING)

    def _emit(self, data: bytes) -> None:
        with blaming_output(self.path) if self.path else nullcontext():
            try:
                write_all(self._file, data)
            except OSError:
                if self.path:
                    with suppress(OSError):
                        self._cut_off()  # a full disk must not leave half a row
                raise
        self.position = Position(self.position.offset + len(data), zlib.crc32(data, self.position.crc))

    def _cut_off(self) -> None:
        self._file.seek(self.position.offset)
        self._file.truncate()
