"""What the benchmarks share. Each runs from the project's root as `python -m benchmarks.NAME DATA`."""

import os
import sys
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from time import perf_counter

import numpy as np

import facefit
from facefit.images import read_image

DLIB_MODEL = os.environ.get("DLIB_MODEL", "/usr/share/dlib/shape_predictor_68_face_landmarks.dat")
KEPT = Path("build/benchmarks")  # models that took minutes to train; delete it to train them again


def data_folder() -> Path:
    return Path(sys.argv[1])


def wanted(section: str) -> bool:
    """Words after DATA pick sections; none picks all."""
    return section in sys.argv[2:] or len(sys.argv) < 3


def one_core() -> None:
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})


def table(heading: Sequence[object], rows: Iterable[Sequence[object]]) -> None:
    print("", "| " + " | ".join(map(str, heading)) + " |", "|" + "---|" * len(heading), sep="\n")
    for row in rows:
        print("| " + " | ".join(map(str, row)) + " |", flush=True)


def pictures_of(dataset: facefit.Dataset) -> list[np.ndarray]:
    return [read_image(sample.image) for sample in dataset]


def aligned(model: facefit.Model, pictures: Iterable[np.ndarray], boxes: np.ndarray) -> facefit.Faces:
    first, *rest = map(model.align, pictures, boxes)
    return sum(rest, first)


def milliseconds(call: Callable, *columns: Sequence, rounds: int = 3) -> float:
    """The mean time of a call over different inputs, in the quickest of a few rounds."""
    call(*(column[0] for column in columns))
    times = []
    for _ in range(rounds):
        start = perf_counter()
        for arguments in zip(*columns, strict=True):
            call(*arguments)
        times.append(perf_counter() - start)
    return 1000 * min(times) / len(columns[0])


def trained(name: str, dataset: facefit.Dataset, recipe: object) -> facefit.Model:
    path = KEPT / f"{name}.safetensors"
    if not path.exists():
        facefit.train(dataset, recipe).save(path)
    return facefit.load(path)
