"""Writing files without losing any."""

import errno
import hashlib
import os
import secrets
import stat
import sys
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from facefit.errors import FacefitError, require

PathLike = str | os.PathLike[str]

LONGEST_STEM = 230  # bytes; file systems allow 255 in a name, which leaves room for a number and a suffix
BLOCK_BYTES = 1 << 20
_DISK_FULL = (errno.ENOSPC, errno.EDQUOT)
_IGNORES_CASE = sys.platform in ("darwin", "win32")


class OutputGuard:
    """Refuses outputs that are inputs, or each other, whatever links lead there. Time is linear in both.

    Args:
        inputs: read once, and only if some output exists already.
    """

    def __init__(self, inputs: Iterable[Path | None] = ()) -> None:
        self._unread = iter(inputs)
        # Hashes take a fraction of the memory of paths, and a clash of 64 bits would only refuse a run.
        self._inputs: set[int] = set()
        self._outputs: set[int] = set()
        self._folders: dict[Path, str] = {}

    def check(self, path: Path, *, overwrite: bool) -> None:
        """Admit one more output.

        Raises:
            FacefitError: it is an input, an earlier output or a folder; or it exists, without `overwrite`.
        """
        status = _status(path)
        identity = self._identity(path, status)
        if status:
            for source in filter(None, self._unread):
                self._inputs.add(self._identity(source, _status(source)))
            require(identity not in self._inputs, f"{path}: is one of the inputs; choose another output")
            require(not stat.S_ISDIR(status.st_mode), f"{path}: is a folder; name a file")
        require(identity not in self._outputs, f"{path}: is named twice among the outputs, or linked to one")
        require(overwrite or not status, f"{path}: already exists; pass --overwrite to replace it")
        self._outputs.add(identity)

    def _identity(self, path: Path, status: os.stat_result | None) -> int:
        if status and status.st_ino:  # some network drives number no files
            return hash(f"{status.st_dev}:{status.st_ino}")
        if (folder := path.parent) not in self._folders:
            self._folders[folder] = os.path.realpath(folder)
        resolved = f"{self._folders[folder]}{os.sep}{path.name}"
        if os.path.islink(resolved):  # noqa: PTH114 - Path's raises on a name that is too long
            resolved = os.path.realpath(resolved)
        return hash(resolved.casefold() if _IGNORES_CASE else resolved)


def _status(path: Path) -> os.stat_result | None:
    try:
        return path.stat()
    except OSError:
        return None


def exists(path: Path) -> bool:
    """As `Path.exists`, which raises for a name that is too long or a folder that may not be read."""
    return _status(path) is not None


def check_output(path: Path, *, overwrite: bool, inputs: Iterable[Path | None] = ()) -> None:
    """Refuse to replace one of the inputs, or any file without permission."""
    OutputGuard(inputs).check(path, overwrite=overwrite)


def short_stem(stem: str) -> str:
    """The start of a name, short enough to take a number and a suffix."""
    encoded = os.fsencode(stem)
    return stem if len(encoded) <= LONGEST_STEM else encoded[:LONGEST_STEM].decode(errors="ignore")


@contextmanager
def blaming_output(path: PathLike) -> Iterator[None]:
    """Turn a failure to write into one line that names the file."""
    try:
        yield
    except OSError as error:
        raise FacefitError(f"{path}: cannot write: {error.strerror or error}") from error


def is_disk_full(error: BaseException | None) -> bool:
    """Whether the error, or one that led to it, is for lack of space."""
    while error and getattr(error, "errno", None) not in _DISK_FULL:
        error = error.__cause__ or error.__context__
    return error is not None


@contextmanager
def replacing(path: PathLike, *, sole_writer: bool = False) -> Iterator[Path]:
    """Yield a temporary path, with the same suffix, that becomes `path` only if the block succeeds.

    With `sole_writer` its name is the same each time, so that a second try clears what a killed one left.
    """
    target = Path(path)
    name = hashlib.sha256(os.fsencode(target.name)).hexdigest()[:16] if sole_writer else secrets.token_hex(8)
    temporary = target.with_name(f".{name}{target.suffix}")
    with blaming_output(target):
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield temporary
            temporary.replace(target)
        finally:
            temporary.unlink(missing_ok=True)


def read_blocks(file: BinaryIO, start: int, end: int) -> Iterator[bytes]:
    """The bytes between two offsets, a bounded number at a time."""
    file.seek(start)
    for offset in range(start, end, BLOCK_BYTES):
        yield file.read(min(BLOCK_BYTES, end - offset))


def checksum(path: Path, size: int | None = None) -> int:
    """The CRC-32 of a file, or of its first `size` bytes."""
    value = 0
    with path.open("rb") as file:
        for block in read_blocks(file, 0, path.stat().st_size if size is None else size):
            value = zlib.crc32(block, value)
    return value


def write_all(file: BinaryIO, data: bytes) -> None:
    """An unbuffered file may take only a part at a time."""
    while data:
        data = data[file.write(data) :]
    file.flush()


def try_lock(file: BinaryIO) -> bool:
    """Lock the file until it is closed or the process dies. False if someone else has it."""
    try:
        if sys.platform == "win32":
            import msvcrt

            msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)
        else:
            import fcntl

            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:  # any other error is a file system without locks, which must still be usable
        return not isinstance(error, BlockingIOError | PermissionError)
    return True
