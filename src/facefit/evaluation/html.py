"""The report as one self-contained HTML page."""

import io
from base64 import b64encode
from collections.abc import Sequence
from html import escape

import numpy as np
from matplotlib.figure import Figure
from PIL import Image

from facefit.drawing import draw_shape
from facefit.errors import FacefitError
from facefit.evaluation.plots import error_curves, landmark_errors
from facefit.evaluation.report import Report
from facefit.evaluation.suspects import find_suspects
from facefit.geometry import apply_transforms, box_centres, tight_boxes
from facefit.images import read_image
from facefit.images.align_crops import warp

_WORST, _SUSPECTS, _SIDE = 8, 24, 360
_FIT_COLOUR = (225, 60, 255)

_STYLE = """
:root { color-scheme: light }
body { font: 15px/1.5 system-ui, sans-serif; max-width: 72rem; margin: 2rem auto; padding: 0 1rem }
h1, h3, p, li, figcaption { overflow-wrap: anywhere }
h2 { margin-top: 2.5rem; border-bottom: 1px solid #d5dae1 }
img { max-width: 100% }
.chart { max-height: 26rem }
.scroll { overflow-x: auto }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; white-space: nowrap }
th, td { padding: .2rem .7rem; text-align: right; border-bottom: 1px solid #e8ebef }
tr > :first-child { text-align: left; padding-left: 0 }
.cards { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(28rem, 100%), 1fr)); gap: 1rem }
figure { margin: 0 }
figcaption, .note { color: #556070; font-size: 13px }
"""


def render_page(reports: Sequence[Report]) -> str:
    """Tables, error curves, error by landmark, each report's worst fits, and labels that look wrong."""
    dataset = reports[0].dataset
    title = escape(f"Evaluation on {', '.join(dataset.sources) or 'labelled data'}")
    sections = [
        f"<h1>{title}</h1><p>{len(dataset)} samples of {len(dataset.scheme)} points. Errors are in "
        "percent of the distance between the outer eye corners or, without those, of the size of the "
        "labels' box. A fit fails above 10.</p>",
        "<h2>Figures</h2>",
        *map(_figures, reports),
        "<h2>Error curves</h2>",
        _chart(error_curves(reports), "The share of samples at or below each error"),
        "<h2>Error for each landmark</h2>",
        _chart(landmark_errors(reports), "The mean error of each landmark"),
        "<h2>Worst fits</h2><p>Labels are on the left in green, the fit on the right in purple.</p>",
        *map(_worst_fits, reports),
        "<h2>Labels that look wrong</h2>",
        _suspects(reports),
    ]
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>{title}</title><style>{_STYLE}</style></head>\n<body>\n"
        + "\n".join(sections)
        + "\n</body></html>\n"
    )


def _figures(report: Report) -> str:
    heading, *rows = ("".join(f"<td>{escape(cell)}</td>" for cell in row) for row in report.table())
    table = "".join(f"<tr>{row}</tr>" for row in (heading.replace("td>", "th>"), *rows))
    remarks = "<br>".join(map(escape, report.remarks()))
    table = f'<div class="scroll"><table>{table}</table></div>'
    return f'<h3>{escape(report.name)}</h3>{table}<p class="note">{remarks}</p>'


def _worst_fits(report: Report) -> str:
    rows = np.argsort(-np.where(np.isfinite(report.errors), report.errors, -1))[:_WORST]
    cards = [
        _card(report, row, f"NME {report.errors[row]:.1f}") for row in rows if np.isfinite(report.errors[row])
    ]
    missed = [_name(report, row) for row in np.flatnonzero(np.isinf(report.errors)).tolist()]
    note = f'<p class="note">Not found: {", ".join(missed[:20])}{", …" * (len(missed) > 20)}</p>' * bool(
        missed
    )
    return f'<h3>{escape(report.name)}</h3><div class="cards">{"".join(cards)}</div>{note}'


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
    fitted, pair = labels.copy(), Image.new("RGB", (2 * _SIDE + 4, _SIDE), "white")
    draw_shape(labels, apply_transforms(transform, sample.points), report.dataset.scheme, hidden=marked)
    draw_shape(fitted, apply_transforms(transform, fit), report.dataset.scheme, _FIT_COLOUR, marked)
    pair.paste(labels)
    pair.paste(fitted, (_SIDE + 4, 0))
    pair.save(buffer := io.BytesIO(), "JPEG", quality=85, subsampling=0)
    image = f'<img alt="Labels beside the fit" src="{_address(buffer, "jpeg")}">'
    return f"<figure>{image}<figcaption>{_name(report, row)}: {escape(remark)}</figcaption></figure>"


def _chart(figure: Figure, description: str) -> str:
    figure.savefig(buffer := io.BytesIO(), format="png", dpi=160)
    return f'<img class="chart" alt="{description}" src="{_address(buffer, "png")}">'


def _address(buffer: io.BytesIO, kind: str) -> str:
    return f"data:image/{kind};base64,{b64encode(buffer.getvalue()).decode()}"
