"""Rebuild the bundled face detector: python -m weights.detector DATA WORK"""

import sys
from pathlib import Path

from facefit.detection.convnet import ConvDetector
from facefit.detection.verifier import VerifiedDetector
from facefit.modelfile.bundle import BUNDLED_FOLDER
from facefit.modelfile.container import read_tree, write_tree
from facefit.training.detector.train import DetectorRecipe
from facefit.training.log import TrainingLog
from weights.scenes import detector_scenes
from weights.steps import kept
from weights.verifier.examples import Examples, mine
from weights.verifier.train import train_verifier

SCAN = DetectorRecipe(steps=22_000, mirror=True, gives_roll=True)
VERIFIER_STEPS = 28_000
CONTEXT = 2.0
# Chosen on the calibrating scenes.
PROPOSE_ABOVE = -1.7
SCAN_WEIGHT = 1.2
LOOKS = 4


def main(data: Path, work: Path) -> None:
    scenes = detector_scenes(data, work).training
    scan_file = work / "scan.safetensors"
    if not scan_file.exists():
        write_tree(SCAN.train([scene.in_grey() for scene in scenes], 0, TrainingLog(verbose=True)), scan_file)
    scan = read_tree(scan_file, ConvDetector)
    examples = Examples(scenes, kept(work / "candidates.npz", lambda: mine(scan, scenes)), CONTEXT)
    layers = train_verifier(examples, VERIFIER_STEPS, work / "verifier.pt")
    detector = VerifiedDetector(scan, layers, CONTEXT, PROPOSE_ABOVE, SCAN_WEIGHT, looks=LOOKS)
    write_tree(detector, BUNDLED_FOLDER / "detector.safetensors")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
