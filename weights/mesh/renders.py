"""Heads with exact labels, turned as far as profiles: python -m weights.mesh.renders DATA WORK

Their skins are FairFace's frontal faces. Held-out renders wear only held-out faces.
"""

import sys
from functools import cache
from pathlib import Path

import numpy as np

from facefit.geometry import shape_sizes
from facefit.mesh import EXPRESSIONS
from weights.mesh.acting import draw_act
from weights.mesh.anchors import Anchors
from weights.mesh.draw import Person, draw_head
from weights.mesh.head import load_head
from weights.mesh.photos import labelled_photos
from weights.mesh.teacher import MeshTeacher
from weights.sources import FAIRFACE, FLOWERS, OBJECTS
from weights.steps import Table, joined, kept_in_chunks, rows_of
from weights.upright import open_colour

N_RENDERS = 12_000

_N_HELD_OUT = 1000
_ACTS_A_PERSON = 4
_MOST_TURN = 0.25  # the difference in depth between the cheeks, or forehead and chin, in sizes of the face
_MOST_EXPRESSION = 0.45
_PLAIN = ("jawOpen", "mouthSmileLeft", "mouthSmileRight", "eyeBlinkLeft", "eyeBlinkRight", "mouthPucker")
_IDENTITY_DEVIATION = 0.9


def plain_portraits(data: Path, work: Path) -> Table:
    photos = labelled_photos(data, work)
    depths = photos["mesh"][..., 2] / shape_sizes(photos["mesh"][..., :2])[:, None]
    pitches = depths[:, 10] - depths[:, 152]
    is_frontal = (
        np.maximum(abs(depths[:, 234] - depths[:, 454]), abs(pitches - np.median(pitches))) < _MOST_TURN
    )
    is_plain = (
        photos["expressions"][:, [EXPRESSIONS.index(name) for name in _PLAIN]].max(axis=1) < _MOST_EXPRESSION
    )
    is_ours = np.char.startswith(photos["image"], FAIRFACE.folder(Path()).as_posix())
    return rows_of(photos, is_frontal & is_plain & is_ours)


def head_anchors(data: Path, work: Path) -> Anchors:
    portraits = plain_portraits(data, work)
    return Anchors.of(load_head(work), portraits["mesh"][~portraits["measures"]])


def renders(data: Path, work: Path) -> Table:
    """`image`, `mesh`, `landmarks`, `pose`, `gaze`, the teacher's `expressions` of the mesh from the front, how far
    each eye is `shut`, and whether the render only `measures`."""

    @cache
    def studio() -> tuple[Table, Anchors, MeshTeacher, list[Path]]:
        backdrops = OBJECTS.pictures(work) + FLOWERS.pictures(work)
        return plain_portraits(data, work), head_anchors(data, work), MeshTeacher(work), backdrops

    def of_person(first: int) -> Table:
        portraits, anchors, teacher, backdrops = studio()
        head = load_head(work)
        random = np.random.default_rng(first)
        measures = first < _N_HELD_OUT
        row = random.choice(np.flatnonzero(portraits["measures"] == measures))
        skin = anchors.skin_colours(
            np.array(open_colour(work / portraits["image"][row])), portraits["mesh"][row]
        )
        person = Person(random.normal(0, _IDENTITY_DEVIATION, len(head.identities)), skin)
        backdrop = open_colour(backdrops[random.integers(len(backdrops))])
        rows = []
        for number in range(first, first + _ACTS_A_PERSON):
            act = draw_act(set(head.expressions), random)
            render = draw_head(head, anchors, person, act, backdrop, random)
            image = Path(f"mesh/renders/{number}.jpg")
            render.picture.save(work / image, quality=int(random.integers(70, 96)))
            shut = [act.expression.get(f"eyeBlink_{side}", 0.0) for side in "RL"]
            labels = {
                "mesh": render.mesh,
                "landmarks": render.landmarks,
                "pose": act.pose,
                "gaze": render.gaze,
            }
            labels |= {"expressions": teacher.expressions(render.frontal), "shut": shut}
            row = {name: np.array([value], "f") for name, value in labels.items()}
            rows.append(row | {"image": np.array([image.as_posix()]), "measures": np.array([measures])})
        return joined(rows)

    def of_rows(rows: slice) -> Table:
        return joined(map(of_person, range(rows.start, rows.stop, _ACTS_A_PERSON)))

    (work / "mesh/renders").mkdir(parents=True, exist_ok=True)
    return kept_in_chunks(work / "mesh/renders", N_RENDERS, of_rows)


if __name__ == "__main__":
    renders(*map(Path, sys.argv[1:]))
