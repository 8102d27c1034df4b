"""Fetching an HTTP stream on FFmpeg's behalf.

FFmpeg does not pass its TLS settings on to the segments and keys of HLS, and does not tell a stream's end from
a break. So it is allowed no TLS, and reads from this relay, on the loopback interface and under a secret path.
"""

import gzip
import secrets
import threading
from contextlib import suppress
from http import HTTPStatus
from http.client import HTTPResponse
from http.server import BaseHTTPRequestHandler
from io import BufferedIOBase
from socketserver import ThreadingTCPServer
from time import monotonic
from urllib.error import HTTPError
from urllib.parse import quote, unquote, urljoin

from facefit.video import sources
from facefit.video.http_client import FAILURES, HttpClient, cause_of, is_untrusted
from facefit.video.playlist import SIGNATURE, Playlist

BLOCK_BYTES = 2**16
HEAD_BYTES = 2048  # enough to reach past a container's headers
TAIL_BYTES = 128  # enough for a multipart boundary
MAX_PLAYLIST_BYTES = 2**25
POLL_INTERVAL = 0.02  # seconds that closing may take

_REQUEST_HEADERS = ("Range", "Accept", "User-Agent")
_RESPONSE_HEADERS = ("Content-Type", "Content-Range", "Accept-Ranges")


class HttpRelay:
    """Serves one connection to a stream, until it is closed.

    Attributes:
        fault: why the stream could not be had, or broke off; None if nothing went wrong.
        has_given_up: whether it is no use to connect again.
        has_ended: whether the server marked the end of a stream of unknown length.
        has_gap: whether a segment of an HLS stream could not be had whole.
    """

    def __init__(self) -> None:
        self.fault: str | None = None
        self.has_given_up = False
        self.has_ended = False
        self.has_gap = False
        self._head: bytes | None = None  # of a stream that has no way to mark its end
        self._client = HttpClient()
        self._playlists: dict[str, tuple[Playlist, float]] = {}  # each with the time when it last changed
        self._variants: set[str] = set()
        self._closed = threading.Event()
        self._prefix = f"/{secrets.token_urlsafe()}/"
        self._server = _Server(("127.0.0.1", 0), _Request)
        self._server.relay = self
        threading.Thread(target=self._server.serve_forever, args=(POLL_INTERVAL,), daemon=True).start()

    def close(self) -> None:
        self._closed.set()
        self._server.shutdown()
        self._server.server_close()

    def local_url(self, url: str) -> str:
        """Where FFmpeg finds `url`. It keeps the extension, which FFmpeg checks."""
        path = quote(url, "/:?&=", errors="surrogateescape")
        return f"http://127.0.0.1:{self._server.server_address[1]}{self._prefix}{path}"

    def repeats(self, earlier: "HttpRelay") -> bool:
        """Whether both began with the same bytes: what seemed to break off was a recording's end."""
        return self._head is not None and self._head == earlier._head

    def answer(self, request: "_Request") -> None:
        if self.has_given_up or not request.path.startswith(self._prefix):
            request.send_error(HTTPStatus.NOT_FOUND)
            return
        url = unquote(request.path.removeprefix(self._prefix))
        deadline = monotonic() + sources.TIMEOUT
        while True:
            try:
                return self._pass_on(url, request)
            except _ReaderLeft:
                return
            except FAILURES as error:
                should_retry = self._note_failure(url, error, is_late=monotonic() > deadline)
            if not should_retry or self._closed.wait(sources.RETRY_PAUSE):
                return request.send_error(HTTPStatus.BAD_GATEWAY)

    def _is_segment(self, url: str) -> bool:
        """Keys count as segments."""
        return bool(self._playlists) and url not in self._variants and url not in self._playlists

    def _note_failure(self, url: str, error: Exception, is_late: bool) -> bool:
        """Returns whether to ask again: FFmpeg would skip a segment, and end at a playlist's failed reload."""
        is_refused = isinstance(error, HTTPError) and error.code < HTTPStatus.INTERNAL_SERVER_ERROR
        if is_untrusted(error):
            self._fail(cause_of(error), is_hopeless=True)
        elif self._is_segment(url) and is_refused:
            self.has_gap = True
        elif self._is_segment(url) or url in self._playlists:
            if not is_late:
                return True
            self._fail(cause_of(error), is_hopeless=True)
        elif url not in self._variants:  # FFmpeg can do without one of those
            self._fail(cause_of(error))
        return False

    def _fail(self, cause: str, is_hopeless: bool = False) -> None:
        self.fault = self.fault or cause
        self.has_given_up |= is_hopeless

    def _pass_on(self, url: str, request: "_Request") -> None:
        """Raises one of FAILURES only before anything has been sent."""
        headers = {name: request.headers[name] for name in _REQUEST_HEADERS if name in request.headers}
        with self._client.get(url, headers) as response:
            is_packed = response.headers["Content-Encoding"] == "gzip"
            body = gzip.GzipFile(fileobj=response) if is_packed else response
            head = body.read(HEAD_BYTES)
            if head.startswith(SIGNATURE):
                text = (head + body.read(MAX_PLAYLIST_BYTES)).decode(errors="replace")
                self._pass_playlist(url, response.url, Playlist(text), request)
            else:
                self._pass_media(url, response, head, body, request)

    def _pass_media(
        self, url: str, response: HTTPResponse, head: bytes, body: BufferedIOBase, request: "_Request"
    ) -> None:
        """`body` is the rest of the response after `head`, unpacked if need be."""
        length = response.headers["Content-Length"] if body is response and not response.chunked else None
        # Without a length or chunks, only a multipart body has a way to mark its end.
        is_framed = self._is_segment(url) or response.chunked or response.length is not None
        boundary = response.headers.get_boundary()
        if not (is_framed or boundary):
            self._head = head
        headers = {name: response.headers[name] for name in _RESPONSE_HEADERS}
        request.begin(response.status, headers, length)
        tail, cause = _copy(head, body, request)
        if boundary and tail.rstrip().endswith(f"{boundary}--".encode()):
            cause = None
        elif response.length or not is_framed:
            cause = cause or "the server closed the connection"
        if self._is_segment(url):
            self.has_gap |= cause is not None
        elif length is None:  # FFmpeg itself notices a length that is not reached
            self.has_ended = cause is None
            self.fault = self.fault or cause
        request.end()

    def _pass_playlist(self, url: str, base: str, playlist: Playlist, request: "_Request") -> None:
        def relayed(link: str) -> str:
            target = urljoin(base, link)
            if playlist.is_master:
                self._variants.add(target)
            return self.local_url(target)

        previous, changed = self._playlists.get(url, (playlist, monotonic()))
        if playlist != previous:
            changed = monotonic()
        self._playlists[url] = playlist, changed
        if playlist.lies_before(previous):  # FFmpeg would wait for the old numbers to come round
            self._fail("the stream started anew")
        elif playlist.is_growing and monotonic() - changed > sources.TIMEOUT + playlist.segment_duration:
            self._fail("the playlist stopped growing", is_hopeless=True)
        if self.fault:
            request.send_error(HTTPStatus.BAD_GATEWAY)
            return
        data = playlist.with_links(relayed).encode()
        request.begin(HTTPStatus.OK, {"Content-Type": "application/vnd.apple.mpegurl"}, str(len(data)))
        request.send(data)


