"""Picture files, under facefit's limits and without touching Pillow's settings."""

import os
import re
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from PIL import ExifTags, Image
from simplejpeg import decode_jpeg

from facefit._util.files import PathLike
from facefit.errors import FacefitError, require
from facefit.images.deep import bytes_of, stored_samples
from facefit.images.dtypes import check_size, eight_bit
from facefit.images.orientation import Orientation
from facefit.images.strips import strips

MAX_FILE_BYTES = 2 * 1024**3

# `Image.open` refuses a phone's 200 megapixels, needs HEIF registered for the whole process, and hands
# PostScript to Ghostscript. So each format's class is called directly, chosen by the file's first bytes.
_FORMATS = {
    "JPEG": (rb"\xff\xd8\xff", "PIL.JpegImagePlugin", "JpegImageFile"),
    "PNG": (rb"\x89PNG", "PIL.PngImagePlugin", "PngImageFile"),
    "WebP": (rb"RIFF....WEBP", "PIL.WebPImagePlugin", "WebPImageFile"),
    "TIFF": (rb"II[*+]\0|MM\0[*+]", "PIL.TiffImagePlugin", "TiffImageFile"),
    "AVIF": (rb"....ftyp(....)*avi[fs]", "PIL.AvifImagePlugin", "AvifImageFile"),
    "HEIC": (rb"....ftyp(he[iv][cxms]|m[is]f1)", "pi_heif", "HeifImageFile"),
    "JPEG 2000": (rb"\0\0\0\x0cjP  |\xff\x4f\xff\x51", "PIL.Jpeg2KImagePlugin", "Jpeg2KImageFile"),
    "BMP": (rb"BM", "PIL.BmpImagePlugin", "BmpImageFile"),
    "GIF": (rb"GIF8", "PIL.GifImagePlugin", "GifImageFile"),
    "PNM": (rb"P[1-6f]\s", "PIL.PpmImagePlugin", "PpmImageFile"),
}

_GREY_MODES = ("1", "L", "LA", "La")
_JPEG_FACTORS = (8, 4, 2)
_SMALLEST_REDUCED = 8  # pixels a side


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
    except Image.DecompressionBombError as error:
        raise FacefitError(
            f"{os.fspath(name)}: has more pixels than Pillow allows in such a file; save it as PNG or JPEG"
        ) from error
    except Exception as error:  # decoders raise every kind on damaged files
        cause = "not enough memory" if isinstance(error, MemoryError) else getattr(error, "strerror", None)
        cause = cause or " ".join(str(error).split()) or "it is damaged"
        raise FacefitError(f"{os.fspath(name)}: cannot read the image: {cause}") from error


@contextmanager
def open_picture(path: PathLike) -> Iterator[tuple[Any, BinaryIO]]:
    """The picture with only its header read, and its file. Whatever goes wrong in the block is blamed on it."""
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
            yield picture, file


def _reader(start: bytes) -> Any:
    for signature, module, name in _FORMATS.values():
        if re.match(signature, start, re.DOTALL):
            return getattr(import_module(module), name)
    raise FacefitError(f"is not an image in a format that facefit reads ({', '.join(_FORMATS)})")


def orientation(picture: Image.Image) -> Orientation:
    with suppress(Exception):  # damaged metadata must not cost the picture
        return Orientation.from_exif(picture.getexif().get(ExifTags.Base.Orientation))
    return Orientation()


def upright_size(picture: Image.Image) -> tuple[int, int]:
    # Pillow turns TIFF files itself.
    return picture.size if picture.format == "TIFF" else orientation(picture).turn_size(picture.size)


def upright_pixels(picture: Image.Image) -> np.ndarray:
    """uint8 (h, w) or (h, w, 3), laid over white where the picture is transparent."""
    check_size(*picture.size)
    if picture.mode not in ("I", "F") and not picture.mode.startswith("I;16"):
        return _copy_upright(picture, _strip_as_bytes)
    # The scale of deeper samples depends on the whole picture.
    return _from_samples(_copy_upright(picture, np.asarray), picture.info.get("transparency"))


