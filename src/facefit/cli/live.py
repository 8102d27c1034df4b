import ipaddress
import socket
import sys
from contextlib import suppress
from typing import Annotated

import numpy as np
from typer import Option

import facefit
from facefit.cli.options import ModelName
from facefit.errors import FacefitError, require_extra


def live(
    model: ModelName = "default",
    host: Annotated[str, Option(help="The address to listen on. The page has no password.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="0 takes any free port.")] = 8765,
) -> None:
    """Serve a page that shows the landmarks on the browser's camera, or on a dropped photo."""
    require_extra("video", "facefit live")
    import uvicorn

    from facefit.live.server import create_app

    fitter = facefit.load(model)
    facefit.Tracker(fitter).update(np.zeros((64, 64), np.uint8))  # compile now, not at the first frame
    family, name = (socket.AF_INET6, f"[{host}]") if ":" in host else (socket.AF_INET, host)
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise FacefitError(f"cannot listen on {name}:{port}: {error.strerror}") from error
    # Otherwise each answer's body waits for the browser to acknowledge its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    address, port = listener.getsockname()[:2]
    if not ipaddress.ip_address(address).is_loopback:
        print("facefit: anyone who can reach this address can use the page", file=sys.stderr)
    print(f"Open http://{name}:{port}/ in a browser. Ctrl-C stops the server.", file=sys.stderr)
    with listener, suppress(KeyboardInterrupt):
        uvicorn.Server(uvicorn.Config(create_app(fitter, host), log_level="warning")).run([listener])
