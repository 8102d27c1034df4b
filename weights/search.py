"""Give a bundled model the bundled detector, without training it again: python -m weights.search NAME DATA WORK"""

import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import facefit
from facefit.modelfile.bundle import BUNDLED_FOLDER, face_detector
from facefit.training.data.split import hold_out
from facefit.training.detector.calibrate import calibrated_search, detector_search
from facefit.training.scenes import Scene
from weights.data import human_labels
from weights.scenes import scenes_with_backgrounds

_WEAKEST = -3.0  # the default's fit is quick and sure enough to rescue a candidate of this logit


def bundle(name: str, model: facefit.Model, scenes: Sequence[Scene], held_out: facefit.Dataset) -> None:
    """Calibrate on scenes that the detector has not seen, half of them in grey as video is, and save the model."""
    scenes = [scene.in_grey() if number % 2 else scene for number, scene in enumerate(scenes)]
    search = detector_search(face_detector(), held_out)
    search = calibrated_search(search, model.cascade, model.start, scenes, held_out)
    if name == "default":
        search = replace(search, threshold=_WEAKEST)
    replace(model, search=search).save(BUNDLED_FOLDER / f"{name}.safetensors")


def main(name: str, data: Path, work: Path) -> None:
    faces = human_labels(name, data)
    bundle(name, facefit.load(name), scenes_with_backgrounds(data, work).calibrating, hold_out(faces, 0)[1])


if __name__ == "__main__":
    main(sys.argv[1], *map(Path, sys.argv[2:]))
