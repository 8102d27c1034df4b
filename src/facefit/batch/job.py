"""What a command gives the runner: the work on one item, and where the results go."""

from abc import ABC, abstractmethod
from collections.abc import Generator, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

from facefit.batch.fitting import Fitter
from facefit.batch.inputs import Item, Media
from facefit.results.rows import Rows


class Part(NamedTuple):
    """A piece of an item's result, such as one frame's.

    Attributes:
        rows: for the job's table.
        faces: how many it adds to the item's.
        files: how many more of the item's own files have been written, or begun.
        min_face: the smallest face that was looked for, in pixels; None if there was no search.
        detail: how far the item has come, for the progress display.
    """

    rows: Rows | None = None
    faces: int = 0
    files: int = 0
    min_face: float | None = None
    detail: str = ""


class Home(NamedTuple):
    """The folder of the items' own files, or the one file of a single item."""

    path: Path
    is_folder: bool = True


class Export(Protocol):
    """Files that can be made only from all the rows at once."""

    @property
    def files(self) -> Sequence[Path]:
        """Those that are always written. The journal lies beside the first."""

    def render(self, table: Path) -> dict[Path, bytes]:
        """The contents of each file, from the finished table."""


class Job(ABC):
    """A command's work. It is pickled for a cluster's workers, and shared between threads.

    Attributes:
        media: what the items are.
        is_streamed: whether items are long. They are then done one at a time, and each Part is written as it
            comes. Otherwise items are done on every core.
        fitter: the model and the options of its search.
        kind: of the table's rows.
        table: the one file for all items' rows. Without it or an `export` they go to standard output.
        export: what is made of the rows in place of a table.
        home: where the items' own files go, if they have any.
    """

    media: Media
    is_streamed = False

    def __init__(
        self,
        fitter: Fitter,
        kind: str,
        *,
        table: Path | None = None,
        export: Export | None = None,
        home: Home | None = None,
    ) -> None:
        self.fitter = fitter
        self.kind = kind
        self.table = table
        self.export = export
        self.home = home

    @property
    def prints_rows(self) -> bool:
        """Whether rows go to standard output."""
        return not (self.table or self.export)

    @abstractmethod
    def process(self, item: Item) -> Generator[Part, None, None]:
        """Do one item. A FacefitError fails that item alone, and the parts before it are kept.

        A streamed job yields once its input is open and before it writes a file. It is closed at a `yield`
        if the run is stopped, and must then leave its files whole.
        """

    @abstractmethod
    def settings(self) -> dict[str, object]:
        """All that decides the results, besides the fitter and the kind, as JSON values by option name."""

    @abstractmethod
    def outputs(self, item: Item) -> Sequence[Path]:
        """The item's own files, as far as they are known beforehand, with every one that exists already."""

    def header(self) -> Rows | None:
        """What the table starts with even if no item gives rows."""
        return None
