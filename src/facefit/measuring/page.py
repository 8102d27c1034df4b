"""One offline page: each person's thumbnail, summary and time lines."""

import io
from base64 import b64decode, b64encode
from collections.abc import Sequence
from functools import partial
from html import escape
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from PIL import Image

from facefit.evaluation.page import chart, image, note, page, table
from facefit.evaluation.plots import NARROW
from facefit.faces import Faces
from facefit.measuring.events import BLINK, EYES_CLOSED, MOST_GAP, MOUTH_OPEN, WINK
from facefit.measuring.signals import Signals

_MOST_POINTS = 3000  # of a time line
_MOST_CHARTS = 200  # people
_THUMBNAIL = 128
_MARKS = {
    BLINK: (0, "#1f77b4"),
    EYES_CLOSED: (0, "#d62728"),
    WINK: (0, "#ff9f1c"),
    MOUTH_OPEN: (1, "#2ca02c"),
}
_PANELS = (("Eyes", ("left", "right")), ("Mouth", ("",)), ("Head, °", ("pitch", "yaw", "roll")))
_LINES = ("#222222", "#8a6bbe", "#8c8c8c")


def thumbnail(picture: np.ndarray, face: Faces) -> str:
    """As text."""
    Image.fromarray(face.crop(picture, "arcface", size=_THUMBNAIL).images[0]).save(
        buffer := io.BytesIO(), "JPEG", quality=90
    )
    return b64encode(buffer.getvalue()).decode()


def time_lines(signals: Signals) -> list[list[float]]:
    """Times, both eyes, the mouth and the angles, with NaN in gaps. Thinning keeps the blinks and the openings."""
    values = np.column_stack([signals.eyes, signals.mouth, signals.pose])
    firsts = np.arange(0, len(values), -(-len(values) // _MOST_POINTS))
    kept = np.column_stack([np.fmin.reduceat(values[:, :2], firsts), np.fmax.reduceat(values[:, 2:], firsts)])
    lines = np.column_stack([signals.times[firsts], kept])
    steps = np.diff(lines[:, 0])
    gaps = np.flatnonzero(steps > MOST_GAP * np.median(steps)) + 1 if len(steps) else np.empty(0, int)
    return np.insert(lines, gaps, np.nan, axis=0).round(3).T.tolist()


def render_page(people: Sequence[dict[str, Any]]) -> str:
    """From each person's `file`, `summary`, `events`, `lines` and `thumbnail`."""
    sections = [
        note(
            [
                "Eyes: the gap between the lids over the eye's width; left and right are the picture's.",
                "Mouth: the gap between the lips over the distance between the outer eye corners.",
                "A line is broken where the face is out of view, that part is hidden, or the fit is doubtful.",
            ]
        )
        if people
        else "<p>Nobody was found.</p>"
    ]
    for number, person in enumerate(people):
        summary = dict(person["summary"])
        title = f"{person['file']}, id {summary.pop('id')}"
        cells = [
            [name.replace("_", " "), "unknown" if value is None else f"{value:g}"]
            for name, value in summary.items()
        ]
        half = len(cells) // 2 + 1
        picture = person["thumbnail"] and image(Image.open(io.BytesIO(b64decode(person["thumbnail"]))), title)
        tables = "".join(table([["", ""], *part]) for part in (cells[:half], cells[half:]))
        sections.append(f'<h2>{escape(title)}</h2><div class="beside">{picture or ""}{tables}</div>')
        if number < _MOST_CHARTS:
            sections.append(
                chart(partial(_plot, person), f"The eyes, the mouth and the head of {title} over time")
            )
    sections += [note([f"Time lines are drawn for the first {_MOST_CHARTS} people."])] * (
        len(people) > _MOST_CHARTS
    )
    return page("Blinks, mouths and heads", sections)


def _plot(person: dict[str, Any], *, narrow: bool) -> Figure:
    figure = Figure((NARROW, 5) if narrow else (11, 4.2), layout="constrained")
    panels = figure.subplots(len(_PANELS), sharex=True)
    times, *lines = person["lines"]
    for axes, (title, names) in zip(panels, _PANELS, strict=True):
        for name, colour in zip(names, _LINES, strict=False):
            axes.plot(times, lines.pop(0), color=colour, linewidth=0.8, label=name)
        axes.set_ylabel(title)
        axes.spines[["top", "right"]].set_visible(False)
    for name, (panel, colour) in _MARKS.items():
        if spans := [(start, end - start) for event, start, end in person["events"] if event == name]:
            axes = panels[panel]
            transform = axes.get_xaxis_transform()
            axes.broken_barh(
                spans, (0, 1), transform=transform, color=colour, alpha=0.3, label=name.replace("_", " ")
            )
    for axes in panels[:2]:
        axes.set_ylim(0, max(axes.get_ylim()[1], 0.35))
    for axes in (axes for axes in panels if axes.get_legend_handles_labels()[0]):
        axes.legend(
            loc="lower left", bbox_to_anchor=(0, 0.95), ncols=3 if narrow else 5, frameon=False, fontsize=8.5
        )
    panels[-1].set_xlabel("Seconds")
    return figure
