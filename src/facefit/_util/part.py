"""The base of the frozen dataclasses that make up a model."""

from dataclasses import fields
from typing import Any

import numpy as np

from facefit.errors import require


class Part:
    """A part checks its fields as it is made, and is pickled as those alone: what it packs for kernels stays behind."""

    def __reduce__(self) -> Any:
        return type(self), tuple(getattr(self, field.name) for field in fields(self))  # type: ignore[arg-type]


def require_shape(array: np.ndarray, shape: tuple[int, ...], what: str) -> None:
    require(array.shape == shape, f"{what} has shape {array.shape}, not {shape}")


def require_indices(indices: Any, count: int, what: str) -> None:
    array = np.asarray(indices)
    is_whole = array.dtype.kind in "iu" or not array.size
    require(is_whole and ((array >= 0) & (array < count)).all(), f"{what} refers to points that do not exist")


def require_numbers(values: Any, what: str) -> None:
    require(all(isinstance(value, int | float | np.number) for value in values), f"{what} must be numbers")
