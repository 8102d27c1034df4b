"""Rebuild a bundled model: python -m weights.landmarks {default,mix,hpr} DATA

Finished stages are kept under build/, so the same command resumes an interrupted run.
"""

import sys
from pathlib import Path

import facefit
from facefit.modelfile.bundle import BUNDLED_FOLDER
from weights.data import landmark_faces, training_scenes

RECIPES = {"default": ("neural", 10.0), "mix": ("mix", 1.0), "hpr": ("hpr", 1.0)}


def main(name: str, data: Path) -> None:
    method, effort = RECIPES[name]
    # MIX is measured on its paper's ground: 300W alone.
    faces = facefit.read_dataset(data / "300w/train") if name == "mix" else landmark_faces(data)
    model = facefit.train(
        facefit.Dataset(faces.scheme, faces, (*faces.sources, "wider/train.json", "no_faces/train")),
        method,
        effort=effort,
        scenes=training_scenes(data),
        terms="Non-commercial research only: the terms of its training data exclude commercial use.",
        checkpoints=Path("build/checkpoints"),
        verbose=True,
    )
    model.save(BUNDLED_FOLDER / f"{name}.safetensors")


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
