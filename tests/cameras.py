"""Real cameras on loopback: MediaMTX for RTSP, fed from files in real time, and MJPEG."""

import base64
import hashlib
import json
import shutil
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import cycle
from pathlib import Path

import av

from app.services.pictures import as_jpeg
from benchmarks.common import free_port, is_listening

USER, PASSWORD = "viewer", "p@ss/w#rd ?%41é"
"""MediaMTX itself refuses a colon."""


def find_mediamtx():
    return shutil.which("mediamtx") or shutil.which(
        "mediamtx", path=Path(sys.prefix, "mediamtx/bin")
    )


def wait_for(condition, seconds=60, pause=0.1):
    """Return the first value that is true."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still waiting after {seconds} s"
        time.sleep(pause)
    return value


class RtspServer:
    """Anyone may publish. Reading takes the password."""

    def __init__(self, folder, password=PASSWORD):
        self.port, self.process, self.publishers = free_port(), None, []
        self.password, self._config = password, Path(folder) / f"mediamtx-{self.port}.yml"

    def url(self, path, password=PASSWORD):
        return f"rtsp://{USER}:{password}@127.0.0.1:{self.port}/{path}"

    def start(self):
        # Only in this form does MediaMTX take a password with any characters.
        digest = base64.b64encode(hashlib.sha256(self.password.encode()).digest()).decode()
        users = [
            {"user": "any", "permissions": [{"action": "publish"}]},
            {"user": USER, "pass": f"sha256:{digest}", "permissions": [{"action": "read"}]},
        ]
        settings = dict.fromkeys(["rtmp", "hls", "webrtc", "srt"], False) | {
            "rtspAddress": f"127.0.0.1:{self.port}",
            "rtspTransports": ["tcp"],
            "writeQueueSize": 8192,
            "authInternalUsers": users,
            "paths": {"all_others": None},
        }
        self._config.write_text(json.dumps(settings))
        self.process = subprocess.Popen([find_mediamtx(), self._config], stdout=subprocess.DEVNULL)
        wait_for(lambda: is_listening(self.port))
        return self

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()


class Publisher:
    """Plays files to a server one after another, for ever, and reconnects as a camera would."""

    def __init__(self, server, path, *files, skip_seconds=0):
        self.files, self._url = list(files), f"rtsp://127.0.0.1:{server.port}/{path}"
        self.started_at = None
        """The Unix time of second zero, on the latest connection."""
        self._skip_seconds, self._stopping = skip_seconds, threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()
        server.publishers.append(self)

    def stop(self):
        self._stopping.set()
        self._thread.join()

    def _run(self):
        while not self._stopping.wait(0.2):
            with suppress(av.FFmpegError):
                self._publish()

    def _publish(self):
        options = {"rtsp_transport": "tcp", "timeout": "3000000"}
        with av.open(self.files[0]) as first, av.open(self._url, "w", "rtsp", options) as output:
            stream = output.add_stream_from_template(first.streams.video[0], opaque=True)
            output.start_encoding()
            self.started_at = time.time() - self._skip_seconds
            for seconds, packet in self._packets():
                if seconds >= self._skip_seconds:
                    if self._stopping.wait(self.started_at + seconds - time.time()):
                        return
                    packet.stream = stream
                    output.mux(packet)

    def _packets(self):
        start = 0
        while True:
            for file in list(self.files):
                with av.open(file) as source:
                    video, shift, end = source.streams.video[0], None, start
                    for packet in source.demux(video):
                        if packet.dts is not None:
                            tick = video.time_base
                            shift = round(start / tick) - packet.dts if shift is None else shift
                            packet.pts, packet.dts = packet.pts + shift, packet.dts + shift
                            end = packet.dts * tick + 1 / video.guessed_rate
                            yield float(packet.dts * tick), packet
                    start = end


@contextmanager
def http_server(respond):
    """Serve on loopback, and give the port."""
    methods = {"do_GET": respond, "do_POST": respond, "log_message": lambda *_: None}
    with ThreadingHTTPServer(
        ("127.0.0.1", 0), type("Handler", (BaseHTTPRequestHandler,), methods)
    ) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield server.server_port
        server.shutdown()


def mjpeg_server(frames, rate, password):
    pictures = [as_jpeg(frame, 80) for frame in frames]
    log_in = base64.b64encode(f"{USER}:{password}".encode()).decode()

    def respond(request):
        is_let_in = request.headers["Authorization"] == f"Basic {log_in}"
        request.send_response(200 if is_let_in else 401)
        request.send_header("WWW-Authenticate", 'Basic realm="camera"')
        request.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame")
        request.end_headers()
        with suppress(OSError):
            for jpeg in cycle(pictures if is_let_in else ()):
                head = f"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: {len(jpeg)}"
                request.wfile.write(f"{head}\r\n\r\n".encode() + jpeg + b"\r\n")
                time.sleep(1 / rate)

    return http_server(respond)
