"""The job of `facefit crop`: a file for each face, and a line of JSON with its transform."""

import json
import os
import re
from collections.abc import Generator, Sequence
from contextlib import suppress
from pathlib import Path

from PIL import Image

from facefit._util.files import blaming_output, replacing
from facefit.batch.fitting import Fitter
from facefit.batch.inputs import PICTURES, Item
from facefit.batch.job import Home, Job, Part
from facefit.images import read_image
from facefit.images.align_crops import check_preset
from facefit.results.rows import Rows

JPEG_QUALITY = 95
PNG_COMPRESSION = 3
TRANSFORM_DECIMALS = 8


class CropJob(Job):
    """Writes into `folder`. The other arguments are those of `Faces.crop`, and whether to write JPEG."""

    media = PICTURES

    def __init__(
        self, fitter: Fitter, folder: Path, preset: str, size: int | None, padding: float | None, jpeg: bool
    ) -> None:
        super().__init__(fitter, "jsonl", home=Home(folder))
        self._folder = folder
        self._preset = preset
        self._size = check_preset(preset, size, padding)
        self._padding = padding
        self._suffix = "jpg" if jpeg else "png"
        self._listed: dict[Path, dict[str, list[int]]] = {}

    def settings(self) -> dict[str, object]:
        return {
            "the command": "crop",
            "--output": str(self._folder),
            "--preset": self._preset,
            "--size": self._size,
            "--padding": self._padding,
            "crops as": self._suffix,
        }

    def outputs(self, item: Item) -> Sequence[Path]:
        return [self._crop_path(item, index) for index in sorted({0, *self._existing(item)})]

    def process(self, item: Item) -> Generator[Part, None, None]:
        with self.fitter.locating(item.path) as path:
            pixels = read_image(path)
            faces, min_face = self.fitter.search(pixels)
            yield Part(faces=len(faces), min_face=min_face)
            for index, face in enumerate(faces):
                (image,), (transform,) = face.crop(
                    pixels, self._preset, size=self._size, padding=self._padding
                )
                target = self._crop_path(item, index)
                with replacing(target, sole_writer=True) as temporary:
                    Image.fromarray(image).save(
                        temporary, quality=JPEG_QUALITY, compress_level=PNG_COMPRESSION
                    )
                row = {
                    "file": str(item.path),
                    "face": index,
                    "crop": str(target),
                    "transform": transform.round(TRANSFORM_DECIMALS).tolist(),
                }
                yield Part(Rows("", json.dumps(row) + "\n"), files=1)
            # The crops that are being replaced may have been more.
            for stale in (self._crop_path(item, i) for i in self._existing(item) if i >= len(faces)):
                with blaming_output(stale):
                    stale.unlink(missing_ok=True)

    def _crop_path(self, item: Item, index: int) -> Path:
        return self._folder / f"{item.place}_{index}.{self._suffix}"

    def _existing(self, item: Item) -> list[int]:
        """The numbers of the item's crops from before this run. Each folder is listed once."""
        below = item.place.parent
        if below not in self._listed:
            numbers: dict[str, list[int]] = {}
            crop_name = re.compile(rf"(.+)_(0|[1-9][0-9]*)\.{self._suffix}", re.DOTALL)
            with suppress(OSError), os.scandir(self._folder / below) as entries:
                for found in filter(None, (crop_name.fullmatch(entry.name) for entry in entries)):
                    numbers.setdefault(found[1], []).append(int(found[2]))
            self._listed[below] = numbers
        return self._listed[below].get(item.place.name, [])