def _from_samples(samples: np.ndarray, transparent_colour: Any) -> np.ndarray:
    if transparent_colour is not None:
        is_shown = (np.atleast_3d(samples) != transparent_colour).any(axis=2)
        samples = np.dstack([samples, is_shown * np.uint8(255)])
    return eight_bit(samples, may_be_padded=False)


def _strip_as_bytes(strip: Image.Image) -> np.ndarray:
    mode = ("L" if strip.mode in _GREY_MODES else "RGB") + ("A" if strip.has_transparency_data else "")
    pixels = np.asarray(strip if strip.mode == mode else strip.convert(mode))
    return eight_bit(pixels, may_be_padded=False)


def _copy_upright(picture: Image.Image, as_array: Callable[[Image.Image], np.ndarray]) -> np.ndarray:
    """Copy a picture out of Pillow in strips: `np.asarray` of the whole would hold it three times at once."""
    picture.load()
    first, *others = strips(picture.height, picture.width)
    if not others:
        return orientation(picture).apply(np.array(as_array(picture)))
    # Unlike `crop`, these calls ignore Pillow's limit; unlike `new`, `resize` keeps the palette.
    size = (picture.width, first.stop)
    strip = picture.resize(size, Image.Resampling.NEAREST, (0, 0, *size))
    top = as_array(strip)
    pixels = np.empty((picture.height, *top.shape[1:]), top.dtype)
    pixels[first] = top
    for rows in others:
        strip.paste(picture, (0, -rows.start))
        pixels[rows] = as_array(strip)[: rows.stop - rows.start]
    return orientation(picture).apply(pixels)


def decode_file(path: PathLike) -> np.ndarray:
    return decode_reduced(path, lambda width, height: 1).pixels


def decode_reduced(path: PathLike, allowed: Callable[[int, int], float]) -> Reduced:
    """Decode a file upright; a JPEG 2, 4 or 8 times smaller and in grey, if that is allowed.

    Args:
        path: a picture file.
        allowed: gives the largest factor to reduce by, from the upright width and height.

    Returns:
        The pixels, as from `read_image`, and where they lie in the whole picture.

    Raises:
        FacefitError: if the file cannot be read.
    """
    with open_picture(path) as (picture, file):
        if picture.format == "JPEG":
            return _decode_jpeg(picture, file, allowed)
        samples = stored_samples(picture, file)
        if samples is None:
            pixels = upright_pixels(picture)
        else:
            pixels = orientation(picture).apply(eight_bit(samples, may_be_padded=False))
    return Reduced(pixels, 1, np.zeros(2), (pixels.shape[1], pixels.shape[0]))


def _decode_jpeg(picture: Any, file: BinaryIO, allowed: Callable[[int, int], float]) -> Reduced:
    size = upright_size(picture)
    limit = min(allowed(*size), min(size) // _SMALLEST_REDUCED)
    factor = next((factor for factor in _JPEG_FACTORS if factor <= limit), 1)
    if factor > 1:
        picture.draft("L", (picture.width // factor, picture.height // factor))
    pixels = (
        _decode_colour_jpeg(picture, file)
        if factor == 1 and picture.mode == "RGB"
        else upright_pixels(picture)
    )
    # The last row and column may be part blocks, which a flip brings to the front.
    turn = orientation(picture)
    is_flipped = np.less((turn.across, turn.down), 0)
    offset = (factor - 1) / 2 + is_flipped * (size - factor * np.array(pixels.shape[1::-1]))
    return Reduced(pixels, factor, offset, size)


def _decode_colour_jpeg(picture: Any, file: BinaryIO) -> np.ndarray:
    """Decode straight into an array, which takes about half the time and memory of copying out of Pillow."""
    try:
        return orientation(picture).apply(decode_jpeg(bytes_of(file)))
    except ValueError:  # at any blemish; Pillow reads what can be read, and tells better what is wrong
        return upright_pixels(picture)
