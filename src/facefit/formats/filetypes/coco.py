"""COCO keypoints. What COCO has no field for goes into a "facefit" object that other tools ignore."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from facefit.dataset import Dataset, Sample
from facefit.formats.columns import POSE_COLUMNS
from facefit.formats.coordinates import upright_size
from facefit.formats.missing import occlusion_of
from facefit.formats.point_names import counting_order, named_scheme
from facefit.formats.records import Labels, Record, Source, stated_size
from facefit.formats.text import blaming, relative_name
from facefit.schemes import Scheme, point_labels


def read(source: Source) -> Labels:
    with blaming(source.path):
        return labels_in(source.json, source)


def labels_in(content: dict[str, Any], source: Source) -> Labels:
    pictures: dict[Any, Record] = {}
    for number, image in enumerate(content["images"], 1):
        with blaming(where := f"{source.path}, image {number}"):
            size = stated_size(image.get("width"), image.get("height"))
            if image["id"] in pictures:
                raise ValueError(f"another image has the id {image['id']!r} too")
            pictures[image["id"]] = Record(where, image["file_name"], size=size)
    category = _category(content, source)
    names = [str(name) for name in category.get("keypoints") or ()]
    order, records = counting_order(names), []
    for number, annotation in enumerate(content["annotations"], 1):
        with blaming(where := f"{source.path}, annotation {number}"):
            if annotation.get("category_id") != category["id"]:
                continue
            if annotation["image_id"] not in pictures:
                raise ValueError(f"no image has the id {annotation['image_id']!r}")
            records.append(_record(annotation, pictures[annotation["image_id"]], order, where))
    source.note_skipped(len(content["annotations"]) - len(records), "object(s) of other categories")
    return Labels([*records, *pictures.values()], _scheme(category, names, order) if names else None)


def _category(content: dict[str, Any], source: Source) -> dict[str, Any]:
    """The category to read: those with points go before those with only boxes."""
    annotations = content["annotations"]
    listed = {category["id"]: category for category in content.get("categories") or ()}
    with_points = [a.get("category_id") for a in annotations if a.get("keypoints") and not source.group]
    used = dict.fromkeys(with_points or [a.get("category_id") for a in annotations] or [None])
    categories = [listed.get(number, {"id": number}) for number in used]
    return source.choose({str(c.get("name", c["id"])): c for c in categories}, "categories")


def _scheme(category: dict[str, Any], names: list[str], order: list[int]) -> Scheme:
    place = {old: new for new, old in enumerate(order)}
    skeleton = category.get("skeleton") or ()
    base = 0 if any(0 in edge for edge in skeleton) else 1
    edges = [tuple(place.get(end - base, -1) for end in edge) for edge in skeleton]
    mirror = category.get("flip_idx")
    return named_scheme(
        [names[old] for old in order],
        [edge for edge in edges if len(edge) == 2 and -1 not in edge],
        tuple(place[mirror[old]] for old in order) if mirror else None,
    )


def _record(annotation: dict[str, Any], picture: Record, order: list[int], where: str) -> Record:
    extra = annotation.get("facefit", {})
    points = marks = occluded = box = None
    if annotation.get("keypoints"):
        values = np.array(annotation["keypoints"], float)
        if values.size % 3 or (order and values.size != 3 * len(order)):
            expected = f"{3 * len(order)}" if order else "three a point"
            raise ValueError(f"has {values.size} numbers in 'keypoints', not {expected}")
        triples = values.reshape(-1, 3)[order or slice(None)]
        points, marks = triples[:, :2], triples[:, 2]
        if extra:  # our own flags are labels if we say so, or once a tool has marked a point as hidden
            occluded = occlusion_of(marks) if extra.get("has_visibility") or (marks == 1).any() else None
            points, marks = np.where(marks[:, None] > 0, points, np.nan), None
    if annotation.get("bbox") and extra.get("has_box", True):
        x, y, width, height = map(float, annotation["bbox"])
        box = np.array([x, y, x + width, y + height]) if width or height else None
    name, pose = extra.get("id", annotation.get("id")), annotation.get("pose")
    return Record(
        where,
        picture.image,
        points,
        box,
        occluded,
        marks,
        confidence=None if annotation.get("score") is None else float(annotation["score"]),
        coco_ids=(annotation["image_id"], annotation.get("category_id")),
        id=None if name is None else str(name),
        scale=float(extra["scale"]) if extra.get("scale") else None,
        pose=np.array([pose[angle] for angle in POSE_COLUMNS], float) if isinstance(pose, dict) else None,
        subset=str(extra.get("subset", "")),
        size=picture.size,
        ignored=bool(int(annotation.get("iscrowd") or 0)),
    )


def write(dataset: Dataset, path: Path) -> dict[Path, str]:
    scheme, folder = dataset.scheme, path.parent.resolve()
    ids, category_id = _ids(dataset)
    images = [
        {"id": number, "file_name": relative_name(image, folder)}
        | dict(zip(("width", "height"), upright_size(image) or (), strict=False))
        for image, number in ids.items()
    ]
    category = {
        "id": category_id,
        "name": "face" if "mouth" in scheme.parts else "object",
        "keypoints": point_labels(scheme),
        "skeleton": [[first + 1, second + 1] for first, second in scheme.edges],
        **({"flip_idx": scheme.mirror} if scheme.mirror else {}),
    }
    annotations = (
        _annotation(sample, n, ids[sample.image], category_id) for n, sample in enumerate(dataset, 1)
    )
    lists: dict[str, Any] = {"categories": [category], "images": images, "annotations": annotations}
    sections = (
        f'"{name}": [\n' + ",\n".join(map(json.dumps, items)) + "\n]" for name, items in lists.items()
    )
    return {path: '{"info": {},\n' + ",\n".join(sections) + "}\n"}


def _ids(dataset: Dataset) -> tuple[dict[Path | None, Any], Any]:
    """Of the pictures and the category. Those of the samples' own COCO file let pycocotools pair the two."""
    pictures = dataset.by_image()
    kept = {(sample.image, *(sample.coco_ids or (None, None))) for sample in dataset}
    ids = {image: number for image, number, _ in kept if number is not None}
    categories = {category for *_, category in kept}
    if (
        len(kept) == len(set(ids.values())) == len(pictures)
        and len(categories - {None}) == len(categories) == 1
    ):
        return {image: ids[image] for image in pictures}, categories.pop()
    return {image: number for number, image in enumerate(pictures, 1)}, 1


