"""CSV with one row an object: other people's tables, our datasets and our results."""

import csv
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from facefit.dataset import Dataset
from facefit.errors import FacefitError
from facefit.formats.columns import BOX_COLUMNS, POSE_COLUMNS, point_columns
from facefit.formats.point_names import counting_order, named_scheme, point_labels
from facefit.formats.records import Labels, Record, Source, log
from facefit.formats.text import (
    blaming,
    cell_text,
    csv_cell,
    format_number,
    parse_numbers,
    read_lines,
    relative_name,
)

_PICTURE_COLUMN = re.compile(r"((image|img|photo|picture|file)_?)+(name|path)?|path")
_BOXES = (
    BOX_COLUMNS,
    ("xmin", "ymin", "xmax", "ymax"),
    ("x_min", "y_min", "x_max", "y_max"),
    ("left", "top", "right", "bottom"),
)
_AXIS_FIRST = re.compile(r"(?P<axis>[xy])(?:[ _.-]|(?=\d))(?P<label>.+)", re.I | re.S)
_AXIS_LAST = re.compile(r"(?P<label>.+?)(?:[ _.-]|(?<=\d))(?P<axis>[xy])", re.I | re.S)
_SUMMARIES = {"total", "totals", "sum", "mean", "average", "median"}
_TITLE_LINES = 50


def _key(heading: str) -> str:
    return re.sub(r"[\s.-]+", "_", heading.lower())


class _Columns:
    """Where each value stands, judging by the header."""

    def __init__(self, header: list[str], id_column: str) -> None:
        self.header = [cell_text(cell).strip() for cell in header]
        keys = [_key(cell) for cell in self.header]
        self.index = {key: column for column, key in reversed(list(enumerate(keys)))}
        self.box = self._box(keys)
        self.pose, self.scale = self._all(POSE_COLUMNS), self._all(("scale",))
        self.labels, self.points = self._coordinates(_AXIS_FIRST) or self._coordinates(_AXIS_LAST) or ([], [])
        occlusion = [_key(f"occlusion_{label}") for label in self.labels]
        self.occlusion = [self.index[key] for key in occlusion if occlusion[0] in self.index]
        self.numbers = [*self.points, *self.box, *self.pose, *self.scale, *self.occlusion]
        self.are_results = "face" in self.index and BOX_COLUMNS[0] in self.index
        pictures = [column for column, key in enumerate(keys) if _PICTURE_COLUMN.fullmatch(key)]
        if not self.are_results:
            pictures += [self.index[key] for key in ("id", "name", "specimen") if key in self.index]
            pictures += [column for column, key in enumerate(keys) if key and column not in self.numbers]
        self.picture = pictures[0] if pictures else None
        self.id = None if self.index.get(id_column) == self.picture else self.index.get(id_column)

    def _all(self, names: tuple[str, ...]) -> list[int]:
        return [self.index[name] for name in names] if self.index.keys() >= set(names) else []

    def _box(self, keys: list[str]) -> list[int]:
        """Columns x1,y1,x2,y2 are a box only beside points with names; x0,y0,x1,y1 also on their own."""
        bare = [("x0", "y0", "x1", "y1"), *[("x1", "y1", "x2", "y2")] * any(map(_AXIS_LAST.fullmatch, keys))]
        axis_first = {key for key in keys if _AXIS_FIRST.fullmatch(key)}
        spellings = [*_BOXES, *(names for names in bare if set(names) == axis_first)]
        return next(filter(None, map(self._all, spellings)), [])

    def _coordinates(self, pattern: re.Pattern[str]) -> tuple[list[str], list[int]] | None:
        found = [
            (i, m)
            for i, cell in enumerate(self.header)
            if (m := pattern.fullmatch(cell)) and i not in self.box
        ]
        if {"x_0", "X_0"} <= set(self.header):  # OpenFace: the capitals are millimetres in space
            found = [(column, match) for column, match in found if match["axis"].islower()]
        columns = {(match["label"], match["axis"].lower()): column for column, match in found}
        labels = list(dict.fromkeys(label for label, _ in columns))
        if not any((label, "x") in columns and (label, "y") in columns for label in labels):
            return None
        if not len(found) == len(columns) == 2 * len(labels):
            counts = [sum(match["label"] == label for _, match in found) for label in labels]
            odd = next((label for label, count in zip(labels, counts, strict=True) if count != 2), labels[0])
            raise ValueError(f"point {odd!r} needs one column for x and one for y")
        labels = [labels[i] for i in counting_order(labels)]
        return labels, [columns[label, axis] for label in labels for axis in "xy"]

    def record(self, row: list[str], where: str, delimiter: str) -> Record:
        if len(row) <= max(self.numbers) or any(cell.strip() for cell in row[len(self.header) :]):
            raise ValueError(f"has {len(row)} cells, but the header has {len(self.header)}")
        values = parse_numbers([row[column] for column in self.numbers], dots_may_group=delimiter == ";")
        points, values = values[: len(self.points)], values[len(self.points) :]
        box, values = values[: len(self.box)], values[len(self.box) :]
        pose, values = values[: len(self.pose)], values[len(self.pose) :]
        scale, occlusion = values[: len(self.scale)], values[len(self.scale) :]

        def text(column: int | None) -> str:
            return "" if column is None or column >= len(row) else cell_text(row[column].strip())

        return Record(
            where,
            text(self.picture) or None,
            points.reshape(-1, 2),
            box,
            occlusion.clip(0, 1).round() if self.occlusion else None,
            id=text(self.id) or None,
            scale=float(scale[0]) if self.scale and scale[0] > 0 else None,
            pose=pose if self.pose else None,
            subset=text(self.index.get("subset")),
        )


