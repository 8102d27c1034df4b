"""`python dlib_folder.py PHOTO_OR_FOLDER OUT.csv`: dlib's HOG detector and shape predictor, a process a core."""

import multiprocessing
import os
import sys
from pathlib import Path

import dlib

detector = dlib.get_frontal_face_detector()
predictor = dlib.shape_predictor(
    os.environ.get("DLIB_MODEL", "/usr/share/dlib/shape_predictor_68_face_landmarks.dat")
)


def rows(path):
    image = dlib.load_rgb_image(str(path))
    shapes = (predictor(image, box).parts() for box in detector(image))
    return "".join(f"{path},{','.join(f'{p.x},{p.y}' for p in shape)}\n" for shape in shapes)


source, output = map(Path, sys.argv[1:])
if source.is_file():
    output.write_text(rows(source))
else:
    with (
        multiprocessing.get_context("fork").Pool(len(os.sched_getaffinity(0))) as pool,
        output.open("w") as file,
    ):
        file.writelines(pool.imap(rows, sorted(source.rglob("*.jpg")), chunksize=8))
