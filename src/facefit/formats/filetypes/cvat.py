"""CVAT for images 1.1: an object is a skeleton, a run of points, or single points with labels."""

from collections import defaultdict
from xml.etree.ElementTree import Element, ParseError

import numpy as np
from defusedxml import DefusedXmlException, ElementTree

from facefit.formats.records import Labels, Record, Source, named_labels, stated_size
from facefit.formats.shapes import Points, Shape, ellipse, objects_among
from facefit.formats.text import blaming, parse_numbers, read_text

_SINGLE = "single points"
Found = tuple[Record, Points, list[str]]  # with the names of the hidden points


def read(source: Source) -> Labels:
    by_label: dict[str, list[Found]] = defaultdict(list)
    pictures = []
    with blaming(source.path):
        try:
            root = ElementTree.fromstring(read_text(source.path))
        except (ParseError, DefusedXmlException) as error:
            raise ValueError(f"not valid XML: {error}") from error
        if root.find("track") is not None:
            raise ValueError("is CVAT for video; export it as 'CVAT for images', with the pictures")
        for number, image in enumerate(root.iter("image"), 1):
            with blaming(where := f"{source.path}, image {number}"):
                size = stated_size(image.get("width"), image.get("height"))
                pictures.append(Record(where, image.attrib["name"], size=size))
                for label, points, box, hidden in _objects(image):
                    by_label[label].append(
                        (Record(where, image.attrib["name"], box=box, size=size), points, hidden)
                    )
        with_points = {label: found for label, found in by_label.items() if any(item[1] for item in found)}
        objects = source.choose(with_points, "labels") if with_points else by_label[_SINGLE]
    labels = named_labels(source, [item[:2] for item in objects], pictures)
    if labels.scheme and any(hidden for *_, hidden in objects):
        for record, _, hidden in objects:
            record.occluded = np.isin(labels.names, hidden).astype(float)
    return labels


def _objects(image: Element) -> list[tuple[str, Points, np.ndarray | None, list[str]]]:
    """Each object's label, points, box and hidden points."""
    shapes = [shape for element in image if (shape := _shape(element))]
    found = []
    for element in image:
        parts = [part for part in element.iterfind("points") if part.get("outside") != "1"]
        points = {part.attrib["label"]: _corners(part)[0] for part in parts}
        if element.tag == "points" and len(run := _corners(element)) > 1:
            points = {str(number): point for number, point in enumerate(run)}
        if points:
            own = [Shape(name, point[None], element.get("group_id")) for name, point in points.items()]
            boxes = [shape for shape in shapes if shape.is_box and shape.group == element.get("group_id")]
            ((_, box),) = objects_among([*own, *boxes])
            found.append((element.attrib["label"], points, box, _hidden(parts)))
    singles = [element for element in image.iterfind("points") if len(_corners(element)) == 1]
    for points, box in objects_among(shapes) if singles or not found else ():
        own_elements = [
            e for e in singles if np.array_equal(points.get(e.attrib["label"], ()), _corners(e)[0])
        ]
        found.append((_SINGLE, points, box, _hidden(own_elements)))
    return found


def _hidden(elements: list[Element]) -> list[str]:
    return [element.attrib["label"] for element in elements if element.get("occluded") == "1"]


def _corners(element: Element) -> np.ndarray:
    return parse_numbers(element.attrib["points"].replace(";", ",").split(",")).reshape(-1, 2)


def _shape(element: Element) -> Shape | None:
    def pairs(*names: str) -> np.ndarray:
        return parse_numbers([element.attrib[name] for name in names]).reshape(-1, 2)

    if element.tag == "box":
        corners = pairs("xtl", "ytl", "xbr", "ybr")
    elif element.tag == "ellipse":
        corners = ellipse(*pairs("cx", "cy", "rx", "ry"))
    elif element.tag == "polygon" or (element.tag == "points" and len(_corners(element)) == 1):
        corners = _corners(element)
    else:
        return None
    return Shape(element.attrib["label"], corners, element.get("group_id"), element.tag == "box")
