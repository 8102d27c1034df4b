"""Folders of iBUG .pts files, and COCO keypoints."""

import csv
import json
from pathlib import Path

import numpy as np

from facefit.dataset import Sample
from facefit.schemes import Scheme, numbered_scheme


def read_pts(folder: Path) -> tuple[Scheme, list[Sample]]:
    table = folder / "boxes.csv"
    rows = list(csv.reader(table.read_text().splitlines()))[1:] if table.exists() else []
    boxes = {folder / row[0]: np.array(row[1:], float) for row in rows}
    images = {p.with_suffix(""): p for p in folder.rglob("*") if p.suffix in (".jpg", ".png", ".webp")}
    samples = []
    for path in sorted(folder.rglob("*.pts")):
        points = np.array(path.read_text().split("{")[1].split("}")[0].split(), float).reshape(-1, 2) - 1
        image, parts = images[path.with_suffix("")], path.relative_to(folder).parts
        samples.append(Sample(image, points, boxes.get(image), subset=parts[0] if parts[1:] else ""))
    return numbered_scheme(len(samples[0].points)), samples


def read_coco(path: Path) -> tuple[Scheme, list[Sample]]:
    content = json.loads(path.read_bytes())
    images = {image["id"]: path.parent / image["file_name"] for image in content["images"]}
    samples = []
    for record in content["annotations"]:
        triples = np.array(record["keypoints"], float).reshape(-1, 3)
        triples[triples[:, 2] == 0] = np.nan
        x, y, width, height = record["bbox"]
        pose = np.array([record["pose"][a] for a in ("pitch", "yaw", "roll")]) if record.get("pose") else None
        box = np.array([x, y, x + width, y + height])
        samples.append(Sample(images[record["image_id"]], triples[:, :2], box, 2 - triples[:, 2], pose=pose))
    return numbered_scheme(len(samples[0].points)), samples
