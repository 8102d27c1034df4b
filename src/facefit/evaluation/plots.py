"""Figures of one or more reports. They use no pyplot, so no window opens and no global setting changes."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from facefit.evaluation.metrics import FAILURE_NME
from facefit.evaluation.report import Report, finite_mean

NARROW = 3.6  # inches: a chart that a phone shows at about its true size
_MOST_TICKS = 100


def error_curves(reports: Sequence[Report], *, narrow: bool = False) -> Figure:
    """The share of samples whose NME is at most each value."""
    figure, axes = _figure((NARROW, 3.2) if narrow else (6.4, 4), "NME (%)", "Samples at or below (%)")
    scored = [np.sort(report.errors[~np.isnan(report.errors)]) for report in reports]
    # At least up to the failure limit, and further if that would hide most of a curve.
    limit = max([FAILURE_NME, *(1.5 * np.median(e[np.isfinite(e)]) for e in scored if np.isfinite(e).any())])
    steps = np.linspace(0, limit, 501)
    for errors in scored:
        axes.plot(steps, 100 * np.searchsorted(errors, steps, "right") / max(len(errors), 1))
    axes.set(xlim=(0, limit), ylim=(0, 100.5))
    _legend(figure, axes, [f"{report.name[-28:]} (NME {report.nme:.2f})" for report in reports])
    return figure


def landmark_errors(reports: Sequence[Report], *, narrow: bool = False) -> Figure:
    """Each point's mean error. In a narrow chart the points run down the page."""
    names = max((report.dataset.scheme for report in reports), key=len).names
    ticks = range(0, len(names), -(-len(names) // _MOST_TICKS))
    across, up = "Landmark, counted from 0", "Mean error (%)"
    figure, axes = (
        _figure((NARROW, 1.6 + 0.16 * len(ticks)), up, across) if narrow else _figure((11, 4), across, up)
    )
    for report in reports:
        places = [names.index(name) if name in names else np.nan for name in report.dataset.scheme.names]
        errors = [finite_mean(errors) for errors in report.point_errors.T]
        axes.plot(*((errors, places) if narrow else (places, errors)), "o-", markersize=3.5, linewidth=0.6)
    labels = [names[i] if names[i].isdecimal() else f"{names[i][:20]} · {i}" for i in ticks]
    if narrow:
        axes.set_yticks(ticks, labels, fontsize=8.5, parse_math=False)
        axes.set(ylim=(len(names), -1), xlim=(0, None))
    else:
        is_short = len(names) < 30 and names[0].isdecimal()
        axes.set_xticks(ticks, labels, rotation=0 if is_short else 90, fontsize=7, parse_math=False)
        axes.set(xlim=(-1, len(names)), ylim=(0, None))
    _legend(figure, axes, [report.name[-36:] for report in reports])
    return figure


def _figure(inches: tuple[float, float], across: str, up: str) -> tuple[Figure, Axes]:
    figure = Figure(inches, dpi=130, layout="constrained")
    axes = figure.add_subplot(xlabel=across, ylabel=up)
    axes.grid(alpha=0.25)
    axes.spines[["top", "right"]].set_visible(False)
    return figure, axes


def _legend(figure: Figure, axes: Axes, labels: list[str]) -> None:
    # Names are set afterwards: Matplotlib hides those that start with _ and typesets those with $.
    legend = figure.legend(axes.lines, ["-"] * len(labels), loc="outside upper left", frameon=False)
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set(text=label, parse_math=False)
