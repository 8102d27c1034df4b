"""What each step of a build has read, from which the model's terms follow.

Steps do not declare their sources. Python reports every file that the process opens, and every module that it
imports, so the record is of what was really read, and a source that is not allowed is refused before it is.
"""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from facefit.modelfile.bundle import BUNDLED_FOLDER
from facefit.modelfile.container import READ_EVENT
from weights.sources import DATA, EARLIER_MODEL, NOT_STATED, SOURCES, YUNET, Source

NON_COMMERCIAL_USE = "Non-commercial research only: the terms of its training data exclude commercial use."
ANY_USE = "Commercial use is allowed. Its sources ask for attribution: pass on facefit's NOTICE with it."

_FILE = "sources.tsv"  # a step and a source's name on each line
_DATA_SUFFIXES = (".jpg", ".jpeg", ".png", ".pts", ".npz", ".pt", ".safetensors", ".onnx", ".tflite")


class RefusedSource(SystemExit):
    """Not an `Exception`, so that no reader takes it for a bad file and goes on."""


class Record:
    """Of the build whose results lie in WORK/`name`. `data` is its folder of human labels."""

    def __init__(self, work: Path, name: str, data: Path | None, *, only_open: bool) -> None:
        self._work = work.resolve()
        self._name = name
        self._only_open = only_open
        self._places = {source.folder(work).resolve(): source for source in SOURCES.values()}
        self._places |= {BUNDLED_FOLDER.resolve(): EARLIER_MODEL} | ({data.resolve(): DATA} if data else {})
        self._is_hooked = False
        self._noted: set[Source] = set()
        self._files_read: set[str] = set()
        self.step: str | None = None

    @contextmanager
    def watching(self, step: str) -> Iterator[None]:
        if not self._is_hooked:  # a hook cannot be removed
            sys.addaudithook(self._on_event)
            self._is_hooked = True
        (self._work / self._name).mkdir(parents=True, exist_ok=True)
        self._noted.clear()
        self._files_read.clear()
        self.step = step
        try:
            self._check(self.sources)  # a source's terms may have been corrected since
            yield
        finally:
            self.step = None

    @property
    def sources(self) -> list[Source]:
        """All that any step has read."""
        return _recorded(self._work / self._name)

    @property
    def terms(self) -> str:
        return ANY_USE if all(source.is_open for source in self.sources) else NON_COMMERCIAL_USE

    def _on_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        if self.step is None or (event == "open" and arguments[2] & os.O_WRONLY):
            return
        if event == "import" and arguments[0] == YUNET.name:
            self._note([YUNET])
        elif event in ("open", READ_EVENT) and not isinstance(arguments[0], int):
            file = os.fsdecode(arguments[0])
            if file not in self._files_read and not file.endswith(_FILE):
                self._note(self._sources_of(Path(file).resolve()))
                self._files_read.add(file)

    def _sources_of(self, file: Path) -> list[Source]:
        """Another build's results bring all of its sources. Pictures and weights from elsewhere have unknown terms."""
        for folder in file.parents:
            if folder in self._places:
                return [self._places[folder]]
            if folder == self._work / self._name:
                return []
            if folder.parent == self._work and (theirs := _recorded(folder)):
                return theirs
        return [_unlisted(str(file.parent))] if file.suffix.lower() in _DATA_SUFFIXES else []

    def _note(self, sources: list[Source]) -> None:
        self._check(sources)
        for source in sources:
            if source not in self._noted:
                with (self._work / self._name / _FILE).open("a", encoding="utf-8") as file:
                    file.write(f"{self.step}\t{source.name}\n")
                self._noted.add(source)

    def _check(self, sources: list[Source]) -> None:
        for source in sources:
            if self._only_open and not source.is_open:
                raise RefusedSource(f"{self._name}, step {self.step}: may not be built from {source}")


def _unlisted(name: str) -> Source:
    return Source(name, name, NOT_STATED)


def _recorded(folder: Path) -> list[Source]:
    file = folder / _FILE
    lines = file.read_text(encoding="utf-8").splitlines() if file.exists() else []
    names = sorted({line.split("\t")[1] for line in lines})
    return [SOURCES.get(name) or _unlisted(name) for name in names]
