"""The PNG and TIFF files that Pillow reads only in part: colour or alpha in 16 bits, and TIFF beyond its limit."""

from typing import Any, BinaryIO

import numpy as np
from PIL import Image, TiffImagePlugin

_PNG_DEPTH_BYTE = 24
_PLAIN_TIFF = (1, 2)  # photometric interpretations: grey from black, and RGB
_PREMULTIPLIED = 1
_PLANES = 2


def stored_samples(picture: Any, file: BinaryIO) -> np.ndarray | None:
    """Every bit of an opened file's pixels, not yet upright; None if Pillow will do."""
    if (
        picture.format == "PNG"
        and picture.mode in ("RGB", "RGBA")
        and bytes_of(file, 32)[_PNG_DEPTH_BYTE] == 16
    ):
        from imagecodecs import png_decode

        return png_decode(bytes_of(file))
    if picture.format == "TIFF" and _is_beyond_pillow(picture):
        from imagecodecs import tiff_decode

        samples = np.atleast_3d(tiff_decode(bytes_of(file)))
        if (
            picture.tag_v2.get(TiffImagePlugin.PLANAR_CONFIGURATION) == _PLANES
            and len(picture.getbands()) > 1
        ):
            samples = np.moveaxis(samples, 0, -1)
        return samples[..., : len(picture.getbands())]
    return None


def _is_beyond_pillow(picture: Any) -> bool:
    tags = picture.tag_v2
    bits = max(tags.get(TiffImagePlugin.BITSPERSAMPLE, (1,)))
    is_plain = tags.get(TiffImagePlugin.PHOTOMETRIC_INTERPRETATION) in _PLAIN_TIFF and bits in (8, 16, 32)
    if not is_plain or _PREMULTIPLIED in tags.get(TiffImagePlugin.EXTRASAMPLES, ()):
        return False
    is_large = picture.width * picture.height > (Image.MAX_IMAGE_PIXELS or np.inf)
    return is_large or (bits == 16 and picture.mode in ("RGB", "RGBA"))


def bytes_of(file: BinaryIO, count: int = -1) -> bytes:
    file.seek(0)
    return file.read(count)
