"""Reading our own results from a JSON array or JSON Lines."""

import json
from collections.abc import Iterator
from typing import Any

import numpy as np

from facefit.formats.columns import POSE_COLUMNS
from facefit.formats.records import Labels, Record, Source
from facefit.formats.text import blaming, filled_lines


def read(source: Source) -> Labels:
    rows: Iterator[tuple[str, Any]]
    if source.path.suffix.lower() == ".json":
        rows = ((f"{source.path}, row {number}", row) for number, row in enumerate(source.json, 1))
    else:
        rows = filled_lines(source.path)
    records = []
    for where, row in rows:
        with blaming(where):
            records.append(_record(json.loads(row) if isinstance(row, str) else row, where))
    return Labels(records)


def _record(row: dict[str, Any], where: str) -> Record:
    if row["face"] is None:
        return Record(where, row.get("file"))
    points = np.array(row["points"], float)
    return Record(
        where,
        row.get("file"),
        points,
        row.get("box"),
        np.array(row["occlusion"], float).reshape(len(points)).round() if row.get("occlusion") else None,
        id=None if row.get("id") is None else str(row["id"]),
        confidence=None if row.get("confidence") is None else float(row["confidence"]),
        pose=np.array([row["pose"][angle] for angle in POSE_COLUMNS], float) if row.get("pose") else None,
    )
