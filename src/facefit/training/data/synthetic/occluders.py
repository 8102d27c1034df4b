"""Masks, hands and glasses, drawn to fit a face. Lengths are in the face's frame."""

import numpy as np
from scipy.spatial import ConvexHull

from facefit.geometry import as_complex, as_real
from facefit.training.data.synthetic.face import Face, distance_from_segment, ripples

_WHITE = (235.0, 235.0, 238.0)
_MASK_COLOURS = (
    _WHITE,
    _WHITE,
    (150, 195, 225),
    (120, 175, 220),
    (160, 210, 200),
    (25, 25, 30),
    (45, 45, 50),
)
_ANY_COLOUR_SHARE = 0.15
_PLEATED_SHARE = 0.55
_PATTERNED_SHARE = 0.12
_WELL_LIT_SKIN = 150  # grey level
_ROUNDING = 0.08  # of a mask's corners

_FINGER_LENGTHS = (0.62, 0.74, 0.8, 0.72)  # from the little finger to the index
_FINGER_RADIUS = 0.09
_DARK_LENS_SHARE = 0.6


def draw_mask(face: Face, random: np.random.Generator) -> None:
    """A surgical or cloth mask from the chin to the nose."""
    jaw = face.part("jaw")
    bridge = face.part("nose_bridge")
    first = round(len(jaw) * random.uniform(0.09, 0.22))
    peak = bridge[0] + (bridge[-1] - bridge[0]) * random.uniform(0.3, 0.85)
    rim = jaw[first:-first]
    inside = np.concatenate([rim, [peak, bridge[-1]], face.part("outer_lips")])
    centre = inside.mean()
    inside += (inside - centre) * random.uniform(-0.1, 0.02) + 1j * random.uniform(0.03, 0.08)

    region = face.region(np.concatenate([inside, jaw]), 2 * _ROUNDING)
    places = region.places
    walls = ConvexHull(as_real(inside), qhull_options="QJ").equations.astype("f")
    depth = _ROUNDING - (as_real(places) @ walls[:, :2].T + walls[:, 2]).max(axis=1)
    depth += 0.008 * ripples(places, 0.6, random)

    is_any = random.random() < _ANY_COLOUR_SHARE
    rgb = random.uniform(0, 255, 3) if is_any else random.choice(_MASK_COLOURS) * random.normal(1, 0.03, 3)
    light = np.clip(face.skin().mean() / _WELL_LIT_SKIN, 0.45, 1) * random.uniform(0.8, 1.08)
    fabric = face.colour(rgb) * light
    straps = np.minimum(
        distance_from_segment(places, rim[0], jaw[0]), distance_from_segment(places, rim[-1], jaw[-1])
    )
    face.paint(region, fabric, face.opacity(0.008 - straps), hides=False)
    colours = fabric * _mask_shading(places - bridge[-1], depth, random)[:, None]
    if random.random() < _PATTERNED_SHARE:
        is_printed = ripples(places, random.uniform(0.1, 0.5), random) > random.uniform(0, 1)
        colours[is_printed] = face.colour(random.uniform(0, 255, 3)) * light
    face.paint(region, colours + random.normal(0, 1.5, (len(places), 1)), face.opacity(depth))


def _mask_shading(from_nose: np.ndarray, depth: np.ndarray, random: np.random.Generator) -> np.ndarray:
    across, down = from_nose.real, from_nose.imag
    shading = 1 - random.uniform(0.05, 0.3) * np.abs(from_nose) ** 2 + random.normal(0, 0.15) * across
    shading += random.normal(0, 0.08) * np.tanh(across / 0.05)  # the ridge of a folded mask
    shading += 0.035 * ripples(from_nose, 0.7, random) + random.normal(0, 0.08) * (depth < 0.05)
    if random.random() < _PLEATED_SHARE:
        bowed = down * (1 + across**2) + random.uniform(-0.3, 0.2) * across**2
        pleats = (bowed / random.uniform(0.17, 0.3) + 0.06 * ripples(from_nose, 1.0, random)) % 1
        shading -= random.uniform(0.05, 0.25) * (1 - pleats) ** 3 * (depth > 0.05)
    return shading.clip(0.3, 1.2)


