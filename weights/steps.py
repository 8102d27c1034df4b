"""Results of the pipeline's steps, kept as arrays by name, so that a step goes on where it stopped."""

from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np

from facefit.training.log import TrainingLog

Table = dict[str, np.ndarray]  # columns of equal length

_CHUNK = 1000


def kept(file: Path, make: Callable[[], Table]) -> Table:
    if not file.exists():
        file.parent.mkdir(parents=True, exist_ok=True)
        partial = file.with_suffix(".part.npz")
        np.savez(partial, **make())
        partial.replace(file)
    return dict(np.load(file))


def kept_in_chunks(folder: Path, count: int, make: Callable[[slice], Table]) -> Table:
    """The tables that `make` gives for each run of the items, joined."""
    firsts = range(0, count, _CHUNK)
    return joined(
        kept(folder / f"{first}.npz", lambda first=first: make(slice(first, first + _CHUNK)))
        for first in TrainingLog(verbose=True).track(firsts, len(firsts), folder.name)
    )


def joined(tables: Iterable[Table]) -> Table:
    tables = [table for table in tables if table]
    return {name: np.concatenate([table[name] for table in tables]) for name in tables[0]} if tables else {}


def rows_of(table: Table, rows: np.ndarray | slice) -> Table:
    return {name: column[rows] for name, column in table.items()}
