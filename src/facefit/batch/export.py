"""Writing the files that are made from a finished table, and knowing them again in a later run."""

import zlib
from collections.abc import Iterable
from pathlib import Path

from facefit._util.files import OutputGuard, checksum, replacing
from facefit.batch.job import Export
from facefit.batch.journal import Journal
from facefit.formats.text import relative_name


def write_export(export: Export, journal: Journal, inputs: Iterable[Path], *, overwrite: bool) -> None:
    """Write the files, and remove an earlier run's .pts files that are no longer among them.

    Raises:
        FacefitError: a file is one of the inputs or, without `overwrite`, is not as an earlier run left it.
    """
    files = export.render(journal.table)
    earlier = journal.notes.get("exported", {})
    names = {_name(path, journal): path for path in files}
    paths = (names.get(name, journal.output.parent / name) for name in earlier)
    # A file that the user asked for by name, and now does not, is theirs to keep.
    ours = {path for path in paths if is_exported(path, journal) and (path in files or path.suffix == ".pts")}
    guard = OutputGuard(inputs)
    for path in files.keys() | ours:
        guard.check(path, overwrite=overwrite or path in ours)
    new = {name: [zlib.crc32(files[path])] for name, path in names.items()}
    # A kill may leave each file with its old contents or its new ones.
    journal.note(exported={name: earlier.get(name, []) + new.get(name, []) for name in earlier | new})
    for path in ours - files.keys():
        path.unlink()
    for path, content in files.items():
        with replacing(path, sole_writer=True) as temporary:
            temporary.write_bytes(content)
    journal.note(exported=new)


def is_exported(path: Path, journal: Journal) -> bool:
    """Whether the file is as an earlier run wrote it."""
    checksums = journal.notes.get("exported", {}).get(_name(path, journal))
    return bool(checksums) and path.is_file() and checksum(path) in checksums


def _name(path: Path, journal: Journal) -> str:
    return relative_name(path, journal.output.parent.resolve())
