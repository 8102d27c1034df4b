"""The default and the open model on FairFace's held-out tenth, by group and by age.

WORK names the folder of their rebuilds. No one has labelled these faces' points, so the distance is from each
model's own teachers', as an NME.
"""

import csv
from pathlib import Path

import numpy as np

import facefit
from benchmarks.common import data_folder, table, work_folder
from facefit.evaluation.metrics import known_mean
from facefit.geometry import shape_sizes
from weights.build import Build
from weights.default.build import Default
from weights.open.build import Open
from weights.sources import FAIRFACE_GROUPS

# A spreadsheet has turned two of the ages into dates.
AGES = {
    "0 to 9": ("0-2", "9-Mar"),
    "10 to 19": ("19-Oct",),
    "20 to 39": ("20-29", "30-39"),
    "40 to 59": ("40-49", "50-59"),
}
OLDEST = "60 and over"
EYE_SPAN = 0.6  # of a frontal face, in its sizes; the true span shrinks as a head turns
FOUND_WITHIN = 25  # NME


def distance(model: facefit.Model, sample: facefit.Sample) -> float:
    """Of the nearest face that `detect` finds; NaN if none is near."""
    misses = np.linalg.norm(model.detect(sample.image).points - sample.points, axis=-1)
    nearest = 100 * known_mean(misses, axis=1).min(initial=np.inf) / (EYE_SPAN * shape_sizes(sample.points))
    return nearest if nearest < FOUND_WITHIN else np.nan


def by_group(build: Build) -> dict[str, list[str]]:
    faces = build.measuring_faces()
    with FAIRFACE_GROUPS.file(build.work).open(encoding="utf-8") as file:
        people = {Path(row["file"]).name: row for row in csv.DictReader(file)}
    races = np.array([people[sample.image.name]["race"] for sample in faces])
    bands = {age: band for band, ages in AGES.items() for age in ages}
    ages = np.array([bands.get(people[sample.image.name]["age"], OLDEST) for sample in faces])
    distances = np.array([distance(facefit.load(build.name), sample) for sample in faces])
    groups = {"All": np.ones(len(faces), bool)}
    groups |= {race.replace("_", " or "): races == race for race in np.unique(races)}
    groups |= {f"Aged {band}": ages == band for band in (*AGES, OLDEST)}
    cells = {}
    for name, members in groups.items():
        mean = np.nanmean(distances[members])
        found = f"{np.isfinite(distances[members]).sum()} of {members.sum()}"
        cells[name] = [found, f"{mean:.2f} ({mean / np.nanmean(distances) - 1:+.0%})"]
    return cells


def main(data: Path, work: Path) -> None:
    default, open_model = by_group(Default(work, data)), by_group(Open(work))
    rows = ([name, *cells, *open_model[name]] for name, cells in default.items())
    table(["FairFace", "default: found", "distance", "open: found", "distance"], rows)


if __name__ == "__main__":
    main(data_folder(), work_folder())
