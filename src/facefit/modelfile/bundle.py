"""The files that come with the package."""

from pathlib import Path

from facefit.detection.convnet import ConvDetector
from facefit.modelfile.container import read_tree

BUNDLED = ("default", "mix", "hpr")
BUNDLED_FOLDER = Path(__file__).parent / "bundled"


def face_detector() -> ConvDetector:
    return read_tree(BUNDLED_FOLDER / "detector.safetensors", ConvDetector)
