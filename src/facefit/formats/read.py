"""From any annotation file to a Dataset, or to its boxes, in upright 0-based pixels."""

import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, TypedDict, Unpack

import numpy as np

from facefit._util.files import PathLike
from facefit.dataset import Dataset, Sample
from facefit.errors import FacefitError, listed, require
from facefit.formats.catalogue import Format, recognise
from facefit.formats.coordinates import YUpSample, is_identity, moved, to_upright, upright_size
from facefit.formats.filetypes import deeplabcut
from facefit.formats.filetypes.pts import BOXES_FILE
from facefit.formats.missing import MIN_SCORE, apply_marks, forget_far_points, forget_placeholders
from facefit.formats.plausibility import check_inside, check_placement
from facefit.formats.records import Labels, Record, Source
from facefit.formats.text import blaming, log
from facefit.schemes import numbered_scheme


class ReadOptions(TypedDict, total=False):
    """What a file cannot always tell.

    Attributes:
        images: the folder of the pictures, or several, searched at any depth.
        y_up: whether y in a CSV or TPS file counts from the bottom. TPS does and CSV does not, unless told.
        exif: whether the labels were made on pictures turned upright; by default as the format's tools do.
        pts_base: the coordinate of the first pixel in .pts files; 1 by default.
        group: the COCO category, YOLO class, CVAT label, SLEAP skeleton or LJSON group to read.
        curves: read the points on a TPS file's curves, after its landmarks. A file of curves alone needs no telling.
        min_score: a point whose score is under this, by default 0.5, is missing.
        coco: the COCO file whose ids a result list uses.
    """

    images: PathLike | Sequence[PathLike] | None
    y_up: bool | None
    exif: bool | None
    pts_base: int
    group: str | None
    curves: bool
    min_score: float | None
    coco: PathLike | None


class PictureBoxes(NamedTuple):
    """A picture's objects as (n, 4) boxes, x0 y0 x1 y1, with (m, 4) regions to ignore.

    `samples` has each box's id, scale and `has_box`, for `results.to_samples`. Where the file gives no box,
    it is tight around the points, or NaN if there are none.
    """

    image: Path
    boxes: np.ndarray
    ignored: np.ndarray
    samples: list[Sample]


class _Placed(NamedTuple):
    record: Record
    picture: Path | None
    y_still_up: bool


def read_dataset(path: PathLike, **options: Unpack[ReadOptions]) -> Dataset:
    """Read labelled points from a file or folder in any known format.

    Args:
        options: such as `images` and `y_up`, which `ReadOptions` describes.

    Returns:
        A sample for each labelled object, in 0-based pixels of the upright picture, with y down.

    Raises:
        FacefitError: if the format is unknown, a record is malformed, there is no labelled point, or the labels
            do not fit their pictures.

    Example:
        >>> table = folder / "eyes.csv"
        >>> _ = table.write_text(f"file,left_x,left_y,right_x,right_y\\n{photo.name},204,101,247,104")
        >>> dataset = facefit.read_dataset(table, images=photo.parent)
        >>> dataset.scheme.names, dataset.points.tolist()
        (('left', 'right'), [[[204.0, 101.0], [247.0, 104.0]]])
    """
    source, labels, placed = _read(path, options, is_checked=True)
    kept = [item for item in placed if item.record.points is not None and not item.record.ignored]
    if not kept:
        raise FacefitError(f"{source.path}: holds no labelled points")
    if empty := [record for record in labels.records if record.is_object and record.points is None]:
        log.warning("%s: has no labelled point; left out %d such object(s)", empty[0].where, len(empty))
    samples = [_sample(*item) for item in kept]
    scheme = labels.scheme or numbered_scheme(Counter(len(s.points) for s in samples).most_common(1)[0][0])
    for sample, item in zip(samples, kept, strict=True):
        if len(sample.points) != len(scheme):
            raise FacefitError(
                f"{item.record.where}: {len(sample.points)} points, but others have {len(scheme)}"
            )
    whole = Path(path).resolve()
    dataset = Dataset(
        scheme, samples, [f"{whole.parent.name}/{whole.name if whole.is_dir() else whole.stem}"]
    )
    in_doubt = source.y_up is None and labels.y_up is not False
    check_placement(dataset, source.path, y_up=bool(labels.y_up) if in_doubt else None)
    log.info("%s: %s", source.path, "; ".join(_understood(dataset, labels)))
    return dataset


def _understood(dataset: Dataset, labels: Labels) -> list[str]:
    scheme = dataset.scheme
    points = f"{len(scheme)} points" + f": {listed(scheme.names)}" * (scheme != numbered_scheme(len(scheme)))
    folders = {picture.parent for picture in dataset.by_image() if picture and picture.is_file()}
    n_missing = sum(record.n_marked_missing for record in labels.records)
    return [
        f"{len(dataset)} object(s) of {points}",
        *labels.remarks,
        *[f"{n_missing} point(s) marked as missing"] * bool(n_missing),
        f"pictures found in {os.path.commonpath(folders)}" if folders else "no picture found",
    ]


