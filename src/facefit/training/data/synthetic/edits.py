"""Which faces get which edit."""

from collections.abc import Callable, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from facefit._util.parallel import in_parallel
from facefit.schemes import Scheme
from facefit.training.data.crops import TrainingCrops
from facefit.training.data.synthetic.blinks import close_eyes, wink
from facefit.training.data.synthetic.face import PARTS, Face
from facefit.training.data.synthetic.jaws import LEAST_GAP, drop_jaw, lip_gap
from facefit.training.data.synthetic.occluders import draw_glasses, draw_hand, draw_mask


def _is_seen(face: Face, part: str) -> bool:
    return not (face.hidden[list(face.scheme.part(part))] == 1).any()


class Edit(NamedTuple):
    apply: Callable[[Face, np.random.Generator], None]
    share: float  # of the faces
    suits: Callable[[Face], bool] = lambda face: True


CLOSED_EYES = Edit(close_eyes, 0.06, lambda face: _is_seen(face, "eyes"))
DROPPED_JAW = Edit(drop_jaw, 0.08, lambda face: _is_seen(face, "mouth") and lip_gap(face) > LEAST_GAP)
EDITS = (
    CLOSED_EYES,
    DROPPED_JAW,
    Edit(draw_mask, 0.05),
    Edit(draw_hand, 0.06),
    Edit(draw_glasses, 0.03, lambda face: _is_seen(face, "eyes")),
)


def with_winks(share: float) -> tuple[Edit, ...]:
    """EDITS, and this further share of faces with one eye closed."""
    return (*EDITS, CLOSED_EYES._replace(apply=wink, share=share))


def edits_for(scheme: Scheme, edits: Sequence[Edit]) -> Sequence[Edit]:
    """Only whole faces are edited."""
    return edits if scheme.parts.keys() >= set(PARTS) else ()


def with_edits(
    crops: TrainingCrops, scheme: Scheme, random: np.random.Generator, winks: float = 0.0
) -> TrainingCrops:
    """The crops and, if they are whole faces, edited copies of some. A further share of them `winks`."""
    rows, copies = edited_copies(crops, scheme, with_winks(winks), random, len(crops))
    return crops + copies if len(rows) else crops


def edited_copies(
    crops: TrainingCrops, scheme: Scheme, edits: Sequence[Edit], random: np.random.Generator, most: int
) -> tuple[np.ndarray, TrainingCrops]:
    """The rows that were copied, at `most` so many for each edit, and the copies."""

    def face_in(crops: TrainingCrops, row: int) -> Face:
        return Face(crops.pictures[row], crops.points[row], crops.hidden[row], scheme)

    chosen: list[tuple[int, Edit]] = []
    for edit in edits_for(scheme, edits):
        suited = (row for row in random.permutation(len(crops)) if edit.suits(face_in(crops, row)))
        chosen += [(row, edit) for row in islice(suited, min(int(edit.share * len(crops)), most))]
    rows = np.array([row for row, _ in chosen], int)
    copies = crops[rows]
    streams = random.spawn(len(chosen))
    in_parallel(lambda row: chosen[row][1].apply(face_in(copies, row), streams[row]), range(len(chosen)))
    return rows, copies
