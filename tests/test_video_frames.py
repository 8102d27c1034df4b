"""Frames of any depth, transparency, pixel shape and size come out alike."""

from fractions import Fraction

import numpy as np
import pytest
from PIL import Image

import facefit
from facefit.drawing import draw_faces
from facefit.images import read_image

av = pytest.importorskip("av")

from facefit.video.read import Video  # noqa: E402

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(scope="module")
def portrait(photo):
    return photo[20:220, 100:340]


@pytest.fixture(scope="module")
def clean(portrait):
    return facefit.load().detect(portrait)


def encode(path, pictures, layout="rgb24", codec="ffv1", pixels=None, aspect=None, first=0, turn=0):
    splice = {"mpegts_flags": "initial_discontinuity"} if path.suffix == ".ts" else {}
    with av.open(str(path), "w", container_options=splice) as container:
        options = {"crf": "10"} if codec == "libx264" else {}
        stream = container.add_stream(codec, 25, options, pix_fmt=pixels or layout)
        frames = [av.VideoFrame.from_ndarray(np.ascontiguousarray(picture), layout) for picture in pictures]
        stream.codec_context.width, stream.codec_context.height = frames[0].width, frames[0].height
        if aspect:
            stream.codec_context.sample_aspect_ratio = aspect
        if turn:
            stream.set_display_rotation(turn)
        for number, frame in enumerate(frames, first):
            frame.pts = number
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def frames_of(path):
    with Video(path) as video:
        return list(video)


def resized(picture, size):
    return np.asarray(Image.fromarray(picture).resize(size, Image.Resampling.LANCZOS))


def gap(first, second):
    assert first.shape == second.shape
    return np.abs(first.astype(float) - second).mean()


@pytest.mark.parametrize("bits", [10, 12, 16])
@pytest.mark.parametrize(("layout", "pixels"), [("gray16le", None), ("rgb48le", "gbrp16le")])
def test_video_stored_in_16_bits_is_as_bright_as_a_picture(portrait, tmp_path, bits, layout, pixels):
    plain = portrait[..., 1] if layout == "gray16le" else portrait
    deep = plain.astype(np.uint16) << (bits - 8)
    deep[0, 0] = 65535
    ((frame, faces),) = facefit.track(encode(tmp_path / "a.mkv", [deep], layout, pixels=pixels))
    shown = frame.grey() if plain.ndim == 2 else frame.rgb()
    np.testing.assert_array_equal(shown, read_image(deep))
    np.testing.assert_array_equal(shown[1:], plain[1:])
    assert len(faces) == 1


@pytest.mark.parametrize("bits", [10, 16])
def test_so_is_yuv(portrait, tmp_path, bits):
    planes = av.VideoFrame.from_ndarray(np.ascontiguousarray(portrait)).to_ndarray(format="yuv444p")
    deep = np.dstack(planes).astype(np.uint16) << (bits - 8)
    (frame,) = frames_of(encode(tmp_path / "a.mkv", [deep], "yuv444p16le"))
    np.testing.assert_array_equal(frame.grey(), planes[0])
    assert gap(frame.rgb(), portrait) < 1


def test_brightness_is_steady_through_darkness_hot_pixels_and_a_flash(tmp_path):
    pictures = np.full((5, 48, 64), 800, np.uint16)
    pictures[1] = 100
    pictures[2, 5, 5] = 30_000
    pictures[3] = 65535
    frames = frames_of(encode(tmp_path / "a.mkv", pictures, "gray16le"))
    assert [frame.grey()[20, 20] for frame in frames] == [200, 25, 200, 255, 200]


@pytest.mark.parametrize(("codec", "pixels"), [("png", "rgba"), ("ffv1", "yuva444p"), ("ffv1", "gbrap16le")])
def test_what_is_erased_in_a_video_is_white(portrait, tmp_path, codec, pixels):
    pictures = np.zeros((2, 200, 240, 4), np.uint8)
    pictures[..., :3] = portrait
    pictures[0, 100:, :, 3] = 255
    half, whole = frames_of(encode(tmp_path / "a.nut", pictures, "rgba", codec, pixels))
    assert half.rgb()[:100].min() == half.grey()[:100].min() == whole.rgb().min() == 255
    assert gap(half.rgb()[100:], portrait[100:]) < 2


def test_a_screen_recording_with_padding_for_alpha_is_not_blank(portrait, tmp_path):
    padded = np.dstack([portrait, np.zeros((200, 240), np.uint8)])
    (frame,) = frames_of(encode(tmp_path / "a.mkv", [padded], "rgba", pixels="bgra"))
    np.testing.assert_array_equal(frame.rgb(), portrait)


@pytest.mark.parametrize(
    ("aspect", "turn"), [(Fraction(4, 3), 0), (Fraction(2), 0), (Fraction(1, 2), 0), (Fraction(2), 90)]
)
def test_pixels_are_made_square(run, portrait, clean, tmp_path, aspect, turn):
    turned = np.rot90(portrait, -turn // 90)
    stored = resized(turned, (int(turned.shape[1] / aspect), turned.shape[0]))
    path = encode(tmp_path / "a.mp4", [stored], codec="libx264", pixels="yuv420p", aspect=aspect, turn=turn)
    ((frame, faces),) = facefit.track(path)
    assert gap(frame.rgb(), portrait) < 6
    assert frame.grey().shape == (200, 240)
    assert gap(faces.points, clean.points) < 1
    assert np.abs(faces.pose - clean.pose).max() < 2.5

    run("track", path, "--draw", tmp_path / "drawn.mp4")
    (drawn,) = frames_of(tmp_path / "drawn.mp4")
    assert gap(drawn.rgb(), np.asarray(draw_faces(frame.rgb(), faces, pose=True))) < 5


def joined(folder, parts):
    """MPEG-TS files can be laid end to end. Each part is three frames of a picture, with a pixel's shape."""
    options = {"codec": "libx264", "pixels": "yuv420p"}
    with (folder / "whole.ts").open("wb") as file:
        for index, (picture, aspect) in enumerate(parts):
            part = encode(folder / "part.ts", [picture] * 3, aspect=aspect, first=3 * index + 2, **options)
            file.write(part.read_bytes())
    return folder / "whole.ts"


def test_a_change_of_resolution_changes_neither_coordinates_nor_ids(run, portrait, clean, tmp_path):
    sizes = [((240, 200), 1), ((120, 100), 1), ((480, 400), 1), ((120, 200), 2), ((240, 200), 1)]
    path = joined(tmp_path, [(resized(portrait, size), Fraction(aspect)) for size, aspect in sizes])
    assert run("track", path, "--draw", tmp_path / "drawn.mp4")[0] == 0
    for frame, faces in facefit.track(path):
        assert faces.ids.tolist() == [0]
        assert gap(faces.points, clean.points) < 1
        assert gap(frame.rgb(), portrait) < 8
    assert [frame.grey().shape for frame in frames_of(tmp_path / "drawn.mp4")] == [(200, 240)] * 15


def test_a_change_of_shape_gets_bars_and_is_not_stretched(portrait, clean, tmp_path):
    path = joined(tmp_path, [(portrait, None), (resized(portrait[:, 40:200], (320, 400)), None)])
    *_, (frame, faces) = facefit.track(path)
    assert frame.rgb()[:, :40].max() == frame.rgb()[:, 200:].max() == 0
    assert gap(frame.rgb()[:, 40:200], portrait[:, 40:200]) < 5
    assert gap(faces.points, clean.points) < 1.5
