"""The formats that exist, and which one a file is in."""

import re
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path
from typing import Any

from facefit.errors import FacefitError
from facefit.formats.records import Source
from facefit.formats.text import blaming


@dataclass(frozen=True)
class Format:
    """A format's module has `read(source)` and, if `holds` is not None, `write(dataset, path)`.

    Attributes:
        exif: whether its tools show a picture upright, so that labels follow the EXIF orientation.
        holds: what a written file keeps besides the points; see `write.losses`.
    """

    title: str
    module: str
    suffixes: tuple[str, ...]
    exif: bool
    holds: tuple[str, ...] | None = None
    y_up: bool = False

    def load(self) -> Any:
        return import_module(f"facefit.formats.filetypes.{self.module}")


_ALL = (
    "boxes",
    "visibility",
    "ids",
    "scales",
    "poses",
    "subsets",
    "confidences",
    "point names",
    "fractions of a pixel",
)

FORMATS = {
    "pts": Format("iBUG .pts", "pts", (".pts",), False, ("boxes", "subsets", "fractions of a pixel")),
    "imglab": Format("imglab XML", "imglab", (".xml",), False, ("boxes", "point names")),
    "coco": Format("COCO", "coco", (".json",), True, (*_ALL, "mirror pairs")),
    "tps": Format("TPS", "tps", (".tps",), False, ("ids", "scales", "fractions of a pixel"), y_up=True),
    "csv": Format("CSV", "table", (".csv", ".tsv"), True, _ALL),
    "bare": Format("CSV without a header", "bare_table", (), True),
    "long": Format("ImageJ table", "long_table", (), False),
    "deeplabcut": Format("DeepLabCut", "deeplabcut", (), True),
    "sleap": Format("SLEAP", "sleap", (".slp",), False),
    "cvat": Format("CVAT XML", "cvat", (), True),
    "label studio": Format("Label Studio", "label_studio", (), True),
    "coco results": Format("COCO result list", "coco_results", (), True),
    "yolo lines": Format("YOLO predictions", "yolo_lines", (), True),
    "labelme": Format("LabelMe", "labelme", (), True),
    "ljson": Format("LJSON", "ljson", (".ljson",), False),
    "yolo": Format("YOLO-pose", "yolo", (".yaml", ".yml"), True),
    "wflw": Format("WFLW list", "wflw", (".txt",), True),
    "results": Format("results", "result_json", (".jsonl",), True),
}
WRITABLE = tuple(name for name, known in FORMATS.items() if known.holds is not None)

_BY_SUFFIX = {suffix: name for name, known in FORMATS.items() for suffix in known.suffixes}


def is_annotation_file(path: Path) -> bool:
    """Whether the name is that of an annotation or result file rather than of a picture."""
    return path.suffix.lower() in _BY_SUFFIX and not path.is_dir()


def writable_format(path: Path, name: str | None = None) -> Format:
    """The named format, or the one that the path's extension asks for; a folder holds .pts files."""
    if name and name not in WRITABLE:
        raise FacefitError(f"cannot write the format {name!r}; choose from {', '.join(WRITABLE)}")
    name = name or (_BY_SUFFIX.get(path.suffix.lower()) if path.suffix and not path.is_dir() else "pts")
    if name not in WRITABLE or path.suffix.lower() == ".tsv":
        raise FacefitError(
            f"{path}: cannot write this format; end the name in .json (COCO), .xml (imglab), .tps or .csv, "
            "or name a folder for .pts files"
        )
    return FORMATS[name]


def recognise(source: Source) -> tuple[Format, Source]:
    """The format, and the source narrowed to one file if it is a folder with a single annotation file."""
    path = source.path
    if not path.exists():
        raise FacefitError(f"{path}: no such file or folder")
    if path.is_dir():
        return _recognise_folder(source)
    if not path.stat().st_size:
        raise FacefitError(f"{path}: is empty")
    name = _BY_SUFFIX.get(path.suffix.lower())
    if name in _LOOKS:
        name = _LOOKS[name](source)
    if name is None:
        titles = ", ".join(known.title for known in FORMATS.values())
        raise FacefitError(f"{path}: not in a format that facefit reads ({titles})")
    return FORMATS[name], source


def _json_format(source: Source) -> str | None:
    is_list = isinstance(source.json, list)
    if is_list and not source.json:
        return "results"
    keys = source.json[0] if is_list else source.json
    of_rows = {
        "face": "results",
        "image_id": "coco results",
        "data": "label studio",
        "annotation_id": "label studio",
    }
    of_wholes = {"annotations": "coco", "shapes": "labelme", "groups": "ljson", "landmarks": "ljson"}
    marks = of_rows if is_list else of_wholes
    return next((name for key, name in marks.items() if isinstance(keys, dict) and key in keys), None)


def _start(path: Path) -> bytes:
    """The first characters, if they are ASCII: in UTF-16 too."""
    with blaming(path), path.open("rb") as file:
        return file.read(4096).replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe")


def _xml_format(source: Source) -> str:
    return "cvat" if b"<annotations" in _start(source.path) else "imglab"


def _yaml_format(source: Source) -> str:
    project = FORMATS["deeplabcut"].load()
    return (
        "deeplabcut" if source.path.name == project.CONFIG and project.is_project(source.folder) else "yolo"
    )


def _table_format(source: Source) -> str:
    """By the first line that is some layout's header."""
    layouts = {name: FORMATS[name].load() for name in ("deeplabcut", "long", "csv", "bare")}
    return next(
        (name for table in source.tables for name, layout in layouts.items() if layout.is_header(table)),
        "csv",
    )


def _is_yolo(path: Path) -> bool:
    return bool(
        re.match(
            rb"\s*\d+([ \t]+([01](\.\d*)?|\d\.?\d*e-\d+)){4}([ \t]+[-\d.e]+)*\s*([\r\n]|$)", _start(path)
        )
    )


def _text_format(source: Source) -> str:
    """Spreadsheets and tpsUtil save as .txt too."""
    start = _start(source.path)
    if re.search(rb"\bLM3?\s*=", start, re.I):
        return "tps"
    if _is_yolo(source.path):
        return "yolo lines"
    return "wflw" if re.match(rb"(\s|#.*\n)*([-\d.,]+[ \t]+){150}", start) else _table_format(source)


# Formats that share an extension are told apart by a look inside.
_LOOKS = {
    "coco": _json_format,
    "imglab": _xml_format,
    "yolo": _yaml_format,
    "csv": _table_format,
    "wflw": _text_format,
}


def _recognise_folder(source: Source) -> tuple[Format, Source]:
    if FORMATS["deeplabcut"].load().is_project(source.path):
        return FORMATS["deeplabcut"], source
    for name in ("pts", "ljson"):
        if source.files(*FORMATS[name].suffixes):
            return FORMATS[name], source
    # Ultralytics leaves its settings beside its predictions.
    yamls = [file for file in source.files(".yaml", ".yml") if file.name != "args.yaml"]
    files = yamls or source.files(*_BY_SUFFIX.keys() - {".txt", ".yaml"}) or source.files(".txt")
    if any(file.suffix == ".txt" and _is_yolo(file) for file in files[:5]):
        return FORMATS["yolo lines"], source
    if len(files) == 1:
        return recognise(replace(source, path=files[0]))
    if any(_json_format(Source(file)) == "labelme" for file in source.files(".json")[:5]):
        return FORMATS["labelme"], source
    names = ", ".join(str(file) for file in files[:4])
    raise FacefitError(
        f"{source.path}: "
        + (f"name one of its annotation files: {names}" if files else "holds no annotation files")
    )
