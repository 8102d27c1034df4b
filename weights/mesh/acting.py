"""What a rendered head does: where it turns and looks, and what face it makes. Angles are in degrees."""

from typing import NamedTuple

import numpy as np

_YAW_SPREADS = ((0.4, 0, 30), (0.6, 30, 92))  # a share of the heads, and between which angles they turn
_PITCH_DEVIATION = 14
_ROLL_DEVIATION = 8
_LOOK_DEVIATIONS = (10, 15)  # of the eyes' pitch and yaw in the head
_MOST_LOOK = np.array([25, 35])  # which is also what the lids' shapes were made for
_TOWARD_CAMERA = 0.2  # people who turn away tend to look back by this share
_BLINK_SHARE = 0.12
_WINK_SHARE = 0.08
# Each has its chance, and the most of each shape in it. A name without a side moves both.
_GESTURES = (
    (
        0.30,
        {"mouthSmile": 1.0, "cheekSquint": 0.6, "mouthUpperUp": 0.4, "mouthLowerDown": 0.4, "eyeSquint": 0.4},
    ),
    (0.25, {"jawOpen": 0.3, "mouthLowerDown": 0.3}),
    (0.10, {"jawOpen": 1.0, "mouthUpperUp": 0.5, "mouthStretch": 0.5}),
    (0.15, {"browInnerUp": 1.0, "browOuterUp": 1.0, "eyeWide": 0.8}),
    (0.12, {"browDown": 1.0, "eyeSquint": 0.6, "noseSneer": 0.5}),
    (0.07, {"mouthPucker": 1.0, "mouthFunnel": 0.6}),
    (0.07, {"mouthFrown": 0.8, "mouthShrugLower": 0.7, "mouthPress": 0.6}),
    (0.03, {"mouthLeft": 0.9, "jawLeft": 0.5}),
    (0.03, {"mouthRight": 0.9, "jawRight": 0.5}),
    (0.20, {"eyeBlink": 0.3}),
    (0.40, {"eyeWide": 0.7}),
)


class Act(NamedTuple):
    pose: np.ndarray  # pitch, yaw, roll
    look: np.ndarray  # the eyes' pitch, yaw and 0, in the head
    expression: dict[str, float]  # weights of the head's shapes


def draw_act(names: set[str], random: np.random.Generator) -> Act:
    _, least, most = _YAW_SPREADS[int(random.random() > _YAW_SPREADS[0][0])]
    yaw = random.uniform(least, most) * random.choice([-1, 1])
    pose = np.array([random.normal(0, _PITCH_DEVIATION), yaw, random.normal(0, _ROLL_DEVIATION)])
    look = (random.normal(0, _LOOK_DEVIATIONS) - _TOWARD_CAMERA * pose[:2]).clip(-_MOST_LOOK, _MOST_LOOK)
    up, leftward = look / _MOST_LOOK
    expression = {f"eyeLook{'Up' if up > 0 else 'Down'}_{side}": abs(up) for side in "LR"}
    toward_left, toward_right = ("In", "Out") if leftward > 0 else ("Out", "In")
    expression |= {f"eyeLook{toward_left}_L": abs(leftward), f"eyeLook{toward_right}_R": abs(leftward)}
    for chance, shapes in _GESTURES:
        strength = random.uniform(0.2, 1) * (random.random() < chance)
        for stem, most in shapes.items() if strength else ():
            weight = strength * most * random.uniform(0.6, 1)
            for name in sorted(names & {stem, f"{stem}_L", f"{stem}_R"}):
                expression[name] = min(expression.get(name, 0) + weight * random.uniform(0.85, 1), 1)
    chance = random.random()
    shut = "LR" if chance < _BLINK_SHARE else random.choice(["L", "R"]) if chance > 1 - _WINK_SHARE else ""
    closing = min(random.uniform(0.5, 1.5), 1)
    for side in shut:
        expression[f"eyeBlink_{side}"] = closing
        expression |= {f"{stem}_{side}": 0.0 for stem in ("eyeWide", "eyeLookUp", "eyeLookDown")}
    return Act(pose, np.append(look, 0), expression)
