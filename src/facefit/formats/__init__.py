"""Annotation and result files. Only this package knows conventions other than the project's own."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from facefit.formats.catalogue import is_annotation_file, writable_format
    from facefit.formats.read import PictureBoxes, ReadOptions, files_of, read_boxes, read_dataset
    from facefit.formats.write import write_dataset

__all__ = [
    "PictureBoxes",
    "ReadOptions",
    "files_of",
    "is_annotation_file",
    "read_boxes",
    "read_dataset",
    "writable_format",
    "write_dataset",
]


def __getattr__(name: str) -> Any:
    """Import on first use: writing results should not wait for the readers."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    modules = (import_module(f"{__name__}.{home}") for home in ("catalogue", "read", "write"))
    return next(getattr(module, name) for module in modules if hasattr(module, name))
