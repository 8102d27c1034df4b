"""Figures of one or more reports. They use no pyplot, so no window opens and no global setting changes."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from facefit.evaluation.metrics import FAILURE_NME
from facefit.evaluation.report import Report, finite_mean


def error_curves(reports: Sequence[Report]) -> Figure:
    """The share of samples whose NME is at most each value."""
    figure, axes = _figure((6.4, 4), "NME (%)", "Samples at or below (%)")
    scored = [np.sort(report.errors[~np.isnan(report.errors)]) for report in reports]
    # At least up to the failure limit, and further if that would hide most of a curve.
    limit = max([FAILURE_NME, *(1.5 * np.median(e[np.isfinite(e)]) for e in scored if np.isfinite(e).any())])
    steps = np.linspace(0, limit, 501)
    for errors in scored:
        axes.plot(steps, 100 * np.searchsorted(errors, steps, "right") / max(len(errors), 1))
    axes.set(xlim=(0, limit), ylim=(0, 100.5))
    _legend(axes, [f"{report.name} (NME {report.nme:.2f})" for report in reports], "lower right")
    return figure


def landmark_errors(reports: Sequence[Report]) -> Figure:
    """Each point's mean error."""
    figure, axes = _figure((11, 4), "", "Mean error (%)")
    names = max((report.dataset.scheme for report in reports), key=len).names
    for report in reports:
        places = [names.index(name) if name in names else np.nan for name in report.dataset.scheme.names]
        axes.plot(
            places,
            [finite_mean(errors) for errors in report.point_errors.T],
            "o-",
            markersize=3.5,
            linewidth=0.6,
        )
    ticks = range(0, len(names), -(-len(names) // 100))
    labels = [names[i] if names[i].isdecimal() else f"{names[i][:24]} · {i}" for i in ticks]
    axes.set_xticks(
        ticks,
        labels,
        rotation=0 if len(names) < 30 and names[0].isdecimal() else 90,
        fontsize=7,
        parse_math=False,
    )
    axes.set(xlim=(-1, len(names)), ylim=(0, None))
    _legend(axes, [report.name for report in reports], "upper right")
    return figure


def _figure(inches: tuple[float, float], across: str, up: str) -> tuple[Figure, Axes]:
    figure = Figure(inches, dpi=130, layout="constrained")
    axes = figure.add_subplot(xlabel=across, ylabel=up)
    axes.grid(alpha=0.25)
    axes.spines[["top", "right"]].set_visible(False)
    return figure, axes


def _legend(axes: Axes, labels: list[str], place: str) -> None:
    # Names are set afterwards: Matplotlib hides those that start with _ and typesets those with $.
    legend = axes.legend(axes.lines, ["-"] * len(labels), loc=place, frameon=False)  # type: ignore[call-overload]
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set(text=label, parse_math=False)
