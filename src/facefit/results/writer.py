"""Writing rows while they arrive."""

import json
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, Self

from facefit._util.files import PathLike
from facefit.errors import FacefitError
from facefit.formats.text import cell_text
from facefit.results.rows import Rows

_FIRST_CSV_CELL = re.compile(rb'("(?:[^"]|"")*"|[^,"]*),')
_FIRST_JSON_VALUE = re.compile(rb'\{"[^"]*": ("(?:[^"\\]|\\.)*"|[^,"]*),')


class ResultWriter:
    """Streams Rows to a file, or to standard output if `path` is None. Use it in a `with` block.

    With `resume`, an existing file is continued. The rows of its last picture may be incomplete, so they are
    removed, and `resume_at` is their first column as text: start again with that picture. It is None when
    there is nothing to keep.
    """

    def __init__(self, path: PathLike | None, kind: str, *, resume: bool = False) -> None:
        self.path, self.kind = None if path is None else Path(path), kind
        self.resume_at: str | None = None
        self._header: str | None = None
        self._has_rows = False
        if self.path is None:
            self._file: BinaryIO = sys.stdout.buffer
            return
        with self._reporting():
            self.path.parent.mkdir(parents=True, exist_ok=True)
            if resume and self.path.is_file():
                self._file = self.path.open("r+b")
                self._drop_last_picture()
            else:
                self._file = self.path.open("wb")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self.kind == "json":
            self._emit("\n]\n" if self._has_rows else "[]\n")
        if self.path:
            with self._reporting():
                self._file.close()

    def write(self, rows: Rows) -> None:
        if self._header is None:
            self._header = rows.header
            self._emit(rows.header)
        elif rows.header != self._header:
            raise FacefitError(f"{self.path}: has other columns than these results; use the same model")
        if self.kind != "json":
            self._emit(rows.text)
        elif rows.text:
            self._emit((",\n" if self._has_rows else "[\n") + rows.text[:-1].replace("\n", ",\n"))
            self._has_rows = True

    def _emit(self, text: str) -> None:
        with self._reporting():
            self._file.write(text.encode(errors="surrogateescape"))
            self._file.flush()

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if not self.path:
                raise
            raise FacefitError(f"{self.path}: cannot write: {error.strerror or error}") from error

    def _drop_last_picture(self) -> None:
        is_csv = self.kind == "csv"
        first = self._file.readline()
        ours = {"csv": rb".*\bface,(id,)?box_x0,", "json": rb"\[\]?\n", "jsonl": rb'\{".*"face": '}[self.kind]
        if first.endswith(b"\n") and not re.match(ours, first):
            self._file.close()
            raise FacefitError(f"{self.path}: cannot resume: it is not a {self.kind} file of results")
        start = offset = self._file.seek(0 if self.kind == "jsonl" else len(first))
        pattern, row, key, cut = _FIRST_CSV_CELL if is_csv else _FIRST_JSON_VALUE, b"", None, 0
        for line in self._file:
            row += line
            if is_csv and row.count(b'"') % 2:  # a quoted name with a line break in it
                continue
            if (found := pattern.match(row)) and found[1] != key:
                key, cut = found[1], offset
            offset, row = offset + len(row), b""
        self._has_rows = cut > start
        if key is not None and self._has_rows:
            cell = key.decode(errors="surrogateescape")
            unquoted = cell[1:-1].replace('""', '"') if cell.startswith('"') else cell
            self.resume_at = cell_text(unquoted) if is_csv else str(json.loads(cell))
            self._header = first.decode() if is_csv else ""
        self._file.seek(cut - len(",\n") * (self.kind == "json") if self._has_rows else 0)
        self._file.truncate()
