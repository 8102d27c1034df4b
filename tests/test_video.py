import csv
import io
import json
import shutil
import threading
from fractions import Fraction
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest

import facefit
from facefit import FacefitError
from facefit.video import live_queue
from facefit.video.sources import locate

av = pytest.importorskip("av")

TIMES = [0.0, 0.04, 0.05, 0.2, 0.233, 0.3, 0.5, 0.54]
STEADY = [number / 25 for number in range(40)]


@pytest.fixture(scope="module")
def portrait(photo):
    return photo[20:220, 100:340]


def film(path, pictures, times, codec="libx264", pixels="yuv420p", sound=None, turn=None, **options):
    with av.open(str(path), "w", options=options) as container:
        stream = container.add_stream(codec, 25, pix_fmt=pixels)
        stream.codec_context.height, stream.codec_context.width = pictures[0].shape[:2]
        stream.codec_context.time_base = stream.time_base = Fraction(1, 1000)
        if turn:
            stream.set_display_rotation(*turn)
        if sound:
            audio = container.add_stream(sound, 16_000, layout="mono")
            tone = av.AudioFrame.from_ndarray(
                np.sin(np.arange(9600, dtype="f4") / 5)[None] / 2, "flt", "mono"
            )
            tone.sample_rate, tone.pts = 16_000, 0
            container.mux(audio.encode(tone) + audio.encode())
        for picture, time in zip(pictures, times, strict=True):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(picture), format="rgb24")
            frame.pts, frame.time_base = round(1000 * time), Fraction(1, 1000)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


@pytest.fixture(scope="module")
def clip(tmp_path_factory, portrait):
    """A variable frame rate, with sound; the fourth frame is blank."""
    pictures = [portrait * (number != 3) for number in range(len(TIMES))]
    return film(tmp_path_factory.mktemp("clips") / "clip.mp4", pictures, TIMES, sound="aac")


