"""TPS, from tpsDig and other morphometrics tools: y points up from the bottom of the picture."""

import re
from pathlib import Path

import numpy as np

from facefit.dataset import Dataset
from facefit.errors import FacefitError
from facefit.formats.records import Labels, Record, Source
from facefit.formats.text import blaming, filled_lines, parse_numbers, relative_name

UNWRITABLE = re.compile(r"[\r\n\ud800-\udfff]")  # line breaks, and bytes that are not UTF-8
_FIELD = re.compile(r"([A-Za-z]\w*)\s*=\s*(.*)")


def read(source: Source) -> Labels:
    specimens: list[tuple[str, dict[str, str], list[str]]] = []
    key, curve_points = "", 0
    for where, line in filled_lines(source.path):
        if field := _FIELD.fullmatch(line):
            if (key := field[1].upper()) == "LM3":
                raise FacefitError(f"{where}: three-dimensional landmarks (LM3) are not supported")
            if key == "LM":
                specimens.append((where, {}, []))
            if specimens:
                specimens[-1][1][key] = field[2]
        elif key == "LM" and len(pair := line.split()) == 2:
            specimens[-1][2].extend(pair)
        elif key == "POINTS":
            curve_points += 1
        elif specimens and key != "COMMENT":
            raise FacefitError(
                f"{where}: expected {'x and y' if key == 'LM' else 'NAME=value'}, not {line[:40]!r}"
            )
    source.note_skipped(curve_points, "point(s) on curves and outlines")
    source.note_skipped(
        sum(k in f for _, f, _ in specimens for k in ("COMMENT", "VARIABLES")),
        "COMMENT and VARIABLES line(s)",
    )
    return Labels([_record(*specimen) for specimen in specimens], y_up=True)


def _record(where: str, fields: dict[str, str], cells: list[str]) -> Record:
    with blaming(where):
        if not fields["LM"].isdecimal() or 2 * int(fields["LM"]) != len(cells):
            raise ValueError(f"LM={fields['LM']}, but {len(cells) // 2} points follow")
        numbers = parse_numbers([*cells, fields.get("SCALE") or "nan"])
        points, scale = numbers[:-1].reshape(-1, 2), float(numbers[-1])
        # A skipped landmark is written as -1 -1 or the like; other negative values are real.
        points[(points[:, 0] < 0) & (points[:, 0] == points[:, 1])] = np.nan
        image = fields.get("IMAGE", "").strip('"') or None
        return Record(where, image, points, id=fields.get("ID") or None, scale=scale if scale > 0 else None)


def write(dataset: Dataset, path: Path) -> dict[Path, str]:
    blocks, folder = [], path.parent.resolve()
    for sample in dataset:
        fields = {"IMAGE": relative_name(sample.image, folder), "ID": sample.id, "SCALE": sample.scale}
        lines = [f"{key}={value}" for key, value in fields.items() if value]
        points = [f"{x:.10g} {y:.10g}" for x, y in np.nan_to_num(sample.points, nan=-1).tolist()]
        blocks.append("\n".join([f"LM={len(points)}", *points, *lines, ""]))
    return {path: "".join(blocks)}
