"""Plain HTTP streams: their ends and breaks, passwords and proxies."""

import base64
import csv
import hashlib
import io
import threading
from urllib.request import parse_http_list, parse_keqv_list

import numpy as np
import pytest

from facefit.video import sources
from streams.scripts import CHUNKED, MULTIPART, in_turn, read, sending, site, unavailable
from streams.servers import Http

pytestmark = pytest.mark.filterwarnings("error")


def test_mjpeg_that_breaks_off_goes_on_and_is_drawn_at_its_times(run, serve, part, tmp_path):
    cut = sending(MULTIPART, part * 5 + part[:50])
    script = in_turn(cut, unavailable, cut, sending(MULTIPART, part * 5 + b"--frame--\r\n"))
    status, out, _ = run("track", f"http://{serve(Http, script)}/", "--draw", tmp_path / "a.mp4")
    rows = list(csv.DictReader(io.StringIO(out)))
    assert (status, [int(row["frame"]) for row in rows]) == (0, list(range(15)))
    np.testing.assert_allclose(read(tmp_path / "a.mp4")[0], [float(row["time"]) for row in rows], atol=1e-4)


def test_a_stream_that_stays_away_is_a_fault(serve, part, impatient):
    host = serve(Http, in_turn(sending(MULTIPART, part * 5), unavailable))
    times, fault = read(f"http://me:secret@{host}/secret")
    assert len(times) == 5
    assert fault.startswith(f"http://{host}: broke off") and "did not come back" in fault


def test_a_chunked_stream_ends_only_with_its_last_chunk(serve, segments):
    def chunks(*blocks):
        return lambda request: [request.begin(CHUNKED), *map(request.chunk, blocks)]

    times, fault = read(f"http://{serve(Http, in_turn(chunks(segments[1]), chunks(segments[0], b'')))}/")
    assert (len(times), fault) == (20, None)
    np.testing.assert_allclose(np.diff(times[10:]), 0.04)


def test_mjpeg_may_end_with_a_plain_boundary_and_its_last_chunk(serve, part):
    def script(request):
        request.begin(MULTIPART | CHUNKED)
        request.chunk(part * 3 + b"--frame\r\n")
        request.chunk(b"")

    times, fault = read(f"http://{serve(Http, script)}/")
    assert (len(times), fault) == (3, None)


def test_a_recording_without_a_length_is_not_played_for_ever(serve, segments):
    times, fault = read(f"http://{serve(Http, sending({}, segments[0]))}/")
    assert len(times) == 10 and "broke off" in fault


@pytest.mark.parametrize("scheme", ["Basic", "Digest"])
@pytest.mark.parametrize("password", ["secret%40", "secret-but-wrong"])
def test_a_password_is_tried_once(serve, segments, scheme, password):
    def md5(text):
        return hashlib.md5(text.encode()).hexdigest()

    def guarded(request):
        proof = request.headers.get("Authorization", "").removeprefix(f"{scheme} ")
        proofs.append(proof)
        expected = base64.b64encode(b"me:secret@").decode()
        if proof and scheme == "Digest":
            proof = parse_keqv_list(parse_http_list(proof))["response"]
            expected = md5(f"{md5('me:door:secret@')}:1:{md5('GET:/a.ts')}")
        if proof == expected:
            request.reply(segments[0])
        else:
            request.reply(status=401, **{"WWW-Authenticate": f'{scheme} realm="door", nonce="1"'})

    proofs = []
    times, fault = read(f"http://me:{password}@{serve(Http, guarded)}/a.ts")
    if "wrong" in password:
        assert "401" in fault and len(proofs) == 2
    else:
        assert (len(times), fault) == (10, None)


def test_a_proxy_gets_the_request_but_never_the_relays_address(serve, segments, monkeypatch):
    url = f"http://{serve(Http, unavailable)}/a.ts"
    monkeypatch.setenv("http_proxy", f"http://{serve(Http, site({url: segments[0]}))}")
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    times, fault = read(url)
    assert (len(times), fault) == (10, None)


def test_a_server_that_accepts_and_stays_silent_does_not_hold_the_reader(serve, part, monkeypatch):
    monkeypatch.setattr(sources, "TIMEOUT", 1)
    monkeypatch.setattr(sources, "LAST_TRY", 0.1)
    is_over = threading.Event()

    def silent(request):
        monkeypatch.setattr(sources, "TIMEOUT", 600)  # for every later try
        if not asked:
            asked.append(request)
            return request.reply(status=503)
        is_over.wait(60)
        asked.append(request)

    asked = []
    times, fault = read(f"http://{serve(Http, in_turn(sending(MULTIPART, part * 5), silent))}/")
    assert (len(times), len(asked)) == (5, 1)
    assert "did not come back in 1 s; read 5 frames" in fault
    is_over.set()
