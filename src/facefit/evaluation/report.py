"""The outcome of an evaluation, and its figures as data and as text."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from facefit.dataset import Dataset
from facefit.evaluation import metrics
from facefit.faces import Faces
from facefit.geometry import box_sizes, tight_boxes

NAUC_LIMITS = (0.1, 0.2, 0.3, 0.4, 0.5)

MEANINGS = {
    "NME": "the points' mean error, in percent of the outer eye corners' distance, or else of the object's size",
    "pixels": "the same error in pixels",
    "units": "the same in the physical units of the labels' scale",
    "failed": f"the share with an NME over {metrics.FAILURE_NME:g}, or not found",
    "RMS/size": "the root mean square error, in percent of the object's size",
    "NAUC": "the area under the error curve up to that limit; 1 is perfect",
}

_WORST_POINTS = 5
_SIZE_STEPS = (0, 32, 64, 128, 256, 512, np.inf)


@dataclass(frozen=True, eq=False, repr=False)
class Report:
    """Predictions beside labels. `print` it for a table; `to_dict` has every figure.

    Attributes:
        faces: one for each sample of `dataset`, in its order; NaN points where nothing was found.
        start: how each fit began.

    Example:
        >>> model = facefit.load()
        >>> labels = facefit.Dataset(model.scheme, [facefit.Sample(photo, model.detect(photo).points[0])])
        >>> report = facefit.evaluate(model, labels)
        >>> report.point_errors.shape, report.to_dict()["count"]
        ((1, 68), 1)
    """

    name: str
    dataset: Dataset
    faces: Faces
    start: str

    @cached_property
    def point_errors(self) -> np.ndarray:
        """(n, p) in percent of the normalising distance; NaN where unlabelled, infinite where not found."""
        return metrics.point_errors(self.faces.points, self._truth, self.dataset.scheme)

    @cached_property
    def errors(self) -> np.ndarray:
        """(n,) each sample's NME."""
        return metrics.known_mean(self.point_errors, axis=-1)

    @property
    def nme(self) -> float:
        """The mean over the samples that were found."""
        return finite_mean(self.errors)

    @cached_property
    def pixel_errors(self) -> np.ndarray:
        """(n,) each sample's mean distance from its labels, in pixels."""
        return metrics.known_mean(metrics.distances(self.faces.points, self._truth), axis=-1)

    @property
    def failure_rate(self) -> float:
        """The share of samples with an NME above 10, or not found."""
        return float(
            metrics.known_mean(np.where(np.isnan(self.errors), np.nan, self.errors > metrics.FAILURE_NME))
        )

    def nauc(self, limit: float = 0.1) -> float:
        """The area under the cumulative error curve up to `limit`, a fraction, over `limit`: 1 is perfect."""
        return metrics.nauc(self.faces.points, self._truth, self.dataset.scheme, limit)

    @cached_property
    def subsets(self) -> dict[str, "Report"]:
        """By the samples' `subset`; empty if none has one."""
        names = np.array([sample.subset for sample in self.dataset])
        grouped = (names != "").any()
        return {
            name or "(none)": self._part(names == name) for name in sorted(set(names.tolist())) if grouped
        }

    @cached_property
    def sizes(self) -> dict[str, "Report"]:
        """By the size of the labels' box, in pixels."""
        sizes = box_sizes(tight_boxes(self._truth))
        bands = {
            f"{low} to {high} px" if high < np.inf else f"{low} px and more": (low <= sizes) & (sizes < high)
            for low, high in pairwise(_SIZE_STEPS)
        }
        return {name: self._part(rows) for name, rows in bands.items() if rows.any()}

    def to_dict(self) -> dict[str, Any]:
        """Every figure, ready for JSON: what cannot be measured is None."""
        figures = {
            "name": self.name,
            "start": self.start,
            **self._accuracy(),
            "subsets": {name: part._accuracy() for name, part in self.subsets.items()},
            "sizes": {name: part._accuracy() for name, part in self.sizes.items()},
            "landmarks": self._landmarks(),
            "occlusion": self._occlusion(),
            "pose_error": self._pose_error(),
            "confidence_auc": self._confidence_auc(),
        }
        return _without_nan(figures)

    def table(self) -> list[list[str]]:
        """A heading, then rows for everything, each subset and each band of sizes."""
        groups = [group.items() for group in (self.subsets, self.sizes) if len(group) > 1]
        return _table([("all", self), *(item for group in groups for item in group)])

    def remarks(self) -> list[str]:
        """The figures that are not in the table, as sentences."""
        lines = [f"Start: {self.start}."]
        if missed := np.isinf(self.errors).sum():
            lines.append(f"Not found: {missed}. They count in NAUC and as failed, but not in the means.")
        if unscored := np.isnan(self.errors).sum():
            lines.append(f"Not scored: {unscored}, whose labels span no area to normalise by.")
        worst = sorted(
            (-error, n, name) for n, (name, error) in enumerate(self._landmarks().items()) if error > 0
        )
        named = (
            f"{n}{f' ({name})' * (name != str(n))} with {-error:.2f}"
            for error, n, name in worst[:_WORST_POINTS]
        )
        lines += [f"Worst landmarks, counted from 0: {', '.join(named)}."] * bool(worst)
        if hidden := self._occlusion():
            lines.append(
                "Hidden points: precision {precision:.2f} and recall {recall:.2f} at a probability of 0.5; "
                "recall {recall_at_80_precision:.2f} at 80% precision.".format(**hidden)
            )
        if pose := self._pose_error():
            lines.append(
                "Pose error: pitch {pitch:.1f}, yaw {yaw:.1f}, roll {roll:.1f} degrees.".format(**pose)
            )
        if not np.isnan(auc := self._confidence_auc()):
            lines.append(
                f"Confidence tells good fits from failed ones with an area under the ROC of {auc:.3f}."
            )
        return lines

    def __str__(self) -> str:
        return "\n".join([self.name, aligned_text(self.table()), *self.remarks()])

    def __repr__(self) -> str:
        return f"Report({self.name!r}, {len(self.dataset)} samples, NME {self.nme:.2f})"

    @cached_property
    def _truth(self) -> np.ndarray:
        return self.dataset.points

    def _part(self, rows: np.ndarray) -> "Report":
        return Report(self.name, self.dataset[rows], self.faces[rows], self.start)

    def _accuracy(self) -> dict[str, Any]:
        return {
            "count": len(self.dataset),
            "not_found": int(np.isinf(self.errors).sum()),
            "nme": self.nme,
            "pixels": finite_mean(self.pixel_errors),
            "physical": finite_mean(self.pixel_errors * [sample.scale or np.nan for sample in self.dataset]),
            "failure_rate": self.failure_rate,
            "rms_by_size": finite_mean(metrics.rms_by_size(self.faces.points, self._truth)),
            "nauc": {str(limit): self.nauc(limit) for limit in NAUC_LIMITS},
        }

    def _landmarks(self) -> dict[str, float]:
        return dict(zip(self.dataset.scheme.names, map(finite_mean, self.point_errors.T), strict=True))

    def _occlusion(self) -> dict[str, float] | None:
        scores, labels = self.faces.occlusion, self.dataset.hidden
        if scores is None or not (labels[np.isfinite(scores)] == 1).any():
            return None
        return {
            "precision": finite_mean(labels[scores > 0.5]),
            "recall": finite_mean(scores[(labels == 1) & np.isfinite(scores)] > 0.5),
            "recall_at_80_precision": metrics.recall_at_precision(scores, labels),
            "calibration_error": metrics.calibration_error(scores, labels),
        }

    def _pose_error(self) -> dict[str, float] | None:
        if self.faces.pose is None:
            return None
        gaps = np.abs((self.faces.pose - self.dataset.poses + 180) % 360 - 180)
        means = dict(zip(("pitch", "yaw", "roll"), map(finite_mean, gaps.T), strict=True))
        return means if np.isfinite(gaps).any() else None

    def _confidence_auc(self) -> float:
        if self.faces.confidence is None:
            return np.nan
        scored = np.isfinite(self.errors)
        return metrics.roc_auc(self.faces.confidence[scored], self.errors[scored] <= metrics.FAILURE_NME)


