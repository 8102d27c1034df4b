"""CSV with one row an object: other people's tables, CelebA's lists, our datasets and our results."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from facefit.dataset import Dataset
from facefit.errors import listed
from facefit.formats.columns import BOX_COLUMNS, POSE_COLUMNS, point_columns
from facefit.formats.headings import Headings
from facefit.formats.point_names import named_scheme
from facefit.formats.records import Labels, Record, Source
from facefit.formats.tables import Table, is_summary
from facefit.formats.text import blaming, csv_cell, format_number, log, relative_name
from facefit.schemes import point_labels


def is_header(table: Table) -> bool:
    with blaming(table.first.where):
        headings = Headings.of(table.header)
    return bool(headings.points or headings.box.columns)


def read(source: Source, id_column: str = "id") -> Labels:
    table = source.table(is_header)
    headings = Headings.of(table.header)
    are_results = headings.index.keys() >= {"face", BOX_COLUMNS[0]}
    scalars = [
        [column] if (column := headings.column(key)) is not None else [] for key in ("scale", "confidence")
    ]
    blocks = [
        headings.points,
        headings.marks,
        headings.occlusion,
        headings.box.columns,
        headings.pose,
        *scalars,
    ]
    numbers = [column for block in blocks for column in block]
    ends = np.cumsum(list(map(len, blocks))).tolist()
    spans = list(map(slice, [0, *ends], ends))
    others = sorted(set(range(len(table.header))) - {*numbers, *headings.strays})
    picture = headings.column("file") if are_results else table.picture_column(others, source.has_pictures)
    identity = None if headings.column(id_column) == picture else headings.column(id_column)
    records = []
    for row in table.body():
        if is_summary(row, picture):
            continue
        with blaming(row.where):
            values = table.numbers(row, numbers)
            points, marks, occlusion, box, pose, scale, confidence = (values[span] for span in spans)
            records.append(
                Record(
                    row.where,
                    row.text(picture) or None,
                    points.reshape(-1, 2),
                    headings.box.to_corners @ box,
                    occlusion.clip(0, 1).round() if len(occlusion) else None,
                    marks=marks if len(marks) else None,
                    id=row.text(identity) or None,
                    scale=float(scale[0]) if (scale > 0).any() else None,
                    pose=pose if len(pose) else None,
                    confidence=float(confidence[0]) if np.isfinite(confidence).any() else None,
                    subset=row.text(headings.column("subset")),
                )
            )
    if headings.strays:
        log.warning(
            "%s: left out the column(s) %s", source.path, listed([table.header[c] for c in headings.strays])
        )
    with blaming(source.path):
        scheme = named_scheme(headings.labels) if headings.labels else None
    meanings = {"pictures": [] if picture is None else [picture], "the box": headings.box.columns}
    remarks = [
        f"{what} from the column(s) {listed([table.header[c] or '(unnamed)' for c in columns])}"
        for what, columns in (meanings | {"visibility or scores": headings.marks}).items()
        if columns
    ]
    return Labels(records, scheme, y_up=False if are_results else None, remarks=remarks)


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
        (("confidence",), dataset.confidences[:, None]),
        (POSE_COLUMNS, [[np.nan] * 3 if sample.pose is None else sample.pose for sample in dataset]),
        (coordinates := point_columns(labels), dataset.points.reshape(len(dataset), 2 * len(labels))),
        ([csv_cell(f"occlusion_{label}") for label in labels], [sample.occluded for sample in dataset]),
    ]
    kept = [(names, rows) for names, rows in blocks if names is coordinates or np.isfinite(rows).any()]
    lines = [",".join([*texts, *(name for names, _ in kept for name in names)])]
    for *cells, numbers in zip(*texts.values(), np.hstack([rows for _, rows in kept]), strict=True):
        lines.append(",".join([*map(csv_cell, cells), *map(format_number, numbers.tolist())]))
    return {path: "\n".join(lines) + "\n"}
