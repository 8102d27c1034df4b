"""Annotation files as a job's input, and as its output."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from facefit import formats
from facefit._util.progress import complain
from facefit.batch.inputs import Item, place_below, shared_folder
from facefit.dataset import Dataset, Sample
from facefit.errors import FacefitError
from facefit.formats.catalogue import Format
from facefit.formats.filetypes.pts import BOXES_FILE
from facefit.formats.write import losses, prepare_samples, render_files
from facefit.results.rows import Rows
from facefit.schemes import Scheme


def annotated_items(files: Sequence[Path], options: "formats.ReadOptions") -> list[Item]:
    """The pictures that the files name, each with its objects."""
    pictures: dict[Path, list[Sample]] = {}
    for file in files:
        for named in formats.read_boxes(file, **options):
            pictures.setdefault(named.image, []).extend(named.samples)
    root = shared_folder({path.absolute().parent for path in pictures})
    is_mere_list = not any(pictures.values())
    return [
        Item(path, place_below(root, path.absolute()), None if is_mere_list else objects)
        for path, objects in pictures.items()
    ]


@dataclass(frozen=True)
class AnnotationExport:
    """Samples wait as JSON Lines, already in the format's coordinates, until the files can be written.

    Attributes:
        path: the file, or the folder for .pts files.
    """

    path: Path
    format: Format
    scheme: Scheme

    @property
    def files(self) -> Sequence[Path]:
        is_folder = self.format.module == "pts" and self.path.suffix.lower() != ".pts"
        return [self.path / BOXES_FILE if is_folder else self.path]

    def rows(self, picture: Path, samples: list[Sample], folder: Path) -> Rows:
        """The samples of a picture, which is named relative to the working folder `folder`.

        Raises:
            FacefitError: the format cannot hold them.
        """
        if self.format.module == "tps":  # geomorph names its specimens by ID= alone
            suffixes = [f"_{number}" * (len(samples) > 1) for number in range(1, len(samples) + 1)]
            samples = [
                replace(s, id=s.id or picture.stem + end) for s, end in zip(samples, suffixes, strict=True)
            ]
        try:
            prepared = prepare_samples(samples, self.format, folder / self.path)
        except FacefitError as error:
            raise FacefitError(str(error).removeprefix(f"{folder / self.path}: ")) from error
        fields = (vars(sample) | {"image": str(picture)} for sample in prepared)
        return Rows("", "".join(json.dumps(row, default=np.ndarray.tolist) + "\n" for row in fields))

    def render(self, table: Path) -> dict[Path, bytes]:
        with table.open("rb") as lines:
            dataset = Dataset(self.scheme, (Sample(**json.loads(line)) for line in lines))
        files = render_files(dataset, self.format, self.path)
        for note in losses(dataset, self.format, self.path):
            complain(note)
        return files
