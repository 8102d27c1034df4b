"""Opening a file, a camera or a stream, and nothing else that its contents may point to."""

import os
import re
import ssl
import sys
from pathlib import Path
from typing import Any, NamedTuple

from facefit._util.files import PathLike
from facefit._util.folders import walk
from facefit.errors import FacefitError, require
from facefit.formats.find_images import has_picture_suffix
from facefit.formats.point_names import natural_order

Source = PathLike | int

VIDEO_SUFFIXES = frozenset(
    f".{name}"
    for name in "3gp avi flv m2ts m4v mkv mov mp4 mpeg mpg mts mxf ogv ts webm wmv".split()  # noqa: SIM905
)
TIMEOUT = 10  # seconds that a stream may stay silent, or stay away after it broke off
LAST_TRY = 2  # seconds more for a try that is under way, or the only one after a silence
RETRY_PAUSE = 0.25  # seconds between two tries to reach it again

# FFmpeg goes by contents, not names: without this list, a playlist called clip.mp4 would open what it names.
_CONTAINERS = (
    "mov,matroska,avi,mpegts,mpeg,flv,ogg,asf,mxf,nut,dv,gif,ivf,yuv4mpegpipe,h264,hevc,m4v,mpegvideo,mjpeg"
)
# For each scheme, the protocols that FFmpeg may use. TLS is listed only where FFmpeg checks every certificate.
_PROTOCOLS = {
    "http": "http,tcp,crypto",
    "https": "http,tcp,crypto",  # by way of `HttpRelay`
    "rtsp": "tcp,udp,rtp,tls,httpproxy",
    "rtsps": "tcp,udp,rtp,tls,httpproxy",
    "rtmp": "rtmp,tcp",
    "rtmps": "rtmps,tcp,tls,httpproxy",
    "tcp": "tcp",
    "udp": "udp",
}
_URL = re.compile(r"([a-z][a-z0-9+.-]+)://(.*)", re.IGNORECASE | re.DOTALL)


class Address(NamedTuple):
    """Where a source is.

    Attributes:
        name: safe to show.
        path: None unless the source is a file.
        arguments: for `av.open`.
        scheme: empty unless the source is a stream.
    """

    name: str
    path: Path | None
    arguments: dict[str, Any]
    scheme: str = ""


def locate(source: Source) -> Address:
    """Tell a file from a camera and a stream, without opening it.

    Args:
        source: a path, a camera's number or name, or a stream's URL.

    Returns:
        Its address.

    Raises:
        FacefitError: if it is a kind of stream or camera that cannot be opened here.
    """
    text = str(source) if isinstance(source, int) else os.fspath(source)
    if url := _URL.fullmatch(text):
        return _stream(url[1].lower(), url[2])
    is_number = isinstance(source, int) or (text.isdecimal() and not Path(text).exists())
    is_name = sys.platform == "win32" and text.startswith("video=") and not Path(text).exists()
    if is_number or is_name or re.fullmatch(r"/dev/video\d+|/dev/v4l/.+", text):
        return _camera(text, is_number)
    # Made-up timestamps would put an AVI's B-frames out of order.
    options = {"protocol_whitelist": "file", "format_whitelist": _CONTAINERS, "fflags": "-genpts"}
    return Address(text, Path(text), {"file": f"file:{text}", "container_options": options})


def frames_in(folder: Path) -> list[Path]:
    """A folder's own pictures, in the order of their numbers; none if a video lies in or below it."""
    listing = list(walk(folder))
    if any(Path(name).suffix.lower() in VIDEO_SUFFIXES for _, names in listing for name in names):
        return []
    return [folder / name for name in sorted(filter(has_picture_suffix, listing[0][1]), key=natural_order)]


def _stream(scheme: str, rest: str) -> Address:
    # Passwords and keys travel before the host, in the path and in the query, so only the host is shown.
    authority = re.split(r"[/?#]", rest)[0]
    is_unclear = "@" in rest.removeprefix(authority)
    name = f"{scheme}://{'...' if is_unclear else authority.rpartition('@')[2]}"
    require(
        scheme in _PROTOCOLS, f"{name}: a stream's address must start with one of {', '.join(_PROTOCOLS)}"
    )
    options = {
        "protocol_whitelist": _PROTOCOLS[scheme],
        "format_whitelist": f"{_CONTAINERS},mpjpeg,rtsp,hls,live_flv",
        # Frames held back to guess their rate or await a timestamp would all seem to arrive at once.
        "fpsprobesize": "0",
        "max_ts_probe": "1",
    }
    # PyAV's own timeout calls into Python, which crashes if the program ends during a read.
    microseconds = round(TIMEOUT * 1_000_000)
    if scheme.startswith("http"):
        options["rw_timeout"] = str(3 * microseconds)  # the relay gives up first, and knows why
        options["http_proxy"] = "none"  # the relay is on this machine, and uses any proxy itself
    else:
        options["rw_timeout" if scheme.startswith("rtmp") else "timeout"] = str(microseconds)
    if "tls" in _PROTOCOLS[scheme]:
        options["tls_verify"] = "1"
        if authorities := ssl.get_default_verify_paths().cafile:
            options["ca_file"] = authorities
    return Address(name, None, {"file": f"{scheme}://{rest}", "container_options": options}, scheme)


def _camera(text: str, is_number: bool) -> Address:
    arguments: dict[str, Any]
    if sys.platform == "darwin":
        arguments = {"file": text, "format": "avfoundation", "container_options": {"framerate": "30"}}
    elif sys.platform != "win32":
        arguments = {"file": f"/dev/video{text}" if is_number else text, "format": "v4l2"}
    elif is_number:
        raise FacefitError(f'camera {text}: Windows knows cameras by name, as in "video=Integrated Camera"')
    else:
        arguments = {"file": text, "format": "dshow"}
    return Address(f"camera {text}", None, arguments)
