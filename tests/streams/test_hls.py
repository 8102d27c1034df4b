"""HLS: links, keys, certificates and playlists that are interrupted."""

import gzip

import numpy as np
import pytest
from cryptography.hazmat.primitives import ciphers, padding

from streams.scripts import in_turn, read, site, unavailable
from streams.servers import Http

pytestmark = pytest.mark.filterwarnings("error")


KEY = b"sixteen byte key"


def playlist(*lines, first=0, has_ended=True):
    lines = [line if line.startswith("#") else f"#EXTINF:0.4,\n{line}" for line in lines]
    head = ["#EXTM3U", "#EXT-X-TARGETDURATION:1", f"#EXT-X-MEDIA-SEQUENCE:{first}"]
    return "\n".join([*head, *lines, "#EXT-X-ENDLIST" if has_ended else ""]).encode()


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
