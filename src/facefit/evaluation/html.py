"""The report as one self-contained HTML page."""

from collections.abc import Sequence
from functools import partial
from html import escape

import numpy as np

from facefit.drawing import draw_lines, draw_numbers, draw_shape
from facefit.errors import FacefitError
from facefit.evaluation.page import chart, image, note, page, table
from facefit.evaluation.plots import error_curves, landmark_errors
from facefit.evaluation.report import Report, meanings, side_by_side
from facefit.evaluation.suspects import find_suspects
from facefit.geometry import apply_transforms, box_centres, tight_boxes
from facefit.images import read_image
from facefit.images.align_crops import warp

_WORST = 8
_SUSPECTS = 24
_SIDE = 420
_FIT_COLOUR = (225, 60, 255)
_MOST_NUMBERED = 120  # points; of more, only those in question


def render_page(reports: Sequence[Report]) -> str:
    """Tables, error curves, error by landmark, each report's worst fits, and labels that look wrong."""
    dataset = reports[0].dataset
    sections = [
        f"<p>{len(dataset)} samples of {len(dataset.scheme)} points.</p>",
        "<h2>Figures</h2>",
        table(side_by_side(reports)) * (len(reports) > 1),
        note(meanings(reports)),
        *(
            f"<h3>{escape(report.name)}</h3>{table(report.table())}{note(report.remarks())}"
            for report in reports
        ),
        "<h2>Error curves</h2>",
        chart(partial(error_curves, reports), "The share of samples at or below each error"),
        "<h2>Error for each landmark</h2>",
        chart(partial(landmark_errors, reports), "The mean error of each landmark"),
        "<h2>Worst fits</h2><p>Labels come first, in green, with their numbers, which count from 0. The fit "
        "follows, in purple, with a white line from each point to its label.</p>",
        *map(_worst_fits, reports),
        "<h2>Labels that look wrong</h2>",
        _suspects(reports),
    ]
    return page(f"Evaluation on {', '.join(dataset.sources) or 'labelled data'}", sections)


def _worst_fits(report: Report) -> str:
    rows = np.argsort(-np.where(np.isfinite(report.errors), report.errors, -1))[:_WORST]
    cards = [
        _card(report, row, f"NME {report.errors[row]:.1f}") for row in rows if np.isfinite(report.errors[row])
    ]
    missed = [_name(report, row) for row in np.flatnonzero(np.isinf(report.errors)).tolist()]
    lost = f'<p class="note">Not found: {", ".join(missed[:20])}{", …" * (len(missed) > 20)}</p>'
    return f'<h3>{escape(report.name)}</h3><div class="cards">{"".join(cards)}</div>{lost * bool(missed)}'


def _suspects(reports: Sequence[Report]) -> str:
    if not (suspects := find_suspects(reports)):
        return "<p>None found.</p>"
    cards = "".join(
        _card(report, row, reason, points) for report, row, reason, points in suspects[:_SUSPECTS]
    )
    others = "".join(f"<li>{_name(s.report, s.row)}: {escape(s.reason)}</li>" for s in suspects[_SUSPECTS:])
    return (
        f"<p>{len(suspects)} to check: the labels or the fit are wrong. Points in question are orange.</p>"
        f'<div class="cards">{cards}</div><ul class="note">{others}</ul>'
    )


def _name(report: Report, row: int) -> str:
    sample = report.dataset[row]
    picture = "/".join(sample.image.parts[-2:]) if sample.image else "no picture"
    return escape(picture + (f", id {sample.id}" if sample.id else ""))


def _card(report: Report, row: int, remark: str, marked: np.ndarray | None = None) -> str:
    sample, fit = report.dataset[row], report.faces.points[row]
    box = tight_boxes(np.concatenate([sample.points, fit]))
    zoom = _SIDE / max(1.25 * (box[2:] - box[:2]).max(), 16)
    transform = np.column_stack([zoom * np.eye(2), _SIDE / 2 - zoom * box_centres(box)])
    try:
        pixels = read_image(sample.image or "")
    except FacefitError:
        pixels, remark = np.zeros((1, 1), np.uint8), f"{remark} (cannot read the picture)"
    labels = warp(pixels, transform, _SIDE).convert("RGB")
    fitted = labels.copy()
    truth, fit = (apply_transforms(transform, points) for points in (sample.points, fit))
    draw_shape(labels, truth, report.dataset.scheme, hidden=marked)
    is_numbered = np.isfinite(truth[:, 0]) & (len(truth) <= _MOST_NUMBERED or (marked is not None and marked))
    draw_numbers(labels, truth, np.flatnonzero(is_numbered).tolist())
    draw_lines(fitted, np.stack([truth, fit], axis=1))
    draw_shape(fitted, fit, report.dataset.scheme, _FIT_COLOUR, marked)
    images = (
        image(picture, description) for picture, description in ((labels, "The labels"), (fitted, "The fit"))
    )
    caption = f"<figcaption>{_name(report, row)}: {escape(remark)}</figcaption>"
    return f'<figure><div class="pair">{"".join(images)}</div>{caption}</figure>'
