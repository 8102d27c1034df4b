"""Writing files without losing any."""

import os
import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from facefit.errors import FacefitError

PathLike = str | os.PathLike[str]


def check_output(path: Path, *, overwrite: bool, inputs: Iterable[Path | None] = ()) -> None:
    """Refuse to replace one of the inputs, or any file without permission."""
    if not path.exists():
        return
    if any(source is not None and source.exists() and path.samefile(source) for source in inputs):
        raise FacefitError(f"{path}: is one of the inputs; choose another output")
    if path.is_dir():
        raise FacefitError(f"{path}: is a folder; name a file")
    if not overwrite:
        raise FacefitError(f"{path}: already exists; pass --overwrite to replace it")


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a temporary path, with the same suffix, that becomes `path` only if the block succeeds."""
    target = Path(path)
    temporary = target.with_name(f".{secrets.token_hex(6)}{target.suffix}")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield temporary
            temporary.replace(target)
        finally:
            temporary.unlink(missing_ok=True)
    except OSError as error:
        raise FacefitError(f"{target}: cannot write: {error.strerror or error}") from error
