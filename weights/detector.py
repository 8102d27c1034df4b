"""Train a build's face detector: a scan, and a verifier on what that proposes."""

from pathlib import Path

from facefit.detection.convnet import ConvDetector
from facefit.detection.verifier import VerifiedDetector
from facefit.modelfile.container import read_tree, write_tree
from facefit.training.detector.train import DetectorRecipe
from facefit.training.log import TrainingLog
from weights.build import Build
from weights.verifier.examples import Examples, mine

SCAN = DetectorRecipe(steps=22_000, mirror=True, gives_roll=True)
CONTEXT = 2.0
LOOKS = 4


def _file(build: Build) -> Path:
    return build.folder / "detector.safetensors"


def trained_detector(build: Build) -> VerifiedDetector:
    return read_tree(_file(build), VerifiedDetector)


def train_detector(build: Build) -> None:
    from weights.verifier.train import train_verifier

    if _file(build).exists():
        return
    plan = build.detector_plan
    scenes = [*build.scenes().training, *build.portraits()]
    scan_file = build.folder / "scan.safetensors"
    if not scan_file.exists():
        write_tree(SCAN.train([scene.in_grey() for scene in scenes], 0, TrainingLog(verbose=True)), scan_file)
    scan = read_tree(scan_file, ConvDetector)
    examples = Examples(scenes, build.kept("candidates", lambda: mine(scan, scenes)), CONTEXT)
    layers = train_verifier(examples, plan.verifier_steps, build.folder / "verifier.pt")
    write_tree(
        VerifiedDetector(scan, layers, CONTEXT, plan.propose_above, plan.scan_weight, looks=LOOKS),
        _file(build),
    )
