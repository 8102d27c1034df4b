"""The items of a job, from the files, folders and globs that a command line names."""

import glob
import hashlib
import os
from collections.abc import Collection, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from facefit._util.files import exists
from facefit._util.folders import walk
from facefit.dataset import Sample
from facefit.errors import require
from facefit.formats.find_images import PICTURE_SUFFIXES


class Media(NamedTuple):
    """A kind of input: its name in messages, and the extensions by which folders and globs give it."""

    noun: str
    suffixes: Collection[str]


PICTURES = Media("picture", PICTURE_SUFFIXES)


class Item(NamedTuple):
    """One input.

    Attributes:
        path: as it was given. For a camera or a stream, a name that is safe to show.
        place: its path below the folder that all inputs share, which outputs mirror.
        objects: those that an annotation file puts in it.
    """

    path: Path
    place: Path
    objects: Sequence[Sample] | None = None

    def stamp(self) -> str | None:
        """A digest that changes if the item does; None if its file cannot be seen."""
        try:
            status = self.path.stat()
        except OSError:
            return None
        objects = [
            (sample.box.tolist(), sample.has_box, sample.id, sample.scale, sample.subset)
            for sample in self.objects or ()
        ]
        facts = (status.st_size, status.st_mtime_ns, self.objects is None, objects)
        return hashlib.blake2b(repr(facts).encode(), digest_size=8).hexdigest()


class Listing:
    """The files that the inputs named when it was made, each once, in a stable order.

    Only their names are kept, folder by folder, so that very many take little memory.

    Args:
        inputs: files, folders and globs. Folders are searched at any depth, leaving out hidden files.
        media: what to look for in folders and globs.
        skip: sub-folders to leave out, such as those of the outputs.

    Raises:
        FacefitError: an input does not exist and matches nothing, or a folder cannot be listed.
    """

    def __init__(self, inputs: Sequence[Path], media: Media, skip: Sequence[Path | None] = ()) -> None:
        self._folders: list[tuple[Path, Path, list[str]]] = []  # as given, resolved, and the files' names
        self._seen: dict[Path, set[str]] = {}
        resolve = cache(Path.resolve)
        skipped = {resolve(folder) for folder in skip if folder}
        tops = set()
        for path in (path for given in inputs for path in _expand(given, media)):
            if path.is_dir():
                tops.add(resolve(path))
                for folder, names in walk(path, skipped):
                    self._add(folder, resolve(folder), [name for name in names if _is_wanted(name, media)])
            else:
                tops.add(resolve(path.parent))
                self._add(path.parent, resolve(path.parent), [path.name])
        self._seen.clear()
        self._root = shared_folder(tops)

    def __len__(self) -> int:
        return sum(len(names) for _, _, names in self._folders)

    def __iter__(self) -> Iterator[Item]:
        for folder, resolved, names in self._folders:
            below = place_below(self._root, resolved)
            yield from (Item(folder / name, below / name) for name in names)

    def _add(self, folder: Path, resolved: Path, names: list[str]) -> None:
        seen = self._seen.setdefault(resolved, set())
        if not self._folders or self._folders[-1][0] != folder:
            self._folders.append((folder, resolved, []))
        self._folders[-1][2].extend(name for name in names if name not in seen)
        seen.update(names)


def list_items(inputs: Sequence[Path], media: Media, skip: Sequence[Path | None] = ()) -> Listing:
    """A `Listing` that is not empty."""
    listing = Listing(inputs, media, skip)
    require(listing, f"{inputs[0]}: holds no {media.noun}s")
    return listing


def shared_folder(folders: Collection[Path]) -> Path | None:
    """The deepest folder that holds all these absolute ones; None if they lie on several drives."""
    return Path(os.path.commonpath(list(folders))) if len({path.drive for path in folders}) == 1 else None


def place_below(root: Path | None, path: Path) -> Path:
    """An absolute path relative to a `shared_folder`. Without one, the drive becomes the first folder."""
    if root:
        return path.relative_to(root)
    return Path(path.drive.strip(":\\/"), path.relative_to(path.anchor))


def _is_wanted(name: str, media: Media) -> bool:
    return os.path.splitext(name)[1].lower() in media.suffixes  # noqa: PTH122 - Path takes ten times as long


def _expand(given: Path, media: Media) -> Iterator[Path]:
    if exists(given):
        return iter([given])
    matches = sorted(glob.iglob(str(given), recursive=True))  # noqa: PTH207 - Path's takes no absolute pattern
    found = [name for name in matches if _is_wanted(name, media)] or list(filter(os.path.isdir, matches))
    require(found, f"{given}: no such file or folder, and no {media.noun} matches it")
    return map(Path, found)
