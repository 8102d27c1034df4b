"""What the text formats share: limits, numbers as people write them, and errors that say where."""

import io
import json
import locale
import logging
import os
import posixpath
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from facefit.errors import FacefitError

MAX_FILE_BYTES = 2 * 1024**3

log = logging.getLogger("facefit")

_MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "none", "?", "-", "."}
_WORDS = dict.fromkeys(_MISSING, np.nan) | {"true": 1.0, "false": 0.0}
_THOUSANDS_OR_DECIMALS = re.compile(r"-?[1-9][.,]\d{3}")
_GROUPING_SPACE = re.compile(r"(?<=\d)[\s'’](?=\d{3}\b)")
_LAST_MARK = re.compile(r"([.,])\d*(?:e[-+]?\d+)?$")
_FORMULA = re.compile(r"'*[=+\-@\t\r]")


@contextmanager
def blaming(where: object) -> Iterator[None]:
    """Turn whatever a malformed record raises into one line that starts with its place."""
    try:
        yield
    except FacefitError:
        raise
    except KeyError as error:
        raise FacefitError(f"{where}: {error} is missing") from error
    except OSError as error:
        raise FacefitError(f"{where}: cannot read: {error.strerror or error}") from error
    except (ValueError, OverflowError) as error:
        raise FacefitError(f"{where}: {error}") from error
    except (TypeError, AttributeError, LookupError, RecursionError) as error:
        raise FacefitError(f"{where}: is not laid out as the format requires ({error})") from error


def read_text(path: Path) -> str:
    """Unicode; or else this machine's code page, or Windows' western one."""
    from bs4 import UnicodeDammit

    with blaming(path):
        if (size := path.stat().st_size) > MAX_FILE_BYTES:
            raise ValueError(f"is {size / 1024**3:.1f} GiB; the limit is {MAX_FILE_BYTES // 1024**3} GiB")
        encodings = ["utf-8", locale.getencoding(), "cp1252", "latin-1"]
        return UnicodeDammit(path.read_bytes(), user_encodings=encodings).unicode_markup or ""


def read_lines(path: Path) -> list[str]:
    """With their endings."""
    return io.StringIO(read_text(path), newline="").readlines()


def filled_lines(path: Path) -> Iterator[tuple[str, str]]:
    """The place and the stripped text of each line that is neither blank nor a # comment."""
    name = str(path)
    for number, line in enumerate(read_lines(path), 1):
        if (text := line.strip()) and not text.startswith("#"):
            yield f"{name}, line {number}", text


def read_json(path: Path) -> Any:
    with blaming(f"{path}: not valid JSON"):
        return json.loads(read_text(path))


def read_yaml(path: Path) -> Any:
    import yaml

    try:
        return yaml.safe_load(read_text(path))
    except (yaml.YAMLError, RecursionError) as error:
        raise FacefitError(f"{path}: not valid YAML: {' '.join(str(error).split())}") from error


def parse_numbers(cells: Sequence[str], *, dots_may_group: bool = False) -> np.ndarray:
    """One record's numbers, with decimal points or commas; blanks and NA give NaN."""
    doubtful = dots_may_group and any(map(_THOUSANDS_OR_DECIMALS.fullmatch, cells))
    if not doubtful:
        with suppress(ValueError):
            return np.array(cells, float)
    cells = [_GROUPING_SPACE.sub("", cell.strip().lower().replace("\N{MINUS SIGN}", "-")) for cell in cells]
    if doubtful or any("," in cell for cell in cells):
        cells = _with_decimal_points(cells)
    return np.array([_parse_number(cell) for cell in cells])


def _with_decimal_points(cells: Sequence[str]) -> list[str]:
    clear = (cell for cell in cells if cell not in _MISSING and not _THOUSANDS_OR_DECIMALS.fullmatch(cell))
    marks = {found[1] for cell in clear if (found := _LAST_MARK.search(cell))}
    if len(marks) != 1:
        example = next(cell for cell in cells if "," in cell or _THOUSANDS_OR_DECIMALS.fullmatch(cell))
        raise ValueError(f"cannot tell thousands from decimals in {example!r}; write numbers like 1234.5")
    thousands = "." if marks == {","} else ","
    return [cell.replace(thousands, "").replace(",", ".") for cell in cells]


def _parse_number(cell: str) -> float:
    try:
        return _WORDS[cell] if cell in _WORDS else float(cell)
    except ValueError:
        raise ValueError(f"{cell[:40]!r} is not a number") from None


def format_number(value: float) -> str:
    """Ten significant digits, which hide the rounding left by a change of origin; empty for NaN."""
    return "" if value != value else f"{value:.10g}"


def csv_cell(text: str) -> str:
    """Text as a CSV cell. An apostrophe in front keeps a spreadsheet from running it as a formula."""
    text = "'" + text if _FORMULA.match(text) else text
    return '"' + text.replace('"', '""') + '"' if re.search(r'[",;\t\r\n]', text) else text


def cell_text(cell: str) -> str:
    """Undo the apostrophe of `csv_cell`."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def relative_name(picture: Path | None, folder: Path) -> str:
    """How a file in `folder`, which must be resolved, names a picture."""
    if picture is None:
        return ""
    return posixpath.join(_relative_folder(str(picture.absolute().parent), folder), picture.name)


@lru_cache(maxsize=1024)
def _relative_folder(target: str, start: Path) -> str:
    resolved = Path(target).resolve()
    if resolved == start:
        return ""
    return Path(os.path.relpath(resolved, start) if resolved.drive == start.drive else resolved).as_posix()
