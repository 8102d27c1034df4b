"""The boxes that people drew in WIDER FACE and in the scenes with masks."""

import zipfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
from defusedxml import ElementTree

from weights.sources import MASK_SCENES, WIDER, WIDER_BOXES

_INVALID = 7  # the column of WIDER's flag


class Boxed(NamedTuple):
    picture: Path
    boxes: np.ndarray  # (n, 4)
    ignored: np.ndarray  # (n,)
    masked: np.ndarray  # (n,)


def wider_boxes(work: Path) -> list[Boxed]:
    with zipfile.ZipFile(WIDER_BOXES.file(work)) as archive:
        lines = iter(archive.read("wider_face_split/wider_face_val_bbx_gt.txt").decode().splitlines())
    scenes = []
    for name in lines:
        rows = np.array([next(lines).split() for _ in range(int(next(lines)))], float)
        boxes = np.hstack([rows[:, :2], rows[:, :2] + np.maximum(rows[:, 2:4], 1)])
        scenes.append(
            Boxed(WIDER.folder(work) / name, boxes, rows[:, _INVALID] == 1, np.zeros(len(rows), bool))
        )
    pictures = set(WIDER.pictures(work))
    return [scene for scene in scenes if scene.picture in pictures]


def mask_boxes(work: Path) -> list[Boxed]:
    scenes = []
    for picture in MASK_SCENES.pictures(work):
        faces = ElementTree.parse(picture.parents[1] / "xml" / f"{picture.stem}.xml").findall("object")
        boxes = np.array([[float(corner.text) for corner in face.find("bndbox")] for face in faces])
        masked = np.array([face.findtext("name") == "with_mask" for face in faces])
        scenes.append(Boxed(picture, boxes, np.zeros(len(boxes), bool), masked))
    return scenes
