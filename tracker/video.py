"""Video files as DVRs, phones and editors write them, read as timed, upright frames."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from itertools import chain
from pathlib import Path
from typing import IO

import av
import numpy as np
from av.container import InputContainer
from av.video.reformatter import VideoReformatter

from reid.crops import Pixels

MAX_PIXELS = 8192 * 4320
# Playlists and other formats that point at further files or URLs are left out.
FORMATS = "mov,matroska,avi,asf,mpeg,mpegts,mpegvideo,flv,h264,hevc,m4v,dhav,ogg,mxf,ivf,mjpeg,dv"
FALLBACK_RATE = 25
LENGTH_TOLERANCE_SECONDS = 1.0

Packets = Iterator["av.Packet[av.VideoStream]"]


class UnreadableVideo(Exception):
    """The message gives the cause, to follow the file's name."""


@dataclass(frozen=True)
class Frame:
    number: int
    """Counted from 1."""
    seconds: float
    """Since the start of the video, by the stream's own timestamps."""
    picture: av.VideoFrame


class VideoFile:
    """Opening checks that one picture decodes. Frames are shown at the size of that picture."""

    def __init__(self, file: Path | IO[bytes]) -> None:
        self._file = file
        self._reformatter = VideoReformatter()
        self.frame_count = 0
        self.seconds_read = 0.0
        self.damaged_at: float | None = None
        self.clock_restarted = False
        """Whether timestamps went backwards, which makes seeking by them unsafe."""
        with self._opened() as (container, stream):
            if stream.width * stream.height > MAX_PIXELS:
                raise UnreadableVideo("its picture is larger than 8K (8192 x 4320)")
            self._frame_seconds = float(1 / (stream.guessed_rate or FALLBACK_RATE))
            self._is_raw = av.format.Flags.no_timestamps in av.format.Flags(container.format.flags)
            self.stated_seconds = None if self._is_raw else _stated_seconds(container, stream)
            self.created_at = _creation_time(container)
            first = next(self._pictures(stream, container.demux(stream)), None)
            if first is None:
                raise UnreadableVideo("none of its pictures can be decoded")
            self._quarter_turns = round(first.rotation / 90) % 4
            width = round(first.width * (stream.sample_aspect_ratio or 1))
            self._unrotated_size = width, first.height
        self.width, self.height = self._unrotated_size[:: -1 if self._quarter_turns % 2 else 1]

    @property
    def frame_rate(self) -> float:
        return 1 / self._frame_seconds

    def pixels(self, frame: Frame, scale: float = 1) -> Pixels:
        """Convert a frame to upright RGB with square pixels. Call it from one thread only."""
        width, height = (max(1, round(side * scale)) for side in self._unrotated_size)
        rgb = self._reformatter.reformat(frame.picture, width, height, "rgb24", threads=1)
        return np.ascontiguousarray(np.rot90(rgb.to_ndarray(), self._quarter_turns), np.uint8)

    def frames(self) -> Iterator[Frame]:
        """Yield all that decodes. Afterwards, `losses` says what did not."""
        self.damaged_at = None
        with self._opened() as (container, stream):
            for frame in self._timed(stream, container.demux(stream)):
                self.frame_count = frame.number
                self.seconds_read = frame.seconds + self._frame_seconds
                yield frame

    def frames_from(self, seconds: float) -> Iterator[Frame]:
        """Yield from a keyframe at or before a time. Only the frames' times are meaningful."""
        with self._opened() as (container, stream):
            if self._is_raw:
                skipped, packets = _skip(container.demux(stream), seconds * self.frame_rate)
                yield from self._timed(stream, packets, skipped * self._frame_seconds)
                return
            # Containers without an index land near the target, and sometimes past it.
            margin = 0.0
            while margin < seconds:
                target = int((seconds - margin) / (stream.time_base or 1))
                try:
                    container.seek((stream.start_time or 0) + target, stream=stream)
                except av.FFmpegError:
                    break
                frames = self._timed(stream, container.demux(stream))
                first = next(frames, None)
                if first and first.picture.pts is not None and first.seconds <= seconds:
                    yield from chain([first], frames)
                    return
                margin = 2 * margin + 2
        yield from self.frames()

    def losses(self) -> str | None:
        stated = self.stated_seconds or 0
        if self.seconds_read < stated - LENGTH_TOLERANCE_SECONDS - self._frame_seconds:
            return f"it ends after {self.seconds_read:.1f} s of the {stated:.1f} s that it states"
        if self.damaged_at is not None:
            return f"some pictures are damaged or missing, first at {self.damaged_at:.1f} s"
        return None

    @contextmanager
    def _opened(self) -> Iterator[tuple[InputContainer, av.VideoStream]]:
        try:
            container = av.open(
                _source(self._file),
                "r",
                container_options={"format_whitelist": FORMATS},
                metadata_errors="replace",
            )
        except PermissionError as error:
            raise UnreadableVideo("permission to read it is denied") from error
        except av.FFmpegError as error:
            cause = "it is not a video in a supported format, or its header is missing"
            raise UnreadableVideo(cause) from error
        with container:
            cover_art = av.stream.Disposition.attached_pic
            streams = [s for s in container.streams.video if not s.disposition & cover_art]
            if not streams:
                raise UnreadableVideo("it holds no video")
            if streams[0].codec_context is None:
                raise UnreadableVideo("its video codec is not supported")
            streams[0].thread_type = "AUTO"
            yield container, streams[0]

    def _pictures(self, stream: av.VideoStream, packets: Packets) -> Iterator[av.VideoFrame]:
        """Decode packet by packet, so that a bad one loses only its own pictures."""
        try:
            for packet in packets:
                try:
                    pictures = stream.decode(packet)
                except av.FFmpegError:
                    self._note_damage()
                    continue
                if any(picture.is_corrupt for picture in pictures):
                    self._note_damage()
                yield from pictures
        except av.FFmpegError:
            self._note_damage()

    def _timed(
        self,
        stream: av.VideoStream,
        packets: Packets,
        expected: float = 0,
    ) -> Iterator[Frame]:
        origin = float((stream.start_time or 0) * (stream.time_base or 1))
        for number, picture in enumerate(self._pictures(stream, packets), 1):
            seconds = expected
            if picture.pts is not None and not self._is_raw:
                stamped = picture.time - origin
                if stamped < expected - LENGTH_TOLERANCE_SECONDS - self._frame_seconds:
                    origin, self.clock_restarted = picture.time - expected, True
                elif number == 1 or stamped > expected - self._frame_seconds:
                    seconds = max(stamped, 0)
                else:  # Slightly out of order: stay just after the last frame.
                    seconds = expected - self._frame_seconds + 1e-3
            expected = seconds + self._frame_seconds
            yield Frame(number, seconds, picture)

    def _note_damage(self) -> None:
        if self.damaged_at is None:
            self.damaged_at = self.seconds_read


