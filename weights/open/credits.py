"""Who took each photo of objects and flowers. CC BY asks that they be named."""

import csv
import re
from pathlib import Path

from weights.build import Build
from weights.sources import FLOWERS, OBJECTS

_FILE = Path(__file__).parents[2] / "PHOTOGRAPHERS"
_HEADING = """\
The open model learnt what is no face from photos by these people, who published them under CC BY 2.0
(https://creativecommons.org/licenses/by/2.0/). Each line has a name, and its page below https://www.flickr.com/photos/.
"""
_FLOWER = re.compile(r"^(\S+) CC-BY by (.*) - \S+/photos/([^/]+)/", re.MULTILINE)


def photographers(work: Path) -> dict[Path, tuple[str, str]]:
    """A name and a page for each photo. The few photos that have none are not used."""
    flowers, objects = FLOWERS.folder(work), OBJECTS.folder(work)
    lines = _FLOWER.findall((flowers / "LICENSE.txt").read_text(encoding="utf-8"))
    named = {flowers / photo: (name, page) for photo, name, page in lines}
    with (objects / "images.csv").open(encoding="utf-8") as file:
        for row in csv.DictReader(file):
            page = row["AuthorProfileURL"].rstrip("/").rpartition("/")[2]
            named[objects / f"images/{row['ImageId']}.png"] = row["Author"], page
    return {photo: credit for photo, credit in sorted(named.items()) if photo.exists()}


def write_credits(build: Build) -> None:
    lines = (f"{name.strip()}\t{page}" for name, page in set(photographers(build.work).values()))
    _FILE.write_text("\n".join([_HEADING, *sorted(lines), ""]), encoding="utf-8")
