"""What the servers answer, and a reader that checks what every stream must keep to."""

from itertools import count

import numpy as np

from facefit import FacefitError
from facefit.video.read import Video

MULTIPART = {"Content-Type": "multipart/x-mixed-replace; boundary=frame"}
CHUNKED = {"Transfer-Encoding": "chunked"}


def read(source):
    """The frames' times, and the fault or None. Numbers must count up and times must rise."""
    frames = []
    fault = None
    try:
        with Video(source) as video:
            frames.extend(video)
    except FacefitError as error:
        fault = str(error)
        assert "secret" not in fault and "\n" not in fault
    times = [frame.time for frame in frames]
    assert [frame.number for frame in frames] == list(range(len(frames)))
    assert (np.diff(times) > 0).all()
    return times, fault


def in_turn(*scripts):
    """Answers each request with the next script; the last one goes on."""
    turns = count()
    return lambda request: scripts[min(next(turns), len(scripts) - 1)](request)


def sending(headers, body):
    def script(request):
        request.begin(headers)
        request.wfile.write(body)

    return script


def unavailable(request):
    request.reply(status=503)


def site(pages):
    """Each page is a body, or a script."""

    def script(request):
        page = pages.get(request.path)
        if callable(page):
            page(request)
        else:
            request.reply(page or b"", 200 if page else 404)

    return script
