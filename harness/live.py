"""A plain WebSocket client of live sessions, and a network camera on loopback."""

import json
import socketserver
import struct
import threading
import time
from contextlib import contextmanager, suppress
from urllib.parse import urlencode

import av
import cv2
from websockets.sync.client import connect

from harness.service import DEFAULT_TIMEOUT, is_alive

_RTP_PAYLOAD_TYPE, _RTP_CLOCK_RATE = 96, 90_000
_SDP = (
    "v=0\r\no=- 0 0 IN IP4 127.0.0.1\r\ns=camera\r\nt=0 0\r\n"
    f"m=video 0 RTP/AVP {_RTP_PAYLOAD_TYPE}\r\n"
    f"a=rtpmap:{_RTP_PAYLOAD_TYPE} H264/{_RTP_CLOCK_RATE}\r\na=control:video\r\n"
)


def encode_image(bgr_image, suffix=".jpg"):
    return cv2.imencode(suffix, bgr_image)[1].tobytes()


class LiveSocket:
    def __init__(self, connection):
        self.connection = connection

    def send_json(self, type, **fields):
        self.connection.send(json.dumps({"type": type, **fields}))

    def receive_json(self):
        return json.loads(self.connection.recv(DEFAULT_TIMEOUT))

    def score_image(self, image, time=None):
        """Send an encoded image, and return the message that answers it."""
        if time is not None:
            self.send_json("time", time=time)
        self.connection.send(image)
        return self.receive_json()

    def end_session(self, **fields):
        self.send_json("end", **fields)
        return self.receive_json()


@contextmanager
def open_live_socket(url, connect_options=(), **query):
    """Yield a `LiveSocket` to the service at the HTTP address `url`."""
    address = f"ws{url.removeprefix('http')}/v1/live?{urlencode(query, doseq=True)}"
    options = {"proxy": None, "compression": None, "max_size": None, "max_queue": None}
    with connect(address, open_timeout=DEFAULT_TIMEOUT, **options, **dict(connect_options)) as raw:
        yield LiveSocket(raw)


def list_session_processes(api_process):
    """Return the children of the API's fork server."""
    children = api_process.children()
    return [x for x in api_process.children(recursive=True) if x not in children and is_alive(x)]


def _encode_access_units(bgr_frames, fps):
    """Return each frame's H.264 NAL units, which are small enough for one RTP packet each."""
    encoder = av.CodecContext.create("libx264", "w")
    encoder.height, encoder.width = bgr_frames[0].shape[:2]
    encoder.pix_fmt, encoder.framerate = "yuv420p", fps
    encoder.options = {
        "preset": "ultrafast",
        "tune": "zerolatency",
        "x264-params": "slice-max-size=1200:threads=1",
    }
    access_units = []
    for index, image in enumerate(bgr_frames):
        frame = av.VideoFrame.from_ndarray(image, "bgr24")
        frame.pts = index
        (packet,) = encoder.encode(frame)
        access_units.append([x.rstrip(b"\0") for x in bytes(packet).split(b"\0\0\1")[1:]])
    return access_units


@contextmanager
def serve_rtsp_camera(bgr_frames, fps=25, repeat_count=1):
    """Yield the address of a simulated camera that plays `bgr_frames` in real time over TCP."""
    access_units = _encode_access_units(bgr_frames, fps)

    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            with suppress(ConnectionError):
                while method := self.answer_request():
                    if method == "PLAY":
                        return self.send_frames()

        def answer_request(self):
            lines = []
            while line := self.rfile.readline().decode().strip():
                lines.append(line)
            if not lines:
                return None
            method = lines[0].split()[0]
            body = _SDP if method == "DESCRIBE" else ""
            headers = [
                "RTSP/1.0 200 OK",
                *(line for line in lines if line.startswith("CSeq")),
                "Session: 1",
                "Transport: RTP/AVP/TCP;unicast;interleaved=0-1",
                f"Content-Length: {len(body)}",
            ]
            self.wfile.write("\r\n".join([*headers, "", body]).encode())
            return method

        def send_frames(self):
            sequence_number = 0
            for index in range(len(access_units) * repeat_count):
                units = access_units[index % len(access_units)]
                for position, unit in enumerate(units, 1):
                    marker = 0x80 * (position == len(units))
                    sequence_number = (sequence_number + 1) % 2**16
                    fields = sequence_number, index * _RTP_CLOCK_RATE // fps, 1
                    packet = struct.pack("!BBHII", 0x80, marker | _RTP_PAYLOAD_TYPE, *fields) + unit
                    self.wfile.write(struct.pack("!cBH", b"$", 0, len(packet)) + packet)
                time.sleep(1 / fps)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield f"rtsp://127.0.0.1:{server.server_address[1]}/stream"
        finally:
            server.shutdown()
