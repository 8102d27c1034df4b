"""menpo's LJSON, versions 1 to 3: (y, x) points in named groups, for the picture of the same name."""

from typing import Any

import numpy as np

from facefit.formats.records import Labels, Record, Source
from facefit.formats.text import blaming, read_json


def read(source: Source) -> Labels:
    records = []
    for file in source.files(".ljson"):
        content = read_json(file)
        with blaming(file):
            for name, points in _groups(content).items():
                flipped = np.array([point or (None, None) for point in points], float)[..., ::-1]
                image, where = source.beside(file, file.stem), f"{file}, group {name}"
                records.append(Record(where, image, flipped, id=name, subset=source.subset(file)))
    sizes = {str(record.id): len(record.points) for record in records if record.points is not None}
    with blaming(source.path):
        chosen = [source.choose({name: name for name in sizes}, "groups")] if source.group else []
    chosen = chosen or [name for name, size in sizes.items() if size == max(sizes.values())]
    kept = [record for record in records if record.id in chosen]
    others = ", ".join(name for name in sizes if name not in chosen)
    source.note_skipped(len(records) - len(kept), f"group(s) that --group can choose instead: {others}")
    return Labels(kept)


def _groups(content: dict[str, Any]) -> dict[str, list[Any]]:
    if "landmarks" in content:
        return {"LJSON": content["landmarks"]["points"]}
    if isinstance(content["groups"], list):
        return {"LJSON": [mark["point"] for group in content["groups"] for mark in group["landmarks"]]}
    return {name: group["landmarks"]["points"] for name, group in content["groups"].items()}
