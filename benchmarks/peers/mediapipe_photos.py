"""MediaPipe's Face Mesh on still pictures: prints milliseconds a picture, and the share with a face found."""

import sys
from time import perf_counter

import numpy as np
from mediapipe.python.solutions.face_mesh import FaceMesh

pictures, times = np.load(sys.argv[1]), []
with FaceMesh(static_image_mode=True, max_num_faces=1) as mesh:
    for _ in range(3):
        start = perf_counter()
        found = [bool(mesh.process(picture).multi_face_landmarks) for picture in pictures]
        times.append(perf_counter() - start)
print(1000 * min(times) / len(pictures), np.mean(found))
