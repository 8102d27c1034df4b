"""Objects from the loose points and outlines that LabelMe, CVAT and Label Studio save."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable
from typing import Any, NamedTuple

import numpy as np

from facefit.formats.point_names import counting_order
from facefit.geometry import tight_boxes

Points = dict[str, Any]  # x y by name


class Shape(NamedTuple):
    """A point, (1, 2); a box, as two or four corners; or any other closed outline."""

    label: str
    corners: np.ndarray
    group: Hashable = None
    is_box: bool = False

    def encloses(self, point: "Shape") -> bool:
        if self.is_box:
            box = tight_boxes(self.corners)
            return bool(((box[:2] <= point.corners) & (point.corners <= box[2:])).all())
        from matplotlib.path import Path

        return Path(self.corners).contains_point(tuple(point.corners[0]))

    @property
    def box(self) -> np.ndarray | None:
        return tight_boxes(self.corners) if self.is_box else None


def ellipse(centre: Any, radii: Any) -> np.ndarray:
    angles = np.linspace(0, 2 * np.pi, 48, endpoint=False)
    return np.asarray(centre, float) + np.column_stack([np.cos(angles), np.sin(angles)]) * radii


def objects_among(shapes: Iterable[Shape]) -> list[tuple[Points, np.ndarray | None]]:
    """Each object's points and box. A group is one object, unless its labels repeat: then outlines set them apart."""
    groups = defaultdict(list)
    for shape in shapes:
        groups[shape.group].append(shape)
    return [found for group in groups.values() for found in _objects_in(group)]


def _objects_in(group: list[Shape]) -> list[tuple[Points, np.ndarray | None]]:
    points = [shape for shape in group if len(shape.corners) == 1]
    outlines = [shape for shape in group if len(shape.corners) > 1]
    if not points:
        return [({}, outline.box) for outline in outlines if outline.is_box]
    (commonest, count), *_ = Counter(point.label for point in points).most_common()
    if count == 1:
        around = [o.box for o in outlines if o.is_box and 2 * sum(map(o.encloses, points)) > len(points)]
        return [
            ({point.label: point.corners[0] for point in points}, around[0] if len(around) == 1 else None)
        ]
    owned: list[Points] = [{} for _ in outlines]
    around_each = [[n for n, outline in enumerate(outlines) if outline.encloses(point)] for point in points]
    # Where outlines overlap, a point goes to the one that still lacks it.
    for point, numbers in sorted(zip(points, around_each, strict=True), key=lambda pair: len(pair[1])):
        lacking = [owned[n] for n in numbers if point.label not in owned[n]]
        if len(lacking) != 1:
            raise ValueError(
                f"several points are labelled {commonest!r}; give each object its own group_id, or a shape around it"
            )
        lacking[0][point.label] = point.corners[0]
    return [(own, outline.box) for own, outline in zip(owned, outlines, strict=True) if own or outline.is_box]


def point_order(objects: Iterable[Points]) -> list[str]:
    """By number, or else as in the most complete object, followed by the points that it lacks."""
    names = list(dict.fromkeys(name for points in sorted(objects, key=len, reverse=True) for name in points))
    return [names[index] for index in counting_order(names)]
