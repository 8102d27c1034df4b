"""Keeping only the main face of each frame."""

import math

import numpy as np

from facefit.faces import Faces
from facefit.geometry import shape_sizes

_RIVAL = 1.25  # another face must be this much larger to take over, so that two alike do not alternate
_PATIENCE = 1.0  # seconds for which a smaller face does not stand in for the main one


class MainFace:
    def __init__(self) -> None:
        self._id = -1
        self._size = 0.0
        self._seen = -math.inf

    def among(self, faces: Faces, time: float) -> Faces:
        """Of one frame's faces, with ids: the main one, or none."""
        if not faces or faces.ids is None:
            return faces
        sizes = shape_sizes(faces.points)
        (rows,) = np.nonzero(faces.ids == self._id)
        size = sizes[rows[0]] if len(rows) else self._size * (time - self._seen <= _PATIENCE)
        if sizes.max() > _RIVAL * size:
            rows = sizes.argmax(axis=0, keepdims=True)
        if len(rows):
            self._id = int(faces.ids[rows[0]])
            self._size = float(sizes[rows[0]])
            self._seen = time
        return faces if len(rows) == len(faces) else faces[rows]
