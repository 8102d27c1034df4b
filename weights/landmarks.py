"""Rebuild a bundled model: python -m weights.landmarks {default,mix,hpr} DATA

Finished stages are kept under build/, so the same command resumes an interrupted run.
"""

import sys
from pathlib import Path

import facefit
from facefit.model import MODELS
from weights.data import empty_scenes, landmark_faces, wider_scenes

RECIPES = {"default": ("neural", 10.0), "mix": ("mix", 1.0), "hpr": ("hpr", 1.0)}


def main(name: str, data: Path) -> None:
    method, effort = RECIPES[name]
    # MIX is measured on its paper's ground: 300W alone.
    faces = facefit.read_dataset(data / "300w/train") if name == "mix" else landmark_faces(data)
    model = facefit.train(
        facefit.Dataset(faces.scheme, faces, (*faces.sources, "wider/train.json", "no_faces/train")),
        method,
        effort=effort,
        scenes=wider_scenes(data / "wider/train.json") + empty_scenes(data / "no_faces/train"),
        terms="Non-commercial research only: the terms of its training data exclude commercial use.",
        checkpoints=Path("build/checkpoints"),
        verbose=True,
    )
    model.save(MODELS / f"{name}.safetensors")


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
