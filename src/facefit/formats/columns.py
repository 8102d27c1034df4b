"""The names of the columns that tables of labels and of results share."""

from facefit.formats.text import csv_cell

BOX_COLUMNS = ("box_x0", "box_y0", "box_x1", "box_y1")
POSE_COLUMNS = ("pitch", "yaw", "roll")


def point_columns(labels: tuple[str, ...]) -> list[str]:
    return [csv_cell(f"{axis}_{label}") for label in labels for axis in "xy"]
