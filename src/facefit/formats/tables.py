"""The one reader of tables: rows of cells under any usual delimiter, and the column that names the pictures."""

import csv
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from facefit.errors import FacefitError
from facefit.formats.find_images import has_picture_suffix
from facefit.formats.text import cell_text, log, parse_numbers, read_lines

_TITLE_LINES = 50
_SAMPLED_ROWS = 20
_DELIMITERS = ",;\t|"
_SUMMARIES = {"total", "totals", "sum", "mean", "average", "median", "sd", "min", "max"}
# Headings of a column of pictures, the likeliest first.
_PICTURE_HEADINGS = (
    r"((image|img|photo|picture|file)_?)+(name|path|id)?|path",
    "id|name|specimen|label",
    ".+",
    "",
)


class Row(NamedTuple):
    where: str
    cells: list[str]

    def text(self, column: int | None) -> str:
        return "" if column is None or column >= len(self.cells) else cell_text(self.cells[column].strip())


@dataclass(frozen=True, eq=False)
class Table:
    """A file's lines from one that may be its header, under that line's delimiter."""

    path: Path
    lines: list[str]
    start: int

    @cached_property
    def delimiter(self) -> str:
        line = self.lines[self.start]
        return max(_DELIMITERS, key=line.count) if any(map(line.count, _DELIMITERS)) else " "

    @cached_property
    def first(self) -> Row:
        return next(self._rows(self.start, self.start + 1))

    @cached_property
    def header(self) -> list[str]:
        """R's `write.table` and CelebA give the rows' names no heading; that column gets an empty one."""
        header = [self.first.text(column) for column in range(len(self.first.cells))]
        lacks_one = all(len(row.cells) == len(header) + 1 and row.cells[-1].strip() for row in self.sample)
        return [""] * bool(self.sample and lacks_one and header[0]) + header

    @cached_property
    def sample(self) -> list[Row]:
        return list(islice(self.body(), _SAMPLED_ROWS))

    def body(self, *, with_repeats: bool = False) -> Iterator[Row]:
        """The rows under the header, without blank ones, comments and repeats of the header."""
        for row in self._rows(self.start + 1, None):
            is_comment = row.text(0).startswith("#") and (self.delimiter == " " or not any(row.cells[1:]))
            is_repeat = row.cells == self.first.cells and not with_repeats
            if "".join(row.cells).strip() and not is_repeat and not is_comment:
                yield row

    def numbers(self, row: Row, columns: Sequence[int]) -> np.ndarray:
        if len(row.cells) <= max(columns) or any(cell.strip() for cell in row.cells[len(self.header) :]):
            raise ValueError(f"has {len(row.cells)} cells, but the header has {len(self.header)}")
        return parse_numbers([row.cells[column] for column in columns], dots_may_group=self.delimiter == ";")

    def picture_column(self, candidates: Sequence[int], exist: Callable[[list[str]], bool]) -> int | None:
        """The column whose values name pictures: by their extensions, or else by the files, or else by its heading."""

        def rank(column: int) -> int:
            key = heading_key(self.header[column])
            return next(n for n, pattern in enumerate(_PICTURE_HEADINGS) if re.fullmatch(pattern, key))

        values = {
            column: [row.text(column) for row in self.sample] for column in sorted(candidates, key=rank)
        }
        names = {
            column: cells
            for column, cells in values.items()
            if rank(column) <= 1 or any(cell and not re.fullmatch(r"-?\d*[.,]\d+", cell) for cell in cells)
        }
        tests = (lambda cells: any(map(has_picture_suffix, cells)), exist)
        found = (column for test in tests for column, cells in names.items() if test(cells))
        worded = (c for c, cells in names.items() if rank(c) <= 1 or not all(map(str.isdecimal, cells)))
        return next(found, next(worded, None))

    def _rows(self, start: int, stop: int | None) -> Iterator[Row]:
        lines = self.lines[start:stop]
        trimmed = (f"{line.strip()}\n" for line in lines) if self.delimiter == " " else lines
        reader = csv.reader(trimmed, delimiter=self.delimiter, skipinitialspace=True)
        try:
            for cells in reader:
                yield Row(f"{self.path}, line {start + reader.line_num}", cells)
        except csv.Error as error:
            raise FacefitError(f"{self.path}, line {start + reader.line_num}: {error}") from error


def possible_tables(path: Path) -> list[Table]:
    """One for each of the first lines, as titles may stand above a header."""
    lines = read_lines(path)
    return [Table(path, lines, start) for start, line in enumerate(lines[:_TITLE_LINES]) if line.strip()]


def heading_key(heading: str) -> str:
    return re.sub(r"[\s._-]+", "_", heading.lower())


def is_summary(row: Row, picture: int | None) -> bool:
    """Whether a spreadsheet or ImageJ added the row, which is then reported as left out."""
    if found := row.text(picture).lower().rstrip(":") in _SUMMARIES:
        log.warning("%s: left out the row %r", row.where, row.text(picture))
    return found
