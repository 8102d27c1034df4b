"""The one rule for what marks a point as missing, whatever the format."""

import numpy as np

from facefit.formats.records import Record

MIN_SCORE = 0.5
_UNLABELLED, _HIDDEN, _VISIBLE = range(3)
_FAR = 0.5  # beyond a picture's edge, in its longer sides


def apply_marks(records: list[Record], min_score: float) -> None:
    """Turn the records' marks into missing points and occlusion.

    They are COCO's flags if all are whole numbers, and else scores. Where no point is flagged visible, 1 only means
    "labelled", as in MMPose's face files.
    """
    marked = [(r, r.marks) for r in records if r.marks is not None and r.points is not None]
    values = np.concatenate([np.empty(0), *(marks for _, marks in marked)])
    are_scores = (values % 1 > 0).any()
    tell_hidden = not are_scores and (values == _VISIBLE).any()
    for record, marks in marked:
        _forget(record, (marks <= _UNLABELLED) | (marks < min_score) & are_scores)
        if tell_hidden:
            record.occluded = occlusion_of(marks)


def occlusion_of(flags: np.ndarray) -> np.ndarray:
    return np.where(flags == _VISIBLE, 0, np.where(flags == _HIDDEN, 1, np.nan))


def forget_placeholders(record: Record, *, relative: bool) -> None:
    """In the file's own coordinates: -1 -1 and the like; and 0 0, unless the object reaches that corner."""
    if record.points is None or record.points.min() > 0:
        return
    x, y = record.points.T
    is_zero = (x == 0) & (y == 0)
    is_negative = (x < 0) & (x == y)
    others = record.points[~is_zero & ~is_negative & np.isfinite(x)]
    is_apart = len(others) > 1 and np.hypot(*others.min(axis=0).clip(0)) > np.hypot(*np.ptp(others, axis=0))
    _forget(record, is_negative | is_zero & (relative or is_apart))


def forget_far_points(record: Record, size: tuple[int, int]) -> None:
    """In the upright picture: 9999 and the like."""
    if record.points is not None:
        reach = _FAR * max(size)
        is_far = (record.points < -reach) | (record.points > np.add(size, reach))
        _forget(record, is_far[:, 0] | is_far[:, 1])


def _forget(record: Record, is_missing: np.ndarray) -> None:
    if record.points is not None and is_missing.any():
        record.n_marked_missing += int((is_missing & np.isfinite(record.points[:, 0])).sum())
        record.set_points(np.where(is_missing[:, None], np.nan, record.points))
