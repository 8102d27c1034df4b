"""Runs every example in the package's docstrings."""

import doctest
from importlib import import_module
from pathlib import Path

import av
import numpy as np
import pytest

import facefit

PACKAGE = Path(facefit.__file__).parent
MODULES = [
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__")
    for path in sorted(PACKAGE.rglob("*.py"))
    if b">>> " in path.read_bytes()
]


def write_video(path, picture):
    """Three frames of one picture."""
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", 25, height=picture.shape[0], width=picture.shape[1])
        for _ in range(3):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture, format="rgb24")))
        container.mux(stream.encode())
    return path


@pytest.fixture(scope="module")
def video(tmp_path_factory, photo):
    return write_video(tmp_path_factory.mktemp("video") / "video.mp4", photo)


@pytest.mark.parametrize("module", MODULES)
def test_a_modules_examples_give_what_they_show(module, photo_path, video, tmp_path):
    docstrings = [found for found in doctest.DocTestFinder().find(import_module(module)) if found.examples]
    assert docstrings
    for docstring in docstrings:
        folder = tmp_path / docstring.name
        folder.mkdir()
        # Not the module's own names: an example must import what a user would have to.
        docstring.globs = {
            "facefit": facefit,
            "np": np,
            "photo": photo_path,
            "video": video,
            "folder": folder,
        }
        report = []
        outcome = doctest.DocTestRunner(verbose=False).run(docstring, out=report.append)
        assert not outcome.failed, "".join(report)


@pytest.mark.parametrize("name", sorted(set(facefit.__all__) - {"FacefitError", "EXPRESSIONS"}))
def test_every_public_name_has_an_example_that_is_run(name):
    value = getattr(facefit, name)
    assert value.__module__ in MODULES
    assert any(docstring.examples for docstring in doctest.DocTestFinder().find(value))
