"""Listing the files below a folder."""

import os
from collections.abc import Collection, Iterator
from pathlib import Path

from facefit.errors import FacefitError


def walk(top: Path, skipped: Collection[Path] = ()) -> Iterator[tuple[Path, list[str]]]:
    """Each folder with its files' names, sorted, leaving out what is hidden. `skipped` are resolved sub-folders.

    Raises:
        FacefitError: if a folder cannot be listed.
    """
    for folder, folders, files in os.walk(top, onerror=_refuse):
        visible = (name for name in folders if not name.startswith("."))
        folders[:] = sorted(name for name in visible if Path(folder, name).resolve() not in skipped)
        yield Path(folder), sorted(name for name in files if not name.startswith("."))


def _refuse(error: OSError) -> None:
    raise FacefitError(f"{error.filename}: cannot list the folder: {error.strerror}")
