"""Rebuild the bundled face detector: python -m weights.detector DATA"""

import sys
from pathlib import Path

import numpy as np

import facefit
from facefit.geometry import box_centres, box_sizes, rotations, square_boxes, tight_boxes
from facefit.model import MODELS
from facefit.storage import write_tree
from facefit.training.data.split import hold_out
from facefit.training.detector.train import train_detector
from facefit.training.progress import Progress
from facefit.training.scenes import Scene, read_scene
from weights.data import empty_scenes, landmark_faces, wider_scenes

STEPS = 36_000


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
    # Every tenth scene is kept for calibrating the models' confidence.
    scenes = [scene for index, scene in enumerate(wider_scenes(data / "wider/train.json")) if index % 10]
    scenes += 4 * empty_scenes(data / "no_faces/train")
    scenes += map(portrait, hold_out(landmark_faces(data), 0)[0])
    detector = train_detector(scenes, STEPS, mirror=True, progress=Progress(True))
    write_tree(detector, MODELS / "detector.safetensors")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
