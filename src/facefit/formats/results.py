"""Results with one row a face, as CSV, a JSON array or JSON Lines, written while they arrive."""

import json
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import BinaryIO, NamedTuple, Self

import numpy as np

from facefit.dataset import Sample
from facefit.errors import FacefitError
from facefit.faces import Faces
from facefit.files import PathLike
from facefit.formats.naming import point_labels
from facefit.formats.text import cell_text, csv_cell
from facefit.schemes import Scheme

RESULT_KINDS = ("csv", "json", "jsonl")
BOX_COLUMNS = ("box_x0", "box_y0", "box_x1", "box_y1")
POSE_COLUMNS = ("pitch", "yaw", "roll")

_FIRST_CSV_CELL = re.compile(rb'("(?:[^"]|"")*"|[^,"]*),')
_FIRST_JSON_VALUE = re.compile(rb'\{"[^"]*": ("(?:[^"\\]|\\.)*"|[^,"]*),')


class Rows(NamedTuple):
    """One picture's results as text, small enough to send back from a worker."""

    header: str
    text: str


def result_kind(path: PathLike) -> str | None:
    """The kind of result file that a name asks for; None for an annotation format (x.coco.json too)."""
    name = Path(path).name.lower()
    return next((k for k in RESULT_KINDS if name.endswith(f".{k}") and not name.endswith(".coco.json")), None)


def format_rows(
    faces: Faces, kind: str, leading: Mapping[str, str | int | float], *, keep_empty: bool = False
) -> Rows:
    """A row for each face, after leading columns such as {"file": name} or {"frame": 3, "time": 0.1}.

    With `keep_empty`, a picture without faces gets one row that holds only the leading columns.
    """
    fields = {
        "face": np.arange(len(faces)),
        "id": faces.ids,
        "box": faces.boxes,
        "confidence": faces.confidence,
        "pose": faces.pose,
        "points": faces.points.reshape(len(faces), 2 * len(faces.scheme)),
        "occlusion": faces.occlusion,
        "error": faces.error,
    }
    known = {name: values for name, values in fields.items() if values is not None}
    header, template, blank = _layout(kind, tuple(leading), tuple(known), faces.scheme)
    if kind == "csv":
        start = "".join(f"{csv_cell(v) if isinstance(v, str) else v}," for v in leading.values())
    else:
        start = "{" + "".join(f'"{name}": {json.dumps(value)}, ' for name, value in leading.items())
    table = np.column_stack(list(known.values()))
    lines = [template % tuple(row) for row in table.tolist()]
    if not np.isfinite(table).all():
        lines = [re.sub(r"-?(nan|inf)", "" if kind == "csv" else "null", line) for line in lines]
    return Rows(header, "".join(f"{start}{line}\n" for line in lines or [blank] * keep_empty))


def point_columns(labels: tuple[str, ...]) -> list[str]:
    return [csv_cell(f"{axis}_{label}") for label in labels for axis in "xy"]


@lru_cache(maxsize=8)
def _layout(
    kind: str, leading: tuple[str, ...], fields: tuple[str, ...], scheme: Scheme
) -> tuple[str, str, str]:
    """The header, the template of a row after its leading columns, and the same for no face."""
    labels = point_labels(scheme)

    def array(item: str, count: int = len(labels)) -> str:
        return f"[{', '.join([item] * count)}]"

    layouts = {
        "face": (["face"], "%d"),
        "id": (["id"], "%d"),
        "box": (BOX_COLUMNS, array("%.2f", 4)),
        "confidence": (["confidence"], "%.4f"),
        "pose": (POSE_COLUMNS, '{"pitch": %.2f, "yaw": %.2f, "roll": %.2f}'),
        "points": (point_columns(labels), array("[%.3f, %.3f]")),
        "occlusion": ([csv_cell(f"occlusion_{label}") for label in labels], array("%.3f")),
        "error": ([csv_cell(f"error_{label}") for label in labels], array("%.2f")),
    }
    template = ", ".join(f'"{name}": {layouts[name][1]}' for name in fields) + "}"
    if kind != "csv":
        return "", template, '"face": null}'
    columns = [column for name in fields for column in layouts[name][0]]
    cells = re.findall(r"%d|%\.\df", template)
    return ",".join([*leading, *columns]) + "\n", ",".join(cells), "," * (len(cells) - 1)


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


def to_samples(image: PathLike | None, faces: Faces, originals: Sequence[Sample] = ()) -> list[Sample]:
    """Faces as labels for `write_dataset`. Each keeps the box, id, scale and subset of its original."""
    samples = []
    for row, (points, box) in enumerate(zip(faces.points, faces.boxes, strict=True)):
        original = originals[row] if originals else Sample(None, points, box)
        samples.append(
            Sample(
                None if image is None else Path(image),
                points.astype(np.float64).round(3),
                original.box.round(3),
                None if faces.occlusion is None else faces.occlusion[row] > 0.5,
                has_box=original.has_box,
                id=original.id if faces.ids is None else str(faces.ids[row]),
                scale=original.scale,
                pose=None if faces.pose is None else faces.pose[row].astype(np.float64).round(2),
                subset=original.subset,
            )
        )
    return samples
