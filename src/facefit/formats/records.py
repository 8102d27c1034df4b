"""What a reader is given and what it returns: labels as the file has them, before pictures are found."""

import posixpath
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np

from facefit._util.folders import walk
from facefit.errors import FacefitError
from facefit.formats.find_images import find_pictures
from facefit.formats.point_names import named_scheme
from facefit.formats.shapes import Points, point_order
from facefit.formats.tables import Table, possible_tables
from facefit.formats.text import blaming, log, read_json
from facefit.schemes import MAX_POINTS, Scheme

T = TypeVar("T")


@dataclass(frozen=True)
class Source:
    """A file or folder to read, with the options of `read_dataset`."""

    path: Path
    images: tuple[Path, ...] = ()
    y_up: bool | None = None
    exif: bool | None = None
    pts_base: int = 1
    group: str | None = None
    curves: bool = False
    min_score: float | None = None
    coco: Path | None = None

    @cached_property
    def json(self) -> Any:
        return read_json(self.path)

    @cached_property
    def tables(self) -> list[Table]:
        return possible_tables(self.path)

    def table(self, is_header: Callable[[Table], bool]) -> Table:
        if table := next(filter(is_header, self.tables), None):
            return table
        raise FacefitError(
            f"{self.path}: found no header with a column for each coordinate, such as image,x1,y1,x2,y2 or "
            "image,nose_x,nose_y"
        )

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

    def find(self, names: Iterable[str]) -> dict[str, Path]:
        return find_pictures(names, self.folder, self.images)

    def has_pictures(self, names: list[str]) -> bool:
        with suppress(FacefitError):  # of a name that several have
            return any(path.is_file() for path in self.find(filter(None, names)).values())
        return True

    def found_or(self, others: Mapping[str, str]) -> dict[str, str]:
        """For each name, itself; or the other name, if only that is a picture's."""
        lost = [name for name, path in self.find(others).items() if not path.is_file()]
        paths = self.find(others[name] for name in lost)
        return {name: name for name in others} | {
            name: others[name] for name in lost if paths[others[name]].is_file()
        }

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
        marks: (p,) the points' visibility flags or scores, which `missing.apply_marks` reads.
        size: width and height of the picture, where the file states them.
        ignored: a crowd, or a box that is marked to be ignored.
    """

    where: str
    image: str | None
    points: np.ndarray | None = None
    box: np.ndarray | None = None
    occluded: np.ndarray | None = None
    marks: np.ndarray | None = None
    id: str | None = None
    scale: float | None = None
    pose: np.ndarray | None = None
    confidence: float | None = None
    coco_ids: tuple[Any, Any] | None = None
    subset: str = ""
    size: tuple[int, int] | None = None
    ignored: bool = False
    n_marked_missing: int = 0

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
        if self.marks is not None and (self.marks > 2).any():
            raise ValueError("a point's visibility must be 0, 1 or 2, or a score from 0 to 1")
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
    """A reader's result. Without a scheme the points are numbered; `y_up` is None if the file cannot tell.

    `remarks` say how the reader understood the file. `names` are the points' as the file has them.
    """

    records: list[Record]
    scheme: Scheme | None = None
    y_up: bool | None = False
    relative: bool = False
    remarks: Sequence[str] = ()
    names: Sequence[str] = ()


def stated_size(width: Any, height: Any) -> tuple[int, int] | None:
    size = round(float(width or 0)), round(float(height or 0))
    return size if min(size) > 0 else None


def named_labels(
    source: Source,
    objects: list[tuple[Record, Points]],
    pictures: Iterable[Record] = (),
    *,
    in_order: bool = False,
    bones: Iterable[tuple[str, ...]] = (),
    twins: Iterable[tuple[str, str]] = (),
) -> Labels:
    """From each record's mapping of name to x y, perhaps with a mark. Unless `in_order`, `point_order` arranges them.

    `bones` and `twins` are pairs of names: the edges, and the mirror pairs.
    """
    mappings = [points for _, points in objects]
    names = (
        list(dict.fromkeys(name for points in mappings for name in points))
        if in_order
        else point_order(mappings)
    )
    place = {name: index for index, name in enumerate(names)}
    twin = {name: other for pair in twins for name, other in (pair, pair[::-1]) if other in place}
    edges = [
        tuple(map(place.__getitem__, bone)) for bone in bones if len(bone) == 2 and place.keys() >= set(bone)
    ]
    with blaming(source.path):
        mirror = tuple(place[twin.get(name, name)] for name in names) if twin else None
        scheme = named_scheme(names, edges, mirror) if names else None
    arrange_points(objects, names)
    return Labels([*(record for record, _ in objects), *pictures], scheme, names=names)


def arrange_points(objects: list[tuple[Record, Points]], names: list[str]) -> None:
    for record, points in objects:
        with blaming(record.where):
            absent = [np.nan] * len(next(iter(points.values()), "xy"))
            values = np.array([points.get(name, absent) for name in names], float).reshape(-1, len(absent))
            record.set_points(values[:, :2])
            record.marks = values[:, 2] if len(absent) > 2 else None
