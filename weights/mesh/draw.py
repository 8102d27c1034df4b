"""One render: the 3D head with a photo's skin, painted eyes, a light and a camera; and its exact labels."""

from typing import NamedTuple

import numpy as np
from PIL import Image, ImageFilter
from scipy.ndimage import gaussian_filter

from facefit.geometry import box_centres, tight_boxes
from facefit.mesh import REGIONS
from facefit.pose import pose_angles, pose_matrices
from weights.mesh.acting import Act
from weights.mesh.anchors import Anchors
from weights.mesh.head import EYE_SOCKETS, EYEBALLS, GUMS, MOUTH, N_VERTICES, SKIN, TEETH, Head
from weights.mesh.raster import rasterise, vertex_normals

SIDE = 256

_DRAWN_SIDE = 384
_PIXELS_A_MILLIMETRE = (1.4, 1.8)  # as drawn
_DISTANCES = (450, 2500)  # millimetres
_HEAD_CENTRE = np.array([0, -10, -85], "f")
# The head's eyeballs are larger than people's, so the iris turns about a point in front of their middles.
_PIVOT = np.array([0, 0, 2.3], "f")  # from the mean of an eyeball's vertices
_LEVER = 11.0  # from there to the pupil, as it is seen through the cornea
_IRIS_RADII = (5.5, 6.3)
_IRIS_COLOURS = ((28, 18, 14), (45, 28, 18), (85, 55, 30), (90, 105, 120), (85, 95, 70))
_INSIDE_COLOURS = ((MOUTH, (0.3, 0.12, 0.12)), (GUMS, (0.6, 0.3, 0.3)), (EYE_SOCKETS, (0.6, 0.4, 0.38)))
_MOUTH_DEPTHS = (-108, -70)  # between them, the inside of the mouth falls into shadow
_CHEEKS = (50, 280, 101, 330, 151)  # of the mesh
_RIM = np.array([[0, 0], [1, 0], [0, -1], [-1, 0], [0, 1]])  # the pupil and the rim, in the mesh's order


class Person(NamedTuple):
    identity: np.ndarray
    skin: np.ndarray  # (skin, 3)


class Render(NamedTuple):
    picture: Image.Image
    mesh: np.ndarray  # (478, 3)
    frontal: np.ndarray  # (478, 3) the same from the front, in millimetres
    gaze: np.ndarray  # pitch, yaw, roll


def draw_head(
    head: Head, anchors: Anchors, person: Person, act: Act, backdrop: Image.Image, random: np.random.Generator
) -> Render:
    shape = head.shape(person.identity, act.expression) - _HEAD_CENTRE
    turn, look = pose_matrices(np.array([act.pose, act.look])).astype("f")
    pivots = [shape[eyeball].mean(axis=0) for eyeball in EYEBALLS] + anchors.pupils + _PIVOT
    pupils = pivots - _LEVER * look[:, 2]
    iris_radius = random.uniform(*_IRIS_RADII)
    irises = pupils[:, None] + iris_radius * _RIM @ look[:, :2].T
    frontal = np.vstack([shape[anchors.vertices] + anchors.offsets, *irises])
    zoom = random.uniform(*_PIXELS_A_MILLIMETRE)
    distance = np.exp(random.uniform(*np.log(_DISTANCES)))
    middle = box_centres(tight_boxes((frontal @ turn.T)[:, :2]))

    def project(places: np.ndarray) -> np.ndarray:
        turned = places @ turn.T
        turned[..., :2] = (turned[..., :2] - middle) / (1 + turned[..., 2:] / distance)
        return (zoom * turned + [_DRAWN_SIDE / 2, _DRAWN_SIDE / 2, 0]).astype("f")

    brightness = person.skin[anchors.vertices[list(_CHEEKS)]].mean()
    colours = _colours(head, person.skin, brightness, random)
    colours *= _light(vertex_normals(shape @ turn.T, head.triangles), random)
    is_eye = np.zeros((N_VERTICES, 2), "f")
    for side, eyeball in enumerate(EYEBALLS):
        is_eye[eyeball, side] = 1
    drawn, depths = rasterise(project(shape), head.triangles, np.hstack([colours, is_eye]), _DRAWN_SIDE)
    mesh = project(frontal)
    iris = np.array(_IRIS_COLOURS[random.integers(len(_IRIS_COLOURS))]) * random.uniform(0.6, 1.3) / 200
    for side, pupil in enumerate(project(pupils)):
        _paint_eye(drawn, drawn[..., 3 + side] > 0.5, pupil, iris_radius * zoom, (turn @ look)[:, 2], iris)
    _draw_lashes(drawn, mesh, depths, zoom, random)

    picture = backdrop.resize((_DRAWN_SIDE, _DRAWN_SIDE), Image.Resampling.BILINEAR)
    picture.paste(
        Image.fromarray(drawn[..., :3].clip(0, 255).astype(np.uint8)), Image.fromarray(depths < np.inf)
    )
    picture = picture.resize((SIDE, SIDE), Image.Resampling.BILINEAR)
    picture = picture.filter(ImageFilter.GaussianBlur(random.exponential(0.35)))
    shrink = SIDE / _DRAWN_SIDE
    mesh = (mesh + np.array([0.5, 0.5, -mesh[:, 2].mean()])) * shrink - [0.5, 0.5, 0]
    return Render(picture, mesh, frontal, pose_angles((turn @ look)[None])[0])


