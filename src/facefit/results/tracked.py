"""Reading back the tables that `track` writes, frame by frame."""

import json
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from facefit.errors import FacefitError
from facefit.faces import FIELDS, Faces
from facefit.formats.headings import Headings
from facefit.formats.point_names import named_scheme
from facefit.formats.tables import possible_tables
from facefit.formats.text import blaming, filled_lines, read_json
from facefit.results.rows import result_kind
from facefit.schemes import Scheme, numbered_scheme

_NEEDED = ("time", "id", "confidence")


class _Face(NamedTuple):
    file: str
    time: float
    scheme: Scheme
    fields: dict[str, Any]


def read_tracked(path: Path) -> Iterator[tuple[str, Iterator[tuple[float, Faces]]]]:
    """Each video's name, which is empty in a table of one, and its frames that have faces."""
    rows = _csv_faces(path) if result_kind(path) == "csv" else _json_faces(path)
    for file, own in groupby(rows, lambda face: face.file):
        yield file, ((time, _joined(list(faces))) for time, faces in groupby(own, lambda face: face.time))


def _joined(faces: list[_Face]) -> Faces:
    arrays: dict[str, Any] = {
        name: np.array([face.fields[name] for face in faces]) for name in faces[0].fields
    }
    return Faces(scheme=faces[0].scheme, **arrays)


def _not_tracked(path: Path) -> FacefitError:
    return FacefitError(
        f"{path}: is not a table that track wrote as csv, json or jsonl: it lacks {', '.join(_NEEDED)}"
    )


def _csv_faces(path: Path) -> Iterator[_Face]:
    table = next(
        (t for t in possible_tables(path) if {cell.lower() for cell in t.header} >= set(_NEEDED)), None
    )
    if table is None:
        raise _not_tracked(path)
    with blaming(table.first.where):
        headings = Headings.of(table.header)
        scheme = named_scheme(headings.labels)
    time, identity, confidence = (headings.index[name] for name in _NEEDED)
    columns = [time, identity, confidence, *headings.points, *headings.pose, *headings.occlusion]
    ends = np.cumsum([len(_NEEDED), len(headings.points), len(headings.pose)])
    for row in table.body():
        if row.text(identity):
            with blaming(row.where):
                first, points, pose, occlusion = np.split(table.numbers(row, columns), ends)
                fields = {"ids": int(first[1]), "confidence": first[2], "points": points.reshape(-1, 2)}
            fields |= {
                name: values for name, values in (("pose", pose), ("occlusion", occlusion)) if len(values)
            }
            yield _Face(row.text(headings.column("file")), first[0], scheme, fields)


def _json_faces(path: Path) -> Iterator[_Face]:
    with blaming(path):
        is_array = result_kind(path) == "json"
        rows = enumerate(read_json(path), 1) if is_array else filled_lines(path)
        scheme = None
        for place, text in rows:
            with blaming(f"{path}, row {place}" if is_array else place):
                row: Any = text if is_array else json.loads(text)
                if "time" not in row:
                    raise _not_tracked(path)
                if row["face"] is None:
                    continue
                scheme = scheme or numbered_scheme(len(row["points"]))
                if "pose" in row:
                    row["pose"] = [row["pose"][angle] for angle in FIELDS["pose"].components]
                names = (
                    name
                    for name in ("points", "confidence", "pose", "occlusion")
                    if name in row or name in _NEEDED
                )
                fields = {
                    name: np.array(row[name], float).reshape(FIELDS[name].shape(len(scheme)))
                    for name in names
                }
                face = _Face(
                    str(row.get("file", "")), float(row["time"]), scheme, fields | {"ids": int(row["id"])}
                )
            yield face
