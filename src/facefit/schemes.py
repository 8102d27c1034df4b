"""What each point is called, and how the points relate. Left and right are always the image's."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from facefit.errors import FacefitError

MAX_POINTS = 2000

Indices = tuple[int, ...]

SIDES = ("image_left", "image_right")  # with which the names of paired parts begin


@dataclass(frozen=True)
class Scheme:
    """A list of points.

    Attributes:
        names: one for each point.
        parts: named groups of point indices.
        mirror: for each point, its index in a mirrored picture; None if the object has no known symmetry.
        normalizer: the two points whose distance normalises errors; None for the size of the points' box.
        edges: pairs of points that a drawing joins.
        hierarchy: HPR's layers, coarse to fine; each layer splits all the points into groups.

    Raises:
        FacefitError: if it has no points or too many, or its relations do not fit them.

    Example:
        >>> fly = facefit.Scheme("fly", ("head", "wing_a", "wing_b"), parts={"wings": (1, 2)}, mirror=(0, 2, 1))
        >>> fly.part("wings")
        (1, 2)
    """

    name: str
    names: tuple[str, ...]
    parts: dict[str, Indices] = field(default_factory=dict, hash=False)
    mirror: Indices | None = None
    normalizer: Indices | None = None
    edges: tuple[Indices, ...] = ()
    hierarchy: tuple[tuple[Indices, ...], ...] = ()

    def __post_init__(self) -> None:
        everyone = list(range(len(self)))
        if not 0 < len(self) <= MAX_POINTS:
            raise FacefitError(f"a scheme has 1 to {MAX_POINTS} points, not {len(self)}")
        pairs = (*self.edges, *([self.normalizer] if self.normalizer else []))
        groups = (*self.parts.values(), *pairs, self.mirror or ())
        if any(len(pair) != 2 for pair in pairs) or not {i for g in groups for i in g} <= set(everyone):
            raise FacefitError(f"scheme {self.name!r} refers to points that it does not have")
        if self.mirror and (
            len(self.mirror) != len(self) or [self.mirror[i] for i in self.mirror] != everyone
        ):
            raise FacefitError(f"scheme {self.name!r}: mirroring twice must give each point back")
        if any(sorted(i for group in layer for i in group) != everyone for layer in self.hierarchy):
            raise FacefitError(f"scheme {self.name!r}: each layer of parts must hold every point once")

    def __len__(self) -> int:
        return len(self.names)

    def __repr__(self) -> str:
        return f"Scheme({self.name!r}, {len(self)} points)"

    def part(self, name: str) -> Indices:
        """The indices of a named part's points.

        Raises:
            FacefitError: if there is no such part.
        """
        if name not in self.parts:
            raise FacefitError(f"no part named {name!r}; this scheme has: {', '.join(self.parts) or 'none'}")
        return self.parts[name]

    def subset(self, indices: Sequence[int]) -> "Scheme":
        """The scheme of some of the points, in the order given, with every relation that survives.

        Raises:
            FacefitError: if an index is repeated or out of range.

        Example:
            >>> facefit.load().scheme.subset([36, 45]).mirror
            (1, 0)
        """
        new = {old: position for position, old in enumerate(indices)}
        if len(new) != len(indices) or not new.keys() <= set(range(len(self))):
            raise FacefitError(f"points must be distinct and between 0 and {len(self) - 1}")

        def renumber(group: Iterable[int]) -> Indices | None:
            group = tuple(group)
            return tuple(new[i] for i in group) if new.keys() >= set(group) else None

        return Scheme(
            f"{self.name}-subset",
            tuple(self.names[i] for i in indices),
            {name: kept for name, part in self.parts.items() if (kept := renumber(part))},
            renumber(self.mirror[i] for i in indices) if self.mirror else None,
            renumber(self.normalizer) if self.normalizer else None,
            tuple(kept for edge in self.edges if (kept := renumber(edge))),
        )


def _run(first: int, last: int) -> Indices:
    return tuple(range(first, last + 1))


def _face_scheme(
    name: str, pieces: dict[str, Indices], reversals: Iterable[Indices], normalizer: Indices, loops: set[str]
) -> Scheme:
    """Build a face scheme from its pieces; mirroring reverses each run in `reversals`."""
    labels = {i: f"{piece}_{n}" for piece, points in pieces.items() for n, i in enumerate(points)}
    mirror = list(range(len(labels)))
    for run in reversals:
        for point, twin in zip(run, reversed(run), strict=True):
            mirror[point] = twin
    parts = dict(pieces)
    parts["brows"] = parts["image_left_brow"] + parts["image_right_brow"]
    parts["eyes"] = parts["image_left_eye"] + parts["image_right_eye"]
    parts["nose"] = parts["nose_bridge"] + parts["nose_base"]
    parts["mouth"] = parts["outer_lips"] + parts["inner_lips"]
    jaw, chin = parts["jaw"], len(parts["jaw"]) // 2
    left, right = (
        [half, parts[f"image_{side}_brow"], parts[f"image_{side}_eye"] + parts.get(f"image_{side}_pupil", ())]
        for side, half in (("left", jaw[: chin + 1]), ("right", jaw[chin + 1 :]))
    )
    middle = [parts["nose"], parts["mouth"]]
    chains = [points + points[:1] * (piece in loops) for piece, points in pieces.items()]
    return Scheme(
        name,
        tuple(labels[i] for i in sorted(labels)),
        parts,
        tuple(mirror),
        normalizer,
        tuple(edge for chain in chains for edge in pairwise(chain)),
        (tuple(sum(side, ()) for side in (left, middle, right)), (*left, *middle, *right)),
    )


_LOOPS = {"image_left_eye", "image_right_eye", "outer_lips", "inner_lips"}

IBUG68 = _face_scheme(
    "ibug68",
    {
        "jaw": _run(0, 16),
        "image_left_brow": _run(17, 21),
        "image_right_brow": _run(22, 26),
        "nose_bridge": _run(27, 30),
        "nose_base": _run(31, 35),
        "image_left_eye": _run(36, 41),
        "image_right_eye": _run(42, 47),
        "outer_lips": _run(48, 59),
        "inner_lips": _run(60, 67),
    },
    [
        *(_run(*ends) for ends in [(0, 16), (17, 26), (31, 35), (48, 54), (55, 59), (60, 64), (65, 67)]),
        _run(36, 39) + _run(42, 45),
        (40, 41, 46, 47),
    ],
    (36, 45),
    _LOOPS,
)

WFLW98 = _face_scheme(
    "wflw98",
    {
        "jaw": _run(0, 32),
        "image_left_brow": _run(33, 41),
        "image_right_brow": _run(42, 50),
        "nose_bridge": _run(51, 54),
        "nose_base": _run(55, 59),
        "image_left_eye": _run(60, 67),
        "image_right_eye": _run(68, 75),
        "outer_lips": _run(76, 87),
        "inner_lips": _run(88, 95),
        "image_left_pupil": (96,),
        "image_right_pupil": (97,),
    },
    [
        *(_run(*ends) for ends in [(0, 32), (55, 59), (76, 82), (83, 87), (88, 92), (93, 95), (96, 97)]),
        _run(33, 37) + _run(42, 46),
        _run(38, 41) + _run(47, 50),
        _run(60, 64) + _run(68, 72),
        _run(65, 67) + _run(73, 75),
    ],
    (60, 72),
    _LOOPS | {"image_left_brow", "image_right_brow"},
)


def numbered_scheme(count: int) -> Scheme:
    """The scheme for a file that only counts its points: 68 and 98 are taken to be the usual faces."""
    known = {len(scheme): scheme for scheme in (IBUG68, WFLW98)}
    if count > MAX_POINTS:
        raise FacefitError(f"{count} points an object; the limit is {MAX_POINTS}")
    return known.get(count) or Scheme(f"points{count}", tuple(str(i) for i in range(count)))


def numbering(names: Iterable[str]) -> list[int] | None:
    """The numbers in names that differ by nothing else, such as 07 or pt7."""
    found = [re.fullmatch(r"(\D*)(\d{1,9})", name) for name in names]
    if len({match and match[1] for match in found}) != 1:
        return None
    return [int(match[2]) for match in found if match] or None


def point_labels(scheme: Scheme) -> tuple[str, ...]:
    """What a file calls the points: their indices, unless the names say more and survive reading."""
    numbers = numbering(scheme.names)
    if scheme.names == numbered_scheme(len(scheme)).names or (numbers and numbers != sorted(numbers)):
        return tuple(map(str, range(len(scheme))))
    return scheme.names
