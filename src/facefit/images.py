"""Pictures from files, PIL and arrays, as upright 8-bit arrays."""

import os

import numpy as np
from PIL import Image, ImageOps

from facefit.errors import FacefitError
from facefit.files import PathLike

ImageLike = PathLike | Image.Image | np.ndarray


def read_image(image: ImageLike, *, bgr: bool = False) -> np.ndarray:
    """An upright uint8 array, (h, w) grey or (h, w, 3) RGB, with any strides. `bgr` concerns arrays only."""
    if isinstance(image, np.ndarray):
        return image[..., 2::-1] if bgr and image.ndim == 3 else image
    if isinstance(image, Image.Image):
        upright = ImageOps.exif_transpose(image)
        return np.asarray(upright if upright.mode in ("L", "RGB") else upright.convert("RGB"))
    try:
        with Image.open(image) as opened:
            return read_image(opened)
    except OSError as error:
        raise FacefitError(f"{os.fspath(image)}: cannot read the image: {error}") from error


def image_size(path: PathLike) -> tuple[int, int]:
    """Width and height of the upright picture, from the file's header."""
    with Image.open(path) as opened:
        return opened.size[::-1] if opened.getexif().get(0x0112, 1) >= 5 else opened.size
