"""Finding the pictures that an annotation file names."""

import os
import posixpath
import unicodedata
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path

from facefit.errors import FacefitError

PICTURE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jfif", ".png", ".webp", ".heic", ".heif", ".avif"}
    | {".bmp", ".tif", ".tiff", ".gif", ".ppm", ".pgm", ".jp2"}
)

# A search that nobody asked for must not crawl a whole disk.
_SEARCH_DEPTH = 3
_SEARCH_FOLDERS = 2000

Index = dict[str, list[str]]


def has_picture_suffix(name: str) -> bool:
    return posixpath.splitext(name)[1].lower() in PICTURE_SUFFIXES


def find_pictures(names: Iterable[str], folder: Path, images: Sequence[Path] = ()) -> dict[str, Path]:
    """A path for each name: the picture if it was found, else the place where it should be.

    A name is tried as written from `images` or else `folder`, then with any extension, then by its ending in
    the folders below. Without `images` the folders beside `folder` follow, and last the working folder.
    """
    homes = [str(home) for home in images or [folder]]
    index = cache(_index)
    above = [] if images or len(folder.parts) <= 2 else [str(folder.parent)]

    def as_written(name: str, home: str = homes[0]) -> str:
        inside = name.replace("../", "").lstrip("/") if images else name
        return os.path.normpath(os.path.join(home, inside))  # noqa: PTH118

    def search_from(name: str, home: str) -> tuple[str | None, bool]:
        """The picture, and whether it lies exactly where the name says."""
        written = as_written(name, home)
        if os.path.isfile(written):  # noqa: PTH113
            return written, True
        if found := _best_match(name, index(os.path.dirname(written), 0)):  # noqa: PTH120
            return found, True
        for root in (home, *above):
            if "/" in name and (nested := Path(root, name)).is_file() and not images:
                return str(nested), True
            if found := _best_match(name, index(root, None if images else _SEARCH_DEPTH)):
                return found, False
        return (str(Path(name).resolve()), True) if not images and Path(name).is_file() else (None, False)

    def search(name: str) -> tuple[str | None, bool]:
        """In all the folders: the one picture whose path ends most like the name."""
        found = {path: exact for path, exact in (search_from(name, home) for home in homes) if path}
        if len(found) < 2:
            return next(iter(found.items()), (None, False))
        among: Index = defaultdict(list)
        for path in found:
            _enter(among, path)
        return _best_match(name, among), False

    plain = {name: posixpath.normpath(name.replace("\\", "/")) for name in dict.fromkeys(names)}
    try:
        results = {name: search(name) for name in dict.fromkeys(plain.values())}
    except OSError as error:
        raise FacefitError(f"{folder}: cannot look for pictures: {error.strerror or error}") from error
    # With a/1.jpg lost, b/1.jpg must not stand in for it while it has labels of its own.
    claims = Counter(found for found, _ in results.values())
    paths = {
        name: Path(found if found and (exact or claims[found] == 1) else as_written(name))
        for name, (found, exact) in results.items()
    }
    return {name: paths[tidy] for name, tidy in plain.items()}


def _key(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def _index(root: str, depth: int | None) -> Index:
    """The pictures under a folder, by every ending of their paths, with and without the extension."""
    index: Index = defaultdict(list)
    queue, seen = deque([(root, 0)]), set()
    while queue:
        folder, level = queue.popleft()
        try:
            status, entries = Path(folder).stat(), list(os.scandir(folder))
        except OSError:
            continue
        if (identity := (status.st_dev, status.st_ino or folder)) in seen:
            continue
        seen.add(identity)
        if depth and len(seen) > _SEARCH_FOLDERS:
            return {}  # a match in part of a tree might not be the only one
        for entry in entries:
            if entry.name.startswith("."):
                continue
            if has_picture_suffix(entry.name) and entry.is_file():
                _enter(index, entry.path)
            elif level != depth and entry.is_dir():
                queue.append((entry.path, level + 1))
    return index


def _enter(index: Index, path: str) -> None:
    stem, suffix = posixpath.splitext(_key(path).replace(os.sep, "/"))
    for ending in _endings(stem.split("/")[-4:]):
        index[ending].append(path)
        index[ending + suffix].append(path)


def _endings(parts: list[str]) -> list[str]:
    return ["/".join(parts[start:]) for start in range(len(parts))]


def _best_match(name: str, index: Index) -> str | None:
    """The picture whose path shares the longest ending with the name."""
    for ending in _endings(_key(name).split("/")):
        if found := index.get(ending):
            if len(found) > 1:
                first, second = sorted(found)[:2]
                raise FacefitError(
                    f"{name}: could be {first} or {second}; give the pictures' folder with --images"
                )
            return found[0]
    return None
