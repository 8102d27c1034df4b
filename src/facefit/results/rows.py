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
from facefit.faces import Faces
from facefit.formats.columns import BOX_COLUMNS, POSE_COLUMNS, point_columns
from facefit.formats.point_names import point_labels
from facefit.formats.text import csv_cell
from facefit.schemes import Scheme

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
