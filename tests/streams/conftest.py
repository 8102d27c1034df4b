import io
import ssl
from contextlib import ExitStack

import av
import numpy as np
import pytest
import trustme
from PIL import Image

from facefit.video import live_queue, sources
from streams.servers import serving


@pytest.fixture(autouse=True)
def no_drops(monkeypatch):
    monkeypatch.setattr(live_queue, "PATIENCE", 1000)
    monkeypatch.setattr(sources, "RETRY_PAUSE", 0.01)


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(sources, "TIMEOUT", 1)


@pytest.fixture
def serve():
    with ExitStack() as servers:
        yield lambda *arguments: servers.enter_context(serving(*arguments))


@pytest.fixture(scope="module")
def portrait(photo):
    return np.ascontiguousarray(photo[20:220, 100:340])


@pytest.fixture(scope="module")
def part(portrait):
    """One picture of an MJPEG stream."""
    Image.fromarray(portrait).save(jpeg := io.BytesIO(), "JPEG")
    head = b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n" % jpeg.tell()
    return head + jpeg.getvalue() + b"\r\n"


def encoded(portrait, format, first=0):
    """Ten frames of H.264: the file, and its packets."""
    packets = []
    with av.open(file := io.BytesIO(), "w", format) as container:
        stream = container.add_stream("libx264", 25, {"tune": "zerolatency"})
        stream.codec_context.height, stream.codec_context.width = portrait.shape[:2]
        for number in range(first, first + 10):
            frame = av.VideoFrame.from_ndarray(portrait)
            frame.pts = number
            (packet,) = stream.encode(frame)
            packets.append(bytes(packet))
            container.mux(packet)
    return file.getvalue(), packets


@pytest.fixture(scope="module")
def segments(portrait):
    return [encoded(portrait, "mpegts", first)[0] for first in (0, 10, 20)]


@pytest.fixture(scope="module")
def packets(portrait):
    return encoded(portrait, "h264")[1]


@pytest.fixture
def tls(tmp_path, monkeypatch):
    """Server settings: with a good certificate, one from an unknown authority, and one for another host."""
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "authority.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "authority.pem"))
    certificates = {
        "good": authority.issue_cert("127.0.0.1"),
        "unknown": trustme.CA().issue_cert("127.0.0.1"),
        "misnamed": authority.issue_cert("other.example"),
    }
    contexts = {name: ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER) for name in certificates}
    for name, certificate in certificates.items():
        certificate.configure_cert(contexts[name])
    return contexts
