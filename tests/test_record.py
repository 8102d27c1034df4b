"""What a build may read, and the terms that follow from what it did."""

import sys
from contextlib import suppress

import numpy as np
import pytest
from PIL import Image

import facefit
from facefit.images import read_image
from facefit.modelfile.bundle import BUNDLED_FOLDER
from weights.open.build import Open
from weights.record import ANY_USE, NON_COMMERCIAL_USE, Record, RefusedSource
from weights.sources import DATA, FAIRFACE, FLOWERS, PETS, SOURCES, WIDER


@pytest.fixture
def work(tmp_path):
    """A picture for each of some sources, in the folder of human labels, and somewhere else."""
    work = tmp_path / "work"
    sources = (source.folder(work) for source in (FAIRFACE, FLOWERS, PETS, WIDER))
    for folder in (*sources, tmp_path / "data", tmp_path / "elsewhere"):
        folder.mkdir(parents=True)
        Image.new("L", (8, 8)).save(folder / "a.png")
    return work


def record_of(work, name):
    return Record(work, name, work.parent / "data", only_open=name == "open")


def test_the_terms_follow_from_what_every_step_has_read(work):
    for step, source, terms in (
        ("find", FAIRFACE, ANY_USE),
        ("scan", WIDER, NON_COMMERCIAL_USE),
        ("end", FLOWERS, NON_COMMERCIAL_USE),
    ):
        record = record_of(work, "default")  # as in a new process
        with record.watching(step):
            read_image(source.pictures(work)[0])
        assert record.terms == terms
    assert record.sources == [FAIRFACE, FLOWERS, WIDER]
    assert (work / "default/sources.tsv").read_text() == "find\tfairface\nscan\twider\nend\tflowers\n"


def read_linked(work):
    """After a real picture of that folder."""
    link = FAIRFACE.folder(work) / "b.png"
    link.symlink_to(WIDER.pictures(work)[0])
    for picture in FAIRFACE.pictures(work):
        read_image(picture)


def import_yunet(work):
    sys.modules.pop("yuface", None)
    import yuface  # noqa: F401


@pytest.mark.parametrize(
    ("read", "named"),
    [
        (lambda work: read_image(WIDER.pictures(work)[0]), "WIDER FACE"),
        (lambda work: read_image(PETS.pictures(work)[0]), "terms not stated"),
        (lambda work: read_image(work.parent / "data/a.png"), "300W"),
        (lambda work: read_image(work.parent / "elsewhere/a.png"), "elsewhere"),
        (lambda work: facefit.load(BUNDLED_FOLDER / "default.safetensors"), "earlier facefit model"),
        (read_linked, "WIDER FACE"),
        (import_yunet, "YuNet"),
    ],
)
def test_the_open_build_refuses_a_restricted_source_however_it_is_reached(work, read, named):
    record = record_of(work, "open")
    with (
        pytest.raises(RefusedSource, match=f"step find: .*{named}"),
        record.watching("find"),
        suppress(Exception),
    ):
        read(work)
    assert record.terms == ANY_USE


def test_another_builds_results_bring_its_sources(work):
    default, open_build = record_of(work, "default"), record_of(work, "open")
    for record, name, picture in (
        (open_build, "open", FLOWERS.pictures(work)[0]),
        (default, "default", work.parent / "data/a.png"),
    ):
        with record.watching("find"):
            np.savez(work / name / "found.npz", read_image(picture))
    with default.watching("mesh"):
        np.load(work / "open/found.npz").close()
    assert default.sources == [DATA, FLOWERS]
    with pytest.raises(RefusedSource, match="300W"), open_build.watching("mesh"):
        np.load(work / "default/found.npz")


def test_no_result_is_made_outside_a_step(work):
    with pytest.raises(SystemExit, match="python -m weights open"):
        Open(work).kept("found", lambda: {"points": np.zeros(3)})


def test_info_lists_the_open_models_sources_and_none_is_restricted(run):
    info = facefit.load("open").info
    allowed = {str(source) for source in SOURCES.values() if source.is_open}
    assert str(FAIRFACE) in info["sources"]
    assert set(info["sources"]) <= allowed
    lines = run("info", "open")[1].splitlines()
    assert all(any(line.endswith(text) for line in lines) for text in (*info["sources"], ANY_USE))


@pytest.mark.parametrize("name", ["default", "mix", "hpr"])
def test_info_says_that_the_other_models_are_restricted(run, name):
    assert NON_COMMERCIAL_USE in run("info", name)[1]


def test_writing_a_file_is_not_reading_it(work):
    record, file = record_of(work, "open"), work.parent / "elsewhere/new.safetensors"
    with record.watching("bundle"):
        file.write_bytes(b"weights")
        with pytest.raises(RefusedSource):
            file.read_bytes()
    assert record.sources == []
