"""The files that come with the package."""

from pathlib import Path

from facefit.detection.verifier import VerifiedDetector
from facefit.modelfile.container import read_tree

BUNDLED = ("default", "mix", "hpr")
BUNDLED_FOLDER = Path(__file__).parent / "bundled"


def face_detector() -> VerifiedDetector:
    return read_tree(BUNDLED_FOLDER / "detector.safetensors", VerifiedDetector)
