"""Video files as DVRs, phones and editors write them, read as timed, upright frames."""

import io
import re
from bisect import bisect_right
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from itertools import chain, dropwhile, islice
from pathlib import Path
from typing import IO, Protocol, TypeAlias

import av
import numpy as np
from av.container import InputContainer

from tracker.frames import Frame, Geometry
from tracker.timing import Clock

MAX_PIXELS = 8192 * 4320
# Playlists and other formats that point at further files or URLs are left out.
FORMATS = "mov,matroska,avi,asf,mpeg,mpegts,mpegvideo,flv,h264,hevc,m4v,dhav,ogg,mxf,ivf,mjpeg,dv"
FALLBACK_RATE = 25
LENGTH_TOLERANCE_SECONDS = 1.0
PACKETS_SAMPLED = 250
SEEK_STEP_SECONDS = 2.0
SHORTEST_GAP_SECONDS = 5.0
KEYFRAME = np.dtype([("packet", "<u8"), ("seconds", "<f8")])
"""A row of a seek table. Stores keep these bytes, so the layout must not change."""

Packet: TypeAlias = "av.Packet[av.VideoStream]"
Packets = Iterator[Packet]
Source = Path | Callable[[], IO[bytes]]
"""A path, or what opens a file that can seek."""


class UnreadableVideo(Exception):
    """The message gives the cause, to follow the file's name."""


@dataclass(frozen=True)
class Bookmark:
    """A keyframe that reading can go on from, and what had been learnt before it."""

    packet: int
    number: int
    seconds: float
    gaps: list[list[float]]
    damaged_at: float | None
    restarted: bool


class Video(Protocol):
    """What clips and copies are made from: a file, or the segments of a live recording."""

    format: str

    def frames_from(self, seconds: float, seek_table: bytes | None, /) -> Iterator[Frame]: ...

    def packets_from(
        self, seconds: float, seek_table: bytes | None, /
    ) -> Generator[tuple[float, Packet]]: ...


