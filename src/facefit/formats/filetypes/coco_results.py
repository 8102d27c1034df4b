"""A COCO result list: predictions that name their pictures by the ids of another file."""

from dataclasses import replace

from facefit.errors import FacefitError
from facefit.formats.filetypes import coco
from facefit.formats.records import Labels, Source
from facefit.formats.text import blaming, read_json


def read(source: Source) -> Labels:
    with blaming(source.path):
        annotations = [{"category_id": 1} | annotation for annotation in source.json]
        ids = list(dict.fromkeys(annotation["image_id"] for annotation in annotations))
    content = read_json(source.coco) if source.coco and source.coco.suffix.lower() == ".json" else {}
    has_ids = isinstance(content, dict) and "images" in content
    if not has_ids:
        names = source.found_or({str(each): str(each).zfill(12) for each in ids})
        if not source.has_pictures(list(names.values())):
            raise FacefitError(
                f"{source.path}: is a COCO result list, which names its pictures only by id; "
                "give it to evaluate as --predictions, with the COCO file of the labels"
            )
        content = {"images": [{"id": each, "file_name": names[str(each)]} for each in ids]}
    with blaming(source.coco or source.path):
        labels = coco.labels_in(content | {"annotations": annotations}, source)
    if source.coco and has_ids:
        folder = replace(source, path=source.coco)
        found = folder.find([record.image for record in labels.records if record.image])
        for record in labels.records:
            record.image = str(found[record.image or ""])
    return labels
