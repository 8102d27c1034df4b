"""YOLO-pose: a YAML file that names folders of pictures, each picture with a text file of fractions."""

import os
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from facefit.formats.point_names import named_scheme
from facefit.formats.records import Labels, Record, Source
from facefit.formats.text import blaming, filled_lines, log, parse_numbers, read_yaml
from facefit.schemes import numbered_scheme

BOX = 4  # numbers


def read(source: Source) -> Labels:
    settings = read_yaml(source.path)
    with blaming(source.path):
        count, values = map(int, settings["kpt_shape"])
        if values not in (2, 3):
            raise ValueError(f"kpt_shape gives {values} values a point, not 2 or 3")
        by_class, seen = defaultdict(list), set()
        for split in ("train", "val", "test"):
            for picture, file in _labelled_pictures(source, settings, split):
                for where, line in () if file in seen else filled_lines(file):
                    with blaming(where):
                        numbers = parse_numbers(line.split())
                        by_class[int(numbers[0])].append(
                            record_of(where, str(picture), numbers[1:], count, values, split)
                        )
                seen.add(file)
        titles = settings.get("names") or {}
        titles = titles if isinstance(titles, dict) else dict(enumerate(titles))
        number = source.choose({str(titles.get(n, n)): n for n in by_class or [0]}, "classes")
        names = (settings.get("kpt_names") or {}).get(number) or numbered_scheme(count).names
        mirror = tuple(map(int, settings.get("flip_idx") or ()))
        # Exporters fill flip_idx with 0, 1, 2... when they know nothing about symmetry.
        scheme = named_scheme(
            [str(name) for name in names], mirror=None if [*mirror] == sorted(mirror) else mirror
        )
    return Labels(by_class[number], scheme, relative=True)


def _labelled_pictures(source: Source, settings: dict[str, Any], split: str) -> Iterator[tuple[Path, Path]]:
    entries = settings.get(split) or []
    for entry in entries if isinstance(entries, list) else [entries]:
        entry = entry.replace("\\", "/")
        # `path` is often left over from another machine, and Roboflow writes ../train for ./train.
        places = [source.folder / str(settings.get("path") or "") / entry, source.folder / entry]
        places = [Path(os.path.normpath(p)) for p in (*places, source.folder / entry.removeprefix("../"))]
        place = next((p for p in places if p.is_file() or _labels_of(p).is_dir()), None)
        if place is None:
            log.warning("%s: found no labels for %s: %s", source.path, split, entry)
        elif place.is_file():
            pictures = (place.parent / line.replace("\\", "/") for _, line in filled_lines(place))
            files = ((picture, _labels_of(picture).with_suffix(".txt")) for picture in pictures)
            yield from ((picture, file) for picture, file in files if file.is_file())
        else:
            labels = Source(_labels_of(place))
            files = ((place / labels.beside(file, file.stem), file) for file in labels.files(".txt"))
            yield from ((picture, file) for picture, file in files if file.name != "classes.txt")


def _labels_of(path: Path) -> Path:
    before, found, after = f"{path.as_posix()}/".rpartition("/images/")
    return Path(f"{before}/labels/{after}") if found else path


def record_of(
    where: str, picture: str, numbers: np.ndarray, count: int, values: int, split: str = ""
) -> Record:
    """From a line's numbers after its class. A prediction's may end with its confidence, and a tracker's id."""
    end = BOX + count * values
    if not 0 <= len(numbers) - end <= 2:
        raise ValueError(f"has {len(numbers) + 1} numbers, but kpt_shape calls for {end + 1}")
    centre, size, rows = numbers[:2], numbers[2:BOX], numbers[BOX:end].reshape(count, values)
    if (size > 2).any():
        raise ValueError("coordinates must be fractions of the picture's size, not pixels")
    return Record(
        where,
        picture,
        rows[:, :2],
        np.concatenate([centre - size / 2, centre + size / 2]),
        marks=rows[:, 2] if values == 3 else None,
        confidence=next((float(value) for value in numbers[end:] if 0 < value < 1), None),
        subset=split,
    )
