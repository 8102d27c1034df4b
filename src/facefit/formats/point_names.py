"""From the names that a file gives its points to a Scheme, and back."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

from facefit.schemes import IBUG68, MAX_POINTS, WFLW98, Indices, Scheme, numbered_scheme, numbering

_SIDE = re.compile(r"left|right|(?<![a-z])[lr](?![a-z])")
_OTHER_SIDE = {"left": "right", "right": "left", "l": "r", "r": "l"}


def natural_order(name: str) -> list[str | int]:
    """A sort key that puts "2" before "10"."""
    return [int(piece) if piece.isdecimal() else piece for piece in re.split(r"(\d+)", name)]


def counting_order(names: Sequence[str]) -> list[int]:
    """The indices that put numbered names in order; other names keep the order that they have."""
    return sorted(range(len(names)), key=(numbering(names) or range(len(names))).__getitem__)


def named_scheme(
    names: Sequence[str], edges: Iterable[Indices] = (), mirror: Indices | None = None
) -> Scheme:
    """A built-in scheme, or part of one, if the names are its own or count its points; else a new one."""
    count = len(names)
    if count > MAX_POINTS:
        raise ValueError(f"{count} points an object; the limit is {MAX_POINTS}")
    if mirror and (sorted(mirror) != [*range(count)] or [mirror[i] for i in mirror] != [*range(count)]):
        raise ValueError("flip_idx must give each point's twin, and the twin's twin must be the point")
    if len(set(names)) != count:
        raise ValueError(f"two points are named {next(n for n in names if names.count(n) > 1)!r}")
    numbered, counted = numbered_scheme(count), numbering(names) in ([*range(count)], [*range(1, count + 1)])
    for known in (IBUG68, WFLW98):
        if tuple(names) == known.names or (counted and numbered is known):
            return replace(known, mirror=mirror) if mirror and mirror != known.mirror else known
        if set(names) <= set(known.names):
            return known.subset([known.names.index(name) for name in names])
    kept = numbered.names if counted and names[0].isdecimal() else tuple(names)
    return Scheme(f"points{count}", kept, mirror=mirror or _mirror_by_name(names), edges=tuple(edges))


def _mirror_by_name(names: Sequence[str]) -> Indices | None:
    """Pairs such as left_eye and right_eye. None unless every name with a side has its twin."""
    plain = {re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower(): i for i, name in enumerate(names)}
    twins = [_SIDE.sub(lambda side: _OTHER_SIDE[side[0]], name) for name in plain]
    # Numbered points run along a contour, in a direction that their names do not tell.
    if (
        len(plain) < len(names)
        or set(twins) != set(plain)
        or twins == [*plain]
        or re.search(r"\d", "".join(names))
    ):
        return None
    return tuple(plain[twin] for twin in twins)
