"""LabelMe and X-AnyLabeling: one JSON file a picture, with point shapes joined by group_id."""

from collections import defaultdict
from typing import Any

import numpy as np

from facefit.formats.point_names import counting_order
from facefit.formats.records import Labels, Record, Source, arrange_named_points, stated_size
from facefit.formats.text import blaming, read_json
from facefit.geometry import tight_boxes


def read(source: Source) -> Labels:
    objects: list[tuple[Record, dict[str, Any]]] = []
    other_shapes = other_files = 0
    for file in source.files(".json"):
        content = source.json if file == source.path else read_json(file)
        if not (isinstance(content, dict) and "shapes" in content):
            other_files += 1
            continue
        with blaming(file):
            image = source.beside(file, content.get("imagePath") or file.stem)
            size = stated_size(content.get("imageWidth"), content.get("imageHeight"))
            groups = defaultdict(list)
            for shape in content["shapes"]:
                groups[shape.get("group_id")].append(shape)
            for shapes in groups.values():
                for points, box in _objects(shapes):
                    record = Record(str(file), image, box=box, subset=source.subset(file), size=size)
                    objects.append((record, points))
            other_shapes += sum(_kind(s) not in ("point", "rectangle") for s in content["shapes"])
    source.note_skipped(other_shapes, "shape(s) that are neither points nor rectangles")
    source.note_skipped(other_files, "JSON file(s) that are not LabelMe's")
    names = _point_order([points for _, points in objects])
    return Labels([record for record, _ in objects], arrange_named_points(source, objects, names, names))


def _kind(shape: dict[str, Any]) -> str | None:
    return "point" if len(shape["points"]) == 1 else shape.get("shape_type")


def _objects(shapes: list[dict[str, Any]]) -> list[tuple[dict[str, Any], np.ndarray | None]]:
    """The objects among shapes of one group_id: one, unless rectangles set several apart."""
    boxes = [tight_boxes(np.array(s["points"], float)) for s in shapes if _kind(s) == "rectangle"]
    points = [
        (str(s["label"]).strip(), np.array(s["points"], float).reshape(2))
        for s in shapes
        if _kind(s) == "point"
    ]
    if not points:
        return [({}, box) for box in boxes]

    def inside(box: np.ndarray) -> list[tuple[str, np.ndarray]]:
        return [
            (label, point) for label, point in points if (box[:2] <= point).all() and (point <= box[2:]).all()
        ]

    if len(dict(points)) == len(points):
        around = [box for box in boxes if 2 * len(inside(box)) > len(points)]
        return [(dict(points), around[0] if len(around) == 1 else None)]
    owned = [inside(box) for box in boxes]
    claimed = [point.tobytes() for own in owned for point in dict(own).values()]
    if sorted(claimed) != sorted(point.tobytes() for _, point in points):
        labels = [label for label, _ in points]
        twice = next(label for label in labels if labels.count(label) > 1)
        raise ValueError(f"several points are labelled {twice!r}; give each object its own group_id")
    return [(dict(own), box) for own, box in zip(owned, boxes, strict=True)]


def _point_order(objects: list[dict[str, Any]]) -> list[str]:
    """By number, or else as in the most complete object, followed by the points that it lacks."""
    names = list(dict.fromkeys(name for points in sorted(objects, key=len, reverse=True) for name in points))
    return [names[index] for index in counting_order(names)]
