"""A labelled face in its picture, with the frame and the brushes that every edit needs."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import map_coordinates

from facefit.geometry import as_complex
from facefit.schemes import Scheme

PARTS = ("jaw", "nose_bridge", "outer_lips", "inner_lips", "image_left_eye", "image_right_eye")
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)
_HIDING_OPACITY = 0.6
_UNITS_A_LENGTH = 0.8  # from between the eyes to the chin, which turning the head does not shorten


@dataclass(frozen=True)
class Region:
    """The pixels of a rectangle, and then the face's points, as places in the face's frame."""

    window: tuple[slice, slice]
    shape: tuple[int, int]
    places: np.ndarray  # (pixels + points,) complex

    def on_pixels(self, values: np.ndarray) -> np.ndarray:
        count = self.shape[0] * self.shape[1]
        return values[:count].reshape(*self.shape, *values.shape[1:])

    def on_points(self, values: np.ndarray) -> np.ndarray:
        return values[self.shape[0] * self.shape[1] :]


class Face:
    """Edits change `image`, `points` and `hidden` in place.

    Places are complex numbers in the face's frame: 0 lies between the eyes, the imaginary axis runs to the chin, and
    a unit is about the distance between the outer eye corners of a frontal face.

    Args:
        image: (height, width, 1 or 3) uint8.
        points: (p, 2), none missing.
        hidden: (p,) 1, 0 or NaN.
    """

    def __init__(self, image: np.ndarray, points: np.ndarray, hidden: np.ndarray, scheme: Scheme) -> None:
        self.image = image
        self.points = points
        self.hidden = hidden
        self.scheme = scheme
        jaw = scheme.part("jaw")
        self._origin = as_complex(points[list(scheme.part("eyes"))]).mean()
        down = as_complex(points[jaw[len(jaw) // 2]]) - self._origin
        self._axis = -1j * _UNITS_A_LENGTH * (down or 1j)

    @property
    def pixel(self) -> float:
        """A pixel's side in the face's frame."""
        return float(1 / abs(self._axis))

    def part(self, name: str) -> np.ndarray:
        return (as_complex(self.points[list(self.scheme.part(name))]) - self._origin) / self._axis

    def in_picture(self, places: np.ndarray) -> np.ndarray:
        moved = self._origin + self._axis * places
        return np.stack([moved.real, moved.imag], axis=-1)

    def region(self, places: np.ndarray, margin: float) -> Region:
        corners = self.in_picture(places)
        size = self.image.shape[1::-1]
        left, top = np.clip(corners.min(axis=0) - margin / self.pixel, 0, size).astype(int)
        right, bottom = np.clip(corners.max(axis=0) + margin / self.pixel + 2, 0, size).astype(int)
        pixels = np.arange(left, right) + 1j * np.arange(top, bottom)[:, None]
        both = np.concatenate([pixels.ravel(), as_complex(self.points)])
        return Region(
            np.s_[top:bottom, left:right], pixels.shape, ((both - self._origin) / self._axis).astype("F")
        )

    def colours_at(self, places: np.ndarray) -> np.ndarray:
        """(n, channels) from 0 to 255."""
        rows_and_columns = self.in_picture(places).T[::-1]
        planes = np.moveaxis(self.image, -1, 0)
        return np.stack(
            [
                map_coordinates(plane, rows_and_columns, np.float32, order=1, mode="nearest")
                for plane in planes
            ],
            -1,
        )

    def skin(self) -> np.ndarray:
        """(channels,) the typical colour of the nose and the cheeks."""
        bridge = self.part("nose_bridge")
        cheeks = (self.part("jaw") + 2 * bridge[-1]) / 3
        return np.median(self.colours_at(np.concatenate([bridge, cheeks])), axis=0)

    def colour(self, rgb: np.ndarray) -> np.ndarray:
        """A colour in the picture's channels."""
        return np.asarray(rgb if self.image.shape[2] == 3 else (rgb @ _LUMA)[..., None], np.float32)

    def opacity(self, depth: np.ndarray) -> np.ndarray:
        """From how deep places lie inside an outline, with an edge as soft as a photo's."""
        return np.clip(0.5 + depth / (1.5 * self.pixel), 0, 1)

    def paint(self, region: Region, colours: np.ndarray, opacity: np.ndarray, *, hides: bool = True) -> None:
        """Lay one colour, or one for each of the region's places, over the picture."""
        old = self.image[region.window].astype(np.float32)
        new = colours if colours.ndim == 1 else region.on_pixels(colours)
        self.image[region.window] = (old + (new - old) * region.on_pixels(opacity)[..., None]).clip(
            0, 255
        ) + 0.5
        if hides:
            self.hidden[region.on_points(opacity) > _HIDING_OPACITY] = 1

    def warp(self, region: Region, sources: np.ndarray) -> None:
        """Give each of the region's pixels the colour at its source."""
        self.image[region.window] = region.on_pixels(self.colours_at(sources)) + 0.5


def distance_from_segment(places: np.ndarray, start: complex, end: complex) -> np.ndarray:
    along = complex(end - start) or 1e-6
    offsets = (places - complex(start)) / along
    return np.abs(offsets - offsets.real.clip(0, 1)) * abs(along)


def ripples(places: np.ndarray, wavelength: float, random: np.random.Generator) -> np.ndarray:
    """Smooth noise of deviation about 1: a sum of a few waves."""
    waves = random.normal(0, 2 * np.pi / wavelength, (2, 4)).astype("f")
    phases = random.uniform(0, 2 * np.pi, 4).astype("f")
    return 0.7 * np.sin(places.real[:, None] * waves[0] + places.imag[:, None] * waves[1] + phases).sum(
        axis=1
    )


def lips_or_lids(outline: np.ndarray, across: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The heights of the upper and the lower side of an outline that runs clockwise from its left corner."""
    half = len(outline) // 2
    sides = np.sort(outline[: half + 1]), np.sort(np.append(outline[half:], outline[0]))
    upper, lower = (np.interp(across, side.real, side.imag) for side in sides)
    return upper, np.maximum(lower, upper)
