"""Between a format's coordinates and ours: EXIF orientation, y pointing up, fractions of the size."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from facefit.dataset import Sample
from facefit.errors import FacefitError
from facefit.formats.records import Record
from facefit.geometry import apply_transforms, invert_transforms, tight_boxes
from facefit.images import image_orientation, image_size
from facefit.images.orientation import Orientation


class YUpSample(Sample):
    """A sample whose y still points up, as in its file, because its picture's height is unknown."""


def upright_size(picture: Path | None) -> tuple[int, int] | None:
    """Width and height; None if there is no readable picture."""
    try:
        return image_size(picture) if picture else None
    except (OSError, FacefitError):
        return None


def to_upright(
    picture: Path | None,
    *,
    exif: bool,
    y_up: bool = False,
    relative: bool = False,
    stated: tuple[int, int] | None = None,
) -> np.ndarray | None:
    """The (2, 3) map from a file's coordinates to ours; None if it needs a picture that cannot be read.

    `exif` says whether the file's tool shows pictures upright. A size stated in the file overrules it.
    """
    size = upright_size(picture) if y_up or relative or stated or not exif else None
    if not (picture and size):
        return None if y_up or relative else np.eye(2, 3)
    turn = Orientation() if exif and stated in (None, size) else image_orientation(picture)
    stored = turn.turn_size(size)
    if stated and stated not in (size, stored):
        raise ValueError(
            f"the labels are for {stated[0]}×{stated[1]} pixels, but {picture} has {size[0]}×{size[1]}"
        )
    if stated == size != stored:
        turn = Orientation()
        stored = size
    to_stored = np.diag([*stored, 1] if relative else [1, -1 if y_up else 1, 1])
    to_stored[1, 2] = stored[1] if y_up else 0
    return turn.transform(size) @ to_stored


def moved(labels: Record | Sample, matrix: np.ndarray) -> tuple[np.ndarray | None, np.ndarray | None]:
    """Points and box under a map that keeps the axes parallel to the picture's sides."""
    points, box = labels.points, labels.box
    return (
        None if points is None else apply_transforms(matrix, points),
        None if box is None else tight_boxes(apply_transforms(matrix, box.reshape(2, 2))),
    )


def is_identity(matrix: np.ndarray) -> bool:
    return matrix.tolist() == [[1, 0, 0], [0, 1, 0]]


def from_upright(samples: list[Sample], *, exif: bool, y_up: bool) -> list[Sample]:
    """Samples in a format's coordinates. Those that name no picture keep their numbers."""
    maps = {image: to_upright(image, exif=exif, y_up=y_up) for image in {sample.image for sample in samples}}
    stuck = [
        s for s in samples if s.image and (not y_up if isinstance(s, YUpSample) else maps[s.image] is None)
    ]
    if stuck:
        names = list(dict.fromkeys(str(sample.image) for sample in stuck))
        raise FacefitError(
            f"turning y over needs the height of {len(names)} picture(s) that cannot be read: "
            f"{', '.join(names[:5])}{', ...' * (len(names) > 5)}; give their folder with --images"
            + ", or pass --y-down to copy the numbers as they are"
            * (not y_up)
        )
    converted = []
    for sample in samples:
        matrix = maps[sample.image]
        if matrix is not None and not isinstance(sample, YUpSample) and not is_identity(matrix):
            points, box = moved(sample, invert_transforms(matrix))
            sample = replace(sample, points=points, box=box)  # type: ignore[arg-type]
        converted.append(sample)
    return converted
