"""What the teacher says of a build's faces, and whether that can be trusted."""

from functools import cache

import numpy as np

from facefit.geometry import mean_misses, shape_sizes
from weights.build import Build
from weights.tables import Table, rows_of
from weights.teacher.rounds import Round

_FRAMING_LOOKS = 2
_MOST_SPREAD = 0.05  # of its votes, in sizes of the face
_MOST_DISAGREEMENT = 0.06  # between its last two looks
_FEWEST_SEEN = 24  # points


def predictions(build: Build, after: Round, faces: Table, name: str) -> Table:
    """Its `Prediction`, and the `rough` points that framed it.

    Args:
        faces: `image`, rough `points`, whether each `is_sure`, and the `convention` to follow.
    """

    @cache
    def teacher():
        from weights.teacher.predict import load_teacher, quickened

        return quickened(load_teacher(build.work, after.checkpoint(build.folder)))

    def look(rows: slice) -> Table:
        from weights.teacher.predict import Prediction, predict

        some = rows_of(faces, rows)
        images = np.array([build.work / image for image in some["image"]])
        rough, convention, side = some["points"].copy(), some["convention"], after.sides[-1]
        (unsure,) = np.nonzero(~some["is_sure"])
        # In a mirror, so that the last look does not repeat these.
        for _ in range(_FRAMING_LOOKS if len(unsure) else 0):
            inputs = images[unsure], rough[unsure], convention[unsure]
            rough[unsure] = predict(teacher(), *inputs, side, mirrored=True).points
        mirrors = (False, True) if after.looks_twice else (False,)
        looks = [predict(teacher(), images, rough, convention, side, mirrored=each) for each in mirrors]
        means = (np.mean(field, axis=0) for field in zip(*looks, strict=True))
        return Prediction(*means)._asdict() | {"rough": rough}

    return build.kept_in_chunks(f"teacher-{after.number}/{name}", len(faces["image"]), look)


def is_trusted(said: Table) -> np.ndarray:
    disagreement = mean_misses(said["rough"], said["points"])
    n_seen = ((said["covered"] < 0.5) & (said["behind"] < 0.5)).sum(axis=1)
    is_firm = said["spread"].mean(axis=1) / shape_sizes(said["points"]) < _MOST_SPREAD
    return is_firm & (disagreement < _MOST_DISAGREEMENT) & (n_seen >= _FEWEST_SEEN)
