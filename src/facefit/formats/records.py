"""What a reader is given and what it returns: labels as the file has them, before pictures are found."""

import logging
import posixpath
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np

from facefit._util.folders import walk
from facefit.formats.point_names import named_scheme
from facefit.formats.text import blaming, read_json
from facefit.schemes import MAX_POINTS, Scheme

T = TypeVar("T")

log = logging.getLogger("facefit")


@dataclass(frozen=True)
class Source:
    """A file or folder to read, with the options of `read_dataset`."""

    path: Path
    images: Path | None = None
    y_up: bool | None = None
    exif: bool | None = None
    pts_base: int = 1
    group: str | None = None

    @cached_property
    def json(self) -> Any:
        return read_json(self.path)

    @cached_property
    def folder(self) -> Path:
        return (self.path if self.path.is_dir() else self.path.parent).resolve()

    @cached_property
    def _tree(self) -> list[Path]:
        found = (folder / name for folder, names in walk(self.path) for name in names)
        return sorted(found, key=lambda file: file.parts)

    def files(self, *suffixes: str) -> list[Path]:
        """The file itself, or the folder's files of these kinds at any depth."""
        return [f for f in self._tree if f.suffix.lower() in suffixes] if self.path.is_dir() else [self.path]

    def beside(self, file: Path, name: str) -> str:
        """A name that is relative to one of `files`, made relative to `folder`."""
        return posixpath.join(*file.parts[len(self.path.parts) : -1], name.replace("\\", "/"))

    def subset(self, file: Path) -> str:
        parts = file.parts[len(self.path.parts) :]
        return parts[0] if parts[1:] else ""

    def choose(self, groups: Mapping[str, T], what: str) -> T:
        """The only category or class, or the one that `group` names."""
        if self.group is None and len(groups) == 1:
            return next(iter(groups.values()))
        if self.group is None or self.group not in groups:
            raise ValueError(f"choose one of its {what} with --group: {', '.join(groups)}")
        return groups[self.group]

    def note_skipped(self, count: int, what: str) -> None:
        if count:
            log.warning("%s: left out %d %s", self.path, count, what)


@dataclass(slots=True)
class Record:
    """One object, a box without points, or just a picture. The fields are those of a Sample, and:

    Attributes:
        where: file and line, for messages.
        image: the picture's name as written, relative to the source's folder.
        size: width and height of the picture, where the file states them.
        ignored: a crowd, or a box that is marked to be ignored.
    """

    where: str
    image: str | None
    points: np.ndarray | None = None
    box: np.ndarray | None = None
    occluded: np.ndarray | None = None
    id: str | None = None
    scale: float | None = None
    pose: np.ndarray | None = None
    subset: str = ""
    size: tuple[int, int] | None = None
    ignored: bool = False

    def __post_init__(self) -> None:
        if self.image is not None and not (isinstance(self.image, str) and "\0" not in self.image):
            raise ValueError(f"{self.image!r} is not the name of a picture")
        if self.box is not None:
            self.box = np.asarray(self.box, float)
            if np.isnan(self.box).all():
                self.box = None
            elif self.box.shape != (4,) or not np.isfinite(self.box).all():
                raise ValueError("a box needs four finite numbers")
            elif self.box[2] < self.box[0] or self.box[3] < self.box[1]:
                raise ValueError("the box has a negative width or height")
        if self.pose is not None and np.isnan(self.pose).any():
            self.pose = None
        if self.points is not None:
            self.set_points(self.points)

    @property
    def is_object(self) -> bool:
        return not self.ignored and any(v is not None for v in (self.points, self.box, self.id, self.scale))

    def set_points(self, points: np.ndarray) -> None:
        self.points = points
        if points.size and (points.ndim != 2 or points.shape[1] != 2):
            raise ValueError("each point needs exactly an x and a y")
        if len(points) > MAX_POINTS:
            raise ValueError(f"has {len(points)} points; the limit is {MAX_POINTS}")
        if points.size and np.abs(points).max() < 1e9:
            return
        unlabelled = np.isnan(points)
        if unlabelled.all():
            self.points = None
        elif (faulty := (unlabelled[:, 0] != unlabelled[:, 1]) | (np.abs(points) >= 1e9).any(axis=1)).any():
            raise ValueError(f"point {faulty.argmax()} (counting from 0) needs a finite x and y, or neither")


class Labels(NamedTuple):
    """A reader's result. Without a scheme the points are numbered; `y_up` is None if the file cannot tell."""

    records: list[Record]
    scheme: Scheme | None = None
    y_up: bool | None = False
    relative: bool = False


def stated_size(width: Any, height: Any) -> tuple[int, int] | None:
    size = round(float(width or 0)), round(float(height or 0))
    return size if min(size) > 0 else None


def split_visibility(triples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Points and occlusion from (p, 3) x y v, where v is 0 unlabelled, 1 hidden or 2 visible."""
    flags = triples[:, 2]
    if not ((flags >= 0) & (flags <= 2)).all():
        raise ValueError("a point's visibility must be 0, 1 or 2")
    points = np.where(flags[:, None] > 0, triples[:, :2], np.nan)
    return points, np.where(flags == 2, 0, np.where(flags == 1, 1, np.nan))


def forget_uniform_visibility(records: list[Record]) -> None:
    """A file in which no point is visible uses v=1 for "labelled", as MMPose's face files do."""
    if not any(record.occluded is not None and (record.occluded == 0).any() for record in records):
        for record in records:
            record.occluded = None


def arrange_named_points(
    source: Source, objects: list[tuple[Record, dict[str, Any]]], names: list[str], shown: list[str]
) -> Scheme | None:
    """Give each record its points in the order of `names`, from its mapping of name to x y.

    The scheme calls the points by the names in `shown`.
    """
    absent = (np.nan, np.nan)
    if not names:
        return None
    with blaming(source.path):
        scheme = named_scheme(shown)
    for record, points in objects:
        with blaming(record.where):
            record.set_points(np.array([points.get(name, absent) for name in names], float))
    return scheme
