"""From a Dataset to any writable format, with an account of what the format cannot hold."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from facefit._util.files import OutputGuard, PathLike, replacing
from facefit.dataset import Dataset, Sample
from facefit.errors import listed, require
from facefit.formats.catalogue import Format, writable_format
from facefit.formats.coordinates import from_upright
from facefit.formats.point_names import named_scheme
from facefit.formats.text import relative_name
from facefit.schemes import numbered_scheme

_DOUBTFUL = 0.5
_MOST_NAMED = 100


def write_dataset(
    dataset: Dataset,
    path: PathLike,
    *,
    format: str | None = None,
    overwrite: bool = False,
    inputs: Iterable[Path] = (),
) -> list[str]:
    """Write labels. Pictures are named relative to the output, never copied.

    Args:
        format: "coco", "imglab", "tps", "csv" or "pts". By default the extension decides, and a folder gets
            .pts files.
        overwrite: replace files that exist.
        inputs: files that are never replaced, as the pictures are not.

    Returns:
        A sentence for each thing that the format could not hold as it was.

    Raises:
        FacefitError: if the format cannot be written or cannot hold a name, or an output exists, is an input or
            cannot be written.

    Example:
        >>> scheme = facefit.Scheme("eyes", ("left", "right"))
        >>> dataset = facefit.Dataset(scheme, [facefit.Sample(photo, [[204, 101], [247, 104]])])
        >>> facefit.write_dataset(dataset, folder / "eyes.tps")
        ['TPS cannot hold point names']
    """
    path = Path(path)
    known = writable_format(path, format)
    samples = prepare_samples(list(dataset), known, path)
    files = render_files(Dataset(dataset.scheme, samples), known, path)
    guard = OutputGuard([*inputs, *dataset.by_image()])
    for file in files:
        guard.check(file, overwrite=overwrite)
    for file, content in files.items():
        with replacing(file) as temporary:
            temporary.write_bytes(content)
    return losses(dataset, known, path)


def prepare_samples(samples: list[Sample], known: Format, path: Path) -> list[Sample]:
    """The samples in the coordinates of the format, to be written at `path`.

    Raises:
        FacefitError: the format cannot hold the name of a sample's picture, or its id.
    """
    unwritable = getattr(known.load(), "UNWRITABLE", None)
    folder = (path if known.module == "pts" else path.parent).resolve()
    names = [relative_name(image, folder) for image in dict.fromkeys(sample.image for sample in samples)]
    ids = [sample.id for sample in samples if sample.id and "ids" in (known.holds or ())]
    for name in (*names, *ids):
        require(
            not (unwritable and unwritable.search(name)),
            f"{path}: {known.title} cannot hold the name {name!r}",
        )
    return from_upright(samples, exif=known.exif, y_up=known.y_up)


def render_files(prepared: Dataset, known: Format, path: Path) -> dict[Path, bytes]:
    """The contents of each file that samples from `prepare_samples` make."""
    texts: dict[Path, str] = known.load().write(prepared, path)
    return {file: text.encode(errors="surrogateescape") for file, text in texts.items()}


def losses(dataset: Dataset, known: Format, path: Path) -> list[str]:
    scheme, points, holds = dataset.scheme, dataset.points, set(known.holds or ())
    if path.suffix.lower() == ".pts":
        holds -= {"boxes", "subsets"}
    implied = named_scheme(scheme.names) if "point names" in holds else numbered_scheme(len(scheme))
    if known.module == "tps" and known.load().curve_lengths(scheme):
        implied = scheme
    present = {
        "boxes": any(sample.has_box for sample in dataset),
        "visibility": any(np.isfinite(sample.occluded).any() for sample in dataset),
        "ids": any(sample.id for sample in dataset),
        "scales": any(sample.scale for sample in dataset),
        "poses": any(sample.pose is not None for sample in dataset),
        "confidences": np.isfinite(dataset.confidences).any(),
        "subsets": any(sample.subset for sample in dataset),
        "point names": scheme.names != implied.names,
        "mirror pairs": scheme.mirror not in (None, implied.mirror),
        "fractions of a pixel": (np.abs(points - points.round()) > 1e-6).any(),
    }
    lost = [name for name, is_present in present.items() if is_present and name not in holds]
    notes = [f"{known.title} cannot hold {', '.join(lost)}"] if lost else []
    if "confidences" in lost and len(doubtful := dataset[dataset.confidences < _DOUBTFUL]):
        names = listed([str(image) for image in doubtful.by_image()], _MOST_NAMED)
        notes.append(
            f"{len(doubtful)} fit(s) have a confidence under {_DOUBTFUL}, and are likely wrong: {names}"
        )
    unlabelled = np.isnan(points[..., 0])
    if known.module == "imglab" and not all(sample.has_box for sample in dataset):
        notes.append("imglab XML needs boxes: objects without one got a box tight around their points")
    if known.module == "imglab" and len(dataset) and (absent := unlabelled.all(axis=0).sum()):
        notes.append(f"imglab XML has no place for the {absent} point(s) that are labelled nowhere")
    if known.module == "pts" and unlabelled.any():
        notes.append("unlabelled points are written as nan, which other readers of .pts files may refuse")
    return notes
