"""The default model on FairFace's held-out tenth, by group and by age. WORK names the folder of a rebuild.

No one has labelled these faces' points, so the distance is from the teacher ensemble's, as an NME.
"""

import csv
from pathlib import Path

import numpy as np

import facefit
from benchmarks.common import data_folder, table, work_folder
from facefit.evaluation.metrics import known_mean
from facefit.geometry import shape_sizes
from weights.ensemble import model_labelled
from weights.sources import FAIRFACE_GROUPS
from weights.teacher.rounds import last_round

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


def distance(sample: facefit.Sample) -> float:
    """Of the nearest face that `detect` finds; NaN if none is near."""
    misses = np.linalg.norm(facefit.load().detect(sample.image).points - sample.points, axis=-1)
    nearest = 100 * known_mean(misses, axis=1).min(initial=np.inf) / (EYE_SPAN * shape_sizes(sample.points))
    return nearest if nearest < FOUND_WITHIN else np.nan


def main(data: Path, work: Path) -> None:
    faces, _ = model_labelled(last_round(work), data, work, measures=True)
    with FAIRFACE_GROUPS.file(work).open(encoding="utf-8") as file:
        people = {Path(row["file"]).name: row for row in csv.DictReader(file)}
    races = np.array([people[sample.image.name]["race"] for sample in faces])
    bands = {age: band for band, ages in AGES.items() for age in ages}
    ages = np.array([bands.get(people[sample.image.name]["age"], OLDEST) for sample in faces])
    distances = np.array([distance(sample) for sample in faces])
    groups = {"All": np.ones(len(faces), bool)}
    groups |= {race.replace("_", " or "): races == race for race in np.unique(races)}
    groups |= {f"Aged {band}": ages == band for band in (*AGES, OLDEST)}
    rows = []
    for name, members in groups.items():
        mean = np.nanmean(distances[members])
        found = np.isfinite(distances[members]).mean()
        rows.append(
            [name, members.sum(), f"{found:.1%}", f"{mean:.2f}", f"{mean / np.nanmean(distances) - 1:+.0%}"]
        )
    table(["FairFace", "faces", "found", "distance", "against all"], rows)


if __name__ == "__main__":
    main(data_folder(), work_folder())