def side_by_side(reports: Sequence[Report]) -> list[list[str]]:
    """A heading, then a row for each report."""
    return _table([(report.name, report) for report in reports])


def _table(reports: list[tuple[str, Report]]) -> list[list[str]]:
    figures = [(name, report._accuracy()) for name, report in reports]
    has_scale = any(np.isfinite(own["physical"]) for _, own in figures)
    columns = {
        "count": "{count}",
        "NME": "{nme:.2f}",
        "pixels": "{pixels:.2f}",
        "units": "{physical:.3g}" * has_scale,
    }
    columns |= {"failed": "{failure_rate:.1%}", "RMS/size": "{rms_by_size:.2f}"}
    columns = {heading: cell for heading, cell in columns.items() if cell}
    rows = [
        [
            name,
            *(cell.format(**own) for cell in columns.values()),
            *(f"{area:.4f}" for area in own["nauc"].values()),
        ]
        for name, own in figures
    ]
    return [["", *columns, *(f"NAUC {limit}" for limit in NAUC_LIMITS)], *rows]


def aligned_text(rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in rows
    )


def meanings(reports: Sequence[Report]) -> list[str]:
    """A line for each measure in their tables."""
    shown = {heading.split()[0] for heading in side_by_side(reports)[0][1:]}
    return [f"{name}: {meaning}." for name, meaning in MEANINGS.items() if name in shown]


def finite_mean(values: np.ndarray) -> float:
    return float(metrics.known_mean(values[np.isfinite(values)]))


def _without_nan(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_nan(item) for key, item in value.items()}
    return (round(value, 6) if np.isfinite(value) else None) if isinstance(value, float) else value