def sample(frames: Iterator[Frame], per_second: float) -> Iterator[Frame]:
    """Yield the first frame of each time slot."""
    last_slot = -1
    for frame in frames:
        slot = int(frame.seconds * per_second + 1e-3)
        if slot > last_slot:
            last_slot = slot
            yield frame


def _source(file: Path | IO[bytes]) -> str | IO[bytes]:
    if isinstance(file, Path) and not file.is_file():
        raise UnreadableVideo("there is no such file")
    if not (file.stat().st_size if isinstance(file, Path) else file.seek(0, os.SEEK_END)):
        raise UnreadableVideo("the file is empty")
    if isinstance(file, Path):
        return f"file:{file.absolute()}"  # Without the prefix, a colon would name a protocol.
    file.seek(0)
    return file


def _skip(packets: Packets, count: float) -> tuple[int, Packets]:
    """Pass, without decoding, to the last keyframe within `count` packets."""
    skipped = 0
    kept: list[av.Packet[av.VideoStream]] = []
    for index, packet in enumerate(packets):
        if packet.is_keyframe and index <= count:
            skipped, kept = index, []
        kept.append(packet)
        if index >= count:
            break
    return skipped, chain(kept, packets)


def _stated_seconds(container: InputContainer, stream: av.VideoStream) -> float | None:
    if stream.duration and stream.time_base:
        return float(stream.duration * stream.time_base)
    return container.duration / av.time_base if container.duration else None


def _creation_time(container: InputContainer) -> datetime | None:
    try:
        created = datetime.fromisoformat(container.metadata.get("creation_time", ""))
    except ValueError:
        return None
    # Recorders with an unset clock write 1904 or 1970.
    return created if created.year > 1990 else None