def read(source: Source) -> Labels:
    return read_table(source.path)


def read_table(path: Path, id_column: str = "id") -> Labels:
    lines = read_lines(path)
    start, delimiter, header, columns = _find_header(path, lines, id_column)
    records = []
    for number, row in _rows(path, lines, start + 1, delimiter):
        is_comment = row and row[0].startswith("#") and not "".join(row[1:]).strip()
        if "".join(row).strip() and row != header and not is_comment:
            with blaming(where := f"{path}, line {number}"):
                records.append(columns.record(row, where, delimiter))
            if (records[-1].image or "").lower().rstrip(":") in _SUMMARIES:
                log.warning("%s: left out the row %r", where, records.pop().image)
    with blaming(path):
        scheme = named_scheme(columns.labels) if columns.labels else None
    return Labels(records, scheme, y_up=False if columns.are_results else None)


def _rows(path: Path, lines: list[str], start: int, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True)
    try:
        for row in reader:
            yield start + reader.line_num, row
    except csv.Error as error:
        raise FacefitError(f"{path}, line {start + reader.line_num}: {error}") from error


def _find_header(path: Path, lines: list[str], id_column: str) -> tuple[int, str, list[str], _Columns]:
    """The first line that names coordinates under one of the usual delimiters; titles may stand above it."""
    for number, line in enumerate(lines[:_TITLE_LINES]):
        delimiter = max(",;\t|", key=line.count)
        for _, header in _rows(path, lines[: number + 1], number, delimiter):
            with blaming(f"{path}, line {number + 1}"):
                columns = _Columns(header, id_column)
            if columns.points or columns.box:
                return number, delimiter, header, columns
    raise FacefitError(
        f"{path}: found no header with a column for each coordinate, such as image,x1,y1,x2,y2 or "
        "image,nose_x,nose_y; each row must hold one whole object"
    )


def write(dataset: Dataset, path: Path) -> dict[Path, str]:
    labels, folder = point_labels(dataset.scheme), path.parent.resolve()
    texts = {
        "file": [relative_name(sample.image, folder) for sample in dataset],
        "id": [sample.id or "" for sample in dataset],
        "subset": [sample.subset for sample in dataset],
    }
    texts = {name: cells for name, cells in texts.items() if name == "file" or any(cells)}
    blocks: list[tuple[Sequence[str], Any]] = [
        (("scale",), [[sample.scale or np.nan] for sample in dataset]),
        (BOX_COLUMNS, [sample.box if sample.has_box else [np.nan] * 4 for sample in dataset]),
        (POSE_COLUMNS, [[np.nan] * 3 if sample.pose is None else sample.pose for sample in dataset]),
        (coordinates := point_columns(labels), dataset.points.reshape(len(dataset), 2 * len(labels))),
        ([csv_cell(f"occlusion_{label}") for label in labels], [sample.occluded for sample in dataset]),
    ]
    kept = [(names, rows) for names, rows in blocks if names is coordinates or np.isfinite(rows).any()]
    lines = [",".join([*texts, *(name for names, _ in kept for name in names)])]
    for *cells, numbers in zip(*texts.values(), np.hstack([rows for _, rows in kept]), strict=True):
        lines.append(",".join([*map(csv_cell, cells), *map(format_number, numbers.tolist())]))
    return {path: "\n".join(lines) + "\n"}
