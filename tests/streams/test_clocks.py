"""The times of live frames, and cameras that make their reader wait."""

import errno
import io
import threading
import time
from itertools import count
from types import SimpleNamespace

import av
import numpy as np
import pytest

from facefit.video import connection, sources
from facefit.video.clock import Clock
from facefit.video.read import Video
from streams.scripts import MULTIPART, read
from streams.servers import Http

pytestmark = pytest.mark.filterwarnings("error")


def test_mjpeg_is_timed_by_arrival(serve, part, monkeypatch):
    clock = SimpleNamespace(now=100.0)
    monkeypatch.setattr(connection, "time", SimpleNamespace(monotonic=lambda: clock.now))
    taken = threading.Semaphore(0)

    def five_a_second(request):
        request.begin(MULTIPART)
        for _ in range(50):
            request.wfile.write(part)
            assert taken.acquire(timeout=60)
            clock.now += 0.2
        request.wfile.write(b"--frame--\r\n")

    times = []
    with Video(f"http://{serve(Http, five_a_second)}/") as video:
        for frame in video:
            times.append(frame.time)
            taken.release()
    np.testing.assert_allclose(times, np.arange(50) / 5, atol=1e-6)


def test_bare_h264_is_timed_by_arrival(serve, packets, monkeypatch):
    clock = SimpleNamespace(now=100.0)
    monkeypatch.setattr(connection, "time", SimpleNamespace(monotonic=lambda: clock.now))
    has_begun = threading.Event()

    def with_a_pause(link, *_):
        link.sendall(b"".join(packets))
        if has_begun.wait(60):
            clock.now += 7
        link.sendall(b"".join(packets))

    with Video(f"tcp://{serve(with_a_pause, None)}") as video:
        for frame in video:
            has_begun.set()
            last = frame
    assert (last.number, last.time) == (19, pytest.approx(7, abs=0.02))


def test_times_go_on_after_the_length_of_a_break():
    clock = Clock(0.04, follows_arrival=False)
    times = [clock.tick(stamp, 0) for stamp in (50, 50.04)]
    for stamps in ((7, 7.1), (None, 0.04, 0.1)):  # RTSP's first frame may have no timestamp
        clock.resume(3)
        times += [clock.tick(stamp, 0) for stamp in stamps]
    assert times == pytest.approx([50, 50.04, 53.04, 53.14, 56.14, 56.18, 56.24])


@pytest.mark.parametrize("is_stuck", [False, True])
def test_a_camera_that_has_no_frame_ready_is_waited_for(segments, monkeypatch, is_stuck):
    class Camera:
        """Like AVFoundation's: "try again" after every packet."""

        duration = size = None

        def __getattr__(self, name):
            return getattr(recording, name)

        def __enter__(self):
            return self

        def __exit__(self, *_):
            recording.close()

        def demux(self):
            packet = next(recording.demux())
            yield packet
            if packet.size or is_stuck:
                raise av.error.BlockingIOError(errno.EAGAIN, "Resource temporarily unavailable")

    recording = av.open(io.BytesIO(segments[0]))
    monkeypatch.setattr(av, "open", lambda **_: Camera())
    monkeypatch.setattr(connection, "time", SimpleNamespace(monotonic=count().__next__, sleep=time.sleep))
    monkeypatch.setattr(sources, "_camera", lambda *_: sources.Address("camera 0", None, {}))
    times, fault = read(0)
    assert (len(times), fault is not None) == (10, is_stuck)
