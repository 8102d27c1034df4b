"""Annotation and result files. Only this package knows conventions other than the project's own."""

from facefit.formats.catalogue import is_annotation_file, writable_format
from facefit.formats.lookup import PICTURE_SUFFIXES
from facefit.formats.reading import PictureBoxes, ReadOptions, files_of, read_boxes, read_dataset
from facefit.formats.writing import write_dataset

__all__ = [
    "PICTURE_SUFFIXES",
    "PictureBoxes",
    "ReadOptions",
    "files_of",
    "is_annotation_file",
    "read_boxes",
    "read_dataset",
    "writable_format",
    "write_dataset",
]
