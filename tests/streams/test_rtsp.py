"""RTSP and RTMP: breaks, goodbyes and certificates."""

import csv
import io
from contextlib import suppress

import av
import numpy as np
import pytest

from streams.scripts import in_turn, read
from streams.servers import Rtsp

pytestmark = pytest.mark.filterwarnings("error")


def test_rtsp_goes_on_after_a_break_with_its_sound_and_ends_at_goodbye(run, serve, packets, tmp_path):
    def broken(camera):
        camera.send_frames(packets)

    def whole(camera):
        camera.send_frames(packets)
        camera.say_goodbye()

    host = serve(Rtsp, in_turn(broken, lambda camera: None, whole))
    status, out, _ = run("track", f"rtsp://{host}/", "--draw", tmp_path / "a.mkv")
    rows = list(csv.DictReader(io.StringIO(out)))
    times = [float(row["time"]) for row in rows]
    assert (status, [int(row["frame"]) for row in rows]) == (0, list(range(20)))
    assert (np.diff(times) > 0.039).all()
    with av.open(str(tmp_path / "a.mkv")) as drawn:
        assert max(sound.time for sound in drawn.decode(audio=0)) == pytest.approx(times[-1], abs=0.1)


def test_rtsp_that_stays_away_ends_with_status_1(run, serve, packets, impatient):
    host = serve(Rtsp, in_turn(lambda camera: camera.send_frames(packets), lambda camera: None))
    status, out, err = run("track", f"rtsp://me:secret@{host}/secret")
    assert (status, out.count("\n")) == (1, 1 + 10)
    assert "did not come back" in err and "secret" not in err


@pytest.mark.parametrize("certificate", ["good", "unknown", "misnamed"])
def test_rtsp_over_tls_is_checked(serve, packets, tls, certificate):
    host = serve(Rtsp, lambda camera: [camera.send_frames(packets), camera.say_goodbye()], tls[certificate])
    times, fault = read(f"rtsps://{host}/")
    assert (len(times), fault is None) == ((10, True) if certificate == "good" else (0, False))


@pytest.mark.parametrize("certificate", ["good", "unknown", "misnamed"])
def test_rtmp_over_tls_says_nothing_to_a_server_that_is_not_trusted(serve, tls, certificate):
    heard = []

    def listen(connection, *_):
        with suppress(OSError):
            heard.extend(connection.recv(1))

    read(f"rtmps://{serve(listen, None, tls[certificate])}/live/secret")
    assert heard == ([3] if certificate == "good" else [])  # RTMP's handshake starts with its version
