"""Finding faces: recall at a fixed rate of false faces, and what the default settings give.

YuNet is measured too where its makers' `yuface` package is installed. The WIDER scenes are stored in grey, so it,
a colour network, is not at its best here.
"""

from collections.abc import Iterable
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np

import facefit
from benchmarks.common import data_folder, table
from facefit.evaluation.metrics import FAILURE_NME, nme
from facefit.geometry import box_sizes
from facefit.modelfile.bundle import BUNDLED
from facefit.training.scenes import Scene, matches
from weights.data import wider_scenes

MIN_FACE = 28  # a little under the smallest face that counts
RATES = (0.1, 1)


def recalls(scenes: list[Scene], results: Iterable[tuple[np.ndarray, np.ndarray]]) -> list[float]:
    """Of faces of 32 px and more. A box on no labelled face, and a second box on one, is false."""
    best, false = [], []
    for scene, (scores, boxes) in zip(scenes, results, strict=True):
        same, found = matches(boxes, scene.boxes), np.full(len(scene.boxes), -np.inf)
        for row in np.argsort(-scores):
            if len(free := np.flatnonzero(same[row] & ~scene.ignored & (found == -np.inf))):
                found[free[0]] = scores[row]
            elif not (same[row] & scene.ignored).any():
                false.append(scores[row])
        best += found[~scene.ignored & (box_sizes(scene.boxes) >= 32)].tolist()
    limits = sorted(false, reverse=True) + [-np.inf] * len(scenes) * 2
    return [float(np.mean(np.array(best) > limits[int(rate * len(scenes))])) for rate in RATES]


def detector_alone(grey: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    found = facefit.load().search.detector.find(grey, MIN_FACE, -3)
    return found.logits, found.boxes


def with_aligner(model: facefit.Model, grey: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    faces = model.detect(grey, min_face=MIN_FACE, min_confidence=0)
    return faces.confidence, faces.boxes


def yunet(grey: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    import yuface

    scores, boxes, _ = yuface.detect(np.dstack([grey] * 3), conf=0.2)
    boxes = np.reshape(boxes, (-1, 4)).astype(float)
    return np.ravel(scores), np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]])


def main(data: Path) -> None:
    finders = {"detector alone": detector_alone}
    finders |= {f"{name}, `detect`": partial(with_aligner, facefit.load(name)) for name in BUNDLED}
    if find_spec("yuface"):
        finders["YuNet, on grey"] = yunet
    scenes = wider_scenes(data / "wider/val.json")
    rows = (
        [name, *(f"{recall:.3f}" for recall in recalls(scenes, (find(scene.picture) for scene in scenes)))]
        for name, find in finders.items()
    )
    table(["WIDER val", *(f"recall at {rate} false faces an image" for rate in RATES)], rows)

    test, rows = facefit.read_dataset(data / "300w/test"), []
    for name in BUNDLED:
        detect = facefit.load(name).detect
        fitted = [(nme(detect(s.image).points, s.points, test.scheme) <= FAILURE_NME).any() for s in test]
        false = [len(detect(path)) for path in data.glob("no_faces/val/*")]
        crews = (
            len(detect(data / "photos/crew_3.jpg")),
            len(detect(data / "photos/crew_13.jpg", any_rotation=True)),
        )
        rows.append([name, f"{np.mean(fitted):.1%}", f"{np.mean(false):.3f}", *crews])
    heading = [
        "300W test found and fitted",
        "faces a photo without any",
        "crew of 3",
        "crew of 13, any rotation",
    ]
    table(["Default settings", *heading], rows)


if __name__ == "__main__":
    main(data_folder())