class VideoFile:
    """Opening checks that one picture decodes. Frames are shown at the size of that picture."""

    def __init__(self, file: Source) -> None:
        self._file, self._bytes = file, 0
        self.frame_count = 0
        self.seconds_read = 0.0
        self.damaged_at: float | None = None
        self.gaps: list[list[float]] = []
        """Stretches without pictures, as recorders leave when they record only on motion."""
        self._restarted = False
        self._decoded_packets: list[Packet] | None = None
        self._keyframes: list[tuple[int, float]] = []
        self._numbers: dict[int, int] = {}
        with self.opened() as (container, stream):
            if stream.width * stream.height > MAX_PIXELS:
                raise UnreadableVideo("its picture is larger than 8K (8192 x 4320)")
            self.frame_seconds = float(1 / (stream.guessed_rate or FALLBACK_RATE))
            self._is_raw = av.format.Flags.no_timestamps in av.format.Flags(container.format.flags)
            self.format, self._is_avi = container.format.name, container.format.name == "avi"
            self.is_stamped = not (self._is_raw or self._is_avi)
            self._stated_seconds = None if self._is_raw else _stated_seconds(container, stream)
            self.created_at = _creation_time(container)
            packets = container.demux(stream)
            head = [] if self._stated_seconds else list(islice(_readable(packets), PACKETS_SAMPLED))
            bytes_each = max(1, sum(packet.size for packet in head)) / max(1, len(head))
            estimate = self._bytes / bytes_each * self.frame_seconds
            self.expected_seconds = self._stated_seconds or estimate
            """The length that the file states, or else an estimate from its size."""
            first = next(self._pictures(stream, chain(head, packets)), None)
            if first is None:
                raise UnreadableVideo("none of its pictures can be decoded")
            self.geometry = Geometry.of(first, stream.sample_aspect_ratio)
        self.height, self.width = self.geometry.size

    def frames(self, start: Bookmark | None = None, keyframes: bytes = b"") -> Iterator[Frame]:
        """Yield all that decodes. Afterwards, `losses` and `seek_table` are known.

        To go on from a bookmark, also give what `keyframes` returned with it.
        """
        self.damaged_at, self._keyframes, self.gaps = None, [], []
        places: dict[int | None, int] = {}

        def noted(packets: Packets) -> Packets:
            for place, packet in islice(enumerate(packets), start.packet if start else 0, None):
                if packet.size and not self.is_stamped:
                    packet.pts = place  # The decoder passes this on to the packet's picture.
                if packet.is_keyframe:
                    places[packet.pts] = place
                yield packet

        with self.opened() as (container, stream):
            clock, number = self._clock(stream), 1
            pictures = self._pictures(stream, noted(container.demux(stream)))
            if start:
                # Pictures that lean on earlier ones come first. They are no sign of damage.
                pictures = dropwhile(lambda picture: picture.pts not in places, pictures)
                pictures = chain(list(islice(pictures, 1)), pictures)
                clock = Clock(self.frame_seconds, None, start.seconds, start.restarted)
                number, self.seconds_read = start.number, start.seconds
                self.damaged_at, self.gaps = start.damaged_at, list(start.gaps)
                earlier = np.frombuffer(keyframes, KEYFRAME)
                self._keyframes = earlier[earlier["packet"] < start.packet].tolist()
            for frame in self._timed(stream, pictures, clock, number):
                place = places.pop(frame.picture.pts, None)
                due = self._keyframes[-1][1] + SEEK_STEP_SECONDS if self._keyframes else 0
                if place is not None and frame.picture.pts is not None and frame.seconds >= due:
                    self._numbers[place] = frame.number
                    self._keyframes.append((place, frame.seconds))
                if frame.number > 1 and frame.seconds - self.seconds_read > SHORTEST_GAP_SECONDS:
                    self.gaps.append([self.seconds_read, frame.seconds])
                self.frame_count, self.seconds_read = frame.number, clock.expected
                self._restarted = clock.restarted
                yield frame

    def bookmark(self, seconds: float) -> Bookmark | None:
        """Return the last keyframe that this reading has passed by a time."""
        count = bisect_right(self._keyframes, seconds, key=lambda keyframe: keyframe[1])
        if not count or self._keyframes[count - 1][0] not in self._numbers:
            return None
        place, start = self._keyframes[count - 1]
        gaps = [gap for gap in self.gaps if gap[1] <= start]
        return Bookmark(place, self._numbers[place], start, gaps, self.damaged_at, self._restarted)

    def keyframes(self) -> bytes:
        return np.array(self._keyframes.copy(), KEYFRAME).tobytes()

    def seek_table(self) -> bytes | None:
        """List the keyframes, if timestamps alone cannot find a time in this file again."""
        return self.keyframes() if self._restarted or not self.is_stamped else None

    def frames_from(self, seconds: float, seek_table: bytes | None) -> Iterator[Frame]:
        """Yield from a keyframe at or before a time. Only the frames' times are meaningful."""
        with self.opened() as (container, stream):
            keyframes = np.frombuffer(seek_table or b"", KEYFRAME)
            if len(earlier := keyframes[keyframes["seconds"] <= seconds]) > 1:
                place, start = earlier[-1].tolist()
                pictures = self._pictures(stream, islice(container.demux(stream), place, None))
                yield from self._timed(stream, pictures, Clock(self.frame_seconds, None, start))
                return
            # Containers without an index land near the target, and sometimes past it.
            margin, can_seek = 0.0, seek_table is None and self.is_stamped
            while can_seek and margin < seconds:
                target = int((seconds - margin) / (stream.time_base or 1))
                try:
                    container.seek((stream.start_time or 0) + target, stream=stream)
                except av.FFmpegError:
                    break
                pictures = self._pictures(stream, container.demux(stream))
                frames = self._timed(stream, pictures, self._clock(stream))
                first = next(frames, None)
                if first and first.picture.pts is not None and first.seconds <= seconds:
                    yield from chain([first], frames)
                    return
                margin = 2 * margin + 2
        yield from self.frames()

    def packets_from(
        self, seconds: float, seek_table: bytes | None
    ) -> Generator[tuple[float, Packet]]:
        """Yield the packets behind `frames_from`, each with the time that decoding has reached."""
        packets = self._decoded_packets = []
        for frame in self.frames_from(seconds, seek_table):
            yield from ((frame.seconds, packet) for packet in packets if packet.size)
            packets.clear()

    def losses(self) -> str | None:
        stated = self._stated_seconds or 0
        if self.seconds_read < stated - LENGTH_TOLERANCE_SECONDS - self.frame_seconds:
            return f"it ends after {self.seconds_read:.1f} s of the {stated:.1f} s that it states"
        if self.damaged_at is not None:
            return f"some pictures are damaged or missing, first at {self.damaged_at:.1f} s"
        return None

    @contextmanager
    def opened(self) -> Iterator[tuple[InputContainer, av.VideoStream]]:
        with _input(self._file) as (source, self._bytes), _container(source) as container:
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
        if kept := self._decoded_packets:
            kept.clear()  # They are from a seek that overshot.
        try:
            for packet in packets:
                if kept is not None:
                    kept.append(packet)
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

    def _clock(self, stream: av.VideoStream) -> Clock:
        origin = float((stream.start_time or 0) * (stream.time_base or 1))
        return Clock(self.frame_seconds, None if self._is_avi else origin)

    def _timed(
        self,
        stream: av.VideoStream,
        pictures: Iterator[av.VideoFrame],
        clock: Clock,
        first: int = 1,
    ) -> Iterator[Frame]:
        tick = stream.time_base or 1
        for number, picture in enumerate(pictures, first):
            # AVI stores only decoding times, and FFmpeg's guess at the others is out of order.
            stamp = None if self._is_raw else picture.dts if self._is_avi else picture.pts
            seconds = clock.read(None if stamp is None else float(stamp * tick))
            yield Frame(number, seconds, picture, self.geometry)

    def _note_damage(self) -> None:
        if self.damaged_at is None:
            self.damaged_at = self.seconds_read


