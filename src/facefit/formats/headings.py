"""What a table's headings mean: which are a box, a pose, the points, and the points' marks."""

import re
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np

from facefit.formats.columns import MESH_COLUMNS, POSE_COLUMNS
from facefit.formats.point_names import counting_order
from facefit.formats.tables import heading_key

_UNIT = re.compile(r"\s*[(\[](px|pix|pixels?)[)\]]$|(?<=[xy])_px$", re.I)
# The ways to name a coordinate. A point's label is `before` and `after`, joined.
_SPELLINGS = tuple(
    re.compile(pattern, re.S)
    for pattern in (
        r"(?P<before>)(?P<axis>[xyXY])(?:[ _.-]|(?=\d))(?P<after>.+)",  # x1, x_nose
        r"(?P<before>.+?)(?:[ _.-]|(?<=\d)|(?<=[a-z])(?=[XY]))(?P<axis>[xyXY])(?P<after>)",  # nose_x, 1.X, noseX
        r"(?P<before>.+[ _.-])(?P<axis>[xyXY])[ _.-]?(?P<after>\d+)",  # lm_x1
        r"(?P<before>[A-Za-z_ ]{3,})(?P<axis>[xy])(?P<after>)",  # nosex
    )
)
_ANY_COORDINATE = re.compile(r"(?<![A-Za-z])[xyzXYZ](?![A-Za-z])|(?<=[a-z])[XYZ]$|^(c[xy]|[xy](min|max))$")
_INNER_X = re.compile(r"[xX](?=[ _.-]?\d+$)")
_NO_POINT = re.compile(r"(head|pose)?_?(pose|gaze|rot|rotation|angle|euler|b?box)(_?(\w|angle))?")
MARKS = (
    "v",
    "vis",
    "visible",
    "visibility",
    "score",
    "conf",
    "confidence",
    "likelihood",
    "prob",
    "probability",
    "c",
)
_OCCLUSIONS = ("occlusion", "occluded", "hidden")

_BOX_WORD = re.compile(r"^(face|det|detection)?(bounding)?(b?box|bb|rect|roi)|^face|b?box$")
# Each kind of box has its spellings, without separators, and its map to x0 y0 x1 y1.
_CORNERS = np.eye(4)
_CORNER_AND_SIZE = np.array([[1, 0, 0, 0], [0, 1, 0, 0], [1, 0, 1, 0], [0, 1, 0, 1]])
_CENTRE_AND_SIZE = np.array([[1, 0, -0.5, 0], [0, 1, 0, -0.5], [1, 0, 0.5, 0], [0, 1, 0, 0.5]])
_CORNER_PAIRS = (
    *("xmin ymin xmax ymax", "minx miny maxx maxy", "left top right bottom", "xtl ytl xbr ybr"),
    *("x0 y0 x1 y1", "x1 y1 x2 y2"),
)
_FIRST_CORNERS = ("x y", "bx by", "left top", "xmin ymin", "x0 y0", "x1 y1")
_CENTRES = ("xcenter ycenter", "xcentre ycentre", "centerx centery", "centrex centrey", "cx cy", "xc yc")
_SIZES = ("width height", "w h")
_BOXES = (
    *((names.split(), _CORNERS) for names in _CORNER_PAIRS),
    *((" ".join(names).split(), _CORNER_AND_SIZE) for names in product(_FIRST_CORNERS, _SIZES)),
    *((" ".join(names).split(), _CENTRE_AND_SIZE) for names in product(_CENTRES, _SIZES)),
)


class Box(NamedTuple):
    columns: list[int]
    to_corners: np.ndarray


@dataclass(frozen=True)
class Headings:
    """Lists of columns; a list is empty where the table has no such thing.

    Attributes:
        index: the first column with each `heading_key`.
        points: x, y, x, y... in the order of `labels`. `marks` and `occlusion` have one for each point.
        strays: those that look like coordinates, and are neither the box nor the points.
    """

    index: dict[str, int]
    box: Box
    pose: list[int]
    labels: list[str]
    points: list[int]
    marks: list[int]
    occlusion: list[int]
    strays: list[int]

    @classmethod
    def of(cls, header: list[str]) -> "Headings":
        header = [_UNIT.sub("", heading) for heading in header]
        index = {heading_key(heading): column for column, heading in reversed(list(enumerate(header)))}
        box = _box(header)
        plain = [heading.lower() for heading in header]
        has_mesh = MESH_COLUMNS.issubset(plain)
        taken = {
            *box.columns,
            *(c for c, heading in enumerate(plain) if has_mesh and heading in MESH_COLUMNS),
        }
        found = _coordinates(header, taken)
        labels = _paired_labels(found)
        points = [found[label, axis][0] for label in labels for axis in "xy"]
        of_x = [header[column] for column in points[::2]]
        poses = ([prefix + name for name in POSE_COLUMNS] for prefix in ("", "pose_", "head_"))
        used = {*taken, *points}
        return cls(
            index,
            box,
            next(filter(None, (_columns(index, names) for names in poses)), []),
            labels,
            points,
            _of_each_point(index, labels, of_x, MARKS),
            _of_each_point(index, labels, of_x, _OCCLUSIONS),
            [c for c, heading in enumerate(header) if c not in used and _ANY_COORDINATE.search(heading)],
        )

    def column(self, *keys: str) -> int | None:
        return next((self.index[key] for key in keys if key in self.index), None)


