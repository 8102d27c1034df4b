"""A table without a header: a picture's name first or last, and x y for each point, perhaps with a mark."""

import numpy as np

from facefit.errors import FacefitError
from facefit.formats.find_images import has_picture_suffix
from facefit.formats.records import Labels, Record, Source
from facefit.formats.tables import Row, Table, is_summary
from facefit.formats.text import blaming

_ADVICE = "add a header, such as image,x1,y1,x2,y2 or image,nose_x,nose_y"


def _picture_column(row: Row) -> int | None:
    filled = [column for column in range(len(row.cells)) if row.text(column)]
    return next((column for column in filled[:1] + filled[-1:] if has_picture_suffix(row.text(column))), None)


def is_header(table: Table) -> bool:
    """Whether the first row is data."""
    cells = table.first.cells
    return _picture_column(table.first) is not None and sum(cell.strip()[:1].isdigit() for cell in cells) > 1


def read(source: Source) -> Labels:
    table = source.table(is_header)
    picture = _picture_column(table.first)
    for above in source.tables[: source.tables.index(table)]:
        if (
            sum(map(bool, above.first.cells)) >= sum(map(bool, table.first.cells))
            and above.delimiter == table.delimiter
        ):
            raise FacefitError(
                f"{above.first.where}: cannot tell the coordinates from these headings; {_ADVICE}"
            )
    rows = [row for row in (table.first, *table.body(with_repeats=True)) if not is_summary(row, picture)]
    width = max(column for row in rows for column in range(len(row.cells)) if row.text(column)) + 1
    columns = [column for column in range(width) if column != picture]
    values = np.empty((len(rows), len(columns)))
    for row, numbers in zip(rows, values, strict=True):
        with blaming(row.where):
            numbers[:] = table.numbers(row, columns)
    has_marks = len(columns) % 3 == 0 and not (np.abs(values[:, 2::3]) > 2).any()
    if not has_marks and (len(columns) % 2 or _starts_with_box(values)):
        raise FacefitError(
            f"{source.path}: its {len(columns)} numbers a row may be more than points; {_ADVICE}"
        )
    records = []
    for row, points in zip(rows, values.reshape(len(rows), -1, 2 + has_marks), strict=True):
        with blaming(row.where):
            records.append(
                Record(row.where, row.text(picture), points[:, :2], marks=points[:, 2] if has_marks else None)
            )
    return Labels(
        records, y_up=None, remarks=[f"no header, so x, y{', visibility' * has_marks} for each point in turn"]
    )


def _starts_with_box(values: np.ndarray) -> bool:
    """Whether the first four numbers, as two corners or as a corner and a size, enclose the other points."""
    first, second, others = np.split(values.reshape(len(values), -1, 2), [1, 2], axis=1)
    inside = (((first <= others) & (others <= last)).all(axis=-1) for last in (second, first + second))
    return others.shape[1] > 2 and any(is_inside.mean() > 0.9 for is_inside in inside)
