"""Real cameras on loopback: MediaMTX for RTSP, fed from files in real time."""

import base64
import hashlib
import json
import shutil
import socket
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

import av

USER, PASSWORD = "viewer", "p@ss/w#rd ?%41é"
"""MediaMTX itself refuses a colon."""


def find_mediamtx():
    return shutil.which("mediamtx") or shutil.which("mediamtx", path=Path(sys.prefix, "mediamtx/bin"))


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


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
        self.port, self.process = free_port(), None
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
        wait_for(self._is_listening)
        return self

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def _is_listening(self):
        with socket.socket() as client:
            return client.connect_ex(("127.0.0.1", self.port)) == 0


class Publisher:
    """Plays files to a server one after another, for ever, and reconnects as a camera would."""

    def __init__(self, server, path, *files, skip_seconds=0):
        self.files, self._url = list(files), f"rtsp://127.0.0.1:{server.port}/{path}"
        self.started_at = None
        """The Unix time of second zero, on the latest connection."""
        self._skip_seconds, self._stopping = skip_seconds, threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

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
