"""Time beside dlib and MediaPipe, in one run on one core, over different faces.

MEDIAPIPE_PYTHON names the interpreter of an environment with mediapipe==0.10.21.
"""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path

import dlib
import numpy as np
from PIL import Image

import facefit
from benchmarks.common import DLIB_MODEL, data_folder, one_core, pictures_of, run_peer, table
from benchmarks.timing import PASSES, milliseconds, tracked_milliseconds
from benchmarks.tracking import RATE, signing_clips
from facefit.modelfile.bundle import BUNDLED, BUNDLED_FOLDER

PHOTOS = ((640, 480), 30), ((1920, 1080), 8)  # sizes, and how many of each
MEDIAPIPE_SMALLEST = 0.11  # the smallest face that it finds, as a share of the picture's width


def scenes(test: facefit.Dataset, data: Path, size: tuple[int, int], count: int) -> np.ndarray:
    """Test faces, their boxes two fifths of the height, each pasted on another photo without faces."""
    backgrounds, made = sorted(data.glob("no_faces/val/*")), []
    for sample, background in zip(test[:: len(test) // count][:count], backgrounds, strict=False):
        scene, face = Image.open(background).convert("RGB").resize(size), Image.open(sample.image)
        zoom = 0.4 * size[1] / (sample.box[3] - sample.box[1])
        face = face.resize((round(face.width * zoom), round(face.height * zoom)))
        scene.paste(face, ((size[0] - face.width) // 2, (size[1] - face.height) // 2))
        made.append(np.asarray(scene))
    return np.array(made)


def timed(find: Callable, pictures: np.ndarray) -> tuple[float, float]:
    """Milliseconds a picture, and the share of pictures with a face."""
    return milliseconds(find, pictures), np.mean([len(find(picture)) > 0 for picture in pictures])


def alignment(test: facefit.Dataset, predictor: dlib.shape_predictor) -> None:
    pictures = pictures_of(test)
    rectangles = [dlib.rectangle(*box) for box in test.boxes.round().astype(int).tolist()]
    sides = {"dlib": (predictor, rectangles, Path(DLIB_MODEL))}
    for name in BUNDLED:
        sides[name] = facefit.load(name).align, test.boxes, BUNDLED_FOLDER / f"{name}.safetensors"
    times = np.array(
        [[milliseconds(fit, pictures, boxes) for fit, boxes, _ in sides.values()] for _ in range(PASSES)]
    )
    ratios = (times[:, :1] / times).min(axis=0)
    rows = (
        [name, f"{time:.3f}", f"{ratio:.1f}", f"{path.stat().st_size / 1e6:.1f}"]
        for (name, (*_, path)), time, ratio in zip(sides.items(), times.min(axis=0), ratios, strict=True)
    )
    table(["`align`", "ms a face", "times dlib", "MB"], rows)


def detection(test: facefit.Dataset, data: Path, predictor: dlib.shape_predictor) -> None:
    finder = dlib.get_frontal_face_detector()
    peers = {
        "dlib": partial(timed, lambda picture: [predictor(picture, box) for box in finder(picture)]),
        "MediaPipe": partial(run_peer, "mediapipe_photos", python=os.environ["MEDIAPIPE_PYTHON"]),
    }
    rows = []
    for size, count in PHOTOS:
        made = scenes(test, data, size, count)
        like_mediapipe = round(MEDIAPIPE_SMALLEST * size[0])
        for peer, min_face in (
            ("dlib", None),
            ("dlib", 80),
            ("MediaPipe", None),
            ("MediaPipe", like_mediapipe),
        ):
            detect = partial(facefit.load().detect, min_face=min_face)
            passes = np.array([[timed(detect, made), peers[peer](made)] for _ in range(PASSES)])
            (ours, our_share), (theirs, their_share) = passes.min(axis=0)
            ratio = (passes[:, 1, 0] / passes[:, 0, 0]).min()
            cells = [
                f"{ours:.2f}",
                f"{peer} {theirs:.1f}",
                f"{ratio:.1f}",
                f"{our_share:.0%}, {their_share:.0%}",
            ]
            rows.append([f"{size[0]}×{size[1]}", min_face or "default", *cells])
    heading = ["`min_face`", "facefit, ms", "peer, ms", "times the peer", "found: ours, theirs"]
    table(["Photo to landmarks", *heading], rows)


def open_model(test: facefit.Dataset, data: Path) -> None:
    pictures, photos = pictures_of(test), scenes(test, data, *PHOTOS[0])
    clips = list(signing_clips(data / "videos"))
    tasks = {
        "`align`": lambda model: milliseconds(model.align, pictures, test.boxes),
        "`detect`, 640×480": lambda model: milliseconds(model.detect, photos),
        "The same with the mesh": lambda model: milliseconds(partial(model.detect, mesh=True), photos),
        "A tracked frame": lambda model: tracked_milliseconds(partial(facefit.Tracker, model), clips, RATE),
    }
    rows = []
    for name, task in tasks.items():
        times = np.array(
            [[task(facefit.load(model)) for model in ("default", "open")] for _ in range(PASSES)]
        )
        default, own = times.min(axis=0)
        rows.append([name, f"{default:.3f}", f"{own:.3f}", f"{own / default - 1:+.0%}"])
    table(["Milliseconds", "default", "open", "change"], rows)


def main(data: Path) -> None:
    one_core()
    test = facefit.read_dataset(data / "300w/test")
    predictor = dlib.shape_predictor(DLIB_MODEL)
    alignment(test, predictor)
    detection(test, data, predictor)
    open_model(test, data)


if __name__ == "__main__":
    main(data_folder())
