"""Facial landmarks in photos and video, on a CPU.

The examples in this package assume `import facefit` and `import numpy as np`, and three `Path`s: `photo`, a 512×512
picture of one face; `video`, three frames of it; and `folder`, an empty folder.

Example:
    >>> faces = facefit.load().detect(photo)
    >>> faces.points.shape
    (1, 68, 2)
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from facefit.errors import FacefitError

if TYPE_CHECKING:
    from facefit.batch.fitting import detect_files
    from facefit.dataset import Dataset, Sample
    from facefit.evaluation.evaluate import evaluate
    from facefit.evaluation.report import Report
    from facefit.faces import Faces
    from facefit.formats import read_dataset, write_dataset
    from facefit.measuring.people import Person, measure
    from facefit.mesh import EXPRESSIONS
    from facefit.model import Model, load
    from facefit.schemes import Scheme
    from facefit.tracking.tracker import Tracker
    from facefit.training.train import train
    from facefit.video.track import track

# Loaded on first use, so that a command pays only for what it needs.
_HOMES = {
    "Dataset": "dataset",
    "Sample": "dataset",
    "Faces": "faces",
    "EXPRESSIONS": "mesh",
    "Scheme": "schemes",
    "read_dataset": "formats",
    "write_dataset": "formats",
    "evaluate": "evaluation.evaluate",
    "Report": "evaluation.report",
    "Model": "model",
    "load": "model",
    "detect_files": "batch.fitting",
    "train": "training.train",
    "Tracker": "tracking.tracker",
    "track": "video.track",
    "measure": "measuring.people",
    "Person": "measuring.people",
}

__all__ = [
    "EXPRESSIONS",
    "Dataset",
    "FacefitError",
    "Faces",
    "Model",
    "Person",
    "Report",
    "Sample",
    "Scheme",
    "Tracker",
    "detect_files",
    "evaluate",
    "load",
    "measure",
    "read_dataset",
    "track",
    "train",
    "write_dataset",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'facefit' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"facefit.{_HOMES[name]}"), name)
    return globals()[name]
