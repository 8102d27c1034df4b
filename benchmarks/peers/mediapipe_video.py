"""MediaPipe's Face Mesh in tracking mode, for `benchmarks.tracking`, which runs this in MediaPipe's environment.

Each line of standard input names an .npz file of RGB `frames` and the number of `faces` to look for. The file is
replaced by one of `points` (frames, faces, 468, 2; NaN where there is no face) and CPU `seconds` a frame.
"""

import sys
from time import process_time

import numpy as np
from mediapipe.python.solutions.face_mesh import FaceMesh

for line in sys.stdin:
    with np.load(line.strip()) as clip:
        frames, faces = clip["frames"], int(clip["faces"])
    points, seconds = np.full((len(frames), faces, 468, 2), np.nan), np.empty(len(frames))
    with FaceMesh(static_image_mode=False, max_num_faces=faces) as mesh:
        mesh.process(np.zeros_like(frames[0]))  # loading the networks is not timed
        for number, frame in enumerate(frames):
            start = process_time()
            result = mesh.process(frame)
            seconds[number] = process_time() - start
            for row, face in enumerate(result.multi_face_landmarks or []):
                points[number, row] = [(point.x, point.y) for point in face.landmark]
    np.savez(line.strip(), points=points * frames.shape[2:0:-1] - 0.5, seconds=seconds)
    print("done", flush=True)
