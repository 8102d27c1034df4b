"""MediaPipe's Face Mesh on still pictures: milliseconds a picture, and the share with a face found."""

import pickle
import sys
from pathlib import Path

import numpy as np
from mediapipe.python.solutions.face_mesh import FaceMesh

from benchmarks.timing import milliseconds

exchange = Path(sys.argv[1])
pictures = pickle.loads(exchange.read_bytes())
with FaceMesh(static_image_mode=True, max_num_faces=1) as mesh:
    found = [bool(mesh.process(picture).multi_face_landmarks) for picture in pictures]
    exchange.write_bytes(pickle.dumps((milliseconds(mesh.process, pictures), float(np.mean(found)))))
