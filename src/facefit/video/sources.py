"""Opening a file, a camera or a stream, and nothing else that its contents may point to."""

import os
import re
import ssl
import sys
from pathlib import Path
from typing import Any, NamedTuple

from facefit._util.files import PathLike
from facefit.errors import FacefitError, require

Source = PathLike | int

VIDEO_SUFFIXES = frozenset(
    f".{name}"
    for name in "3gp avi flv m2ts m4v mkv mov mp4 mpeg mpg mts mxf ogv ts webm wmv".split()  # noqa: SIM905
)
TIMEOUT = 10  # seconds that a stream may stay silent

# FFmpeg goes by contents, not names: without this list, a playlist called clip.mp4 would open what it names.
_CONTAINERS = (
    "mov,matroska,avi,mpegts,mpeg,flv,ogg,asf,mxf,nut,dv,gif,ivf,yuv4mpegpipe,h264,hevc,m4v,mpegvideo,mjpeg"
)
_SCHEMES = ("http", "https", "rtsp", "rtsps", "rtmp", "rtmps", "tcp", "udp")
_URL = re.compile(r"([a-z][a-z0-9+.-]+)://(.*)", re.IGNORECASE | re.DOTALL)


class Address(NamedTuple):
    """A source as `av.open` takes it. `name` is safe to show; `path` is None unless the source is a file."""

    name: str
    path: Path | None
    arguments: dict[str, Any]


def locate(source: Source) -> Address:
    text = str(source) if isinstance(source, int) else os.fspath(source)
    if url := _URL.fullmatch(text):
        return _stream(url[1].lower(), url[2])
    is_number = isinstance(source, int) or (text.isdecimal() and not Path(text).exists())
    if is_number or re.fullmatch(r"/dev/video\d+|/dev/v4l/.+", text) or re.match(r"video=[^./\\]+$", text):
        return _camera(text, is_number)
    # Made-up timestamps would put an AVI's B-frames out of order.
    options = {"protocol_whitelist": "file", "format_whitelist": _CONTAINERS, "fflags": "-genpts"}
    return Address(text, Path(text), {"file": f"file:{text}", "container_options": options})


def _stream(scheme: str, rest: str) -> Address:
    # Passwords and keys travel before the host, in the path and in the query, so only the host is shown.
    authority = re.split(r"[/?#]", rest)[0]
    is_unclear = "@" in rest.removeprefix(authority)
    name = f"{scheme}://{'...' if is_unclear else authority.rpartition('@')[2]}"
    require(scheme in _SCHEMES, f"{name}: a stream's address must start with one of {', '.join(_SCHEMES)}")
    options = {
        "protocol_whitelist": ",".join((*_SCHEMES, "tls", "rtp", "crypto", "httpproxy")),
        "format_whitelist": f"{_CONTAINERS},mpjpeg,rtsp,hls,live_flv",
        "tls_verify": "1",
        # PyAV's own timeout calls into Python, which crashes if the program ends during a read.
        "rw_timeout": str(TIMEOUT * 1_000_000),
    }
    if authorities := ssl.get_default_verify_paths().cafile:
        options["ca_file"] = authorities
    if not scheme.startswith("rtmp"):  # to which this option means "listen"
        options["timeout"] = options["rw_timeout"]
    return Address(name, None, {"file": f"{scheme}://{rest}", "container_options": options})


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
