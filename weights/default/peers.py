"""Two public landmark networks, as second opinions on faces whose rough points are known."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from facefit.geometry import apply_transforms
from weights.mesh.teacher import MeshTeacher
from weights.sources import PFLD
from weights.tables import Table
from weights.upright import cut, face_frame, open_colour

# Each network's crop: its side in sides of the 68 points' box, and how far its centre lies above theirs.
_MESH_CROP = (1.72, 0.05)
_PFLD_CROP = (1.15, 0.0)
_PFLD_SIDE = 112
_SAMPLING = Image.Resampling.BILINEAR  # bicubic would take as long as the network


class Peers:
    def __init__(self, work: Path) -> None:
        import onnxruntime

        self._mesh = MeshTeacher(work)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self._pfld = onnxruntime.InferenceSession(PFLD.file(work).read_bytes(), options)

    def look(self, images: Sequence[Path], rough: np.ndarray) -> Table:
        """MediaPipe's `mesh`, (n, 478, 2), and PFLD-GhostOne's 98 points as `pfld`."""
        mesh, pfld = [], []
        for image, points in zip(images, rough, strict=True):
            photo = open_colour(image)
            mesh.append(self._mesh.look(photo, _frame(points, *_MESH_CROP))[0][:, :2])

            frame = _frame(points, *_PFLD_CROP)
            planes = cut(photo, frame, _PFLD_SIDE, _SAMPLING).transpose(2, 0, 1)[None] / np.float32(127.5) - 1
            (fractions,) = self._pfld.run(None, {self._pfld.get_inputs()[0].name: planes})
            pfld.append(apply_transforms(frame, fractions.reshape(-1, 2) - 0.5))
        return {"mesh": np.array(mesh, "f"), "pfld": np.array(pfld, "f")}


def _frame(points: np.ndarray, margin: float, raised: float) -> np.ndarray:
    frame = face_frame(points, margin)
    frame[:, 2] -= raised * frame[:, 1]
    return frame
