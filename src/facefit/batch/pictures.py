"""The pictures that a run is to fit, and where their drawings go."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from facefit import formats
from facefit._util.files import check_output
from facefit.batch.inputs import list_pictures
from facefit.dataset import Sample
from facefit.errors import FacefitError


class Picture(NamedTuple):
    """A file, its path below the folder that all inputs share, and the objects that annotations put in it."""

    path: Path
    place: Path
    objects: Sequence[Sample] | None = None

    def drawing(self, folder: Path) -> Path:
        """JPEG and PNG files keep their names. Others add .jpg, until no file beside them has that name."""
        name = self.place.name
        if self.place.suffix.lower() not in (".jpg", ".jpeg", ".png"):
            while self.path.with_name(name := f"{name}.jpg").exists():
                pass
        return folder / self.place.with_name(name)


class Pictures:
    """Files, folders, globs and annotation files. Folders are walked anew on each pass, to save memory."""

    def __init__(self, inputs: Sequence[Path], options: "formats.ReadOptions", skip: Path | None) -> None:
        def is_annotation(path: Path) -> bool:
            return formats.is_annotation_file(path) or (bool(options.get("images")) and path.is_dir())

        self.annotations = [path for path in dict.fromkeys(inputs) if is_annotation(path)]
        self._plain, self._skip = [path for path in inputs if path not in self.annotations], skip
        if self.annotations and self._plain:
            raise FacefitError(f"{self.annotations[0]}: give annotation files or pictures, not both")
        self._objects: dict[Path, list[Sample]] = {}
        for path in self.annotations:
            for named in formats.read_boxes(path, **options):
                self._objects.setdefault(named.image, []).extend(named.samples)

    def __iter__(self) -> Iterator[Picture]:
        if self._plain:
            yield from (Picture(*listed) for listed in list_pictures(self._plain, self._skip))
        else:
            root = os.path.commonpath([path.absolute().parent for path in self._objects])
            searched = not any(self._objects.values())  # a mere list of pictures
            for path, objects in self._objects.items():
                yield Picture(path, path.absolute().relative_to(root), None if searched else objects)

    def annotation_files(self) -> list[Path]:
        return [file for path in self.annotations for file in formats.files_of(path)]

    def check_drawings(self, folder: Path, *, may_exist: bool) -> None:
        if not folder.exists():
            return
        top = folder.resolve()
        at_risk = {path for picture in self if (path := picture.path.resolve()).is_relative_to(top)}
        for picture in self:
            target = picture.drawing(folder)
            check_output(target, overwrite=may_exist, inputs=at_risk & {target.resolve()})
