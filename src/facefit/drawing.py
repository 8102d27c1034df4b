"""Antialiased overlays of landmarks, scaled to each face."""

from functools import lru_cache

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from facefit.faces import Faces
from facefit.geometry import as_real, shape_sizes
from facefit.images import ImageLike, read_image
from facefit.mesh import edges
from facefit.pose import pose_matrices
from facefit.schemes import Scheme

Colour = tuple[int, int, int]

VISIBLE: Colour = (0, 230, 170)
HIDDEN: Colour = (255, 90, 40)
_AXES: tuple[Colour, ...] = ((240, 50, 50), (60, 210, 60), (60, 120, 255))
_LINE_OPACITY = 150
_MESH: Colour = (255, 255, 255)
_MESH_OPACITY = 80
_GAZE: Colour = (255, 225, 60)
_GAZE_LENGTH = 0.5  # in sizes of the face
_RING = np.exp(2j * np.pi * np.linspace(0, 1, 17))


def draw_faces(image: ImageLike, faces: Faces, *, pose: bool = False, bgr: bool = False) -> Image.Image:
    """An upright RGB copy of the picture with the faces on it: visible points green, hidden ones orange.

    Args:
        image: the picture in which the faces were found. It is not changed.
        faces: their ids are drawn too, if they have any; and their meshes, irises and gaze.
        pose: add each head's axes: red to the image's right, green down, blue out of the face.
        bgr: whether an array's colours are in OpenCV's order.

    Raises:
        FacefitError: if the image cannot be read.

    Example:
        >>> from facefit.drawing import draw_faces
        >>> drawing = draw_faces(photo, facefit.load().detect(photo), pose=True)
        >>> drawing.mode, drawing.size
        ('RGB', (512, 512))
    """
    picture = Image.fromarray(read_image(image, bgr=bgr))
    picture = picture if picture.mode == "RGB" else picture.convert("RGB")
    for row, (points, box) in enumerate(zip(faces.points, faces.boxes, strict=True)):
        if not np.isfinite(box).all():
            continue
        hidden = None if faces.occlusion is None else faces.occlusion[row] > 0.5
        if faces.mesh is not None:
            _draw_whole_face(picture, faces[row])
        draw_shape(picture, points, faces.scheme, hidden=hidden)
        if pose and faces.pose is not None:
            _draw_axes(picture, points, faces.pose[row])
        if faces.ids is not None:
            _draw_id(picture, box, str(faces.ids[row]))
    return picture


def draw_shape(
    picture: Image.Image,
    points: np.ndarray,
    scheme: Scheme,
    colour: Colour = VISIBLE,
    hidden: np.ndarray | None = None,
) -> None:
    """Draw one shape, (p, 2), on an RGB picture in place. NaN points are left out."""
    width = _line_width(points)
    hidden = np.zeros(len(points), bool) if hidden is None else hidden
    _paint(picture, points[np.array(scheme.edges, int).reshape(-1, 2)], width, colour, _LINE_OPACITY)
    _paint(picture, points[~hidden, None], 2.8 * width, colour)
    _paint(picture, points[hidden, None], 2.8 * width, HIDDEN)


def draw_lines(picture: Image.Image, lines: np.ndarray) -> None:
    """Thin white ones, (n, 2, 2)."""
    _paint(picture, lines, 1.3, (255, 255, 255))


def draw_numbers(picture: Image.Image, points: np.ndarray, numbers: list[int]) -> None:
    """Beside those of the (p, 2) points. Few are written larger."""
    pen = ImageDraw.Draw(picture)
    font = _font(10 if len(numbers) > 30 else 16)
    for number in numbers:
        pen.text(
            (points[number] + (3, 1)).tolist(),
            str(number),
            "white",
            font,
            stroke_width=1,
            stroke_fill="black",
        )


def _line_width(points: np.ndarray) -> float:
    return max(float(shape_sizes(points)) / 130, 0.85)


def _draw_whole_face(picture: Image.Image, face: Faces) -> None:
    assert face.mesh is not None and face.irises is not None and face.gaze is not None
    width = _line_width(face.points[0])
    _paint(picture, face.mesh[0, edges(), :2], width / 2, _MESH, _MESH_OPACITY)
    pupils, radii = face.irises[0, :, :2], face.irises[0, :, 2:]
    rings = pupils[:, None] + as_real(radii * _RING)
    forward = -pose_matrices(np.append(face.gaze[0], 0)[None])[0, :2, 2]
    tips = pupils + _GAZE_LENGTH * shape_sizes(face.points[0]) * forward
    lines = [
        np.stack([rings[:, :-1], rings[:, 1:]], axis=2).reshape(-1, 2, 2),
        np.stack([pupils, tips], axis=1),
    ]
    _paint(picture, np.concatenate(lines), width, _GAZE)


def _draw_axes(picture: Image.Image, points: np.ndarray, pose: np.ndarray) -> None:
    origin = np.nanmean(points, axis=0)
    # The head's z axis points away from the camera, so the nose is along its negative.
    tips = origin + (pose_matrices(pose[None])[0, :2] * [1, 1, -1]).T * shape_sizes(points) * 0.45
    for tip, colour in zip(tips, _AXES, strict=True):
        _paint(picture, np.array([[origin, tip]]), 2 * _line_width(points), colour)


def _draw_id(picture: Image.Image, box: np.ndarray, text: str) -> None:
    size = int(np.clip((box[2] - box[0]) / 6, 11, 200))
    corner = np.clip((box[0], box[1] - 1.5 * size), 0, picture.size).tolist()
    ImageDraw.Draw(picture).text(corner, text, "white", _font(size), stroke_width=1, stroke_fill="black")


@lru_cache(maxsize=32)
def _font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size)


def _paint(
    picture: Image.Image, strokes: np.ndarray, width: float, colour: Colour, opacity: int = 255
) -> None:
    """Paint dots (n, 1, 2) or lines (n, 2, 2) through an enlarged mask that covers only their box."""
    strokes = strokes[(np.abs(strokes) < 1e6).all(axis=(1, 2))]
    if not len(strokes):
        return
    low = np.maximum(np.floor(strokes.min(axis=(0, 1)) - width), 0).astype(int)
    size = np.minimum(np.ceil(strokes.max(axis=(0, 1)) + width) + 1, picture.size).astype(int) - low
    if size.min() <= 0:
        return
    zoom = int(np.clip(8 / width, 2, 5))
    mask = Image.new("L", (size * zoom).tolist())
    pen, radius = ImageDraw.Draw(mask), (width * zoom - 1) / 2
    # Pillow truncates coordinates, which takes off the half pixel that is added here.
    for stroke in ((strokes - low + 0.5) * zoom).reshape(len(strokes), -1).tolist():
        if len(stroke) == 2:
            pen.circle(stroke, radius, opacity)
        else:
            pen.line(stroke, opacity, round(width * zoom))
    picture.paste(colour, tuple(low.tolist()), mask.reduce(zoom))