def _colours(head: Head, skin: np.ndarray, brightness: float, random: np.random.Generator) -> np.ndarray:
    """Teeth and the whites of eyes are lit as the skin is, but are paler the darker that is."""
    white = min(60 + 0.8 * brightness, 240)
    colours = np.empty((N_VERTICES, 3), "f")
    colours[:] = white * random.uniform(0.65, 1.05) * np.array([1, 0.95, 0.93])
    colours[SKIN] = skin
    colours[TEETH] = white * random.uniform(0.8, 1.15) * np.array([1, 0.95, 0.85])
    for part, tint in _INSIDE_COLOURS:
        colours[part] = white * np.array(tint)
    for part in (MOUTH, GUMS, TEETH):
        colours[part] *= np.interp(head.neutral[part, 2], _MOUTH_DEPTHS, (1, 0.15))[:, None]
    return colours


def _light(normals: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """(v, 1) gains. The photo has its own shading, so much of the light comes from everywhere."""
    toward_lamp = random.normal([0, -0.4, -1], 0.55)
    direct = random.uniform(0.15, 0.7)
    facing = np.maximum(normals @ (toward_lamp / np.linalg.norm(toward_lamp)), 0)
    return (1 + direct * (facing - 0.7))[:, None]


def _paint_eye(
    drawn: np.ndarray,
    is_seen: np.ndarray,
    pupil: np.ndarray,
    radius: float,
    axis: np.ndarray,
    iris: np.ndarray,
) -> None:
    """The iris is a disc across the eye's axis. The lids shade the eye's edge."""
    rows, columns = np.nonzero(is_seen)
    if not len(rows):
        return
    across, down = columns - pupil[0], rows - pupil[1]
    depth = (across * axis[0] + down * axis[1]) / max(axis[2], 0.2)
    away = np.sqrt(across**2 + down**2 + depth**2) / radius
    tones = np.interp(away, (0.3, 0.45, 0.8, 0.95), (0.2, 1, 1, 0.55))[:, None] * iris
    gains = tones + (1 - tones) * np.interp(away, (0.92, 1.1), (0, 1))[:, None]
    glint = np.exp(-((across - 0.2 * radius) ** 2 + (down + 0.3 * radius) ** 2) / (0.16 * radius) ** 2)
    around = np.s_[max(rows.min() - 6, 0) : rows.max() + 7, max(columns.min() - 6, 0) : columns.max() + 7]
    shade = gaussian_filter(is_seen[around].astype("f"), 0.25 * radius)[is_seen[around]]
    drawn[rows, columns, :3] *= (gains + 0.7 * glint[:, None]) * (0.35 + 0.65 * shade[:, None])


def _draw_lashes(
    drawn: np.ndarray, mesh: np.ndarray, depths: np.ndarray, zoom: float, random: np.random.Generator
) -> None:
    """A dark line along each upper lid, where that is in view."""
    darkness = random.uniform(0.2, 0.8)
    width = zoom * random.uniform(0.6, 1.3)
    for eye in ("image_left_eye", "image_right_eye"):
        lid = mesh[list(REGIONS[eye][:9])]
        line = np.linspace(lid[:-1], lid[1:], 4, endpoint=False).reshape(-1, 3)
        low = np.maximum(line.min(axis=0) - 4 * width, 0).astype(int)
        around = np.s_[low[1] : int(line[:, 1].max() + 4 * width), low[0] : int(line[:, 0].max() + 4 * width)]
        rows, columns = np.indices(depths[around].shape)
        pixels = np.dstack([columns + low[0], rows + low[1], depths[around].clip(max=1e4)])
        squares = (((pixels[:, :, None] - line) * [1, 1, 0.25]) ** 2).sum(axis=-1).min(axis=-1)
        drawn[(*around, slice(3))] *= 1 - darkness * np.exp(-squares / width**2)[..., None]
