"""The training data of the bundled weights, from a folder laid out as docs/model-card.md describes."""

from pathlib import Path

import numpy as np

import facefit
from facefit.formats import read_boxes
from facefit.training.scenes import Scene, read_scene


def landmark_faces(data: Path) -> facefit.Dataset:
    return facefit.read_dataset(data / "300w/train") + facefit.read_dataset(data / "merl_rav/train.json")


def wider_scenes(file: Path) -> list[Scene]:
    return [
        read_scene(image, np.vstack([boxes, ignored]), np.arange(len(boxes) + len(ignored)) >= len(boxes))
        for image, boxes, ignored, _ in read_boxes(file)
    ]


def empty_scenes(folder: Path) -> list[Scene]:
    return [read_scene(path) for path in sorted(folder.iterdir())]


def training_scenes(data: Path) -> list[Scene]:
    return wider_scenes(data / "wider/train.json") + empty_scenes(data / "no_faces/train")
