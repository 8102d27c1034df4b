"""Live sources: their clocks, their ends and breaks, and their certificates."""

import base64
import csv
import errno
import gzip
import hashlib
import io
import ssl
import threading
import time
from contextlib import ExitStack, suppress
from itertools import count
from types import SimpleNamespace
from urllib.request import parse_http_list, parse_keqv_list

import numpy as np
import pytest
import trustme
from cryptography.hazmat.primitives import ciphers, padding
from PIL import Image
from stream_servers import Http, Rtsp, serving

from facefit import FacefitError
from facefit.video.clock import Clock

av = pytest.importorskip("av")

from facefit.video import connection, live_queue, sources  # noqa: E402
from facefit.video.read import Video  # noqa: E402

pytestmark = pytest.mark.filterwarnings("error")

MULTIPART = {"Content-Type": "multipart/x-mixed-replace; boundary=frame"}
CHUNKED = {"Transfer-Encoding": "chunked"}
KEY = b"sixteen byte key"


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


def playlist(*lines, first=0, has_ended=True):
    lines = [line if line.startswith("#") else f"#EXTINF:0.4,\n{line}" for line in lines]
    head = ["#EXTM3U", "#EXT-X-TARGETDURATION:1", f"#EXT-X-MEDIA-SEQUENCE:{first}"]
    return "\n".join([*head, *lines, "#EXT-X-ENDLIST" if has_ended else ""]).encode()


def site(pages):
    """Each page is a body, or a script."""

    def script(request):
        page = pages.get(request.path)
        if callable(page):
            page(request)
        else:
            request.reply(page or b"", 200 if page else 404)

    return script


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


def test_a_recording_without_a_length_is_not_played_for_ever(serve, segments):
    times, fault = read(f"http://{serve(Http, sending({}, segments[0]))}/")
    assert len(times) == 10 and "broke off" in fault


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


def test_times_go_on_after_the_length_of_a_break():
    clock = Clock(0.04, follows_arrival=False)
    times = [clock.tick(stamp, 0) for stamp in (50, 50.04)]
    for stamps in ((7, 7.1), (None, 0.04, 0.1)):  # RTSP's first frame may have no timestamp
        clock.resume(3)
        times += [clock.tick(stamp, 0) for stamp in stamps]
    assert times == pytest.approx([50, 50.04, 53.04, 53.14, 56.14, 56.18, 56.24])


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


def encrypted(data):
    padder = padding.PKCS7(128).padder()
    cipher = ciphers.Cipher(ciphers.algorithms.AES(KEY), ciphers.modes.CBC(bytes(16))).encryptor()
    return cipher.update(padder.update(data) + padder.finalize())


@pytest.mark.parametrize("certificate", ["good", "unknown", "misnamed"])
@pytest.mark.parametrize(
    "link", ["start", "variant", "segment", "key", "redirected start", "redirected segment"]
)
def test_every_certificate_of_hls_is_checked(serve, segments, tls, certificate, link):
    pages = {"/a/key": KEY, "/a/0.ts": encrypted(segments[0])}
    home, other = (f"https://{serve(Http, site(pages), tls[name])}" for name in ("good", certificate))

    def url(kind, path):
        if link == f"redirected {kind}":
            pages[f"/moved{path}"] = lambda request: request.reply(status=302, Location=other + path)
            return f"{home}/moved{path}"
        return (other if link == kind else home) + path

    key = f'#EXT-X-KEY:METHOD=AES-128,URI="{url("key", "/a/key")}",IV=0x{"0" * 32}'
    pages["/a/list.m3u8"] = playlist(key, url("segment", "/a/0.ts"))
    pages["/secret"] = f"#EXTM3U\n#EXT-X-STREAM-INF:BANDWIDTH=1\n{url('variant', '/a/list.m3u8')}\n".encode()
    times, fault = read(url("start", "/secret"))
    if certificate == "good":
        assert (len(times), fault) == (10, None)
    else:
        assert not times and "a certificate is not trusted" in fault


def test_hls_links_are_relative_to_where_a_redirect_led_and_may_be_ranges(serve, segments):
    def ranged(request):
        start, end = map(int, request.headers["Range"].removeprefix("bytes=").split("-"))
        extent = {"Content-Range": f"bytes {start}-{end}/{len(whole)}"}
        request.reply(whole[start : end + 1], 206, **extent)

    whole = b"".join(segments)
    first, second, third = map(len, segments)
    lines = [
        f"#EXT-X-BYTERANGE:{first}@0",
        "../all ü.ts?k=a%2Fb",
        f"#EXT-X-BYTERANGE:{third}@{first + second}",
    ]
    pages = {
        "/": lambda request: request.reply(status=302, Location="/a/b/list"),
        "/a/b/list": playlist(*lines, lines[1]),
        "/a/all%20%C3%BC.ts?k=a%2Fb": ranged,
    }
    times, _ = read(f"http://{serve(Http, site(pages))}/")
    np.testing.assert_allclose(np.subtract(times, times[0]), np.r_[0:10, 20:30] / 25, atol=1e-6)


def test_a_packed_playlist_is_read_and_its_cookie_is_sent_back(serve, segments):
    headers = {"Content-Encoding": "gzip", "Set-Cookie": "ticket=1"}
    pages = {
        "/": lambda request: request.reply(gzip.compress(playlist("0.ts")), **headers),
        "/0.ts": lambda request: request.reply(segments[0], 200 if request.headers["Cookie"] else 403),
    }
    times, fault = read(f"http://{serve(Http, site(pages))}/")
    assert (len(times), fault) == (10, None)


def test_a_playlist_cannot_name_a_file(serve, segments, tmp_path, impatient):
    (tmp_path / "a.ts").write_bytes(segments[0])
    times, fault = read(f"http://{serve(Http, site({'/': playlist((tmp_path / 'a.ts').as_uri())}))}/")
    assert not times and "not supported" in fault


def test_a_missing_segment_is_a_fault(serve, segments):
    pages = {"/": playlist("0.ts", "1.ts", "2.ts"), "/0.ts": segments[0], "/2.ts": segments[2]}
    times, fault = read(f"http://{serve(Http, site(pages))}/")
    assert len(times) == 20 and "frames are missing" in fault


@pytest.mark.parametrize("then", ["comes back", "starts anew", "stays away", "stops growing"])
def test_live_hls_that_is_interrupted(serve, segments, impatient, then):
    def listing(*lines, **options):
        return lambda request: request.reply(playlist(*lines, **options))

    opening = listing("0.ts", "1.ts", first=50, has_ended=False)
    later, n_frames, cause = {
        "comes back": (listing("0.ts", "1.ts", "2.ts", first=50), 30, None),
        "starts anew": (listing("0.ts"), 30, None),
        "stays away": (unavailable, 20, "broke off: the server answered 503"),
        "stops growing": (opening, 20, "broke off: the playlist stopped growing"),
    }[then]
    pages = {f"/{number}.ts": segment for number, segment in enumerate(segments)}
    pages["/1.ts"] = in_turn(unavailable, lambda request: request.reply(segments[1]))
    pages["/"] = in_turn(opening, unavailable, later)
    times, fault = read(f"http://{serve(Http, site(pages))}/")
    assert len(times) == n_frames
    assert cause in fault if cause else fault is None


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