def draw_hand(face: Face, random: np.random.Generator) -> None:
    """A hand of the face's own skin, reaching in from below or from a side."""
    aim = face.part("mouth" if random.random() < 0.4 else random.choice(["jaw", "eyes", "nose"]))
    heading = -1j * np.exp(1j * random.normal(0, 0.8)) * random.uniform(0.8, 1.15)
    knuckles = random.choice(aim) - heading * random.uniform(0.1, 0.7) + as_complex(random.normal(0, 0.1, 2))
    side = 1j * random.choice([-1, 1])
    fan = random.uniform(0, 0.16)
    curl = random.uniform(0.3, 1.1)

    # In the hand's frame, whose real axis runs along the fingers: each bone's ends and radius.
    bones = [(-2.0, -0.8, 0.27), (-0.6 + 0.3 * side, -0.05 + 0.62 * side, 0.105), (-0.55, -0.2, 0.37)]
    for number, length in enumerate(_FINGER_LENGTHS):
        root = side * (number - 1.5) * 2 * _FINGER_RADIUS
        direction = np.exp(side * ((number - 1.5) * fan + random.normal(0, 0.04)))
        length *= curl if random.random() < 0.8 else random.uniform(0.3, 1.1)
        bones.append((root, root + length * direction, _FINGER_RADIUS))

    region = face.region(knuckles + heading * np.array([bone[:2] for bone in bones]).ravel(), 0.5)
    places = (region.places - knuckles) / heading
    depths = np.stack([radius - distance_from_segment(places, *ends) for *ends, radius in bones])
    depth = depths.max(axis=0)
    roundness = np.sqrt((depth / _FINGER_RADIUS).clip(0, 1))
    shading = 1 - random.uniform(0.25, 0.6) * (1 - roundness) + 0.05 * ripples(places, 0.8, random)
    shading += 0.015 * ripples(places, 0.12, random)
    skin = face.skin() * random.uniform(0.8, 1.2)
    shadow = np.clip(1 + depth / 0.1, 0, 1) ** 2 * random.uniform(0, 0.4)
    face.paint(region, 0 * skin, shadow, hides=False)
    face.paint(region, skin * shading[:, None], face.opacity(depth * abs(heading)))


def draw_glasses(face: Face, random: np.random.Generator) -> None:
    """Spectacles, which hide nothing, or sunglasses, which hide the eyes."""
    eyes = [face.part(f"image_{side}_eye").mean() for side in ("left", "right")]
    jaw = face.part("jaw")
    apart = max(abs(eyes[1] - eyes[0]), 0.2)
    tilt = np.exp(1j * np.angle(eyes[1] - eyes[0]))
    half_width = apart * random.uniform(0.37, 0.46)
    half_height = random.uniform(0.15, 0.27)
    centres = [eye + 1j * half_height * random.uniform(0.15, 0.2) for eye in eyes]
    power = random.uniform(2, 4.5)  # from an ellipse to nearly a rectangle

    region = face.region(np.array([*centres, jaw[0], jaw[-1]]), 0.45)
    places = region.places
    offsets = (places - np.array(centres)[:, None]) / tilt
    radii = (np.abs(offsets.real / half_width) ** power + np.abs(offsets.imag / half_height) ** power) ** (
        1 / power
    )
    depth = (1 - radii.min(axis=0)) * half_height
    bars = np.min(
        [distance_from_segment(places, *ends) for ends in (eyes, (jaw[0], eyes[0]), (eyes[1], jaw[-1]))], 0
    )
    thickness = random.uniform(0.004, 0.025)

    is_dark = random.random() < _DARK_LENS_SHARE
    glare = np.clip(ripples(places, 0.5, random) - random.uniform(0.5, 2), 0, 1)
    tint = face.colour(random.uniform(0.5, 1, 3)) * (random.uniform(5, 60) if is_dark else 200)
    density = random.uniform(0.85, 1) if is_dark else 0.05 + 0.3 * glare
    face.paint(region, tint + 50 * glare[:, None], face.opacity(depth) * density, hides=is_dark)
    frame = face.colour(random.uniform(0.6, 1, 3)) * random.choice([20, 40, 90, 220])
    wire = np.minimum(np.abs(depth), np.where(depth < 0, bars, np.inf))
    face.paint(region, frame, face.opacity(thickness - wire), hides=False)
