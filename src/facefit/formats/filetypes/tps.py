"""TPS, from tpsDig and other morphometrics tools: y points up from the bottom of the picture."""

import re
from dataclasses import dataclass, field
from itertools import groupby, islice, pairwise
from pathlib import Path

import numpy as np

from facefit.dataset import Dataset
from facefit.errors import FacefitError
from facefit.formats.find_images import has_picture_suffix
from facefit.formats.point_names import named_scheme
from facefit.formats.records import Labels, Record, Source
from facefit.formats.text import blaming, filled_lines, parse_numbers, relative_name
from facefit.schemes import Scheme

UNWRITABLE = re.compile(r"[\r\n\ud800-\udfff]")  # line breaks, and bytes that are not UTF-8
_FIELD = re.compile(r"([A-Za-z]\w*)\s*=\s*(.*)")
_RUNS = ("LM", "POINTS")
_ON_CURVE = re.compile(r"curve(\d+)_\d+")


@dataclass
class _Specimen:
    where: str
    fields: dict[str, str] = field(default_factory=dict)
    # The landmarks, and then each curve: the line that counts them, and their cells.
    runs: list[tuple[str, list[str]]] = field(default_factory=list)


def read(source: Source) -> Labels:
    specimens = _specimens(source.path)
    if not source.curves and any(specimen.runs[0][1] for specimen in specimens):
        n_cells = sum(len(cells) for specimen in specimens for _, cells in specimen.runs[1:])
        source.note_skipped(n_cells // 2, "point(s) on curves and outlines, which --curves reads")
        for specimen in specimens:
            del specimen.runs[1:]
    source.note_skipped(
        sum(key in specimen.fields for specimen in specimens for key in ("COMMENT", "VARIABLES")),
        "COMMENT and VARIABLES line(s)",
    )
    records = [_record(specimen) for specimen in specimens]
    # geomorph's digitize2d names the picture in ID=.
    ids = [record.id for record in records if record.id and not record.image]
    if ids and (all(map(has_picture_suffix, ids)) or source.has_pictures(ids)):
        for record in records:
            record.image = record.image or record.id
    return Labels(records, _scheme(specimens), y_up=True)


def _specimens(path: Path) -> list[_Specimen]:
    specimens: list[_Specimen] = []
    key = ""
    for where, line in filled_lines(path):
        if found := _FIELD.fullmatch(line):
            if (key := found[1].upper()) == "LM3":
                raise FacefitError(f"{where}: three-dimensional landmarks (LM3) are not supported")
            if key == "LM":
                specimens.append(_Specimen(where))
            if specimens and key in _RUNS:
                specimens[-1].runs.append((f"{key}={found[2]}", []))
            elif specimens:
                specimens[-1].fields[key] = found[2]
        elif specimens and key in _RUNS and len(pair := line.split()) == 2:
            specimens[-1].runs[-1][1].extend(pair)
        elif specimens and key != "COMMENT":
            raise FacefitError(
                f"{where}: expected {'x and y' if key in _RUNS else 'NAME=value'}, not {line[:40]!r}"
            )
    return specimens


def _record(specimen: _Specimen) -> Record:
    fields = specimen.fields
    with blaming(specimen.where):
        for line, cells in specimen.runs:
            count = line.partition("=")[2]
            if not count.isdecimal() or 2 * int(count) != len(cells):
                raise ValueError(f"{line}, but {len(cells) // 2} points follow")
        numbers = parse_numbers(
            [*(cell for _, cells in specimen.runs for cell in cells), fields.get("SCALE") or "nan"]
        )
        return Record(
            specimen.where,
            fields.get("IMAGE", "").strip('"') or None,
            numbers[:-1].reshape(-1, 2),
            id=fields.get("ID") or None,
            scale=float(numbers[-1]) if numbers[-1] > 0 else None,
        )


def _scheme(specimens: list[_Specimen]) -> Scheme | None:
    """With curves: the landmarks, and then each curve's points, whose names let `write` find the curves again."""
    layouts = {tuple(len(cells) // 2 for _, cells in specimen.runs): specimen for specimen in specimens}
    layouts = {layout: specimen for layout, specimen in layouts.items() if any(layout)}
    if all(len(layout) == 1 for layout in layouts):
        return None
    ((n_landmarks, *curves), first), *others = layouts.items()
    if others:
        raise FacefitError(
            f"{others[0][1].where}: its curves differ in length from others; resample them in tpsDig"
        )
    names = [str(number) for number in range(n_landmarks)]
    edges: list[tuple[int, int]] = []
    for number, count in enumerate(curves, 1):
        edges += pairwise(range(len(names), len(names) + count))
        names += [f"curve{number}_{point}" for point in range(count)]
    with blaming(first.where):
        return named_scheme(names, edges)


def curve_lengths(scheme: Scheme) -> list[int]:
    """Of the curves that end its points."""
    curves = [found and found[1] for found in map(_ON_CURVE.fullmatch, scheme.names)]
    runs = [(curve, len(list(run))) for curve, run in groupby(curves)]
    return [length for curve, length in runs if curve] if all(curve for curve, _ in runs[1:]) else []


def write(dataset: Dataset, path: Path) -> dict[Path, str]:
    blocks, folder = [], path.parent.resolve()
    curves = curve_lengths(dataset.scheme)
    n_landmarks = len(dataset.scheme) - sum(curves)
    for sample in dataset:
        points = iter(f"{x:.10g} {y:.10g}" for x, y in np.nan_to_num(sample.points, nan=-1).tolist())
        lines = [f"LM={n_landmarks}", *islice(points, n_landmarks), *[f"CURVES={len(curves)}"] * bool(curves)]
        for length in curves:
            lines += [f"POINTS={length}", *islice(points, length)]
        fields = {"IMAGE": relative_name(sample.image, folder), "ID": sample.id, "SCALE": sample.scale}
        blocks.append("\n".join([*lines, *(f"{key}={value}" for key, value in fields.items() if value), ""]))
    return {path: "".join(blocks)}
