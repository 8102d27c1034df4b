"""The names of the columns that tables of labels and of results share."""

from facefit.faces import BOX, FIELDS
from facefit.formats.text import csv_cell

BOX_COLUMNS = BOX.components
# They look like the coordinates of points, and outnumber them.
MESH_COLUMNS = frozenset(
    column for name in ("mesh", "irises", "position") for column in FIELDS[name].columns(())
)
POSE_COLUMNS = FIELDS["pose"].components


def point_columns(labels: tuple[str, ...]) -> list[str]:
    return [csv_cell(column) for column in FIELDS["points"].columns(labels)]
