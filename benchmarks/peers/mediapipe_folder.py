"""`python mediapipe_folder.py FOLDER OUT.csv`: MediaPipe's Face Mesh on still photos, a process a core."""

import multiprocessing
import os
import sys
from functools import cache
from pathlib import Path

import cv2
from mediapipe.python.solutions.face_mesh import FaceMesh


@cache
def mesh():
    cv2.setNumThreads(1)
    return FaceMesh(static_image_mode=True, max_num_faces=10)


def rows(path):
    image = cv2.cvtColor(cv2.imread(str(path)), cv2.COLOR_BGR2RGB)
    height, width = image.shape[:2]
    # Only 68 of its points are written, so that it has no more text to make than the others.
    shapes = (face.landmark[:68] for face in mesh().process(image).multi_face_landmarks or ())
    return "".join(
        f"{path},{','.join(f'{p.x * width:.2f},{p.y * height:.2f}' for p in shape)}\n" for shape in shapes
    )


source, output = map(Path, sys.argv[1:])
with multiprocessing.get_context("fork").Pool(len(os.sched_getaffinity(0))) as pool, output.open("w") as file:
    file.writelines(pool.imap(rows, sorted(source.rglob("*.jpg")), chunksize=8))
