"""Things laid over a teacher's crop. Points are in sides of the crop, from its centre."""

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

from facefit.geometry import apply_transforms, invert_transforms, rotations
from facefit.schemes import IBUG68
from weights.upright import cut, face_frame

# Where a head's hair and its skin are sampled: boxes in its frame.
_CROWN = (-0.15, -0.74, 0.15, -0.6)
_CHEEKS = (-0.2, -0.1, 0.2, 0.05)
_HAIR_ZOOMS = (1.0, 1.3)  # over 1, the donor's face is the smaller
_HAIR_SHIFTS = ((-0.15, -0.25), (0.15, 0.0))  # the least and the most, of the donor's frame
_HAIR_TOLERANCE = 70  # the distance of colours from the crown's
_HAIR_EDGE = 25


def _are_under(mask: Image.Image, points: np.ndarray) -> np.ndarray:
    columns, rows = ((points + 0.5) * mask.width).clip(0, mask.width - 1).astype(int).T
    return np.array(mask)[rows, columns] > 127


def _colour_in(photo: Image.Image, frame: np.ndarray, box: tuple[float, ...]) -> np.ndarray:
    left, top, right, bottom = box
    onto_box = np.array(
        [[right - left, 0, (left + right) / 2], [0, bottom - top, (top + bottom) / 2], [0, 0, 1]]
    )
    return np.median(cut(photo, frame @ onto_box, 8, Image.Resampling.NEAREST), axis=(0, 1)).astype("f")


def paste_hair(
    crop: Image.Image, donor: Image.Image, theirs: np.ndarray, points: np.ndarray, random: np.random.Generator
) -> np.ndarray:
    """Let another head's hair or hat fall over the brows and the cheeks. Returns which points it covers.

    It is what lies around the donor's face, whose points are `theirs`, and has the colour of the crown.
    """
    frame = face_frame(theirs)
    hair, skin = (_colour_in(donor, frame, box) for box in (_CROWN, _CHEEKS))
    change = np.column_stack([random.uniform(*_HAIR_ZOOMS) * np.eye(2), random.uniform(*_HAIR_SHIFTS)])
    frame = frame @ np.vstack([change, [0, 0, 1]])
    pixels = cut(donor, frame, crop.width, Image.Resampling.BILINEAR)
    from_hair, from_skin = (np.sqrt(np.square(pixels - colour) @ np.ones(3, "f")) for colour in (hair, skin))
    likeness = np.minimum(from_skin - from_hair, _HAIR_TOLERANCE - from_hair) / _HAIR_EDGE
    mask = Image.fromarray((255 * likeness.clip(0, 1)).astype(np.uint8))
    outline = theirs[[*IBUG68.part("jaw"), *reversed(IBUG68.part("brows"))]]
    outline = (apply_transforms(invert_transforms(frame), outline) + 0.5) * crop.width
    ImageDraw.Draw(mask).polygon(outline.ravel().tolist(), 0)
    mask = mask.filter(ImageFilter.BoxBlur(1))
    crop.paste(Image.fromarray(pixels), mask=mask)
    return _are_under(mask, points)


def paste_patch(
    crop: Image.Image, other: Image.Image, points: np.ndarray, random: np.random.Generator
) -> np.ndarray:
    """Cover some points with a piece of another photo's edge. Returns which."""
    side = crop.width
    centre = (random.choice(points) + random.normal(0, 0.08, 2) + 0.5) * side
    angles = np.linspace(0, 2 * np.pi, random.integers(4, 12), endpoint=False)
    outline = np.column_stack([np.cos(angles), np.sin(angles)]) * random.uniform(0.8, 1.2, (len(angles), 1))
    outline = outline * random.uniform([0.04, 0.12], [0.2, 0.45]) @ rotations(random.uniform(0, np.pi))
    mask = Image.new("L", crop.size)
    ImageDraw.Draw(mask).polygon((centre + side * outline).ravel().tolist(), 255)
    reach = min(other.size) * random.uniform(0.2, 0.4)
    left = random.choice([0, other.width - reach - 1])
    top = random.uniform(0, other.height - reach - 1)
    texture = other.resize(crop.size, box=(left, top, left + reach, top + reach))
    crop.paste(texture, mask=mask.filter(ImageFilter.GaussianBlur(random.uniform(0.3, 1.5))))
    return _are_under(mask, points)


def cut_off(crop: Image.Image, points: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Blacken one side, as where a face leaves its picture. Returns which points are lost."""
    axis = random.integers(2)
    sign = random.choice([-1, 1])
    edge = random.uniform(0.1, 0.4)
    box = [0, 0, *crop.size]
    box[axis if sign > 0 else axis + 2] = round((0.5 + sign * edge) * crop.width)
    crop.paste(0, box)
    return sign * points[:, axis] > edge
