"""Blinks in the talking clips, by frame number. They are model-labelled, from contact sheets of every frame's eyes.

A blink is a span in which both eyes are shut or nearly so, for under half a second. Half closures, fluttering and
rolling eyes are unclear: what is reported there is neither right nor wrong. Every other clip is held out.
"""

from typing import NamedTuple

Span = tuple[int, int]  # the first frame and the last


class Labels(NamedTuple):
    blinks: list[Span]
    unclear: list[Span]


def _spans(text: str) -> list[Span]:
    return [(int(ends[0]), int(ends[-1])) for ends in (span.split("-") for span in text.split())]


_CLIPS = {
    "d0": ("64-67", ""),
    "d3": ("", "47-56"),
    "d6": (
        "50 207-209 219-225 378-381 390-398 452-453 468-472 930-932 958-961",
        "44 60-61 75 129-131 261 312-313 320-321 518-523 636-640 758-762 857 945-947 1007",
    ),
    "d9": (
        "11-15 36-44 141-143 193-195 293-299 305-310 363-368 380-387 422-429 448-452 485-489 498-500 521-532 554-564",
        "320-324",
    ),
    "d10": ("221-225 332-335", "366-367"),
    "d11": ("148-155", "127"),
    "d12": ("48-52 135-137", "91-94"),
    "d13": ("42-45 79-81 102-104 314-317", ""),
    "d14": ("16-20 51-52 66 79 94 108-111 211 284-285 347 371 388 457-458", "126-207 262 474-535"),
    "d18": ("94-97 185-187", ""),
    "d19": ("99-101", "118-123"),
    "d20": ("", ""),
}
LABELS = {name: Labels(*map(_spans, texts)) for name, texts in _CLIPS.items()}
TUNING = list(LABELS)[::2]
HELD_OUT = list(LABELS)[1::2]
