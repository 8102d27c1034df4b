"""Two public landmark networks, as second opinions on faces whose rough points are known."""

import zipfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from facefit.geometry import apply_transforms
from weights.sources import MEDIAPIPE, PFLD
from weights.steps import Table
from weights.upright import cut, face_frame, open_colour

# Each network's crop: its pixels, its side in sides of the 68 points' box, and how far its centre lies above theirs.
_MESH_CROP = (256, 1.72, 0.05)
_PFLD_CROP = (112, 1.15, 0.0)
_SAMPLING = Image.Resampling.BILINEAR  # bicubic would take as long as the networks


class Peers:
    def __init__(self, work: Path) -> None:
        import onnxruntime
        from ai_edge_litert.interpreter import Interpreter

        with zipfile.ZipFile(MEDIAPIPE.file(work)) as task:
            self._mesh = Interpreter(model_content=task.read("face_landmarks_detector.tflite"), num_threads=1)
        self._mesh.allocate_tensors()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self._pfld = onnxruntime.InferenceSession(PFLD.file(work), options)

    def look(self, images: Sequence[Path], rough: np.ndarray) -> Table:
        """MediaPipe's `mesh`, (n, 478, 2), and PFLD-GhostOne's 98 points as `pfld`."""
        mesh, pfld = [], []
        for image, points in zip(images, rough, strict=True):
            photo = open_colour(image)
            frame = _frame(points, *_MESH_CROP[1:])
            self._mesh.set_tensor(
                self._mesh.get_input_details()[0]["index"],
                cut(photo, frame, _MESH_CROP[0], _SAMPLING)[None] / np.float32(255),
            )
            self._mesh.invoke()
            vertices = self._mesh.get_tensor(self._mesh.get_output_details()[0]["index"]).reshape(-1, 3)
            mesh.append(apply_transforms(frame, vertices[:, :2] / _MESH_CROP[0] - 0.5))

            frame = _frame(points, *_PFLD_CROP[1:])
            planes = (
                cut(photo, frame, _PFLD_CROP[0], _SAMPLING).transpose(2, 0, 1)[None] / np.float32(127.5) - 1
            )
            (fractions,) = self._pfld.run(None, {self._pfld.get_inputs()[0].name: planes})
            pfld.append(apply_transforms(frame, fractions.reshape(-1, 2) - 0.5))
        return {"mesh": np.array(mesh, "f"), "pfld": np.array(pfld, "f")}


def _frame(points: np.ndarray, margin: float, raised: float) -> np.ndarray:
    frame = face_frame(points, margin)
    frame[:, 2] -= raised * frame[:, 1]
    return frame
