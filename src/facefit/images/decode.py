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
from PIL import ExifTags, Image, ImageFile

from facefit._util.files import PathLike
from facefit.errors import FacefitError, require
from facefit.images.depth import DEPTH_STEP, bit_depth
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
    with open_picture(path) as picture:
        if picture.format == "JPEG":
            return _decode_jpeg(picture, allowed)
        _avoid_tiff_limit(picture)
        if low_tiles := _low_byte_tiles(picture):
            pixels = _decode_deep_colour(picture, path, low_tiles)
        elif picture.format == "PNG" and picture.tile and picture.tile[0].args == "LA;16B":
            pixels = _decode_deep_grey_and_alpha(picture)
        else:
            pixels = upright_pixels(picture)
    return Reduced(pixels, 1, np.zeros(2), (pixels.shape[1], pixels.shape[0]))


def _decode_jpeg(picture: Any, allowed: Callable[[int, int], float]) -> Reduced:
    size = upright_size(picture)
    limit = min(allowed(*size), min(size) // _SMALLEST_REDUCED)
    factor = next((factor for factor in _JPEG_FACTORS if factor <= limit), 1)
    if factor > 1:
        picture.draft("L", (picture.width // factor, picture.height // factor))
    pixels = (
        _decode_colour_jpeg(picture) if factor == 1 and picture.mode == "RGB" else upright_pixels(picture)
    )
    # The last row and column may be part blocks, which a flip brings to the front.
    turn = orientation(picture)
    is_flipped = np.less((turn.across, turn.down), 0)
    offset = (factor - 1) / 2 + is_flipped * (size - factor * np.array(pixels.shape[1::-1]))
    return Reduced(pixels, factor, offset, size)


def _decode_colour_jpeg(picture: Any) -> np.ndarray:
    """Decode straight into an array, which takes about half the time and memory of copying out of Pillow."""
    padded = np.empty((picture.height, picture.width, 4), np.uint8)
    padded[-1, -1, -1] = 0  # the decoder sets the padding to 255
    shared = Image.frombuffer("RGBX", picture.size, padded, "raw", "RGBX", 0, 1)
    decoder, _, offset, arguments = picture.tile[0]
    picture.fp.seek(offset)
    with suppress(ValueError):
        shared.frombytes(picture.fp.read(), decoder, *arguments)
        if padded[-1, -1, -1]:  # Pillow does not promise to keep sharing memory that it writes to
            return orientation(picture).apply(padded[..., :3])
    return upright_pixels(picture)  # which also tells better what is wrong with a file


def _avoid_tiff_limit(picture: Any) -> None:
    """The TIFF reader applies Pillow's limit as it takes its memory, which the base class does not."""
    if picture.format == "TIFF" and not orientation(picture).is_transposed:  # or the size would be wrong
        ImageFile.ImageFile.load_prepare(picture)


def _low_byte_tiles(picture: Any) -> list[Any]:
    """Tile descriptors for the low bytes of 16-bit colour, of which Pillow's own take the high bytes."""
    other_order = {"B": "L", "L": "B", "N": "B" if sys.byteorder == "little" else "L"}
    tiles = []
    for tile in picture.tile if picture.format in ("PNG", "TIFF") else ():
        mode, *rest = [tile.args] if isinstance(tile.args, str) else tile.args
        if re.fullmatch("RGB[AX]?;16[BLN]", mode):
            tiles.append(tile._replace(args=(mode[:-1] + other_order[mode[-1]], *rest)))
    return tiles


def _decode_deep_colour(picture: Any, path: PathLike, low_tiles: list[Any]) -> np.ndarray:
    """16-bit colour. Its low bytes take a second pass, which is made only if they matter."""
    transparent_colour = picture.info.get("transparency")
    high = _copy_upright(picture, np.asarray)
    picture.close()
    uses_top_bits = bit_depth(high[..., :3], least=8 - DEPTH_STEP) == 8
    if uses_top_bits and transparent_colour is None:
        return _from_samples(high, None)
    samples = np.left_shift(high, 8, dtype=np.uint16)
    del high
    with Path(path).open("rb") as file:
        again = type(picture)(file)
        _avoid_tiff_limit(again)
        again.tile = low_tiles
        samples |= _copy_upright(again, np.asarray)
        again.close()
    return _from_samples(samples, transparent_colour)


def _decode_deep_grey_and_alpha(picture: Any) -> np.ndarray:
    """Pillow would keep only the high bytes. Read as RGBA, the four bytes of a pixel all come through."""
    picture.tile = [picture.tile[0]._replace(args="RGBA")]
    return _from_samples(_copy_upright(picture, lambda strip: np.asarray(strip).view(">u2")), None)
