"""The live page and the requests behind it. Nothing is written anywhere. Needs the `video` extra."""

import ipaddress
import json
import threading
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import lru_cache, partial
from io import BytesIO
from pathlib import Path
from time import perf_counter
from typing import Annotated, Any
from urllib.parse import urlsplit

from fastapi import FastAPI, HTTPException, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse
from PIL import Image
from starlette.requests import ClientDisconnect

from facefit.errors import FacefitError
from facefit.faces import Faces
from facefit.mesh import edges
from facefit.model import Model
from facefit.results.rows import format_rows
from facefit.tracking.tracker import Tracker

MAX_BYTES = 8_000_000
MAX_PIXELS = 4096 * 4096
MAX_STREAMS = 16

_PAGE = Path(__file__).parent / "page"
# The types are stated, since Windows may call a script text/plain, which browsers refuse to run.
_PAGE_FILES = {
    "index.html": "text/html",
    "live.css": "text/css",
    **dict.fromkeys(("live.js", "camera.js", "overlay.js", "plots.js"), "text/javascript"),
}
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


def create_app(model: Model, host: str = "localhost") -> FastAPI:
    """`host` is the name by which browsers may ask for the page, besides localhost and numeric addresses."""
    app = FastAPI(openapi_url=None)
    one_at_a_time = threading.Lock()

    @lru_cache(MAX_STREAMS)
    def tracker_of(stream: str, any_rotation: bool, mesh: bool) -> Tracker:
        return Tracker(model, any_rotation=any_rotation, mesh=mesh)

    async def answer(request: Request, fit: Callable[[Image.Image], Faces]) -> Response:
        def work(body: bytes) -> Response:
            with one_at_a_time:  # guards the trackers, and bounds the memory for pictures
                picture = _decode(body)
                start = perf_counter()
                faces = fit(picture)
                milliseconds = 1000 * (perf_counter() - start)
            # The edges come with every answer, as the server may have been started again with another model.
            about = {"noun": model.noun, "edges": model.scheme.edges, "has_mesh": bool(model.whole_face)}
            return JSONResponse({"milliseconds": round(milliseconds, 2), "faces": _rows(faces), **about})

        try:
            return await run_in_threadpool(work, await _body(request))
        except (FacefitError, ClientDisconnect) as error:
            raise HTTPException(400, str(error)) from error

    @app.middleware("http")
    async def guard(request: Request, proceed: Callable[[Request], Awaitable[Response]]) -> Response:
        if _is_own(request, host):
            response = await proceed(request)
        else:
            response = JSONResponse({"detail": "only this server's own page may ask"}, 403)
        response.headers.update(_HEADERS)
        return response

    @app.post("/photo")
    async def photo(request: Request, any_rotation: bool = False, mesh: bool = False) -> Response:
        return await answer(request, partial(model.detect, any_rotation=any_rotation, mesh=mesh))

    @app.post("/frame")
    async def frame(
        request: Request,
        stream: Annotated[str, Query(max_length=64)],
        time: float,
        any_rotation: bool = False,
        mesh: bool = False,
    ) -> Response:
        return await answer(
            request, lambda picture: tracker_of(stream, any_rotation, mesh).update(picture, time)
        )

    @app.get("/mesh")
    def mesh_edges() -> list[list[int]]:
        return edges().tolist()

    @app.api_route("/{name:path}", methods=["GET", "HEAD"])
    def page(name: str) -> Response:
        name = name or "index.html"
        if name not in _PAGE_FILES:
            raise HTTPException(404)
        return Response((_PAGE / name).read_bytes(), media_type=_PAGE_FILES[name])

    return app


def _rows(faces: Faces) -> list[dict[str, Any]]:
    """As in a result file, with the openings that the page plots."""
    rows = [json.loads(line) for line in format_rows(faces, "jsonl", {}).text.splitlines()]
    for name in ("eye_openness", "mouth_opening"):
        if (values := getattr(faces, name)) is not None:
            for row, own in zip(rows, values, strict=True):
                row[name] = own.reshape(-1).astype(float).round(3).tolist()
    return rows


def _is_own(request: Request, host: str) -> bool:
    """Another site gives itself away by its Origin or, if it has pointed its own name at us, by the Host."""
    authority = request.headers.get("host", "")
    if request.headers.get("origin") not in (None, f"http://{authority}", f"https://{authority}"):
        return False
    with suppress(ValueError):
        name = urlsplit(f"//{authority}").hostname or ""
        return name in ("localhost", host.lower()) or bool(ipaddress.ip_address(name))
    return False


async def _body(request: Request) -> bytes:
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > MAX_BYTES:
            raise HTTPException(413, f"a picture may have at most {MAX_BYTES:,} bytes")
    return bytes(body)


def _decode(body: bytes) -> Image.Image:
    """The page sends JPEG, so no other decoder is exposed; and only its luma is needed."""
    try:
        picture = Image.open(BytesIO(body), formats=["JPEG"])
        if picture.width * picture.height > MAX_PIXELS:
            raise HTTPException(413, f"a picture may have at most {MAX_PIXELS:,} pixels")
        picture.draft("L", None)
        picture.load()
    except (OSError, ValueError, Image.DecompressionBombError) as error:
        raise FacefitError("the upload is not a JPEG picture that can be read") from error
    return picture
