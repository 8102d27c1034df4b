import itertools
import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

import facefit
from facefit.batch import fitting
from facefit.executors import LARGEST_TASK, TASKS_AHEAD, in_order, open_executor


@pytest.fixture(scope="module")
def model():
    return facefit.load()


@pytest.fixture(scope="module")
def files(photo, tmp_path_factory):
    """Each shows the face at another place."""
    folder = tmp_path_factory.mktemp("photos")
    for index in range(40):
        Image.fromarray(photo[index : index + 240, 120 - index : 340]).save(folder / f"{index:02}.jpg")
    return sorted(folder.iterdir())


@pytest.fixture(scope="module")
def cluster():
    from distributed import LocalCluster

    with LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as local:
        yield local


@settings(derandomize=True, deadline=None, max_examples=15)
@given(st.integers(0, 3000), st.integers(1, 4))
def test_results_keep_the_order_of_the_items(count, threads):
    with ThreadPoolExecutor(threads) as pool:
        assert list(in_order(pool, str, range(count))) == list(map(str, range(count)))


def test_items_are_read_a_bounded_way_ahead():
    items = itertools.count()
    with open_executor() as pool, closing(in_order(pool, abs, items)) as results:
        assert list(itertools.islice(results, 50_000)) == list(range(50_000))
    assert next(items) <= 50_000 + TASKS_AHEAD * LARGEST_TASK


def test_a_batch_equals_single_calls(model, files):
    results = list(facefit.detect_files(files[0].parent))
    assert [result.path for result in results] == files
    for path, faces, error in results:
        single = model.detect(np.asarray(Image.open(path)))
        assert (len(faces), error) == (1, None)
        np.testing.assert_array_equal(faces.points, single.points)
        np.testing.assert_array_equal(faces.confidence, single.confidence)


def test_bad_and_faceless_files_give_empty_faces_and_the_rest_go_on(model, files, tmp_path):
    Image.new("L", (90, 90)).save(tmp_path / "dark.png")
    missing, dark, good = facefit.detect_files(["missing.jpg", tmp_path / "dark.png", files[0]], model)
    assert str(missing.error).startswith("missing.jpg: cannot read")
    assert missing.faces.points.shape == dark.faces.points.shape == (0, 68, 2)
    assert (dark.error, good.error, len(good.faces)) == (None, None, 1)


def test_a_bad_option_is_raised_rather_than_blamed_on_the_files(files):
    with pytest.raises(facefit.FacefitError, match="min_face"):
        next(facefit.detect_files(files, min_face=-1))


@pytest.mark.parametrize(("min_face", "factor"), [(None, 1), (130, 2), (250, 4)])
def test_a_large_jpeg_is_decoded_as_small_as_its_smallest_face_allows(
    model, photo, tmp_path, monkeypatch, min_face, factor
):
    large, exif = Image.fromarray(photo[:300, 100:360]).resize((1301, 1499), Image.BICUBIC), Image.Exif()
    exif[0x0112] = 6
    large.transpose(Image.ROTATE_90).save(tmp_path / "a.jpg", exif=exif, quality=95)
    decoded, decode = [], fitting.decode_reduced
    monkeypatch.setattr(
        fitting, "decode_reduced", lambda *given: decoded.append(decode(*given)) or decoded[0]
    )
    ((_, faces, _),) = facefit.detect_files(tmp_path, min_face=min_face)
    whole = model.detect(tmp_path / "a.jpg", min_face=min_face)
    assert decoded[0].factor == factor
    assert faces.points.dtype == np.float32
    assert np.linalg.norm(faces.points[0] - whole.points[0], axis=-1).mean() < 4  # of a face of 470 pixels
    assert faces.error[0].mean() == pytest.approx(whole.error[0].mean(), rel=0.3)


def test_a_cluster_trains_the_model_that_threads_train(model, files, cluster):
    samples = [facefit.Sample(path, faces.points[0, 36:48]) for path, faces, _ in facefit.detect_files(files)]
    dataset = facefit.Dataset(model.scheme.subset(range(36, 48)), samples)
    with open_executor(cluster.scheduler_address) as executor:
        remote = facefit.train(dataset, "sdm", effort=0.02, executor=executor)
    assert cluster.scheduler.n_tasks > 0
    local = facefit.train(dataset, "sdm", effort=0.02)
    fits = [trained.align(files[3], samples[3].box).points for trained in (remote, local)]
    np.testing.assert_allclose(*fits, atol=0.05)


def test_a_cluster_that_loses_a_worker_writes_what_threads_write(run, files, cluster, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # which the workers know nothing of
    for copy in range(5):
        (tmp_path / f"photos/{copy}").mkdir(parents=True)
        for path in files:
            (tmp_path / f"photos/{copy}/{path.name}").symlink_to(path)
    (tmp_path / "photos/3/bad.jpg").write_text("no picture")
    facefit.load().save("model.safetensors")
    command = ("detect", "photos", "--model", "model.safetensors", "-o")
    clean = run(*command, "clean.csv")
    victim, output = cluster.workers[0].pid, tmp_path / "cluster.csv"

    def kill_midway():
        for _ in range(6000):
            if output.exists() and (rows := output.read_bytes().count(b"\n")) > 5:
                os.kill(victim, signal.SIGKILL)
                return rows
            time.sleep(0.01)

    with ThreadPoolExecutor(1) as watcher:
        killed_at = watcher.submit(kill_midway)
        status, _, log = run(*command, output, "--cluster", cluster.scheduler_address, "--draw", "drawn")
    assert killed_at.result() < 200
    assert output.read_bytes() == (tmp_path / "clean.csv").read_bytes()
    assert status == clean[0] == 1
    assert clean[2].splitlines()[-1] in log
    assert len(list(tmp_path.glob("drawn/*/[0-9]*.jpg"))) == 200


def test_an_address_that_is_no_scheduler_is_one_line(run, photo_path):
    status, _, log = run("detect", photo_path, "--cluster", "nonsense://127.0.0.1")
    assert status == 1
    assert log.startswith("facefit: nonsense://127.0.0.1: cannot reach a Dask scheduler")
