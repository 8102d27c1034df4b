"""Where a run's outcomes go: rows that are written as they come and can be resumed, or an annotation file."""

import json
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

from facefit import formats
from facefit.batch.job import Outcome
from facefit.batch.pictures import Pictures
from facefit.dataset import Dataset
from facefit.errors import require
from facefit.faces import Faces
from facefit.results.rows import format_rows
from facefit.results.writer import ResultWriter

# Fits the pictures from this index on.
Work = Callable[[int], Iterable[Outcome]]

_OPENINGS = (b"file,face,", b'{"file": ', b'[\n{"file": ', b"[]\n")
_LAST_PICTURE_BYTES = 1 << 25


def write_annotations(work: Work, no_faces: Faces, path: Path, **options: Any) -> list[str]:
    """Returns the failures. The options are those of `write_dataset`."""
    outcomes = list(work(0))
    dataset = Dataset(no_faces.scheme, (sample for outcome in outcomes for sample in outcome.samples))
    for note in formats.write_dataset(dataset, path, **options):
        print(f"facefit: {note}", file=sys.stderr)
    return [outcome.failure for outcome in outcomes if outcome.failure]


def write_rows(
    work: Work,
    no_faces: Faces,
    path: Path | None,
    kind: str,
    pictures: Pictures,
    settings: str,
    *,
    resume: bool,
) -> list[str]:
    """Returns the failures, with those of the run that this one resumes."""
    journal = Journal(path, settings)
    resumed = path if resume and path and path.exists() else None
    earlier = journal.read() if resumed else {}
    with ExitStack() as stack:
        with _undone_on_error(resumed), ExitStack() as attempt:
            writer = attempt.enter_context(ResultWriter(path, kind, resume=resume))
            writer.write(format_rows(no_faces, kind, {"file": ""}))
            start = 0 if writer.resume_at is None else _position(writer.resume_at, pictures, path)
            stack.push(attempt.pop_all())
        done = (str(picture.path) for picture in islice(pictures, start))
        journal.begin({name: earlier[name] for name in done if name in earlier})
        for outcome in work(start):
            if outcome.rows:
                writer.write(outcome.rows)
            elif outcome.failure:
                journal.add(str(outcome.path), outcome.failure)
    return journal.finish()


def _position(name: str, pictures: Pictures, path: Path | None) -> int:
    found = [index for index, picture in enumerate(pictures) if str(picture.path) == name]
    require(
        len(found) == 1,
        f"{path}: cannot resume: it ends with {name}, which the inputs name {len(found)} times",
    )
    return found[0]


@contextmanager
def _undone_on_error(path: Path | None) -> Iterator[None]:
    """Opening a file to resume it drops its last picture, which a refused run must put back."""
    if path is None:
        yield
        return
    with path.open("r+b") as file:
        first = file.read(20)
        is_ours = any(first[: len(opening)] == opening[: len(first)] for opening in _OPENINGS)
        require(is_ours, f"{path}: cannot resume: it is not a file of results")
        start = file.seek(max(file.seek(0, os.SEEK_END) - _LAST_PICTURE_BYTES, 0))
        tail = file.read()
        try:
            yield
        except Exception:
            file.seek(start)
            file.write(tail)
            file.truncate()
            raise


class Journal:
    """What the rows cannot tell a later run: the settings and the failures. It lives until the run ends."""

    def __init__(self, output: Path | None, settings: str) -> None:
        self._output, self._settings = output, settings
        is_device = output and output.exists() and not output.is_file()
        self._path = output.with_name(f".{output.name}.resume") if output and not is_device else None
        self._failures: list[str] = []

    def read(self) -> dict[str, str]:
        """The interrupted run's failures, by picture."""
        lines = self._path.read_text().split("\n")[:-1] if self._path and self._path.exists() else []
        if lines:
            settings = json.loads(lines[0])
            require(
                settings == self._settings, f"{self._output}: cannot resume: it was begun with {settings}"
            )
        return dict(map(json.loads, lines[1:]))

    def begin(self, failures: dict[str, str]) -> None:
        self._failures = list(failures.values())
        self._write("w", self._settings, *failures.items())

    def add(self, name: str, failure: str) -> None:
        self._failures.append(failure)
        self._write("a", (name, failure))

    def finish(self) -> list[str]:
        if self._path:
            self._path.unlink(missing_ok=True)
        return self._failures

    def _write(self, mode: str, *entries: object) -> None:
        if self._path:
            with self._path.open(mode) as file:
                file.writelines(f"{json.dumps(entry)}\n" for entry in entries)