def _columns(index: dict[str, int], keys: Iterable[str]) -> list[int]:
    columns = [index.get(key, -1) for key in keys]
    return [] if -1 in columns else columns


def _box(header: list[str]) -> Box:
    """Columns with a word such as bbox go first. Bare ones must not be the first of several points."""
    plain = [re.sub(r"[\W_]", "", heading.lower()) for heading in header]
    worded = {_BOX_WORD.sub("", key): c for c, key in enumerate(plain) if _BOX_WORD.search(key)}
    bare = {key: c for c, key in reversed(list(enumerate(plain)))}
    for index in (worded, bare):
        for names, to_corners in _BOXES:
            columns = _columns(index, names[:2]) + _columns(bare | index, names[2:])
            if len(columns) < len(names) or _goes_on(names, index):
                continue
            if index is worded or _is_bare_box(header, names, columns, has_size=to_corners is not _CORNERS):
                return Box(columns, to_corners)
    return Box([], np.empty((0, 0)))


def _goes_on(names: list[str], index: dict[str, int]) -> bool:
    return names[0] in ("x0", "x1") and any(f"x{n}" in index and f"x{n}" not in names for n in range(4))


def _is_bare_box(header: list[str], names: list[str], columns: list[int], *, has_size: bool) -> bool:
    if has_size:  # a width that stands elsewhere is the picture's
        return min(columns) == columns[0] and max(columns) == columns[0] + 3
    if names[0] not in ("x0", "x1"):
        return True
    return [header[c].lower() for c in columns] == ["x0", "y0", "x1", "y1"] or bool(
        _coordinates(header, columns)
    )


def _coordinates(header: list[str], taken: Container[int]) -> dict[tuple[str, str], list[int]]:
    """The columns of each label and axis, in the spelling that gives the most points."""
    is_openface = {"x_0", "X_0"} <= set(header)  # its capitals are millimetres in space
    best: dict[tuple[str, str], list[int]] = {}
    most = 0
    for spelling in _SPELLINGS:
        found = defaultdict(list)
        for column, match in enumerate(map(spelling.fullmatch, header)):
            if match and column not in taken and not (is_openface and match["axis"].isupper()):
                label = match["before"] + match["after"]
                if not (match["before"] and _NO_POINT.fullmatch(heading_key(label))):
                    found[label, match["axis"].lower()].append(column)
        pairs = {label for label, axis in found if axis == "x" and (label, "y") in found}
        if len(pairs) > most:
            most = len(pairs)
            # The last spelling also fits words such as "index".
            best = {key: c for key, c in found.items() if key[0] in pairs or spelling is not _SPELLINGS[-1]}
    return best


def _paired_labels(found: dict[tuple[str, str], list[int]]) -> list[str]:
    labels = list(dict.fromkeys(label for label, _ in found))
    for label, axis in product(labels, "xy"):
        if len(found.get((label, axis), ())) != 1:
            raise ValueError(f"point {label!r} needs one column for x and one for y")
    return [labels[i] for i in counting_order(labels)]


def _of_each_point(
    index: dict[str, int], labels: list[str], of_x: list[str], words: tuple[str, ...]
) -> list[int]:
    """Columns that are named for each point with one of the words: as v_nose, nose_v or lm_v1."""

    def spellings(word: str) -> Iterator[Iterable[str]]:
        for joint in ("_", ""):
            yield (f"{word}{joint}{label}" for label in labels)
            yield (f"{label}{joint}{word}" for label in labels)
        if all(map(_INNER_X.search, of_x)):
            yield (_INNER_X.sub(word, heading) for heading in of_x)

    found = (_columns(index, map(heading_key, names)) for word in words for names in spellings(word))
    return next(filter(None, found), [])
