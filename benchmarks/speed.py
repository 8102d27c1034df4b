"""Time beside dlib and MediaPipe, in one run on one core, over different faces.

MEDIAPIPE_PYTHON names the interpreter of an environment with mediapipe==0.10.21.
"""

import os
import subprocess
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import dlib
import numpy as np
from PIL import Image

import facefit
from benchmarks.common import DLIB_MODEL, data_folder, milliseconds, one_core, pictures_of, table
from facefit.modelfile.bundle import BUNDLED, BUNDLED_FOLDER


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


def mediapipe(pictures: np.ndarray) -> list[float]:
    with TemporaryDirectory() as folder:
        np.save(file := Path(folder, "pictures.npy"), pictures)
        command = [os.environ["MEDIAPIPE_PYTHON"], Path(__file__).parent / "peers/mediapipe_photos.py", file]
        return list(map(float, subprocess.run(command, capture_output=True, check=True).stdout.split()))


def main(data: Path) -> None:
    one_core()
    test = facefit.read_dataset(data / "300w/test")
    pictures, predictor, finder = (
        pictures_of(test),
        dlib.shape_predictor(DLIB_MODEL),
        dlib.get_frontal_face_detector(),
    )
    theirs = milliseconds(
        predictor, pictures, [dlib.rectangle(*box) for box in test.boxes.round().astype(int).tolist()]
    )
    rows = [("dlib", f"{theirs:.3f}", "1.0", f"{Path(DLIB_MODEL).stat().st_size / 1e6:.1f}")]
    for name in BUNDLED:
        ours, size = (
            milliseconds(facefit.load(name).align, pictures, test.boxes),
            (BUNDLED_FOLDER / f"{name}.safetensors").stat().st_size,
        )
        rows.append((name, f"{ours:.3f}", f"{theirs / ours:.1f}", f"{size / 1e6:.1f}"))
    table(["`align`", "ms a face", "times dlib", "MB"], rows)

    def timed(find, pictures):
        return milliseconds(find, pictures), np.mean([len(find(picture)) > 0 for picture in pictures])

    def with_dlib(picture):
        return [predictor(picture, box) for box in finder(picture)]

    rows, detect = [], facefit.load().detect
    for size, count in ((640, 480), 60), ((1920, 1080), 20):
        made = scenes(test, data, size, count)
        for setting, ours, peer, theirs in (
            (size[1] // 5, timed(partial(detect, min_face=size[1] / 5), made), "MediaPipe", mediapipe(made)),
            ("default", timed(detect, made), "dlib", timed(with_dlib, made)),
        ):
            cells = [f"{ours[0]:.2f}", f"{peer} {theirs[0]:.1f}", f"{theirs[0] / ours[0]:.1f}"]
            rows.append([f"{size[0]}×{size[1]}", setting, *cells, f"{ours[1]:.0%}, {theirs[1]:.0%}"])
    table(
        [
            "Photo to landmarks",
            "`min_face`",
            "facefit, ms",
            "peer, ms",
            "times the peer",
            "found: ours, theirs",
        ],
        rows,
    )


if __name__ == "__main__":
    main(data_folder())
