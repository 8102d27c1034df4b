"""iBUG .pts files, one an object, counted from 1. A folder's boxes.csv adds boxes, counted from 0."""

import posixpath
import re
from collections import Counter
from dataclasses import replace
from pathlib import Path

from facefit._util.files import short_stem
from facefit.dataset import Dataset
from facefit.errors import FacefitError
from facefit.formats.filetypes import table
from facefit.formats.records import Labels, Record, Source
from facefit.formats.text import (
    blaming,
    csv_cell,
    filled_lines,
    format_number,
    log,
    parse_numbers,
    relative_name,
)

BOXES_FILE = "boxes.csv"
UNWRITABLE = re.compile(r"[\ud800-\udfff]")  # bytes that are not UTF-8, for which boxes.csv would be refused


def read(source: Source) -> Labels:
    files = {source.beside(file, file.stem): file for file in source.files(".pts")}
    listed = _listed_boxes(source)
    if source.path.is_dir():
        source.note_skipped(len(listed.keys() - files.keys()), f"row(s) of {BOXES_FILE} without a .pts file")
    # photo_1.pts and photo_2.pts may both be of photo.jpg.
    pictures = source.found_or({stem: re.sub(r"_\d+$", "", stem) for stem in files if stem not in listed})
    records = []
    for stem, file in files.items():
        record = listed.get(stem) or Record("", pictures[stem])
        record.where, record.subset = str(file), source.subset(file)
        _read_points(file, record, source.pts_base)
        records.append(record)
    return Labels(records)


def _listed_boxes(source: Source) -> dict[str, Record]:
    """The rows of the boxes.csv in the folder or above it, by the stem of their `pts` or picture."""
    above = not (source.folder / BOXES_FILE).is_file()
    folder, prefix = (source.folder.parent, f"{source.folder.name}/") if above else (source.folder, "")
    listed: dict[str, Record] = {}
    boxes = replace(source, path=folder / BOXES_FILE)
    for row in table.read(boxes, id_column="pts").records if boxes.path.is_file() else ():
        stem = posixpath.splitext(posixpath.normpath((row.id or row.image or "").replace("\\", "/")))[0]
        if stem in listed:
            raise FacefitError(f"{row.where}: a second box for {stem}.pts; name each file in a column 'pts'")
        row.id, row.image = None, row.image and posixpath.join("../" * above, row.image)
        listed[stem] = row
    return {stem.removeprefix(prefix): row for stem, row in listed.items() if stem.startswith(prefix)}


def _read_points(file: Path, record: Record, base: int) -> None:
    cells: list[str] = []
    count, closed, opened = None, False, False
    for where, line in filled_lines(file):
        if not opened:
            count = found[1] if (found := re.match(r"n_points\s*:\s*(\d{1,9})", line, re.I)) else count
            opened = line.endswith("{")
        elif closed:
            raise FacefitError(f"{where}: text after the closing brace")
        else:
            closed, pair = line.endswith("}"), line.removesuffix("}").split()
            if len(pair) not in (0, 2):
                raise FacefitError(f"{where}: expected x and y, not {line[:40]!r}")
            cells += pair
    with blaming(file):
        if not closed:
            raise ValueError("the points must stand between { and }; is the file cut short?")
        if count and 2 * int(count) != len(cells):
            raise ValueError(f"n_points is {count}, but {len(cells) // 2} points follow")
        record.set_points(parse_numbers(cells).reshape(-1, 2) - base)


def write(dataset: Dataset, path: Path) -> dict[Path, str]:
    """One .pts file, or a folder of them with a boxes.csv that also says where the pictures are."""
    bodies = ["".join(f"{x:.10g} {y:.10g}\n" for x, y in (sample.points + 1).tolist()) for sample in dataset]
    texts = [f"version: 1\nn_points: {len(dataset.scheme)}\n{{\n{body}}}\n" for body in bodies]
    if path.suffix.lower() == ".pts":
        if len(dataset) != 1:
            raise FacefitError(f"{path}: a .pts file holds one object, not {len(dataset)}; name a folder")
        return {path: texts[0]}
    files, rows, folder = {}, ["image,x0,y0,x1,y1,pts\n"], path.resolve()
    for sample, name, text in zip(dataset, _file_names(dataset), texts, strict=True):
        files[path / name] = text
        box = [format_number(value) if sample.has_box else "" for value in sample.box.tolist()]
        rows.append(",".join([csv_cell(relative_name(sample.image, folder)), *box, csv_cell(name)]) + "\n")
    if others := len(set(Source(path).files(".pts")) - {path, *files}):
        log.warning("%s: already holds %d other .pts file(s), which will be read with these", path, others)
    return files | {path / BOXES_FILE: "".join(rows)}


def _file_names(dataset: Dataset) -> list[str]:
    """subset/picture.pts, numbered where that is not unique, on a disk that ignores case too."""
    folders = [re.sub(r'^\.|[\\/:*?"<>|\x00-\x1f]', "_", sample.subset) for sample in dataset]
    stems = [
        Path(folder, short_stem(sample.image.stem.lstrip(".")) if sample.image else "object").as_posix()
        for folder, sample in zip(folders, dataset, strict=True)
    ]
    counts, used, names = Counter(stem.lower() for stem in stems), Counter[str](), []
    for stem in stems:
        name, key = stem, stem.lower()
        while counts[key] > 1 and name.lower() in counts:
            used[key] += 1
            name = f"{stem}_{used[key]}"
        names.append(f"{name}.pts")
    return names
