"""What the benchmarks share. Each runs from the project's root as `python -m benchmarks.NAME DATA`."""

import os
import pickle
import subprocess
import sys
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

import facefit
from facefit.images import read_image

DLIB_MODEL = os.environ.get("DLIB_MODEL", "/usr/share/dlib/shape_predictor_68_face_landmarks.dat")
KEPT = Path("build/benchmarks")  # models that took minutes to train; delete it to train them again


def data_folder() -> Path:
    return Path(sys.argv[1])


def work_folder() -> Path:
    return Path(os.environ.get("WORK", "build/work"))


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


def with_cascade(model: facefit.Model, **changes: Any) -> facefit.Model:
    return replace(model, cascade=replace(model.cascade, **changes))


def run_peer(script: str, inputs: object, python: str = sys.executable, **environment: str) -> Any:
    """What a script of `peers`, in another environment, makes of the inputs. It inherits this one's cores."""
    with TemporaryDirectory() as folder:
        exchange = Path(folder, "exchange.pickle")
        exchange.write_bytes(pickle.dumps(inputs))
        command = [python, "-m", f"benchmarks.peers.{script}", exchange]
        subprocess.run(command, env=os.environ | environment, capture_output=True, check=True)
        return pickle.loads(exchange.read_bytes())


def trained(name: str, dataset: facefit.Dataset, recipe: object) -> facefit.Model:
    path = KEPT / f"{name}.safetensors"
    if not path.exists():
        facefit.train(dataset, recipe).save(path)
    return facefit.load(path)
