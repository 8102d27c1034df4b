"""A table with one row a point, as ImageJ's Results window saves it."""

import re
from collections import defaultdict

from facefit.errors import FacefitError
from facefit.formats.find_images import has_picture_suffix
from facefit.formats.headings import MARKS, Headings
from facefit.formats.records import Labels, Record, Source, named_labels
from facefit.formats.shapes import Points
from facefit.formats.tables import Table, is_summary
from facefit.formats.text import blaming

_POINT_NAMES = ("point", "landmark", "keypoint", "bodypart", "part", "node", "lm", "name", "label")
_OBJECT_NAMES = ("object", "individual", "instance", "specimen", "track", "slice")


def is_header(table: Table) -> bool:
    with blaming(table.first.where):
        headings = Headings.of(table.header)
    strays = [table.header[column].lower() for column in headings.strays]
    is_one_point = strays.count("x") <= 1 and all(headings.column(axis) in headings.strays for axis in "xy")
    return len(headings.labels) < 2 and is_one_point


def read(source: Source) -> Labels:
    table = source.table(is_header)
    headings = Headings.of(table.header)
    numbers = [
        c for c in (headings.column("x"), headings.column("y"), headings.column(*MARKS)) if c is not None
    ]
    others = [column for column, heading in enumerate(table.header) if heading and column not in numbers]
    picture = table.picture_column(others, source.has_pictures)
    if picture is None:
        raise FacefitError(
            f"{source.path}: no column names the pictures; in ImageJ, set 'Display label' and measure"
        )
    name, identity = (
        headings.column(*(key for key in keys if headings.column(key) != picture))
        for keys in (_POINT_NAMES, _OBJECT_NAMES)
    )
    records: dict[tuple[str, str], Record] = {}
    points: dict[tuple[str, str], Points] = defaultdict(dict)
    for row in table.body():
        if is_summary(row, picture):
            continue
        with blaming(row.where):
            key = _picture_name(row.text(picture)), row.text(identity)
            records.setdefault(key, Record(row.where, key[0] or None))
            label = str(len(points[key])) if name is None else row.text(name)
            if label in points[key]:
                raise ValueError(
                    f"{key[0]} has a second point {label!r}; tell objects apart in a column 'object'"
                )
            points[key][label] = table.numbers(row, numbers)
    counts = [len(own) for own in points.values()]
    for record, count in zip(records.values(), counts, strict=True):
        if name is None and count != counts[0]:
            raise FacefitError(f"{record.where}: {count} points, but the first object has {counts[0]}")
    labels = named_labels(source, list(zip(records.values(), points.values(), strict=True)))
    return labels._replace(
        y_up=None, remarks=[f"one row a point; pictures from the column {table.header[picture]}"]
    )


def _picture_name(label: str) -> str:
    """ImageJ adds the selection's name and the slice's, after colons."""
    return next(filter(has_picture_suffix, re.split(r":(?![\\/])", label)), label)
