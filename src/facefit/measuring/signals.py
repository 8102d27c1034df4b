"""What is kept of each face in each frame: a dozen numbers, gathered by id."""

from collections import defaultdict
from dataclasses import dataclass, fields

import numpy as np

from facefit.errors import require
from facefit.faces import Faces
from facefit.openings import EYES
from facefit.schemes import Scheme

LEAST_CONFIDENCE = 0.8  # of a frame that is used
_CHUNK = 1024  # frames that are worked on at once


@dataclass(frozen=True)
class Signals:
    """One person's frames.

    Attributes:
        times: (n,) seconds.
        eyes: (n, 2) `Faces.eye_openness`; NaN where that eye is hidden, or the frame is doubtful.
        mouth: (n,) `Faces.mouth_opening`; NaN likewise.
        pose: (n, 3) degrees; NaN where the frame is doubtful.
        is_doubtful: (n,) whether the confidence is under 0.8.
    """

    times: np.ndarray
    eyes: np.ndarray
    mouth: np.ndarray
    pose: np.ndarray
    is_doubtful: np.ndarray

    @classmethod
    def of(cls, faces: Faces, times: np.ndarray) -> "Signals":
        cls.check(faces.scheme)
        eyes, mouth = faces.eye_openness, faces.mouth_opening
        assert eyes is not None and mouth is not None and faces.confidence is not None
        is_doubtful = faces.confidence < LEAST_CONFIDENCE
        occlusion = np.zeros(faces.points.shape[:2]) if faces.occlusion is None else faces.occlusion
        is_hidden = np.column_stack(
            [occlusion[:, faces.scheme.part(name)].mean(axis=1) > 0.5 for name in (*EYES, "mouth")]
        )
        values = np.where(is_hidden | is_doubtful[:, None], np.nan, np.column_stack([eyes, mouth]))
        pose = np.where(
            is_doubtful[:, None], np.nan, np.full(3, np.nan) if faces.pose is None else faces.pose
        )
        return cls(times, values[:, :2], values[:, 2], pose, is_doubtful)

    @staticmethod
    def check(scheme: Scheme) -> None:
        require(
            scheme.parts.keys() >= {*EYES, "mouth"},
            "measuring needs the eyes and mouth of a 68- or 98-point face",
        )

    @property
    def step(self) -> float:
        """Seconds from one frame to the next."""
        return float(np.median(np.diff(self.times))) if len(self.times) > 1 else 0.0

    def _arrays(self) -> list[np.ndarray]:
        return [getattr(self, field.name) for field in fields(self)]


class Recorder:
    """Takes frame after frame of one video."""

    def __init__(self) -> None:
        self._waiting: list[tuple[float, Faces]] = []
        self._chunks: dict[int, list[list[np.ndarray]]] = defaultdict(list)

    def add(self, time: float, faces: Faces) -> None:
        if faces:
            self._waiting.append((time, faces))
        if len(self._waiting) >= _CHUNK:
            self._flush()

    def finished(self) -> dict[int, Signals]:
        """By id."""
        self._flush()
        chunks = sorted(self._chunks.items())
        return {identity: Signals(*map(np.concatenate, zip(*own, strict=True))) for identity, own in chunks}

    def _flush(self) -> None:
        if not self._waiting:
            return
        times, frames = zip(*self._waiting, strict=True)
        faces = Faces.joined(frames)
        assert faces.ids is not None
        arrays = Signals.of(faces, np.repeat(times, list(map(len, frames))))._arrays()
        for identity in np.unique(faces.ids).tolist():
            self._chunks[identity].append([array[faces.ids == identity] for array in arrays])
        self._waiting.clear()
