"""The pictures that a command line names, as files, folders and globs."""

import glob
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from facefit.errors import FacefitError
from facefit.formats.find_images import PICTURE_SUFFIXES


def list_pictures(inputs: Sequence[Path], skip: Path | None = None) -> Iterator[tuple[Path, Path]]:
    """Each picture, in a stable order, with its path below the folder that all inputs share.

    Folders are searched at any depth, leaving out hidden files and the sub-folder `skip`.
    """
    named = list(dict.fromkeys(path for given in inputs for path in _expand(given)))
    root = os.path.commonpath([(path if path.is_dir() else path.parent).resolve() for path in named])
    for path in named:
        if path.is_dir():
            below = path.resolve().relative_to(root)
            yield from ((path / name, below / name) for name in _walk(path, skip and skip.resolve()))
        else:
            yield path, path.parent.resolve().relative_to(root) / path.name


def _expand(given: Path) -> list[Path]:
    if given.exists():
        return [given]
    matches = (Path(name) for name in sorted(glob.glob(str(given), recursive=True)))  # noqa: PTH207
    if pictures := [path for path in matches if path.suffix.lower() in PICTURE_SUFFIXES]:
        return pictures
    raise FacefitError(f"{given}: no such file or folder, and no picture matches it")


def _refuse(error: OSError) -> None:
    raise FacefitError(f"{error.filename}: cannot list the folder: {error.strerror}")


def _walk(top: Path, skip: Path | None) -> Iterator[Path]:
    for folder, folders, files in os.walk(top, onerror=_refuse):
        folders[:] = sorted(
            name for name in folders if name[0] != "." and Path(folder, name).resolve() != skip
        )
        pictures = (
            name for name in sorted(files) if name[0] != "." and Path(name).suffix.lower() in PICTURE_SUFFIXES
        )
        yield from (Path(folder, name).relative_to(top) for name in pictures)
