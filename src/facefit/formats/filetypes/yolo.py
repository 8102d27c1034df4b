"""YOLO-pose: a YAML file that names folders of pictures, each picture with a text file of fractions."""

import os
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from facefit.formats.point_names import named_scheme
from facefit.formats.records import Labels, Record, Source, forget_uniform_visibility, log, split_visibility
from facefit.formats.text import blaming, filled_lines, parse_numbers, read_bytes
from facefit.schemes import numbered_scheme


def read(source: Source) -> Labels:
    content = read_bytes(source.path)
    with blaming(source.path):
        try:
            settings = yaml.safe_load(content)
        except yaml.YAMLError as error:
            raise ValueError(f"not valid YAML: {' '.join(str(error).split())}") from error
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
                            _record(where, picture, numbers[1:], count, values, split)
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
    forget_uniform_visibility(by_class[number])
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


def _record(where: str, picture: Path, numbers: np.ndarray, count: int, values: int, split: str) -> Record:
    if len(numbers) != 4 + count * values:
        raise ValueError(f"has {len(numbers) + 1} numbers, but kpt_shape calls for {5 + count * values}")
    centre, size, rows = numbers[:2], numbers[2:4], numbers[4:].reshape(count, values)
    points, occluded = split_visibility(rows) if values == 3 else (rows, None)
    if values == 2:
        points[(rows < 0).any(axis=1) | (rows == 0).all(axis=1)] = np.nan
    if (points > 2).any():
        raise ValueError("coordinates must be fractions of the picture's size, not pixels")
    box = np.concatenate([centre - size / 2, centre + size / 2])
    return Record(where, str(picture), points, box, occluded, subset=split)
