"""Whichever facefit is on the path, by its documented calls alone: times, and results, for `benchmarks.release`."""

import os
import pickle
import sys
from functools import partial
from pathlib import Path

import numpy as np

import facefit
from benchmarks.timing import milliseconds, tracked_milliseconds


def load(name: str = "default") -> facefit.Model:
    folder = os.environ.get("WEIGHTS")
    return facefit.load(Path(folder, f"{name}.safetensors") if folder else name)


def align(name: str, pictures: list, boxes: np.ndarray) -> tuple[float, np.ndarray]:
    fit = load(name).align
    points = np.concatenate([faces.points for faces in map(fit, pictures, boxes)])
    return milliseconds(fit, pictures, boxes), points


def detect(pictures: list, min_face: float, min_confidence: float | None, rounds: int) -> tuple[float, list]:
    find = partial(load().detect, min_face=min_face, min_confidence=min_confidence)
    found = [(faces.confidence, faces.boxes) for faces in map(find, pictures)]
    return milliseconds(find, pictures, rounds=rounds) if rounds else np.nan, found


def track(clips: list, rate: float) -> tuple[float, None]:
    return tracked_milliseconds(partial(facefit.Tracker, load()), clips, rate), None


exchange = Path(sys.argv[1])
task, *arguments = pickle.loads(exchange.read_bytes())
exchange.write_bytes(pickle.dumps({"align": align, "detect": detect, "track": track}[task](*arguments)))
