"""Rebuild a bundled model. Each step goes on where it stopped. docs/weights.md describes them."""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path

from weights.build import Build
from weights.bundle import bundle, calibrate
from weights.default.build import Default, PapersMethod
from weights.default.label import measure_teacher
from weights.detector import train_detector
from weights.heads import learn_last_heads
from weights.landmarks import train_papers_method, train_student
from weights.mesh.train import train_whole_face
from weights.open.build import Open
from weights.open.credits import write_credits
from weights.open.occlusion import learn_hair
from weights.open.renders import renders
from weights.teach import teach

Steps = dict[str, Callable[..., object]]

_SHARED: Steps = {
    "teach": teach,
    "label": lambda build: build.students_faces(),
    "detector": train_detector,
    "landmarks": train_student,
    "mesh": train_whole_face,
    "calibrate": partial(calibrate, after="mesh"),
}
_PAPERS: Steps = {
    "landmarks": train_papers_method,
    "calibrate": partial(calibrate, after="landmarks"),
    "bundle": bundle,
}
_STEPS: dict[str, Steps] = {
    "open": {
        "find": Open.find,
        "renders": renders,
        **_SHARED,
        "hair": learn_hair,
        "bundle": partial(bundle, after="hair"),
        "credits": write_credits,
    },
    "default": {"find": Default.find, **_SHARED, "bundle": bundle},
    "mix": _PAPERS,
    "hpr": _PAPERS,
}
_ON_REQUEST: dict[str, Steps] = {
    "open": {},
    "default": {"measure-teacher": measure_teacher},
    "mix": {"heads": learn_last_heads},
    "hpr": {"heads": learn_last_heads},
}


def _build(model: str, work: Path, data: Path | None) -> Build:
    if (model == "open") == bool(data):
        raise SystemExit("the open model takes no --data, and the others need it")
    if data is None:
        return Open(work)
    return Default(work, data) if model == "default" else PapersMethod(work, data, model)


def main() -> None:
    parser = argparse.ArgumentParser("python -m weights", description=__doc__)
    parser.add_argument("model", choices=_STEPS)
    parser.add_argument("work", type=Path, help="the folder that weights.download has filled")
    parser.add_argument("--data", type=Path, help="the human labels")
    parser.add_argument("--steps", nargs="+", metavar="STEP", help="by default all, in order")
    arguments = parser.parse_args()
    steps = _STEPS[arguments.model]
    known = steps | _ON_REQUEST[arguments.model]
    if not known.keys() >= set(arguments.steps or ()):
        parser.error(f"the steps of {arguments.model} are {', '.join(known)}")
    build = _build(arguments.model, arguments.work.resolve(), arguments.data)
    for name in arguments.steps or steps:
        with build.record.watching(name):
            known[name](build)


if __name__ == "__main__":
    main()
