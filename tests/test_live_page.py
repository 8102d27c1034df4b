"""The live page in Chromium, with a file as its camera: a true state and a next step, whatever happens."""

import re
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager
from io import BytesIO

import numpy as np
import pytest
from PIL import Image
from test_live import encoded

playwright = pytest.importorskip("playwright.sync_api")
pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on the PATH")
expect = playwright.expect
expect.set_options(timeout=30_000)
RUNNING = re.compile(r"1 face .* \d+ frames a second")


@contextmanager
def serving(folder, *options):
    """The command's process and its address. Its working folder must stay empty."""
    command = [sys.executable, "-m", "facefit", "live", *map(str, options)]
    with subprocess.Popen(command, cwd=folder, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield (
                process,
                next(m[0] for line in process.stderr if (m := re.search(r"http://127.0.0.1:\d+/", line))),
            )
        finally:
            process.kill()
    assert not list(folder.iterdir())


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("server"), "--port", 0) as (_, address):
        yield address


@pytest.fixture(scope="module")
def browser(tmp_path_factory, photo):
    camera = tmp_path_factory.mktemp("camera") / "camera.mjpeg"
    camera.write_bytes(encoded(Image.fromarray(photo[:300, 30:430])) * 2)
    flags = ["--use-fake-ui-for-media-stream", "--use-fake-device-for-media-stream"]
    flags += [f"--use-file-for-fake-video-capture={camera}", "--disable-quic", "--disable-gpu"]
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=shutil.which("chromium"), args=flags)


@pytest.fixture
def page(browser):
    page = browser.new_page(viewport={"width": 800, "height": 700})
    requests, errors = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", lambda error: errors.append(error))
    yield page
    page.close()
    assert not errors and all(url.startswith("http://127.0.0.1:") for url in requests)


def expect_only(page, problem):
    """Nothing old is left, and the message can be seen."""
    expect(page.locator("#problem")).to_contain_text(problem)
    assert page.locator("#view").is_hidden() and page.locator("#plots").is_hidden()
    assert not page.locator("#speed").text_content() and not page.locator("#faces tr").count()
    if problem:
        expect(page.locator("#problem")).to_be_in_viewport()


def test_the_camera_is_shown_and_plotted_until_it_is_stopped(page, address, tmp_path):
    page.set_viewport_size({"width": 375, "height": 700})
    page.goto(address)
    page.click("#camera")
    expect(page.locator("#speed")).to_contain_text(RUNNING)
    expect(page.locator("#faces td")).to_have_text(["0", re.compile(r"\d\.\d\d"), *[re.compile(r"\d")] * 4])
    expect(page.locator("#plots")).to_be_visible()
    view = np.asarray(Image.open(BytesIO(page.locator("#view").screenshot())).convert("RGB"), int)
    assert (np.abs(view - (0, 230, 170)).max(axis=-1) < 30).sum() > 200
    page.screenshot(path=tmp_path / "phone.png", full_page=True)
    page.click("#camera")
    expect_only(page, "")


def test_the_last_photo_wins_and_turned_faces_can_be_sought(page, address, photo, tmp_path):
    Image.fromarray(photo).resize((2500, 2500)).save(tmp_path / "large.jpg")
    Image.fromarray(np.hstack([photo[:256], photo[:256, ::-1], photo[255::-1]])).save(tmp_path / "three.png")
    page.goto(address)
    for name in ("large.jpg", "three.png"):
        page.set_input_files("#file", tmp_path / name)
    expect(page.locator("#faces tr")).to_have_count(2)
    page.check("#turned")
    expect(page.locator("#faces tr")).to_have_count(3)
    drop = page.evaluate_handle("d = new DataTransfer(), d.items.add(new File(['x'], '<b>a.jpg')), d")
    page.dispatch_event("#stage", "drop", {"dataTransfer": drop})
    expect_only(page, "<b>a.jpg is not a picture")


def test_the_mesh_can_be_switched_on(page, address, photo_path):
    page.goto(address)
    page.set_input_files("#file", photo_path)
    expect(page.locator("#faces tr")).to_have_count(1)
    plain = page.locator("#view").screenshot()
    page.check("#mesh")
    expect(page.locator("#whole")).to_contain_text(re.compile(r"\d+ cm away; gaze -?\d+°.*mouthSmile"))
    assert page.locator("#view").screenshot() != plain


@pytest.mark.parametrize(
    ("error", "words"),
    [
        ("NotAllowedError", "site settings"),
        ("NotFoundError", "No camera was found"),
        ("NotReadableError", "is busy"),
    ],
)
def test_a_camera_that_cannot_be_had(page, address, error, words):
    page.add_init_script(
        f"navigator.mediaDevices.getUserMedia = async () => {{ throw new DOMException('', '{error}') }}"
    )
    page.goto(address)
    page.click("#camera")
    expect_only(page, words)
    expect(page.locator("#camera")).to_have_text("Start camera")


def test_a_camera_that_is_unplugged(page, address):
    page.add_init_script(
        """const open = navigator.mediaDevices.getUserMedia.bind(navigator.mediaDevices);
        navigator.mediaDevices.getUserMedia = async (wish) => (window.media = await open(wish));"""
    )
    page.goto(address)
    page.click("#camera")
    expect(page.locator("#speed")).to_contain_text(RUNNING)
    page.evaluate("[track] = media.getTracks(), track.stop(), track.dispatchEvent(new Event('ended'))")
    expect_only(page, "was disconnected")


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGSTOP")
def test_a_server_that_is_suspended_and_then_replaced_by_another_models(page, tmp_path, photo_path):
    import facefit

    model = facefit.load()
    eyes = facefit.Dataset(model.scheme, [facefit.Sample(photo_path, model.detect(photo_path).points[0])] * 6)
    facefit.train(eyes.select_points(model.scheme.part("eyes")), "ti-sdm", effort=0.02).save(
        tmp_path / "eyes"
    )
    (folder := tmp_path / "server").mkdir()
    with serving(folder, "--port", 0) as (process, address):
        page.goto(address)
        page.click("#camera")
        expect(page.locator("#speed")).to_contain_text(RUNNING)
        process.send_signal(signal.SIGSTOP)
        expect_only(page, "does not answer")
    with serving(folder, "--port", address.strip("/").rpartition(":")[2], "--model", tmp_path / "eyes"):
        expect(page.locator("#speed")).to_contain_text(RUNNING)
        expect(page.locator("#problem")).to_be_empty()
        page.check("#mesh")
        expect(page.locator("#problem")).to_contain_text("This model has no mesh")
