"""Label Studio's JSON and JSON-MIN: tasks whose regions are in percent of the picture's size."""

import posixpath
import re
from typing import Any
from urllib.parse import parse_qs, unquote, urlsplit

import numpy as np

from facefit.formats.find_images import has_picture_suffix
from facefit.formats.records import Labels, Record, Source, named_labels, stated_size
from facefit.formats.shapes import Points, Shape, ellipse, objects_among
from facefit.formats.text import blaming

_UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{4,8}-")


def read(source: Source) -> Labels:
    objects: list[tuple[Record, Points]] = []
    pictures = []
    n_earlier = 0
    for number, task in enumerate(source.json, 1):
        with blaming(where := f"{source.path}, task {number}"):
            done = [each for each in task.get("annotations", ()) if not each.get("was_cancelled")]
            n_earlier += len(done[:-1])
            regions = [r | r["value"] for r in done[-1]["result"] if "value" in r] if done else _minimal(task)
            regions = [region for region in regions if "original_width" in region]
            size = (
                stated_size(regions[0]["original_width"], regions[0]["original_height"]) if regions else None
            )
            pictures.append(Record(where, _picture(task.get("data", task))))
            for points, box in objects_among(_shapes(regions)):
                objects.append((Record(where, pictures[-1].image, box=box, size=size), points))
    source.note_skipped(n_earlier, "annotation(s) of tasks that have a later one")
    # Uploads get a prefix that the user's own files lack.
    names = source.found_or(
        {p.image: _UPLOAD_PREFIX.sub("", posixpath.basename(p.image)) for p in pictures if p.image}
    )
    for record in (*pictures, *(record for record, _ in objects)):
        record.image = names[record.image or ""]
    return named_labels(source, objects, pictures)


def _minimal(task: dict[str, Any]) -> list[dict[str, Any]]:
    lists = (value for value in task.values() if isinstance(value, list))
    return [region for regions in lists for region in regions if isinstance(region, dict)]


def _picture(data: dict[str, Any]) -> str:
    for value in data.values():
        address = urlsplit(str(value))
        # d= names a file of local storage.
        name = parse_qs(address.query).get("d", [unquote(address.path)])[0]
        if has_picture_suffix(name):
            return name
    raise ValueError("names no picture")


def _shapes(regions: list[dict[str, Any]]) -> list[Shape]:
    """A region that has points below it in the outliner is their group."""
    parents = {region.get("parentID") for region in regions}
    shapes = []
    for region in regions:
        group = region.get("parentID") or (region.get("id") if region.get("id") in parents else None)
        place = np.array([region.get("x", np.nan), region.get("y", np.nan)], float)
        if "points" in region:
            corners = np.array(region["points"], float).reshape(-1, 2)
        elif "radiusX" in region:
            corners = ellipse(place, [region["radiusX"], region["radiusY"]])
        elif "height" in region:
            corners = place + np.array([[0, 0], [region["width"], region["height"]]], float)
        elif "keypointlabels" in region:
            corners = place[None]
        else:
            continue
        label = str(region.get("keypointlabels", [""])[0])
        pixels = corners * np.array([region["original_width"], region["original_height"]], float) / 100
        shapes.append(Shape(label, pixels, group, is_box="height" in region))
    return shapes
