"""The job of `facefit crop`: a file for each face, and a line of JSON with its transform and its quality."""

import json
import math
import os
import re
from collections.abc import Generator, Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from facefit._util.files import blaming_output, replacing
from facefit.batch.fitting import Fitter
from facefit.batch.inputs import PICTURES, Item
from facefit.batch.job import Home, Job, Part
from facefit.batch.videos import VIDEOS, stoppable_frames
from facefit.errors import require, require_extra
from facefit.faces import FIELDS, Faces
from facefit.geometry import box_sizes
from facefit.images import read_image
from facefit.images.align_crops import check_preset
from facefit.results.rows import Rows

JPEG_QUALITY = 95
PNG_COMPRESSION = 3
TRANSFORM_DECIMALS = 8
USUAL_EVERY = 1.0  # seconds between the frames that are taken of a video


def is_video(item: Item) -> bool:
    return item.path.suffix.lower() in VIDEOS.suffixes


@dataclass(frozen=True)
class CropFilter:
    """Which faces are kept. None is no limit.

    Attributes:
        min_size: pixels; the square root of the area of the points' box.
        max_hidden: the share of the points that are hidden.
        largest: only the largest face of a picture, and that only if it passes.
    """

    min_size: float | None = None
    max_yaw: float | None = None
    max_hidden: float | None = None
    largest: bool = False

    def check(self, estimates: Sequence[str]) -> None:
        require(self.max_yaw is None or "pose" in estimates, "--max-yaw needs a model that gives the pose")
        require(
            self.max_hidden is None or "occlusion" in estimates,
            "--max-hidden needs a model that gives occlusion",
        )

    def kept(self, faces: Faces) -> Iterator[tuple[Faces, dict[str, float]]]:
        """Each with the values that it was judged by."""
        for face in faces[int(box_sizes(faces.boxes).argmax())] if self.largest and faces else faces:
            values = _quality(face)
            if (
                values["size"] >= (self.min_size or 0)
                and (self.max_yaw is None or abs(values["yaw"]) <= self.max_yaw)
                and (self.max_hidden is None or values["hidden"] <= self.max_hidden)
            ):
                yield face, values


def _quality(face: Faces) -> dict[str, float]:
    values: dict[str, Any] = {"size": box_sizes(face.boxes[0])}
    if face.confidence is not None:
        values["confidence"] = face.confidence[0]
    if face.pose is not None:
        values |= dict(zip(FIELDS["pose"].components, face.pose[0], strict=True))
    if face.occlusion is not None:
        values["hidden"] = np.mean(face.occlusion > 0.5)
    return {name: round(float(value), 3) for name, value in values.items()}


class CropJob(Job):
    """Writes into `folder`. `preset`, `size` and `padding` are those of `Faces.crop`.

    Args:
        every: seconds between the frames that are taken; None if no item is a video.
    """

    media = PICTURES

    def __init__(
        self,
        fitter: Fitter,
        folder: Path,
        preset: str,
        size: int | None,
        padding: float | None,
        jpeg: bool,
        wanted: CropFilter,
        every: float | None,
    ) -> None:
        super().__init__(fitter, "jsonl", home=Home(folder))
        wanted.check(fitter.model.estimates)
        require(every is None or 0 <= every < math.inf, f"--every takes seconds from 0 up, not {every}")
        if every is not None:
            require_extra("video", "cropping videos")
            self.is_streamed = True
            self.media = PICTURES._replace(noun="file")
        self._folder = folder
        self._preset = preset
        self._size = check_preset(preset, size, padding)
        self._padding = padding
        self._suffix = "jpg" if jpeg else "png"
        self._wanted = wanted
        self._every = every
        self._listed: dict[Path, dict[str, list[str]]] = {}

    def settings(self) -> dict[str, object]:
        return {
            "the command": "crop",
            "--output": str(self._folder),
            "--preset": self._preset,
            "--size": self._size,
            "--padding": self._padding,
            "crops as": self._suffix,
            "--every": self._every,
            **{
                f"--{name.replace('_', '-')}": None if v is False else v
                for name, v in asdict(self._wanted).items()
            },
        }

    def outputs(self, item: Item) -> Sequence[Path]:
        first = "frame000000_0" if is_video(item) else "0"
        return [self._crop_path(item, ending) for ending in sorted({first, *self._existing(item)})]

    def process(self, item: Item) -> Generator[Part, None, None]:
        stale = set(self._existing(item))  # the crops that are being replaced may have been more
        for pixels, place in self._frames(item) if is_video(item) else self._picture(item):
            faces, min_face = self.fitter.search(pixels)
            kept = list(self._wanted.kept(faces))
            yield Part(faces=len(kept), min_face=min_face)
            for index, (face, quality) in enumerate(kept):
                (image,), (transform,) = face.crop(
                    pixels, self._preset, size=self._size, padding=self._padding
                )
                ending = f"frame{place['frame']:06}_{index}" if place else str(index)
                stale.discard(ending)
                target = self._crop_path(item, ending)
                with replacing(target, sole_writer=True) as temporary:
                    Image.fromarray(image).save(
                        temporary, quality=JPEG_QUALITY, compress_level=PNG_COMPRESSION
                    )
                row = {"file": str(item.path), **place, "face": index, "crop": str(target), **quality}
                row["transform"] = transform.round(TRANSFORM_DECIMALS).tolist()
                yield Part(Rows("", json.dumps(row) + "\n"), files=1)
        for path in (self._crop_path(item, ending) for ending in stale):
            with blaming_output(path):
                path.unlink(missing_ok=True)

    def _picture(self, item: Item) -> Iterator[tuple[np.ndarray, dict[str, Any]]]:
        with self.fitter.locating(item.path) as path:
            pixels = read_image(path)
        yield pixels, {}

    def _frames(self, item: Item) -> Iterator[tuple[np.ndarray, dict[str, Any]]]:
        from facefit.video.read import Video

        with Video(item.path) as video:
            last = None
            for frame in stoppable_frames(video):
                middle = frame.time + frame.duration / 2 - video.start
                if (period := middle // self._every if self._every else frame.number) != last:
                    last = period
                    yield frame.rgb(), {"frame": frame.number, "time": round(frame.time, 6)}

    def _crop_path(self, item: Item, ending: str) -> Path:
        return self._folder / f"{item.place}_{ending}.{self._suffix}"

    def _existing(self, item: Item) -> list[str]:
        """The endings of the item's crops from before this run. Each folder is listed once."""
        below = item.place.parent
        if below not in self._listed:
            endings: dict[str, list[str]] = {}
            crop_name = re.compile(
                rf"(.+?)_((?:frame[0-9]{{6,}}_)?(?:0|[1-9][0-9]*))\.{self._suffix}", re.DOTALL
            )
            with suppress(OSError), os.scandir(self._folder / below) as entries:
                for found in filter(None, (crop_name.fullmatch(entry.name) for entry in entries)):
                    endings.setdefault(found[1], []).append(found[2])
            self._listed[below] = endings
        return self._listed[below].get(item.place.name, [])
