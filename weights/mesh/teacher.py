"""The two networks of MediaPipe's Face Landmarker, run on any crop."""

import zipfile
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from scipy.special import expit

from facefit.geometry import apply_transforms, as_complex, box_centres, mean_misses, rotations, tight_boxes
from facefit.mesh import IRIS_VERTICES, REGIONS
from weights.sources import MEDIAPIPE
from weights.tables import Table
from weights.upright import cut

LEAST_PRESENCE = 0.9

_MOST_DISAGREEMENT = 0.02  # between two looks, in sizes of the face
_SIDE = 256
_MARGIN = 1.5  # a crop's side, in longer sides of the mesh's box, as MediaPipe has it when it tracks
_EYE_CORNERS = (33, 263)
_MIDLINE = (1, 4, 5, 6, 8, 168, 195, 197)
# The vertices from which its expressions are read: these, and every ring but the nose's.
_EXPRESSIVE = sorted(
    {*_MIDLINE, *IRIS_VERTICES, *(v for name, ring in REGIONS.items() if name != "nose" for v in ring)}
)


class MeshTeacher:
    def __init__(self, work: Path) -> None:
        with zipfile.ZipFile(MEDIAPIPE.file(work)) as task:
            self._landmarks, self._blendshapes = (
                load_network(task.read(f"face_{name}.tflite"))
                for name in ("landmarks_detector", "blendshapes")
            )

    def look(self, photo: Image.Image, frame: np.ndarray) -> tuple[np.ndarray, float]:
        """The (478, 3) mesh in a frame of the photo, and how likely it finds it that a face is there."""
        # Bicubic would take as long as the network.
        crop = cut(photo, frame, _SIDE, Image.Resampling.BILINEAR)
        vertices, presence, *_ = run_network(self._landmarks, crop / np.float32(255))
        vertices = vertices.reshape(-1, 3) / _SIDE
        depths = vertices[:, 2] * np.linalg.norm(frame[:, 0])
        mesh = np.column_stack([apply_transforms(frame, vertices[:, :2] - 0.5), depths - depths.mean()])
        return mesh.astype("f"), float(expit(presence.item()))

    def refine(self, photo: Image.Image, mesh: np.ndarray) -> tuple[np.ndarray, float]:
        """As `look`, in the frame that an earlier mesh gives."""
        left, right = as_complex(mesh[_EYE_CORNERS, :2])
        turn = rotations(np.angle(right - left))
        box = tight_boxes(mesh[:, :2] @ turn)
        side = _MARGIN * (box[2:] - box[:2]).max()
        return self.look(photo, np.column_stack([turn * side, turn @ box_centres(box)]))

    def looks(
        self, photo: Image.Image, frame: np.ndarray, refinements: int
    ) -> tuple[list[np.ndarray], float]:
        """The mesh in the frame and those that refine it in turn, and the last one's presence."""
        mesh, presence = self.look(photo, frame)
        meshes = [mesh]
        for _ in range(refinements):
            mesh, presence = self.refine(photo, mesh)
            meshes.append(mesh)
        return meshes, presence

    def labels(self, photo: Image.Image, frame: np.ndarray, refinements: int) -> Table:
        """One row: the later looks' mean `mesh`, its `expressions`, the last `presence`, and whether it `is_firm`."""
        meshes, presence = self.looks(photo, frame, refinements)
        mesh = np.mean(meshes[1:], axis=0)
        disagreement = mean_misses(meshes[-2][:, :2], meshes[-1][:, :2])
        said = {
            "mesh": mesh,
            "presence": presence,
            "is_firm": presence > LEAST_PRESENCE and disagreement < _MOST_DISAGREEMENT,
            "expressions": self.expressions(mesh),
        }
        return {name: np.array([value]) for name, value in said.items()}

    def expressions(self, mesh: np.ndarray) -> np.ndarray:
        """(52,) of any mesh, a rendered one too."""
        return run_network(self._blendshapes, mesh[_EXPRESSIVE, :2].astype("f"))[0].ravel()


def load_network(content: bytes) -> Any:
    from ai_edge_litert.interpreter import Interpreter

    network = Interpreter(model_content=content, num_threads=1)
    network.allocate_tensors()
    return network


def run_network(network: Any, values: np.ndarray) -> list[np.ndarray]:
    network.set_tensor(network.get_input_details()[0]["index"], values[None])
    network.invoke()
    return [network.get_tensor(output["index"]) for output in network.get_output_details()]
