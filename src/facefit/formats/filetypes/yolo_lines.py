"""YOLO-pose's text files without their YAML file, as `predict` saves them."""

from collections import defaultdict

import numpy as np

from facefit.errors import FacefitError
from facefit.formats.filetypes.yolo import BOX, record_of
from facefit.formats.records import Labels, Source
from facefit.formats.text import blaming, filled_lines, parse_numbers

_SLACK = 0.6  # how far from its box's centre a point usually lies, in the box's sides


def read(source: Source) -> Labels:
    rows = []
    for file in source.files(".txt"):
        for where, line in () if file.name == "classes.txt" else filled_lines(file):
            with blaming(where):
                rows.append((where, source.beside(file, file.stem), parse_numbers(line.split())))
    count, values = _shape_of(source, [numbers[1:] for *_, numbers in rows[:100]])
    by_class = defaultdict(list)
    for where, picture, numbers in rows:
        with blaming(where):
            by_class[str(int(numbers[0]))].append(record_of(where, picture, numbers[1:], count, values))
    with blaming(source.path):
        records = source.choose(by_class, "classes")
    return Labels(records, relative=True, remarks=[f"{values} numbers a point"])


def _shape_of(source: Source, rows: list[np.ndarray]) -> tuple[int, int]:
    """The kpt_shape under which most points lie in their boxes."""

    def share_inside(count: int, values: int) -> float:
        table = np.array([row[: BOX + count * values] for row in rows])
        points = table[:, BOX:].reshape(len(rows), count, values)[..., :2]
        is_inside = (np.abs(points - table[:, None, :2]) <= _SLACK * table[:, None, 2:BOX]).all(axis=-1)
        return float((is_inside | (points == 0).all(axis=-1)).mean())

    length = min(map(len, rows), default=0) - BOX
    shares = {(length // v, v): share_inside(length // v, v) for v in (3, 2) if length >= v}
    best = [shape for shape, share in shares.items() if share == max(shares.values())]
    if len(best) != 1:
        raise FacefitError(
            f"{source.path}: cannot tell how many numbers a point has; give a YAML file with kpt_shape"
        )
    return best[0]
