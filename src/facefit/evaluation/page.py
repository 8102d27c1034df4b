"""The pieces of a self-contained HTML page. Every text that they are given is escaped."""

import io
from base64 import b64encode
from collections.abc import Callable, Iterable, Sequence
from html import escape

from matplotlib.figure import Figure
from PIL import Image

_STYLE = """
:root { color-scheme: light }
body { font: 15px/1.5 system-ui, sans-serif; max-width: 72rem; margin: 2rem auto; padding: 0 1rem }
h1, h2, h3, p, li, figcaption { overflow-wrap: anywhere }
h1 { font-size: 1.6rem }
h2 { margin-top: 2.5rem; border-bottom: 1px solid #d5dae1 }
img { max-width: 100% }
.scroll { overflow-x: auto }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; white-space: nowrap }
th, td { padding: .2rem .7rem; text-align: right; border-bottom: 1px solid #e8ebef }
tr > :first-child { text-align: left; padding-left: 0 }
.cards { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(32rem, 100%), 1fr)); gap: 1rem }
.pair { display: grid; grid-template-columns: 1fr 1fr; gap: 4px }
.beside { display: flex; flex-wrap: wrap; gap: 1rem; align-items: start }
figure { margin: 0 }
figcaption, .note { color: #556070; font-size: 13px }
@media (min-width: 601px) { .chart { max-height: 26rem } }
@media (max-width: 600px) { .pair { grid-template-columns: 1fr } }
"""


def page(title: str, sections: Iterable[str]) -> str:
    """`sections` are HTML."""
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>{escape(title)}</title><style>{_STYLE}</style></head>\n<body>\n<h1>{escape(title)}</h1>\n"
        + "\n".join(sections)
        + "\n</body></html>\n"
    )


def table(rows: Sequence[Sequence[str]]) -> str:
    """The first row is the heading."""
    heading, *others = ("".join(f"<td>{escape(cell)}</td>" for cell in row) for row in rows)
    body = "".join(f"<tr>{row}</tr>" for row in (heading.replace("td>", "th>"), *others))
    return f'<div class="scroll"><table>{body}</table></div>'


def note(lines: Iterable[str]) -> str:
    return f'<p class="note">{"<br>".join(map(escape, lines))}</p>'


def image(picture: Image.Image, description: str) -> str:
    picture.save(buffer := io.BytesIO(), "JPEG", quality=85, subsampling=0)
    return f'<img alt="{escape(description)}" src="{_address(buffer, "jpeg")}">'


def chart(plot: Callable[..., Figure], description: str) -> str:
    """`plot` takes `narrow`, for the form that phones get."""
    addresses = []
    for narrow in (True, False):
        plot(narrow=narrow).savefig(buffer := io.BytesIO(), format="png", dpi=160)
        addresses.append(_address(buffer, "png"))
    return (
        f'<picture><source media="(max-width: 600px)" srcset="{addresses[0]}">'
        f'<img class="chart" alt="{escape(description)}" src="{addresses[1]}"></picture>'
    )


def _address(buffer: io.BytesIO, kind: str) -> str:
    return f"data:image/{kind};base64,{b64encode(buffer.getvalue()).decode()}"