@contextmanager
def _input(file: Source) -> Iterator[tuple[str | IO[bytes], int]]:
    """Give what FFmpeg reads, and its size."""
    with ExitStack() as stack:
        source: str | IO[bytes]
        try:
            if isinstance(file, Path):
                if not file.is_file():
                    raise FileNotFoundError(file)
                # Without the prefix, a colon would name a protocol.
                source, size = f"file:{file.absolute()}", file.stat().st_size
            else:
                source = stack.enter_context(file())
                size = source.seek(0, io.SEEK_END)
                source.seek(0)
        except FileNotFoundError as error:
            raise UnreadableVideo("there is no such file") from error
        except PermissionError as error:
            raise UnreadableVideo("permission to read it is denied") from error
        if not size:
            raise UnreadableVideo("the file is empty")
        yield source, size


def _container(source: str | IO[bytes]) -> InputContainer:
    options = {"format_whitelist": FORMATS}
    try:
        return av.open(source, "r", container_options=options, metadata_errors="replace")
    except PermissionError as error:
        raise UnreadableVideo("permission to read it is denied") from error
    except av.FFmpegError as error:
        cause = "it is not a video in a supported format, or its header is missing"
        raise UnreadableVideo(cause) from error


def _readable(packets: Packets) -> Packets:
    with suppress(av.FFmpegError):
        for packet in packets:  # noqa: UP028 (`yield from` would close the demuxer with this)
            yield packet


def _stated_seconds(container: InputContainer, stream: av.VideoStream) -> float | None:
    """Return the video's own length. The container's also covers its sound, which may be longer."""
    if stream.duration and stream.time_base and container.format.name != "asf":
        return float(stream.duration * stream.time_base)
    start = float((stream.start_time or 0) * (stream.time_base or 1))
    if tag := re.fullmatch(r"(\d+):(\d+):(\d+\.?\d*)", stream.metadata.get("DURATION", "")):
        end = int(tag[1]) * 3600 + int(tag[2]) * 60 + float(tag[3])
    else:
        end = (container.duration or 0) / av.time_base if len(container.streams) == 1 else 0
    return end - start if end > start else None


def _creation_time(container: InputContainer) -> datetime | None:
    try:
        created = datetime.fromisoformat(container.metadata.get("creation_time", ""))
    except ValueError:
        return None
    # Recorders with an unset clock write 1904 or 1970.
    return created if created.year > 1990 else None
