"""DeepLabCut: a project's folder, or one of its tables, whose header has a row for each level."""

import posixpath
from collections import defaultdict
from dataclasses import replace
from itertools import chain
from pathlib import Path

from facefit.errors import FacefitError
from facefit.formats.records import Labels, Record, Source, named_labels
from facefit.formats.shapes import Points
from facefit.formats.tables import Table
from facefit.formats.text import blaming, read_yaml

CONFIG = "config.yaml"
_LABELLED = "labeled-data"
_UNIQUE = "single"  # the individual that holds the scenery's points
_LEVELS = ("scorer", "individuals", "bodyparts", "coords")


def is_header(table: Table) -> bool:
    return table.first.text(0).lower() == _LEVELS[0] and any(
        row.text(0).lower() == _LEVELS[-1] for row in table.sample
    )


def is_project(folder: Path) -> bool:
    return (folder / CONFIG).is_file() and (folder / _LABELLED).is_dir()


def project_files(folder: Path) -> list[Path]:
    return [folder / CONFIG, *sorted(folder.glob(f"{_LABELLED}/*/CollectedData_*.csv"))]


def read(source: Source) -> Labels:
    if not (source.path.is_dir() or source.path.name == CONFIG):
        return named_labels(source, _objects(source), in_order=True)
    config, *tables = project_files(source.folder)
    if not tables:
        raise FacefitError(
            f"{source.folder / _LABELLED}: holds no CollectedData_*.csv; has a video been labelled?"
        )
    settings = read_yaml(config)
    with blaming(config):
        # Other people's labels of the same frames may lie beside the scorer's.
        own = {table.parent for table in tables if table.stem == f"CollectedData_{settings.get('scorer')}"}
        tables = [t for t in tables if t.parent not in own or t.stem == f"CollectedData_{settings['scorer']}"]
        bones = [tuple(map(str, bone)) for bone in settings.get("skeleton") or ()]
    objects = []
    for table in tables:
        for record, points in _objects(replace(source, path=table)):
            name = posixpath.basename((record.image or "").replace("\\", "/"))
            record.image = posixpath.join(_LABELLED, table.parent.name, name)
            record.subset = table.parent.name
            objects.append((record, points))
    return named_labels(source, objects, in_order=True, bones=bones)


def _objects(source: Source) -> list[tuple[Record, Points]]:
    """One for each row and individual. Results have a frame's number in place of a picture, and likelihoods."""
    table = source.table(is_header)
    rows = table.body()
    levels = {}
    while _LEVELS[-1] not in levels:
        row = next(rows)
        levels[row.text(0).lower()] = row
    columns: dict[str, dict[str, dict[str, int]]] = defaultdict(lambda: defaultdict(dict))
    with blaming(table.first.where):
        for column in range(1, len(levels["coords"].cells)):
            if (axis := levels["coords"].text(column).lower()) in ("x", "y", "likelihood"):
                individual = levels["individuals"].text(column) if "individuals" in levels else ""
                columns[individual][levels["bodyparts"].text(column)][axis] = column
        n_names = min(
            column for parts in columns.values() for axes in parts.values() for column in axes.values()
        )
        if len(columns) > 1:
            source.note_skipped(
                len(columns.pop(_UNIQUE, ())), "unique body part(s), which belong to no individual"
            )
    objects = []
    for row in rows:
        with blaming(row.where):
            name = "/".join(filter(None, map(row.text, range(n_names))))
            for individual, parts in columns.items():
                wanted = [
                    [axes["x"], axes["y"], *filter(None, [axes.get("likelihood")])] for axes in parts.values()
                ]
                values = table.numbers(row, list(chain(*wanted))).reshape(len(parts), -1)
                record = Record(row.where, None if name.isdecimal() else name, id=individual or None)
                objects.append((record, dict(zip(parts, values, strict=True))))
    return objects