def read_boxes(path: PathLike, **options: Unpack[ReadOptions]) -> list[PictureBoxes]:
    """Every picture that a file names, with or without objects; points are not needed.

    Args:
        options: as for `read_dataset`.

    Raises:
        FacefitError: if the format is unknown, or a record is malformed or names no picture.

    Example:
        >>> from facefit.formats import read_boxes
        >>> table = folder / "boxes.csv"
        >>> _ = table.write_text(f"image,x0,y0,x1,y1\\n{photo.name},178,80,272,176")
        >>> [picture.boxes.tolist() for picture in read_boxes(table, images=photo.parent)]
        [[[178.0, 80.0, 272.0, 176.0]]]
    """
    source, _, placed = _read(path, options)
    pictures: dict[Path, list[Record]] = {}
    for record, picture, _ in placed:
        if picture is None:
            raise FacefitError(f"{record.where}: names no picture")
        pictures.setdefault(picture, []).append(record)
    if not pictures:
        raise FacefitError(f"{source.path}: names no pictures")
    return [_picture_boxes(picture, records) for picture, records in pictures.items()]


def files_of(path: PathLike) -> list[Path]:
    """The annotation files that reading this file or folder opens, so that a command can spare them."""
    source = Source(Path(path))
    if deeplabcut.is_project(source.folder) and (
        source.path.is_dir() or source.path.name == deeplabcut.CONFIG
    ):
        return deeplabcut.project_files(source.folder)
    tables = [folder / BOXES_FILE for folder in (source.folder, source.folder.parent)]
    if not source.path.is_dir():
        return [source.path, *(tables if source.path.suffix.lower() == ".pts" else ())]
    known, source = recognise(source)
    return [*source.files(*known.suffixes or [".json", ".txt"]), *tables]


def _sample(record: Record, picture: Path | None, y_still_up: bool = False) -> Sample:
    points = np.full((1, 2), np.nan) if record.points is None else record.points
    return (YUpSample if y_still_up else Sample)(
        picture,
        points,
        record.box,
        record.occluded,
        id=record.id,
        scale=record.scale,
        pose=record.pose,
        confidence=record.confidence,
        coco_ids=record.coco_ids,
        subset=record.subset,
    )


def _picture_boxes(picture: Path, records: list[Record]) -> PictureBoxes:
    samples = [_sample(record, picture) for record in records if record.is_object]
    ignored = [record.box for record in records if record.ignored and record.box is not None]
    return PictureBoxes(
        picture, np.reshape([s.box for s in samples], (-1, 4)), np.reshape(ignored, (-1, 4)), samples
    )


def _read(
    path: PathLike, options: ReadOptions, *, is_checked: bool = False
) -> tuple[Source, Labels, list[_Placed]]:
    given = options.get("images") or ()
    folders = [given] if isinstance(given, str | os.PathLike) else given
    for folder in folders:
        require(Path(folder).is_dir(), f"{folder}: no such folder of pictures")
    paths = {
        "images": tuple(dict.fromkeys(Path(folder).resolve() for folder in folders)),
        "coco": Path(coco) if (coco := options.get("coco")) else None,
    }
    source = Source(Path(path), **{**options, **paths})  # type: ignore[arg-type]
    with blaming(path):
        known, source = recognise(source)
    labels = known.load().read(source)
    apply_marks(labels.records, MIN_SCORE if source.min_score is None else source.min_score)
    for record in labels.records:
        forget_placeholders(record, relative=labels.relative)
    placed = _place(labels, source, known)
    with_points = [item for item in placed if item.record.points is not None and not item.y_still_up]
    sizes = {picture: upright_size(picture) for picture in {item.picture for item in with_points}}
    sized = [(item.record, size) for item in with_points if (size := sizes[item.picture])]
    if is_checked:
        check_inside(sized, source.path)
    for record, size in sized:
        forget_far_points(record, size)
    return source, labels, placed


def _place(labels: Labels, source: Source, known: Format) -> list[_Placed]:
    """Find each record's picture and move its labels into the upright picture."""
    pictures = source.find(record.image for record in labels.records if record.image)
    exif = known.exif if source.exif is None else source.exif
    y_up = bool(labels.y_up if source.y_up is None or labels.y_up is False else source.y_up)
    maps: dict[tuple[Path | None, tuple[int, int] | None], np.ndarray | None] = {}
    placed = []
    for record in labels.records:
        picture = pictures.get(record.image or "")
        if record.points is None and record.box is None:
            placed.append(_Placed(record, picture, False))
            continue
        if (key := (picture, record.size)) not in maps:
            with blaming(record.where):
                maps[key] = to_upright(
                    picture, exif=exif, y_up=y_up, relative=labels.relative, stated=record.size
                )
        if (matrix := maps[key]) is None and labels.relative:
            raise FacefitError(f"{record.where}: cannot find {picture}, whose size is needed; try --images")
        if matrix is not None and not is_identity(matrix):
            record.points, record.box = moved(record, matrix)
        placed.append(_Placed(record, picture, matrix is None and picture is not None))
    if count := sum(item.y_still_up for item in placed):
        log.warning("%s: y still points up in %d object(s) whose pictures are missing", source.path, count)
    return placed
