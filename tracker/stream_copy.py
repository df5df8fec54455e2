"""A stretch of a video with its pictures as they were recorded: copied, never encoded again."""

from collections.abc import Iterator
from contextlib import closing
from itertools import chain, dropwhile, takewhile
from pathlib import Path

import av
from av.container import OutputContainer

from tracker.video import FALLBACK_RATE, Packet, UnreadableVideo, Video

CONTAINERS = {
    "avi": ("avi", ".avi"),
    "asf": ("asf", ".wmv"),
    "mpeg": ("mpegts", ".ts"),
    "mpegts": ("mpegts", ".ts"),
    "dhav": ("mpegts", ".ts"),
}
"""A muxer that is sure to take what each demuxer gives. Matroska serves for the others."""
RAW_SUFFIXES = {
    "h264": ".264",
    "hevc": ".265",
    "mpegvideo": ".m2v",
    "m4v": ".m4v",
    "mjpeg": ".mjpeg",
}


def copy_stream(
    video: Video, seek_table: bytes | None, span: tuple[float, float], stem: Path
) -> tuple[Path, float]:
    """Copy from a keyframe before the span. Return the file, and the second that it starts at."""
    with closing(video.packets_from(span[0], seek_table)) as timed:
        if (head := next(dropwhile(lambda pair: not pair[1].is_keyframe, timed), None)) is None:
            raise UnreadableVideo(f"it has no keyframe near {span[0]:.1f} s")
        begins, first = head
        rest = (packet for _, packet in takewhile(lambda pair: pair[0] <= span[1], timed))
        codec, demuxer = first.stream.codec_context, video.format.split(",")[0]
        if suffix := RAW_SUFFIXES.get(demuxer):
            with (target := stem.with_suffix(suffix)).open("wb") as file:
                file.write(codec.extradata or b"")
                file.writelines(map(bytes, chain([first], rest)))
            return target, begins
        is_mp4 = demuxer == "mov" and codec.name in ("h264", "hevc")
        muxer, suffix = ("mp4", ".mp4") if is_mp4 else CONTAINERS.get(demuxer, ("matroska", ".mkv"))
        with av.open(str(target := stem.with_suffix(suffix)), "w", muxer) as output:
            _remux(first, rest, output)
    return target, begins


def _remux(first: Packet, rest: Iterator[Packet], output: OutputContainer) -> None:
    """Timestamps keep their spacing, but are made to start at zero and only go forward."""
    source = first.stream
    stream = output.add_stream_from_template(source, opaque=True)
    step = max(1, round(1 / (source.guessed_rate or FALLBACK_RATE) / (source.time_base or 1)))
    shift, last = -(first.pts or first.dts or 0), None
    for packet in chain([first], rest):
        if packet.dts is not None and last is not None and packet.dts + shift <= last:
            shift = last + step - packet.dts
        if packet.dts is not None:
            packet.pts = shift + max(packet.dts, packet.pts or packet.dts)
            packet.dts = last = shift + packet.dts
        elif packet.pts is not None:
            packet.pts += shift
        else:
            packet.pts = packet.dts = last = 0 if last is None else last + step
        packet.stream = stream
        output.mux(packet)
