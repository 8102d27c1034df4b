"""Picture files through Pillow, under facefit's limits and without touching Pillow's settings."""

import os
import re
import stat
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from facefit._util.files import PathLike
from facefit.errors import FacefitError, require
from facefit.images.dtypes import check_size, eight_bit

MAX_FILE_BYTES = 2 * 1024**3

# `Image.open` refuses a phone's 200 megapixels, needs HEIF registered for the whole process, and hands
# PostScript to Ghostscript. So each format's class is called directly, chosen by the file's first bytes.
_FORMATS = {
    "JPEG": (rb"\xff\xd8\xff", "PIL.JpegImagePlugin", "JpegImageFile"),
    "PNG": (rb"\x89PNG", "PIL.PngImagePlugin", "PngImageFile"),
    "WebP": (rb"RIFF....WEBP", "PIL.WebPImagePlugin", "WebPImageFile"),
    "TIFF": (rb"II[*+]\0|MM\0[*+]", "PIL.TiffImagePlugin", "TiffImageFile"),
    "AVIF": (rb"....ftyp(....)*avi[fs]", "PIL.AvifImagePlugin", "AvifImageFile"),
    "HEIC": (rb"....ftyp(he[iv][cxms]|m[is]f1)", "pillow_heif", "HeifImageFile"),
    "JPEG 2000": (rb"\0\0\0\x0cjP  |\xff\x4f\xff\x51", "PIL.Jpeg2KImagePlugin", "Jpeg2KImageFile"),
    "BMP": (rb"BM", "PIL.BmpImagePlugin", "BmpImageFile"),
    "GIF": (rb"GIF8", "PIL.GifImagePlugin", "GifImageFile"),
    "PNM": (rb"P[1-6f]\s", "PIL.PpmImagePlugin", "PpmImageFile"),
}

# For each EXIF orientation: whether rows and columns swap, and then the steps along x and y.
_TURNS = {
    1: (False, 1, 1),
    2: (False, -1, 1),
    3: (False, -1, -1),
    4: (False, 1, -1),
    5: (True, 1, 1),
    6: (True, -1, 1),
    7: (True, -1, -1),
    8: (True, 1, -1),
}
_ORIENTATION, _TIFF_WIDTH, _TIFF_HEIGHT = 0x0112, 0x0100, 0x0101
_ARRAY_MODES = ("1", "L", "LA", "RGB", "RGBA", "RGBX", "I", "F")


class Reduced(NamedTuple):
    """A picture whose pixel (x, y) lies at `factor * (x, y) + offset` in the whole one, of this `size`."""

    pixels: np.ndarray
    factor: int
    offset: np.ndarray
    size: tuple[int, int]


@contextmanager
def blaming_picture(name: PathLike) -> Iterator[None]:
    try:
        yield
    except FacefitError as error:
        raise FacefitError(f"{os.fspath(name)}: {error}") from error
    except Exception as error:  # decoders raise every kind on damaged files
        cause = "not enough memory" if isinstance(error, MemoryError) else getattr(error, "strerror", None)
        cause = cause or " ".join(str(error).split()) or "it is damaged"
        raise FacefitError(f"{os.fspath(name)}: cannot read the image: {cause}") from error


@contextmanager
def open_picture(path: PathLike) -> Iterator[Any]:
    """The file with only its header read. Whatever goes wrong in the block is blamed on it."""
    with blaming_picture(path):
        status = Path(path).stat()
        require(stat.S_ISREG(status.st_mode), "is not a file")
        require(status.st_size, "is empty")
        require(
            status.st_size <= MAX_FILE_BYTES, f"is larger than an image may be ({MAX_FILE_BYTES >> 30} GB)"
        )
        with Path(path).open("rb") as file:
            reader = _reader(file.read(32))
            file.seek(0)
            picture = reader(file)
            check_size(*picture.size)
            yield picture


def _reader(start: bytes) -> Any:
    for signature, module, name in _FORMATS.values():
        if re.match(signature, start, re.DOTALL):
            return getattr(import_module(module), name)
    raise FacefitError(f"is not an image in a format that facefit reads ({', '.join(_FORMATS)})")


