import mimetypes
import socket
from io import BytesIO
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import facefit

testclient = pytest.importorskip("fastapi.testclient")
server = pytest.importorskip("facefit.live.server")


def encoded(picture, format="JPEG"):
    picture.save(buffer := BytesIO(), format, quality=92)
    return buffer.getvalue()


@pytest.fixture(scope="module")
def client():
    return testclient.TestClient(server.create_app(facefit.load()), "http://127.0.0.1:8765")


def test_a_photo_gets_the_librarys_answer(client, photo_path):
    (face,) = client.post("/photo", content=photo_path.read_bytes()).json()["faces"]
    assert np.abs(face["points"] - facefit.load().detect(photo_path).points[0]).mean() < 0.5


def test_the_pages_types_do_not_depend_on_the_systems_table(client, monkeypatch):
    mimetypes.init()
    types = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
    for suffix in types:
        monkeypatch.setitem(mimetypes.types_map, suffix, "text/plain")
    for path in (Path(server.__file__).parent / "page").iterdir():
        answer = client.get(f"/{path.name}")
        assert answer.content == path.read_bytes()
        assert answer.headers["content-type"].startswith(types[path.suffix])
    assert client.get("/server.py").status_code == 404


def test_each_page_has_its_own_tracker(client, photo):
    face, blank = (encoded(Image.fromarray(pixels)) for pixels in (photo, 0 * photo))
    steps = [("a", 0, face), ("a", 0.1, blank), ("a", 5, blank), ("a", 5.1, face), ("b", 5.1, face)]
    answers = [
        client.post(f"/frame?stream={name}&time={time}", content=body).json() for name, time, body in steps
    ]
    assert [[face["id"] for face in answer["faces"]] for answer in answers] == [[0], [], [], [1], [0]]


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Origin": "http://127.0.0.1:8765"}, 200),
        ({"Host": "localhost:1", "Origin": "http://localhost:1"}, 200),
        ({"Host": "[::1]:8765"}, 200),
        ({"Origin": "http://other.example"}, 403),
        ({"Origin": "http://127.0.0.1:8766"}, 403),
        ({"Origin": "null"}, 403),
        ({"Host": "rebound.example:8765", "Origin": "http://rebound.example:8765"}, 403),
        ({"Host": "["}, 403),
    ],
)
def test_other_sites_are_refused(client, photo_path, headers, status):
    assert client.post("/photo", content=photo_path.read_bytes(), headers=headers).status_code == status
    assert client.get("/", headers=headers).status_code == status


def test_bad_and_large_uploads_are_refused(client, photo_path):
    jpeg = photo_path.read_bytes()
    for body in (b"", jpeg[:3000], encoded(Image.new("L", (9, 9)), "PNG")):
        assert client.post("/photo", content=body).status_code == 400
    for body in (iter([jpeg, bytes(server.MAX_BYTES)]), encoded(Image.new("L", (4200, 4200)))):
        assert client.post("/photo", content=body).status_code == 413
    assert client.post("/frame?stream=a&time=nan", content=jpeg).status_code == 400


def test_a_busy_port_is_one_line(run):
    with socket.create_server(("127.0.0.1", 0)) as busy:
        status, _, err = run("live", "--port", busy.getsockname()[1])
    assert status == 1 and "cannot listen" in err and err.count("\n") == 1
