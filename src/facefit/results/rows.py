"""Results with one row a face, as CSV, a JSON array or JSON Lines."""

import json
import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from facefit._util.files import PathLike
from facefit.dataset import Sample
from facefit.faces import Faces, in_row_order
from facefit.fields import Field
from facefit.formats.text import csv_cell
from facefit.schemes import Scheme, point_labels

RESULT_KINDS = ("csv", "json", "jsonl")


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
    arrays = faces.arrays
    layout = _layout(kind, tuple(leading), tuple(arrays), faces.scheme)
    if kind == "csv":
        start = "".join(f"{csv_cell(v) if isinstance(v, str) else v}," for v in leading.values())
    else:
        start = "{" + "".join(f'"{name}": {json.dumps(value)}, ' for name, value in leading.items())
    if not len(faces):
        return Rows(layout.header, f"{start}{layout.no_face}\n" if keep_empty else "")
    columns = (getattr(faces, name).reshape(len(faces), -1) for name in layout.names)
    table = np.column_stack([np.arange(len(faces)), *columns])
    lines = [layout.template % tuple(row) for row in table.tolist()]
    if not np.isfinite(table).all():
        lines = [re.sub(r"-?\b(nan|inf)\b", "" if kind == "csv" else "null", line) for line in lines]
    return Rows(layout.header, "".join(f"{start}{line}\n" for line in lines))


class _Layout(NamedTuple):
    header: str
    names: list[str]  # the attributes of Faces, in the order of their columns
    template: str  # of a row, after its leading columns
    no_face: str


@lru_cache(maxsize=8)
def _layout(kind: str, leading: tuple[str, ...], present: tuple[str, ...], scheme: Scheme) -> _Layout:
    fields = in_row_order(present)
    names = list(fields)
    ordered = fields.values()
    if kind != "csv":
        members = "".join(f', "{field.key}": {_json_template(field, len(scheme))}' for field in ordered)
        return _Layout("", names, f'"face": %d{members}}}', '"face": null}')
    labels = point_labels(scheme)
    columns = [(column, field) for field in ordered for column in field.columns(labels)]
    header = ",".join([*leading, "face", *(csv_cell(column) for column, _ in columns)])
    template = ",".join(["%d", *(_number_template(field) for _, field in columns)])
    return _Layout(header + "\n", names, template, "," * len(columns))


def _number_template(field: Field) -> str:
    return f"%.{field.decimals}f"


def _json_template(field: Field, n_points: int) -> str:
    item = _number_template(field)
    if field.keyed:
        item = "{" + ", ".join(f'"{name}": {item}' for name in field.components) + "}"
    elif field.components:
        item = "[" + ", ".join([item] * len(field.components)) + "]"
    return (
        "[" + ", ".join([item] * field.shape(n_points)[0]) + "]" if field.per_point or field.items else item
    )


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
                confidence=None if faces.confidence is None else round(float(faces.confidence[row]), 4),
                coco_ids=original.coco_ids,
                subset=original.subset,
            )
        )
    return samples