def orientation(picture: Image.Image) -> int:
    with suppress(Exception):  # damaged metadata must not cost the picture
        if (tag := picture.getexif().get(_ORIENTATION)) in _TURNS:
            return int(tag)
    return 1


def upright_size(picture: Image.Image) -> tuple[int, int]:
    # Pillow turns TIFF files itself.
    swapped = picture.format != "TIFF" and _TURNS[orientation(picture)][0]
    return picture.size[::-1] if swapped else picture.size


def upright_pixels(picture: Image.Image) -> np.ndarray:
    check_size(*picture.size)
    picture.load()
    plain = picture
    if picture.mode not in _ARRAY_MODES and not picture.mode.startswith("I;16"):
        plain = picture.convert(
            "LA" if picture.mode == "La" else "RGBA" if picture.has_transparency_data else "RGB"
        )
    return _turned(eight_bit(np.asarray(plain)), picture)


def _turned(pixels: np.ndarray, picture: Image.Image) -> np.ndarray:
    swap, across, down = _TURNS[orientation(picture)]
    return (pixels.swapaxes(0, 1) if swap else pixels)[::down, ::across]


def decode_file(path: PathLike) -> np.ndarray:
    return decode_reduced(path, lambda width, height: 1).pixels


def decode_reduced(path: PathLike, allowed: Callable[[int, int], float]) -> Reduced:
    """Decode a JPEG 2, 4 or 8 times smaller and in grey, as far as `allowed(width, height)` permits."""
    with open_picture(path) as picture:
        if picture.format == "JPEG":
            return _decode_jpeg(picture, allowed)
        low_bytes = _low_byte_tiles(picture)
        pixels = _decode(picture)
    if low_bytes and pixels.max() < 64:  # 14 bits or fewer, stored in 16
        with open_picture(path) as picture:
            picture.tile = low_bytes
            pixels = eight_bit(pixels.astype(np.uint16) << 8 | _decode(picture))
    return Reduced(pixels, 1, np.zeros(2), (pixels.shape[1], pixels.shape[0]))


def _decode(picture: Any) -> np.ndarray:
    if picture.format == "TIFF":  # it applies Pillow's own limit unless it has its memory already
        stored = picture.tag_v2[_TIFF_WIDTH], picture.tag_v2[_TIFF_HEIGHT]
        picture.im = Image.new(picture.mode, stored, None).im
    return upright_pixels(picture)


def _low_byte_tiles(picture: Any) -> list[Any]:
    """Pillow keeps the high bytes of 16-bit colour. Told the wrong byte order, it keeps the low ones."""
    wrong_order = {"B": "L", "L": "B", "N": "B" if sys.byteorder == "little" else "L"}
    tiles = []
    for tile in picture.tile if picture.format in ("PNG", "TIFF") else ():
        mode, *rest = [tile.args] if isinstance(tile.args, str) else tile.args
        if re.fullmatch("RGB[AX]?;16[BLN]", mode):
            tiles.append(tile._replace(args=(mode[:-1] + wrong_order[mode[-1]], *rest)))
    return tiles


def _decode_jpeg(picture: Any, allowed: Callable[[int, int], float]) -> Reduced:
    size = upright_size(picture)
    limit = min(allowed(*size), min(size) // 8)
    factor = next((factor for factor in (8, 4, 2) if factor <= limit), 1)
    if factor > 1:
        picture.draft("L", (picture.width // factor, picture.height // factor))
    if picture.mode == "CMYK":
        pixels = upright_pixels(picture)
    else:
        # Decoding straight into the array saves two copies, both made with the GIL held.
        array = np.empty((picture.height, picture.width, 4 if picture.mode == "RGB" else 1), np.uint8)
        layout = (picture.mode, array.strides[0], 1)
        picture.im = memory = Image.core.map_buffer(array, picture.size, "raw", 0, layout)
        picture.load()
        assert picture.im is memory
        pixels = _turned(eight_bit(array), picture)
    # The last row and column may be part blocks, which a flip brings to the front.
    flipped = np.less(_TURNS[orientation(picture)][1:], 0)
    offset = (factor - 1) / 2 + flipped * (size - factor * np.array(pixels.shape[1::-1]))
    return Reduced(pixels, factor, offset, size)
