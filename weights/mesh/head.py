"""ICT-FaceKit's 3D head, in millimetres and the camera's axes: x right, y down, z away."""

import json
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from weights.build import Build
from weights.sources import HEAD
from weights.tables import Table

# Runs of its vertices. Lashes and the eyes' films, which come after, are not drawn.
SKIN = slice(0, 11248)
MOUTH = slice(11248, 13294)
EYE_SOCKETS = slice(13294, 14062)
GUMS = slice(14062, 17039)
TEETH = slice(17039, 21451)
EYEBALLS = (slice(23021, 23791), slice(21451, 22221))  # the image's left first
IRISES = (slice(23791, 24591), slice(22221, 23021))
N_VERTICES = 24591

_N_IDENTITIES = 60
_AXES = np.array([10, -10, -10], "f")


@dataclass(frozen=True)
class Head:
    neutral: np.ndarray  # (v, 3)
    identities: np.ndarray  # (k, v, 3) a standard deviation along each
    expressions: dict[str, np.ndarray]  # (v, 3) each
    triangles: np.ndarray
    landmarks: np.ndarray  # (68,) vertices

    def shape(self, identity: np.ndarray, expression: dict[str, float]) -> np.ndarray:
        person = self.neutral + np.tensordot(identity.astype("f"), self.identities[: len(identity)], 1)
        return person + sum(
            np.float32(weight) * self.expressions[name] for name, weight in expression.items()
        )


def _lines(file: Path, tag: str) -> list[str]:
    return [line[len(tag) :] for line in file.read_text().splitlines() if line.startswith(tag)]


def _read(folder: Path) -> Table:
    def vertices(name: str) -> np.ndarray:
        return np.loadtxt(_lines(folder / f"{name}.obj", "v ")[:N_VERTICES], "f") * _AXES

    facts = json.loads((folder / "vertex_indices.json").read_text())
    neutral = vertices("generic_neutral_mesh")
    polygons = [
        [int(corner.split("/")[0]) - 1 for corner in line.split()]
        for line in _lines(folder / "generic_neutral_mesh.obj", "f ")
    ]
    triangles = np.array([(p[0], p[i], p[i + 1]) for p in polygons for i in range(1, len(p) - 1)])
    is_drawn = np.arange(triangles.max() + 1) < N_VERTICES
    for iris in IRISES:  # they are painted on the eyeballs
        is_drawn[iris] = False
    return {
        "neutral": neutral,
        "identities": np.array([vertices(f"identity{n:03}") - neutral for n in range(_N_IDENTITIES)]),
        "names": np.array(facts["expressions"]),
        "expressions": np.array([vertices(name) - neutral for name in facts["expressions"]]),
        "triangles": triangles[is_drawn[triangles].all(axis=1)],
        "landmarks": np.array(facts["idx_to_landmark_verts"]),
    }


@cache
def load_head(build: Build) -> Head:
    parts = build.kept("head", lambda: _read(HEAD.folder(build.work)))
    expressions = dict(zip(parts.pop("names").tolist(), parts.pop("expressions"), strict=True))
    return Head(expressions=expressions, **parts)
