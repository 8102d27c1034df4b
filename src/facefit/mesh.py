"""What the mesh's 478 vertices and the 52 expressions are. Their order is MediaPipe's.

Example:
    >>> from facefit import mesh
    >>> faces = facefit.load().detect(photo, mesh=True)
    >>> faces.mesh[:, mesh.REGIONS["outer_lips"]].shape, faces.mesh[:, mesh.TRIANGLES].shape
    ((1, 20, 3), (1, 898, 3, 3))
"""

from functools import cache
from pathlib import Path
from types import MappingProxyType

import numpy as np

N_VERTICES = 478


def _indices(text: str) -> tuple[int, ...]:
    return tuple(map(int, text.split()))


# Each is a ring, which runs clockwise on the screen. Those of eyes, brows and lips start at their left end.
REGIONS = MappingProxyType(
    {
        "oval": _indices(
            "10 338 297 332 284 251 389 356 454 323 361 288 397 365 379 378 400 377 "
            "152 148 176 149 150 136 172 58 132 93 234 127 162 21 54 103 67 109"
        ),
        "image_left_brow": _indices("70 63 105 66 107 55 65 52 53 46"),
        "image_right_brow": _indices("336 296 334 293 300 276 283 282 295 285"),
        "image_left_eye": _indices("33 246 161 160 159 158 157 173 133 155 154 153 145 144 163 7"),
        "image_right_eye": _indices("362 398 384 385 386 387 388 466 263 249 390 373 374 380 381 382"),
        "image_left_iris": (469, 472, 471, 470),
        "image_right_iris": (474, 477, 476, 475),
        "nose": _indices("168 417 465 343 437 420 279 358 327 326 2 97 98 129 49 198 217 114 245 193"),
        "outer_lips": _indices("61 185 40 39 37 0 267 269 270 409 291 375 321 405 314 17 84 181 91 146"),
        "inner_lips": _indices("78 191 80 81 82 13 312 311 310 415 308 324 318 402 317 14 87 178 88 95"),
    }
)
PUPILS = (468, 473)  # the image's left first
IRIS_VERTICES = tuple(range(PUPILS[0], N_VERTICES))  # each pupil, and then its rim

# Left and right are the person's own here, as in MediaPipe: eyeBlinkLeft is the eye on the image's right.
EXPRESSIONS = tuple(
    """
    _neutral browDownLeft browDownRight browInnerUp browOuterUpLeft browOuterUpRight cheekPuff cheekSquintLeft
    cheekSquintRight eyeBlinkLeft eyeBlinkRight eyeLookDownLeft eyeLookDownRight eyeLookInLeft eyeLookInRight
    eyeLookOutLeft eyeLookOutRight eyeLookUpLeft eyeLookUpRight eyeSquintLeft eyeSquintRight eyeWideLeft
    eyeWideRight jawForward jawLeft jawOpen jawRight mouthClose mouthDimpleLeft mouthDimpleRight mouthFrownLeft
    mouthFrownRight mouthFunnel mouthLeft mouthLowerDownLeft mouthLowerDownRight mouthPressLeft mouthPressRight
    mouthPucker mouthRight mouthRollLower mouthRollUpper mouthShrugLower mouthShrugUpper mouthSmileLeft
    mouthSmileRight mouthStretchLeft mouthStretchRight mouthUpperUpLeft mouthUpperUpRight noseSneerLeft
    noseSneerRight
    """.split()  # noqa: SIM905
)

# (898, 3) over the first 468 vertices. They also span the eyes and the open mouth.
TRIANGLES = np.loadtxt(Path(__file__).with_name("mesh_triangles.txt"), np.int64)
TRIANGLES.flags.writeable = False


@cache
def edges() -> np.ndarray:
    """(1365, 2) the triangles' sides, each once."""
    sides = np.stack([TRIANGLES, np.roll(TRIANGLES, 1, axis=1)], axis=-1).reshape(-1, 2)
    return np.unique(np.sort(sides), axis=0)