def _annotation(sample: Sample, number: int, image_id: Any, category_id: Any) -> dict[str, Any]:
    labelled = np.isfinite(sample.points).all(axis=1)
    coordinates = np.where(labelled[:, None], sample.points, 0).round(8)
    keypoints = np.column_stack([coordinates, labelled]).ravel().tolist()
    keypoints[2::3] = (labelled * np.where(sample.occluded == 1, 1, 2)).tolist()
    box = np.nan_to_num(sample.box)
    x, y, width, height = np.concatenate([box[:2], box[2:] - box[:2]]).round(8).tolist()
    pose = None if sample.pose is None else dict(zip(POSE_COLUMNS, sample.pose.tolist(), strict=True))
    return {
        "id": number,
        "image_id": image_id,
        "category_id": category_id,
        "iscrowd": 0,
        "bbox": [x, y, width, height],
        "area": round(width * height, 2),
        "num_keypoints": int(labelled.sum()),
        "keypoints": keypoints,
        **({} if sample.confidence is None else {"score": sample.confidence}),
        **({"pose": pose} if pose else {}),
        "facefit": {
            "id": sample.id,
            "scale": sample.scale,
            "subset": sample.subset,
            "has_box": sample.has_box,
            "has_visibility": bool(np.isfinite(sample.occluded).any()),
        },
    }
