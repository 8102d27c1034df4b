"""WFLW's lists: 98 points, optionally a box and six flags about the whole face, then the picture."""

import re

from facefit.formats.records import Labels, Record, Source
from facefit.formats.text import blaming, filled_lines, parse_numbers
from facefit.schemes import WFLW98

_COORDINATES = 2 * len(WFLW98)
_ENDING = re.compile(r"(?:((?:[-\d.,]+\s+){4})(?:[01]\s+){6})?(?![-\d.,]+(?:\s+[-\d.,]+\s|$))(.+)")


def read(source: Source) -> Labels:
    records = []
    for where, line in filled_lines(source.path):
        with blaming(where):
            *cells, rest = line.split(maxsplit=_COORDINATES)
            if len(cells) != _COORDINATES or not (ending := _ENDING.fullmatch(rest)):
                raise ValueError(f"a line of a WFLW list has 197 or 207 fields, not {len(line.split())}")
            numbers = parse_numbers(cells + (ending[1] or "").split())
            records.append(
                Record(where, ending[2], numbers[:_COORDINATES].reshape(-1, 2), numbers[_COORDINATES:])
            )
    return Labels(records, WFLW98)
