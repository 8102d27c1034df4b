"""Results of the pipeline's steps, kept as arrays by name, so that a step goes on where it stopped."""

from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np

Table = dict[str, np.ndarray]  # columns of equal length


def kept(file: Path, make: Callable[[], Table]) -> Table:
    if not file.exists():
        file.parent.mkdir(parents=True, exist_ok=True)
        partial = file.with_suffix(".part.npz")
        np.savez(partial, **make())
        partial.replace(file)
    return dict(np.load(file))


def joined(tables: Iterable[Table]) -> Table:
    tables = [table for table in tables if table]
    return {name: np.concatenate([table[name] for table in tables]) for name in tables[0]} if tables else {}


def rows_of(table: Table, rows: np.ndarray | slice) -> Table:
    return {name: column[rows] for name, column in table.items()}
