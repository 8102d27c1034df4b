"""Small HTTP and RTSP servers on the loopback interface, which a test scripts."""

import struct
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler
from socketserver import StreamRequestHandler, ThreadingTCPServer


class Server(ThreadingTCPServer):
    daemon_threads = True
    tls = None

    def get_request(self):
        connection, address = super().get_request()
        return self.tls.wrap_socket(connection, server_side=True) if self.tls else connection, address


@contextmanager
def serving(handler, script, tls=None):
    """Gives the host and port. `script(request)` answers each request."""
    with Server(("127.0.0.1", 0), handler) as server:
        server.script = script
        server.tls = tls
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_address[1]}"
        finally:
            server.shutdown()


class Http(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        with suppress(OSError):
            self.server.script(self)
        self.close_connection = True

    def log_message(self, *_):
        pass

    def begin(self, headers, status=200):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    def reply(self, body=b"", status=200, **headers):
        self.begin({"Content-Length": len(body), **headers}, status)
        self.wfile.write(body)

    def chunk(self, data):
        self.wfile.write(b"%x\r\n%b\r\n" % (len(data), data))


class Rtsp(StreamRequestHandler):
    """Offers H.264 and G.711 sound over its own connection (RFC 2326, 3550, 6184). The script is run on PLAY."""

    DESCRIPTION = (
        "v=0\r\no=- 0 0 IN IP4 127.0.0.1\r\ns=camera\r\nc=IN IP4 127.0.0.1\r\nt=0 0\r\n"
        "m=video 0 RTP/AVP 96\r\na=rtpmap:96 H264/90000\r\na=control:0\r\n"
        "m=audio 0 RTP/AVP 0\r\na=control:1\r\n"
    )

    def handle(self):
        self.sequence = [0, 0]
        with suppress(OSError):
            while lines := list(iter(lambda: self.rfile.readline().decode().strip(), "")):
                headers = dict(line.split(": ", 1) for line in lines[1:])
                self.answer(lines[0].split()[0], headers)
                if lines[0].startswith("PLAY"):
                    self.server.script(self)
                    self.connection.shutdown(1)  # closing with unread reports would reset the connection
                    self.rfile.read()

    def answer(self, method, headers):
        transport = headers.get("Transport", "RTP/AVP/TCP")
        status = "200 OK" if "TCP" in transport else "461 Unsupported transport"
        body = self.DESCRIPTION if method == "DESCRIBE" else ""
        fields = (
            f"CSeq: {headers['CSeq']}\r\nSession: 1\r\nTransport: {transport}\r\nContent-Length: {len(body)}"
        )
        self.wfile.write(f"RTSP/1.0 {status}\r\n{fields}\r\n\r\n{body}".encode())

    def send_frames(self, packets):
        """At 25 frames a second by their timestamps, each with its share of sound."""
        for number, packet in enumerate(packets):
            units = [unit.rstrip(b"\0") for unit in packet.split(b"\0\0\1")[1:]]
            for unit in units:
                self.send_rtp(0, 96 | 128 * (unit is units[-1]), 3600 * number, unit)
            self.send_rtp(1, 0, 320 * number, bytes(range(160)) * 2)

    def say_goodbye(self):
        for track in range(2):
            report = struct.pack(">BBHI", 0x80, 201, 1, track)
            self.send_on_channel(2 * track + 1, report + struct.pack(">BBHI", 0x81, 203, 1, track))

    def send_rtp(self, track, kind, stamp, payload):
        self.sequence[track] += 1
        header = struct.pack(">BBHII", 0x80, kind, self.sequence[track], stamp + 1000, track)
        self.send_on_channel(2 * track, header + payload)

    def send_on_channel(self, channel, data):
        self.wfile.write(b"$" + struct.pack(">BH", channel, len(data)) + data)
