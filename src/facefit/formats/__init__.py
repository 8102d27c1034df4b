"""Annotation and result files."""

from pathlib import Path

from facefit.dataset import Dataset
from facefit.files import PathLike
from facefit.formats.first import read_coco, read_pts


def read_dataset(path: PathLike) -> Dataset:
    """Read a folder of .pts files or a COCO keypoints file."""
    path = Path(path)
    scheme, samples = (read_pts if path.is_dir() else read_coco)(path)
    return Dataset(scheme, samples, [f"{path.resolve().parent.name}/{path.resolve().stem}"])
