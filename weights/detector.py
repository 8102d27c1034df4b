"""Rebuild the bundled face detector: python -m weights.detector DATA"""

import sys
from pathlib import Path

import numpy as np

import facefit
from facefit.geometry import box_centres, box_sizes, rotations, square_boxes, tight_boxes
from facefit.modelfile.bundle import BUNDLED_FOLDER
from facefit.modelfile.container import write_tree
from facefit.training.data.split import hold_out, hold_out_scenes
from facefit.training.detector.train import DetectorRecipe
from facefit.training.log import TrainingLog
from facefit.training.scenes import Scene, read_scene
from weights.data import landmark_faces, training_scenes

STEPS = 36_000
EMPTY_COPIES = 4  # of each picture without faces


def portrait(sample: facefit.Sample) -> Scene:
    """A face with landmarks, boxed as WIDER would box it: up to the hairline."""
    down = np.nanmean(sample.points[48:], axis=0) - np.nanmean(sample.points[27:48], axis=0)
    chin = sample.points[8] - sample.points[27]
    down = chin if np.isfinite(chin).all() else down
    roll = float(np.arctan2(-down[0], down[1]))
    box = tight_boxes(sample.points @ rotations(roll))
    box[1] -= (box[3] - box[1]) / 4
    box = square_boxes(rotations(roll) @ box_centres(box), box_sizes(box))
    return read_scene(sample.image, box[None])._replace(complete=False, roll=roll)


def main(data: Path) -> None:
    scenes, _ = hold_out_scenes(training_scenes(data))  # the others calibrate the models' confidence
    scenes += (EMPTY_COPIES - 1) * [scene for scene in scenes if not len(scene.boxes)]
    scenes += map(portrait, hold_out(landmark_faces(data), 0)[0])
    detector = DetectorRecipe(STEPS, mirror=True).train(scenes, seed=0, log=TrainingLog(verbose=True))
    write_tree(detector, BUNDLED_FOLDER / "detector.safetensors")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