@pytest.fixture
def server():
    """A local web server that gives `body` for every address, and lists those `asked` for."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            site.asked.append(self.path)
            self.send_response(200 if site.body else 404)
            if site.has_length:
                self.send_header("Content-Length", str(len(site.body)))
            self.end_headers()
            self.wfile.write(site.body)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as site:
        site.asked, site.body, site.has_length, site.host = [], b"", True, f"127.0.0.1:{site.server_port}"
        threading.Thread(target=site.serve_forever, args=(0.01,)).start()
        yield site
        site.shutdown()


def table(text):
    return list(csv.DictReader(io.StringIO(text)))


def decoded(path, **stream):
    with av.open(str(path)) as container:
        return list(container.decode(**stream or {"video": 0}))


def test_every_frame_gets_a_row_with_the_containers_time(run, clip):
    status, out, err = run("track", clip)
    rows = table(out)
    assert status == 0 and "1 id(s); a face in 7 of 8 frame(s)" in err
    assert [(int(row["frame"]), float(row["time"])) for row in rows] == list(enumerate(TIMES))
    assert [row["id"] for row in rows] == ["0", "0", "0", "", "0", "0", "0", "0"]
    assert rows[3]["x_0"] == "" and rows[0]["smoothed"] == "1" and float(rows[0]["confidence"]) > 0.5


def test_the_command_and_the_iterator_agree(run, clip, tmp_path):
    run("track", clip, "--raw", "-o", tmp_path / "out.jsonl")
    rows = [json.loads(line) for line in (tmp_path / "out.jsonl").read_text().splitlines()]
    for row, (frame, faces) in zip(rows, facefit.track(clip, smooth=False), strict=True):
        assert (row["frame"], row["smoothed"]) == (frame.number, 0)
        assert np.allclose(row["points"], faces.points[0], atol=1e-3) if faces else row["face"] is None


def test_openface_columns_units_and_signs(run, clip):
    own, theirs = (table(run("track", clip, *options)[1]) for options in ([], ["--format", "openface"]))
    start = "frame,face_id,timestamp,confidence,success,pose_Rx,pose_Ry,pose_Rz,x_0,x_1,"
    assert ",".join(theirs[0]).startswith(start) and list(theirs[0])[76] == "y_0"
    assert [row["frame"] + row["success"] for row in theirs[2:5]] == ["31", "40", "51"]
    angles = [-float(own[0]["pitch"]), float(own[0]["yaw"]), float(own[0]["roll"])]
    assert np.allclose([float(theirs[0][f"pose_R{axis}"]) for axis in "xyz"], np.radians(angles), atol=1e-3)
    assert theirs[0]["y_30"] == own[0]["y_30"] and float(theirs[3]["y_30"]) == 0


@pytest.mark.parametrize("is_mirrored", [False, True])
@pytest.mark.parametrize("quarters", range(4))
def test_rotation_is_applied_once(run, portrait, tmp_path, quarters, is_mirrored):
    stored = np.rot90(portrait[:, ::-1] if is_mirrored else portrait, -quarters)
    path = film(tmp_path / "phone.mp4", [stored] * 2, TIMES[:2], turn=(90 * quarters, is_mirrored))
    run("track", path, "--draw", tmp_path / "drawn.mp4")
    for frame, _ in [*facefit.track(path), *facefit.track(tmp_path / "drawn.mp4")]:
        assert np.abs(frame.rgb() - portrait.astype(int)).mean() < 12
    assert decoded(tmp_path / "drawn.mp4")[0].rotation == 0


@pytest.mark.parametrize("pixels", ["yuv420p", "yuv444p10le", "bgr0", "gray"])
def test_any_pixel_format_is_tracked_and_luma_is_not_copied(portrait, tmp_path, pixels):
    path = film(tmp_path / "a.mkv", [portrait], [0], "ffv1", pixels)
    ((frame, faces),) = facefit.track(path)
    assert np.abs(faces.points - facefit.load().detect(portrait).points).mean() < 1
    assert np.shares_memory(frame.grey(), frame.grey()) == (pixels in ("yuv420p", "gray"))


@pytest.mark.parametrize("name", ["a.h264", "a.avi"])
def test_frames_without_timestamps_of_their_own_get_rising_times(portrait, tmp_path, name):
    times = [frame.time for frame, _ in facefit.track(film(tmp_path / name, [portrait] * 12, STEADY[:12]))]
    assert len(times) == 12 and np.all(np.diff(times) > 0)


@pytest.mark.parametrize("suffix", [".mp4", ".mov", ".mkv"])
def test_a_drawing_keeps_the_times_and_the_sound(run, clip, tmp_path, suffix):
    run("track", clip, "--draw", drawn := tmp_path / f"drawn{suffix}")
    frames = decoded(drawn)
    assert np.allclose([frame.time for frame in frames], TIMES, atol=1e-3)
    before, after = (frame.to_ndarray(format="rgb24").astype(int) for frame in (decoded(clip)[0], frames[0]))
    assert (np.abs(after - before).max(axis=-1) > 60).sum() > 100
    heard, kept = (
        np.hstack([f.to_ndarray() for f in decoded(path, audio=0) if f.time >= 0]) for path in (clip, drawn)
    )
    assert np.allclose(heard[:, :9600], kept[:, :9600], atol=0.01)


def test_odd_sizes_late_starts_and_other_sound_are_drawn(run, portrait, tmp_path):
    pictures = [portrait[:199, :239]] * 2
    path = film(tmp_path / "a.mkv", pictures, [0, 0.5], "ffv1", "bgr0", "pcm_s16le", output_ts_offset="900")
    status, out, _ = run("track", path, "--draw", tmp_path / "b.mp4")
    assert status == 0 and [row["time"] for row in table(out)] == ["900.0", "900.5"]
    assert [(frame.time, frame.width) for frame in decoded(tmp_path / "b.mp4")] == [(0, 240), (0.5, 240)]
    sound = decoded(tmp_path / "b.mp4", audio=0)
    assert sum(f.samples / f.sample_rate for f in sound) == pytest.approx(0.6, abs=0.06)


@pytest.mark.parametrize(
    ("suffix", "options"), [(".mkv", {}), (".avi", {}), (".mp4", {"movflags": "faststart"})]
)
def test_a_truncated_file_leaves_its_rows_and_a_playable_drawing(run, portrait, tmp_path, suffix, options):
    noise = np.random.default_rng(0).integers(0, 20, (40, *portrait.shape), np.uint8)
    path = film(tmp_path / f"a{suffix}", portrait // 2 + noise, STEADY, **options)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    status, out, err = run("track", path, "--draw", tmp_path / "b.mp4")
    assert status == 1 and f"{path}: is cut short" in err
    assert 1 < len(table(out)) == len(decoded(tmp_path / "b.mp4")) < 40


def test_a_file_cannot_point_to_other_files_or_addresses(clip, tmp_path, server):
    shutil.copy(clip, tmp_path / "other.mp4")
    playlist = f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\nhttp://{server.host}/a.ts\n#EXT-X-ENDLIST\n"
    for name, text in (("a.m3u8", playlist), ("a.mp4", "ffconcat version 1.0\nfile other.mp4\n")):
        (tmp_path / name).write_text(text)
        with pytest.raises(FacefitError, match="not a video"):
            next(facefit.track(tmp_path / name))
    assert not server.asked


@pytest.mark.parametrize("has_length", [True, False])
def test_a_stream_is_live_only_if_it_has_no_known_end(
    run, portrait, tmp_path, server, monkeypatch, has_length
):
    monkeypatch.setattr(live_queue, "PATIENCE", -1)
    server.body, server.has_length = film(tmp_path / "a.ts", [portrait] * 40, STEADY).read_bytes(), has_length
    status, out, err = run("track", f"http://me:secret@{server.host}/secret", "--draw", tmp_path / "a.mp4")
    rows = table(out)
    assert rows[-1]["frame"] == "39" and "secret" not in out + err
    assert ("broke off" in err) == (status == 1) == (len(rows) < 40) == (not has_length)
    assert len(decoded(tmp_path / "a.mp4")) == len(rows)


def test_secrets_in_an_address_are_never_shown(run, server):
    status, _, err = run("track", f"http://me:secret@{server.host}/secret?key=secret")
    assert status == 1 and server.host in err and "404" in err and "secret" not in err
    for password in ("secret@secret", "secret/secret", "secret#", "secret?"):
        assert "secret" not in locate(f"rtsp://me:{password}@camera/a").name


@pytest.mark.parametrize(
    ("platform", "source", "file", "driver"),
    [
        ("linux", "2", "/dev/video2", "v4l2"),
        ("darwin", 0, "0", "avfoundation"),
        ("win32", "video=A", "video=A", "dshow"),
        ("win32", "video=USB2.0 HD", "video=USB2.0 HD", "dshow"),
        ("win32", "video=A/V Capture", "video=A/V Capture", "dshow"),
    ],
)
def test_cameras_are_opened_by_the_platforms_driver(monkeypatch, platform, source, file, driver):
    monkeypatch.setattr("sys.platform", platform)
    assert locate(source).arguments.items() >= {"file": file, "format": driver}.items()


@pytest.mark.parametrize("platform", ["linux", "win32"])
def test_a_file_named_like_a_camera_is_a_file(tmp_path, monkeypatch, platform):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "video=1.mp4").touch()
    monkeypatch.setattr("sys.platform", platform)
    assert locate("video=1.mp4").path.is_file()


@pytest.mark.parametrize(("waited", "expected"), [(0, [0, 1, 2]), (1, [2])])
def test_a_late_reader_gets_the_newest_item_and_then_the_error(monkeypatch, waited, expected):
    drawn, released, taken = threading.Event(), threading.Event(), []

    def items():
        yield from range(3)
        drawn.set()
        raise FacefitError("broke off")

    monkeypatch.setattr(live_queue, "monotonic", lambda: waited * drawn.is_set())
    freshest = live_queue.LatestQueue(items(), released.set)
    drawn.wait()
    with pytest.raises(FacefitError, match="broke off"):
        taken.extend(freshest)
    assert taken == expected and not released.is_set()
    freshest.close()
    assert released.wait(30)
