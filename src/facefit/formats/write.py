"""From a Dataset to any writable format, with an account of what the format cannot hold."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from facefit._util.files import PathLike, check_output, replacing
from facefit.dataset import Dataset
from facefit.formats.catalogue import Format, writable_format
from facefit.formats.coordinates import from_upright
from facefit.formats.point_names import named_scheme
from facefit.schemes import numbered_scheme


def write_dataset(
    dataset: Dataset,
    path: PathLike,
    *,
    format: str | None = None,
    overwrite: bool = False,
    inputs: Iterable[Path] = (),
) -> list[str]:
    """Write labels, and return a sentence for each thing that the format could not hold as it was.

    `format` is "coco", "imglab", "tps", "csv" or "pts"; by default the extension decides, and a folder gets
    .pts files. Pictures are named relative to the output, never copied. None of `inputs` is ever replaced.
    """
    path = Path(path)
    known = writable_format(path, format)
    samples = from_upright(list(dataset), exif=known.exif, y_up=known.y_up)
    files: dict[Path, str] = known.load().write(Dataset(dataset.scheme, samples), path)
    if existing := [file for file in files if file.exists()]:
        spared = {source.resolve() for source in (*inputs, *dataset.by_image()) if source}
        for file in existing:
            check_output(file, overwrite=overwrite, inputs=spared & {file.resolve()})
    for file, text in files.items():
        with replacing(file) as temporary:
            temporary.write_bytes(text.encode(errors="surrogateescape"))
    return losses(dataset, known, path)


def losses(dataset: Dataset, known: Format, path: Path) -> list[str]:
    scheme, points, holds = dataset.scheme, dataset.points, set(known.holds or ())
    if path.suffix.lower() == ".pts":
        holds -= {"boxes", "subsets"}
    implied = named_scheme(scheme.names) if "point names" in holds else numbered_scheme(len(scheme))
    present = {
        "boxes": any(sample.has_box for sample in dataset),
        "visibility": any(np.isfinite(sample.occluded).any() for sample in dataset),
        "ids": any(sample.id for sample in dataset),
        "scales": any(sample.scale for sample in dataset),
        "poses": any(sample.pose is not None for sample in dataset),
        "subsets": any(sample.subset for sample in dataset),
        "point names": scheme.names != implied.names,
        "mirror pairs": scheme.mirror not in (None, implied.mirror),
        "fractions of a pixel": (np.abs(points - points.round()) > 1e-6).any(),
    }
    lost = [name for name, is_present in present.items() if is_present and name not in holds]
    notes = [f"{known.title} cannot hold {', '.join(lost)}"] if lost else []
    unlabelled = np.isnan(points[..., 0])
    if known.module == "imglab" and not all(sample.has_box for sample in dataset):
        notes.append("imglab XML needs boxes: objects without one got a box tight around their points")
    if known.module == "imglab" and len(dataset) and (absent := unlabelled.all(axis=0).sum()):
        notes.append(f"imglab XML has no place for the {absent} point(s) that are labelled nowhere")
    if known.module == "pts" and unlabelled.any():
        notes.append("unlabelled points are written as nan, which other readers of .pts files may refuse")
    return notes
