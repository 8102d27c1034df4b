"""The job of `facefit detect`: fit each picture, give its rows, and draw it."""

from collections.abc import Generator, Sequence
from dataclasses import replace
from itertools import compress
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from facefit._util.files import exists, replacing
from facefit.batch.fitting import Fitter
from facefit.batch.inputs import PICTURES, Item
from facefit.batch.job import Home, Job, Part
from facefit.dataset import Sample
from facefit.faces import Faces
from facefit.images import read_image
from facefit.results.rows import Rows, format_rows, to_samples

if TYPE_CHECKING:
    from facefit.batch.annotations import AnnotationExport

Box = tuple[float, ...] | None  # None is the whole picture

JPEG_QUALITY = 92
PNG_COMPRESSION = 3
_KEPT_SUFFIXES = (".jpg", ".jpeg", ".png")


class DetectJob(Job):
    """Gives rows of `kind`, or samples to an `export`.

    Args:
        boxes: to fit in every picture, instead of searching it.
        draw: the folder for drawings.
    """

    media = PICTURES
    export: "AnnotationExport | None"

    def __init__(
        self,
        fitter: Fitter,
        kind: str,
        *,
        table: Path | None,
        export: "AnnotationExport | None",
        boxes: Sequence[Box],
        draw: Path | None,
    ) -> None:
        super().__init__(fitter, kind, table=table, export=export, home=Home(draw) if draw else None)
        self._boxes = boxes
        self._draw = draw

    def settings(self) -> dict[str, object]:
        return {
            "the command": "detect",
            "annotations as": self.export and self.export.format.title,
            "--box": [box or "whole" for box in self._boxes] or None,
            "--draw": self._draw and str(self._draw),
        }

    def header(self) -> Rows | None:
        return format_rows(self.fitter.model.no_faces(self.fitter.options.mesh), self.kind, {"file": ""})

    def outputs(self, item: Item) -> Sequence[Path]:
        """JPEG and PNG files keep their names. Others add .jpg, until no file beside them has that name."""
        if self._draw is None:
            return ()
        name = item.place.name
        if item.place.suffix.lower() not in _KEPT_SUFFIXES:
            name += ".jpg"
            while exists(self.fitter.folder / item.path.with_name(name)):
                name += ".jpg"
        return [self._draw / item.place.with_name(name)]

    def process(self, item: Item) -> Generator[Part, None, None]:
        with self.fitter.locating(item.path) as path:
            if self._needs_search(item.objects):
                faces, min_face = self.fitter.find(path)
                originals = _originals(faces, item.objects)
            else:
                faces, originals = self._align(path, item.objects)
                min_face = None
            if self.export:
                rows = self.export.rows(item.path, to_samples(path, faces, originals), self.fitter.folder)
            else:
                rows = format_rows(faces, self.kind, {"file": str(item.path)})
            yield Part(rows, len(faces), min_face=min_face)
            for target in self.outputs(item):
                from facefit.drawing import draw_faces

                drawing = draw_faces(path, faces)
                with replacing(self.fitter.folder / target, sole_writer=True) as temporary:
                    drawing.save(temporary, quality=JPEG_QUALITY, compress_level=PNG_COMPRESSION)
                yield Part(files=1)

    def _needs_search(self, objects: Sequence[Sample] | None) -> bool:
        if self._boxes or objects is None:
            return not self._boxes
        # A model of whole pictures has never seen a box that is tight around the points.
        if self.fitter.model.whole_image and len(objects) == 1 and not objects[0].has_box:
            return True
        return bool(objects) and all(np.isnan(sample.box).any() for sample in objects)

    def _align(self, path: Path, objects: Sequence[Sample] | None) -> tuple[Faces, Sequence[Sample]]:
        """The faces in the given boxes, and the annotation that each came from."""
        pixels = read_image(path)
        whole = (0, 0, pixels.shape[1], pixels.shape[0])
        boxes = [sample.box for sample in objects] if objects else np.array([b or whole for b in self._boxes])
        options = self.fitter.options
        faces = self.fitter.model.align(pixels, boxes, mesh=options.mesh, focal_length=options.focal_length)
        assert faces.confidence is not None
        kept = faces.confidence >= (options.min_confidence or 0)
        return faces[kept], list(compress(objects or (), kept))


def _originals(found: Faces, objects: Sequence[Sample] | None) -> Sequence[Sample]:
    """For each face that a search found, the annotation whose id and scale it keeps."""
    if not objects or len(objects) == len(found) == 1:
        return objects or ()
    return [replace(objects[0], id=None)] * len(found)  # nothing says which is which