def _copy(block: bytes, body: BufferedIOBase, request: "_Request") -> tuple[bytes, str | None]:
    """Send a body on as it arrives, starting with `block`.

    Returns its last bytes, and the cause if reading it failed.
    """
    tail = b""
    cause = None
    try:
        while block:
            tail = (tail + block[-TAIL_BYTES:])[-TAIL_BYTES:]
            request.send(block)
            block = body.read1(BLOCK_BYTES)
    except FAILURES as error:
        cause = cause_of(error)
    return tail, cause


class _ReaderLeft(Exception):
    """FFmpeg closed its connection, to seek or because it is done."""


class _Server(ThreadingTCPServer):
    daemon_threads = True
    relay: HttpRelay


class _Request(BaseHTTPRequestHandler):
    """One request of FFmpeg's. A body of unknown length goes in chunks, so that its end is clear."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: _Server

    def handle(self) -> None:
        with suppress(OSError):
            self.handle_one_request()

    def do_GET(self) -> None:
        self.server.relay.answer(self)

    def log_message(self, *_: object) -> None:
        """Paths hold secrets."""

    def begin(self, status: int, headers: dict[str, str | None], length: str | None) -> None:
        self._is_chunked = length is None
        framing = {"Transfer-Encoding": "chunked"} if self._is_chunked else {"Content-Length": length}
        fields = {**headers, **framing, "Connection": "close"}
        lines = "".join(f"{name}: {value}\r\n" for name, value in fields.items() if value)
        self._write(f"HTTP/1.1 {status:d} OK\r\n{lines}\r\n".encode())

    def send(self, block: bytes) -> None:
        self._write(b"%x\r\n%b\r\n" % (len(block), block) if self._is_chunked else block)

    def end(self) -> None:
        if self._is_chunked:
            self._write(b"0\r\n\r\n")

    def _write(self, data: bytes) -> None:
        try:
            self.wfile.write(data)
        except OSError as error:
            raise _ReaderLeft from error
