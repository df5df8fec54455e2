"""One connection to a camera, or a file replayed as one, as coded pictures in order of arrival."""

import errno
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import av
from av.container import InputContainer

from tracker.frames import Geometry
from tracker.live.address import Url
from tracker.video import UnreadableVideo, VideoFile

TIMEOUT_SECONDS = 5
JUMP_SECONDS, REORDERED_PICTURES = 2.0, 6
"""A timestamp that is off by more than both of these means that the clock was set."""
REPLAYED_CODECS = ("h264", "hevc", "mjpeg", "mpeg1video", "mpeg2video", "mpeg4", "vp8", "vp9")

# Probing takes seconds, and the decoder learns the same from the first keyframe.
_QUICK = {"analyzeduration": "1", "probesize": "32", "fpsprobesize": "0"}
_RTSP = _QUICK | {"rtsp_transport": "tcp", "allowed_media_types": "video"}
# A proxy from the environment would be sent the camera's password.
_HTTP = _QUICK | {"http_proxy": "none", "protocol_whitelist": "http,https,tcp,tls"}
_REFUSALS = av.error.HTTPUnauthorizedError, av.error.HTTPForbiddenError
_CAUSES: dict[type[Exception] | tuple[type[Exception], ...], str] = {
    _REFUSALS: "the user name or password is wrong",
    av.error.HTTPNotFoundError: "it has no stream at this path",
    (av.error.ExitError, TimeoutError): "it does not answer",
    ConnectionRefusedError: "it refuses the connection",
    (av.error.EOFError, ConnectionError): "it closed the connection",
    av.error.InvalidDataError: "it sends no video that can be read",
}


class CameraDown(Exception):
    """The message gives the cause, and never the address."""


@dataclass(frozen=True)
class CodedPicture:
    data: bytes
    seconds: float
    is_key: bool
    arrived_at: float
    """A Unix time."""


@dataclass(frozen=True)
class Coding:
    """What a decoder needs. Unlike a stream, it outlives its connection."""

    codec: str
    extradata: bytes | None
    geometry: Geometry | None = None


@dataclass(frozen=True)
class Connection:
    stream: av.VideoStream
    coding: Coding
    pictures: Iterator[CodedPicture]


@contextmanager
def connect(address: Url | Path, stopping: threading.Event) -> Iterator[Connection]:
    """The pictures end only when `stopping` is set. Any other end raises `CameraDown`."""
    with ExitStack() as stack:
        with _explained():
            if isinstance(address, Path):
                video = replayable(address)
                stream, geometry = stack.enter_context(video.opened())[1], video.geometry
                pictures = _replayed(video, stopping)
            else:
                container = stack.enter_context(_opened(address))
                if not container.streams.video or not container.streams.video[0].codec_context:
                    raise CameraDown(_CAUSES[av.error.InvalidDataError])
                stream, geometry = container.streams.video[0], None
                pictures = _steady(_received(container, stream, stopping))
        codec = stream.codec_context
        yield Connection(stream, Coding(codec.name, codec.extradata, geometry), pictures)


def replayable(path: Path) -> VideoFile:
    video = VideoFile(path)
    with video.opened() as (_, stream):
        codec = stream.codec_context
        if codec.name not in REPLAYED_CODECS or (codec.has_b_frames and not video.is_stamped):
            raise UnreadableVideo(
                "its format does not suit a stream, so convert it to H.264 in MP4"
            )
    return video


@contextmanager
def _explained() -> Iterator[None]:
    """Every error of PyAV's holds the address, so none may be passed on, even as a cause."""
    try:
        yield
    except UnreadableVideo as error:
        raise CameraDown(str(error)) from None
    except av.FFmpegError as error:
        causes = (cause for kinds, cause in _CAUSES.items() if isinstance(error, kinds))
        detail = "" if error.errno == errno.EIO else f" ({error.strerror})"
        raise CameraDown(next(causes, f"it cannot be reached{detail}")) from None


def _opened(url: Url) -> InputContainer:
    def attempt(reading: str) -> InputContainer:
        demuxer, options = ("rtsp", _RTSP) if url.scheme.startswith("rtsp") else ("mpjpeg", _HTTP)
        return av.open(
            reading,
            "r",
            demuxer,
            container_options=options,
            metadata_errors="replace",
            timeout=TIMEOUT_SECONDS,
        )

    first, *others = url.readings()
    try:
        return attempt(first)
    except _REFUSALS:
        if not others:
            raise
        return attempt(others[0])


def _received(
    container: InputContainer, stream: av.VideoStream, stopping: threading.Event
) -> Iterator[CodedPicture]:
    # MJPEG has no timestamps, and FFmpeg would make some up at 25 a second.
    is_timed, tick = container.format.name == "rtsp", float(stream.time_base or 1)
    # FFmpeg hands over one of these pictures only as the next begins to arrive.
    is_held = stream.codec_context.name in ("h264", "hevc")
    seconds, handed_at = 0.0, None
    with _explained():
        for packet in container.demux(stream):
            if stopping.is_set():
                return
            if packet.size:
                stamped = seconds if packet.pts is None else packet.pts * tick
                seconds = stamped if is_timed else time.monotonic()
                earlier, handed_at = handed_at, time.time()
                arrived_at = earlier if is_held and earlier else handed_at
                yield CodedPicture(bytes(packet), seconds, packet.is_keyframe, arrived_at)
    raise CameraDown("it stopped sending")


def _replayed(video: VideoFile, stopping: threading.Event) -> Iterator[CodedPicture]:
    began, start = time.monotonic(), 0.0
    while True:
        with _explained(), video.opened() as (container, stream):
            tick, end = float(stream.time_base or 1), start
            packets = (packet for packet in container.demux(stream) if packet.size)
            for place, packet in enumerate(packets):
                seconds = start + place * video.frame_seconds
                if packet.pts is not None and video.is_stamped:
                    seconds = start + (packet.pts - (stream.start_time or 0)) * tick
                # Gaps and restarts are closed up, or the camera would seem to be down, or to race.
                skipped = seconds - end if abs(seconds - end) > _leeway(video.frame_seconds) else 0
                start, seconds = start - skipped, seconds - skipped
                end = max(end, seconds + video.frame_seconds)
                if stopping.wait(began + seconds - time.monotonic()):
                    return
                yield CodedPicture(bytes(packet), seconds, packet.is_keyframe, time.time())
        start = end


def _steady(pictures: Iterator[CodedPicture]) -> Iterator[CodedPicture]:
    """Where a camera's clock jumps, go on by the time of arrival."""
    shift, latest, last_arrival, usual_wait = 0.0, None, 0.0, 1.0
    for picture in pictures:
        seconds, waited = picture.seconds + shift, max(picture.arrived_at - last_arrival, 1e-3)
        if latest is not None:
            if not -_leeway(usual_wait) < seconds - latest < waited + _leeway(usual_wait):
                shift += latest + waited - seconds
                seconds = latest + waited
            usual_wait += (waited - usual_wait) / 10
        latest = seconds if latest is None else max(latest, seconds)
        last_arrival = picture.arrived_at
        yield CodedPicture(picture.data, seconds, picture.is_key, picture.arrived_at)


def _leeway(frame_seconds: float) -> float:
    return max(JUMP_SECONDS, REORDERED_PICTURES * frame_seconds)
