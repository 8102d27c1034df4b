"""dlib's imglab XML: whole pixels, inclusive boxes, and points ordered by the text of their names.

It is not quite XML: dlib writes UTF-8 under any header, and neither writes nor reads entities.
"""

import io
import re
from pathlib import Path
from typing import Any
from xml.sax import ContentHandler, SAXParseException
from xml.sax.saxutils import quoteattr

import numpy as np
from defusedxml import DefusedXmlException, sax

from facefit.dataset import Dataset
from facefit.formats.point_names import named_scheme, natural_order
from facefit.formats.records import Labels, Record, Source, arrange_points, stated_size
from facefit.formats.text import blaming, log, parse_numbers, read_text, relative_name
from facefit.schemes import point_labels

_ENTITY = r"(#x?[\da-fA-F]+|amp|lt|gt|quot|apos);"
UNWRITABLE = re.compile(rf"""[\x00-\x1f\ud800-\udfff\ufffe\uffff<>]|&{_ENTITY}|".*'|'.*\"""")
_POSITION = re.compile(r"\d+_(?=.)")


class _Collector(ContentHandler):
    def __init__(self, path: Path) -> None:
        super().__init__()
        self.path = path
        self.pictures: list[Record] = []
        self.objects: list[tuple[Record, dict[str, Any]]] = []
        self.parts: dict[str, Any] | None = None

    def setDocumentLocator(self, locator: Any) -> None:
        self.locator = locator

    def __str__(self) -> str:
        return f"{self.path}, line {self.locator.getLineNumber()}"

    def startElement(self, name: str, attrs: Any) -> None:
        if name == "part":
            if self.parts is None:
                raise ValueError("a <part> must be inside a <box>")
            if (label := attrs["name"].strip()) in self.parts:
                raise ValueError(f"the box has two parts named {label!r}")
            try:
                self.parts[label] = float(attrs["x"]), float(attrs["y"])
            except ValueError:
                self.parts[label] = parse_numbers([attrs["x"], attrs["y"]])
        elif name == "box":
            left, top, width, height = parse_numbers(
                [attrs[key] for key in ("left", "top", "width", "height")]
            )
            picture, box = self.pictures[-1], np.array([left, top, left + width - 1, top + height - 1])
            ignored = attrs.get("ignore", "0").lower() not in ("0", "false")
            self.parts = {}
            record = Record(str(self), picture.image, box=box, size=picture.size, ignored=ignored)
            self.objects.append((record, self.parts))
        elif name == "image":
            size, self.parts = stated_size(attrs.get("width"), attrs.get("height")), None
            self.pictures.append(Record(str(self), attrs["file"], size=size))


def read(source: Source) -> Labels:
    collector = _Collector(source.path)
    text = re.sub(f"&(?!{_ENTITY})", "&amp;", read_text(source.path))
    with blaming(collector):
        try:
            sax.parse(io.StringIO(text), collector)
        except SAXParseException as error:
            raise ValueError(f"not valid XML: {error.getMessage()}") from error
        except DefusedXmlException as error:
            raise ValueError("declares XML entities, which are not expanded") from error
    names = sorted(
        {name for _, parts in collector.objects for name in parts}, key=lambda n: (natural_order(n), n)
    )
    if names != sorted(names):
        log.warning("%s: points are in numeric order; dlib would sort their names as text", source.path)
    positioned = names and all(_POSITION.match(name) for name in names)
    shown = [_POSITION.sub("", name, count=1) for name in names] if positioned else names
    with blaming(source.path):
        scheme = named_scheme(shown) if names else None
    arrange_points(collector.objects, names)
    return Labels([record for record, _ in collector.objects] + collector.pictures, scheme)


def write(dataset: Dataset, path: Path) -> dict[Path, str]:
    labels, folder = point_labels(dataset.scheme), path.parent.resolve()
    digits, counted = max(len(str(len(labels) - 1)), 2), labels == tuple(map(str, range(len(labels))))
    names = [quoteattr(f"{i:0{digits}}" + ("" if counted else f"_{label}")) for i, label in enumerate(labels)]
    lines = ['<?xml version="1.0" encoding="UTF-8"?>', "<dataset>", "<images>"]
    for image, rows in dataset.by_image().items():
        name = relative_name(image, folder)
        lines.append(f"  <image file='{name}'>" if '"' in name else f'  <image file="{name}">')
        for sample in (dataset[row] for row in rows):
            left, top, right, bottom = np.nan_to_num(sample.box).round().astype(int).tolist()
            size = f'width="{right - left + 1}" height="{bottom - top + 1}"'
            parts = zip(names, sample.points.round().tolist(), strict=True)
            body = "".join(
                f'      <part name={n} x="{int(x)}" y="{int(y)}"/>\n' for n, (x, y) in parts if x == x
            )
            lines.append(f'    <box top="{top}" left="{left}" {size}>\n{body}    </box>')
        lines.append("  </image>")
    return {path: "\n".join([*lines, "</images>", "</dataset>", ""])}
