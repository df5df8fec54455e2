"""Writing a stream as it came, in short files that each start with a keyframe."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import av
from av.container import OutputContainer

from tracker.live.backlog import TICKS_PER_SECOND, as_packet
from tracker.live.connection import CodedPicture

SEGMENT_SECONDS = 10
FIRST_STAMP_SECONDS = 10
"""Leaves room for decoding times before it."""
# Both stay readable when the writer is killed. MPEG-TS cannot hold MJPEG.
TRANSPORT_CODECS = ("h264", "hevc", "mpeg1video", "mpeg2video")
TRANSPORT = "mpegts", ".ts", {"flush_packets": "1"}
MATROSKA = "matroska", ".mkv", {"flush_packets": "1", "live": "1", "cluster_time_limit": "500"}


@dataclass
class Written:
    path: Path
    start: float
    end: float
    is_closed: bool = False


class Recorder:
    """A failure to write ends the segment. The next keyframe tries again."""

    def __init__(self, stream: av.VideoStream, folder: Path, has_room: Callable[[], bool]) -> None:
        self._template, self._folder, self._has_room = stream, folder, has_room
        self._output: OutputContainer | None = None
        self._latest, self._decoded, self._reordering = 0.0, 0, 0.5
        self.segments: list[Written] = []
        self.problem: str | None = None

    def write(self, picture: CodedPicture) -> None:
        try:
            if picture.is_key:
                if self._output and picture.seconds - self.segments[-1].start >= SEGMENT_SECONDS:
                    self.segments[-1].end = picture.seconds
                    self.close()
                if not self._output:
                    self._open(picture.seconds)
            if self._output:
                self._append(self._output, picture)
        except (OSError, av.FFmpegError, ValueError) as error:
            self.problem = f"its video cannot be written ({getattr(error, 'strerror', error)})"
            self.close()

    def close(self) -> None:
        if output := self._output:
            self._output = None
            with suppress(OSError, av.FFmpegError):
                output.close()
            self.segments[-1].is_closed = True

    def _open(self, seconds: float) -> None:
        self.problem = None if self._has_room() else "the disk is full"
        if self.problem is None:
            is_transport = self._template.codec_context.name in TRANSPORT_CODECS
            muxer, suffix, options = TRANSPORT if is_transport else MATROSKA
            self._folder.mkdir(parents=True, exist_ok=True)
            path = self._folder / f"{round(1000 * seconds):08}{suffix}"
            self._output = av.open(f"file:{path}", "w", muxer, container_options=options)
            self.segments.append(Written(path, seconds, seconds))
            self._output.add_stream_from_template(self._template, opaque=True)

    def _append(self, output: OutputContainer, picture: CodedPicture) -> None:
        self._latest = max(self._latest, picture.seconds)
        # Cameras send no decoding times, so those trail by as far as any picture has been behind.
        self._reordering = max(self._reordering, self._latest - picture.seconds)
        decoded = FIRST_STAMP_SECONDS + self._latest - self._reordering
        self._decoded = max(self._decoded + 100, round(decoded * TICKS_PER_SECOND))
        packet = as_packet(picture, FIRST_STAMP_SECONDS)
        packet.dts, packet.pts = self._decoded, max(self._decoded, packet.pts or 0)
        packet.stream = output.streams.video[0]
        output.mux_one(packet)
        self.segments[-1].end = self._latest


def is_segment(path: Path) -> bool:
    return path.stem.isdecimal() and path.suffix in (TRANSPORT[1], MATROSKA[1])


def start_of(segment: Path) -> float:
    return int(segment.stem) / 1000
