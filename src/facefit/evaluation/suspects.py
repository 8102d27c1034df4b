"""Samples whose labels look wrong."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from facefit.evaluation.metrics import FAILURE_NME, nme, normalizers
from facefit.evaluation.report import Report

# A stray point's error is this many times that point's usual one; more in a sample that is fitted worse throughout.
_STRAY = 8
_LEAST_STRAY = 2.0  # pixels
_FEWEST_FOR_SPREAD = 5  # samples; with fewer, all points share one usual error


class Suspect(NamedTuple):
    report: Report  # the one whose fit is closest
    row: int
    reason: str
    points: np.ndarray  # (p,) which points are in question


def find_suspects(reports: Sequence[Report]) -> list[Suspect]:
    """Labels that disagree with every report's fit in a way that poor fits seldom do, the clearest first."""
    dataset, scheme = reports[0].dataset, reports[0].dataset.scheme
    reports = [report for report in reports if report.dataset.scheme == scheme]
    errors = np.ma.masked_invalid(np.min([report.point_errors for report in reports], axis=0))
    best = np.argmin([np.nan_to_num(report.errors, nan=np.inf) for report in reports], axis=0)
    spreads = np.maximum(np.ma.median(errors, axis=0 if len(dataset) >= _FEWEST_FOR_SPREAD else None), 1e-9)
    # A low quantile, as the strays may be two of very few points.
    ranked_errors = np.ma.sort(errors / spreads, axis=1)
    usual = (
        spreads * np.maximum(ranked_errors[np.arange(len(dataset)), errors.count(axis=1) // 3], 1)[:, None]
    )
    least = 100 * _LEAST_STRAY / normalizers(dataset.points, scheme)[:, None]
    excess = (errors / np.maximum(_STRAY * usual, least)).filled(0)
    ranked = []
    for row, sample in enumerate(dataset):
        report, strays = reports[best[row]], excess[row] > 1
        fit, error, whole = report.faces.points[row], report.errors[row], np.zeros(len(scheme), bool)
        if not np.isfinite(error):
            continue
        if scheme.mirror and nme(fit[list(scheme.mirror)], sample.points, scheme) < error / 3:
            ranked.append((np.inf, Suspect(report, row, "left and right seem swapped", whole)))
        elif strays.any():
            reason = _stray_reason(
                fit[strays], sample.points[strays], np.array(scheme.names)[strays].tolist()
            )
            ranked.append((excess[row].max(), Suspect(report, row, reason, strays)))
        elif (
            error > 2 * FAILURE_NME
            and report.faces.confidence is not None
            and report.faces.confidence[row] > 0.9
        ):
            ranked.append(
                (
                    error / (2 * FAILURE_NME),
                    Suspect(report, row, "the labels are far from a confident fit", whole),
                )
            )
    return [suspect for _, suspect in sorted(ranked, key=lambda item: -item[0])]


def _stray_reason(fit: np.ndarray, labels: np.ndarray, names: list[str]) -> str:
    if len(names) == 2 and np.linalg.norm(fit - labels[::-1]) < np.linalg.norm(fit - labels) / 2:
        return f"points {names[0]} and {names[1]} seem swapped"
    listed = ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")
    return f"far from the fit while the other points agree: {listed}"
