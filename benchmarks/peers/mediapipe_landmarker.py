"""MediaPipe's Face Landmarker with blendshapes, at its default settings: times and results."""

import pickle
import sys
from pathlib import Path

import mediapipe as mp
import numpy as np
from mediapipe.tasks.python import BaseOptions, vision

from benchmarks.timing import milliseconds

exchange = Path(sys.argv[1])
task, model, *arguments = pickle.loads(exchange.read_bytes())


def landmarker(mode: vision.RunningMode) -> vision.FaceLandmarker:
    options = vision.FaceLandmarkerOptions(BaseOptions(str(model)), mode, output_face_blendshapes=True)
    return vision.FaceLandmarker.create_from_options(options)


def image_of(picture: np.ndarray) -> mp.Image:
    return mp.Image(mp.ImageFormat.SRGB, picture)


def photos(pictures: list) -> float:
    with landmarker(vision.RunningMode.IMAGE) as finder:
        return milliseconds(lambda picture: finder.detect(image_of(picture)), pictures)


def clips(every: list, rate: float) -> float:
    """Its set-up for each clip is not timed."""
    total = 0.0
    for frames in every:
        with landmarker(vision.RunningMode.VIDEO) as finder:
            times = (round(1000 * number / rate) for number in range(10**9))
            follow = lambda frame: finder.detect_for_video(image_of(frame), next(times))  # noqa: B023, E731
            total += len(frames) * milliseconds(follow, frames)
    return total / sum(map(len, every))


def expressions(frames: list, times: list) -> np.ndarray:
    """(n, 52) NaN where it finds no face."""
    scores = np.full((len(frames), 52), np.nan)
    with landmarker(vision.RunningMode.VIDEO) as finder:
        for row, frame, time in zip(scores, frames, times, strict=True):
            for face in finder.detect_for_video(image_of(frame), round(1000 * time)).face_blendshapes:
                row[:] = [category.score for category in face]
    return scores


exchange.write_bytes(
    pickle.dumps({"photos": photos, "clips": clips, "expressions": expressions}[task](*arguments))
)
