"""Pictures from files, PIL and arrays, as upright 8-bit arrays. Pillow is imported only when it is needed."""

import os
from typing import TYPE_CHECKING, TypeAlias, Union

import numpy as np

from facefit._util.files import PathLike
from facefit.errors import FacefitError
from facefit.images.dtypes import eight_bit
from facefit.images.orientation import Orientation

if TYPE_CHECKING:
    from PIL import Image

ImageLike: TypeAlias = Union[PathLike, "Image.Image", np.ndarray]


def read_image(image: ImageLike, *, bgr: bool = False) -> np.ndarray:
    """Read a picture upright, in 8 bits, and laid over white where it is transparent.

    Args:
        image: a path, a PIL image or an array.
        bgr: whether an array's colours are in OpenCV's order.

    Returns:
        A uint8 array, (h, w) grey or (h, w, 3) RGB, with any strides.

    Raises:
        FacefitError: if it is not a picture that can be read.

    Example:
        >>> from facefit.images import read_image
        >>> read_image(photo).shape
        (512, 512, 3)
    """
    if hasattr(image, "__array__") and not isinstance(image, str):  # NumPy's strings are both
        return eight_bit(np.asarray(image), bgr)
    from facefit.images import decode

    if isinstance(image, str | os.PathLike):
        return decode.decode_file(image)
    if isinstance(image, decode.Image.Image):
        with decode.blaming_picture(getattr(image, "filename", "") or "PIL image"):
            return decode.upright_pixels(image)
    raise FacefitError(f"an image must be a path, a PIL image or an array, not {type(image).__name__}")


def image_size(path: PathLike) -> tuple[int, int]:
    """Width and height of the upright picture, from the file's header."""
    from facefit.images import decode

    with decode.open_picture(path) as (picture, _):
        return decode.upright_size(picture)


def image_orientation(path: PathLike) -> Orientation:
    """How `read_image` turns the stored pixels."""
    from facefit.images import decode

    with decode.open_picture(path) as (picture, _):
        return decode.orientation(picture)
