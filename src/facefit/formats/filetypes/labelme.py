"""LabelMe and X-AnyLabeling: one JSON file a picture, with point shapes joined by group_id."""

from typing import Any

import numpy as np

from facefit.formats.records import Labels, Record, Source, named_labels, stated_size
from facefit.formats.shapes import Points, Shape, ellipse, objects_among
from facefit.formats.text import blaming, read_json

_OPEN = ("line", "linestrip", "points")


def read(source: Source) -> Labels:
    objects: list[tuple[Record, Points]] = []
    other_shapes = other_files = 0
    for file in source.files(".json"):
        content = source.json if file == source.path else read_json(file)
        if not (isinstance(content, dict) and "shapes" in content):
            other_files += 1
            continue
        with blaming(file):
            image = source.beside(file, content.get("imagePath") or file.stem)
            size = stated_size(content.get("imageWidth"), content.get("imageHeight"))
            shapes = [
                _shape(s)
                for s in content["shapes"]
                if len(s["points"]) == 1 or s.get("shape_type") not in _OPEN
            ]
            for points, box in objects_among(shapes):
                objects.append(
                    (Record(str(file), image, box=box, subset=source.subset(file), size=size), points)
                )
            other_shapes += len(content["shapes"]) - len(shapes)
    source.note_skipped(other_shapes, "line(s)")
    source.note_skipped(other_files, "JSON file(s) that are not LabelMe's")
    return named_labels(source, objects)


def _shape(shape: dict[str, Any]) -> Shape:
    corners = np.array(shape["points"], float).reshape(len(shape["points"]), 2)
    kind = shape.get("shape_type")
    if kind == "circle":
        corners = ellipse(corners[0], np.linalg.norm(corners[1] - corners[0]))
    return Shape(str(shape["label"]).strip(), corners, shape.get("group_id"), kind in ("rectangle", "mask"))
