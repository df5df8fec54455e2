"""The segments of a live recording, read as one video."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import replace

from tracker.frames import Frame, Geometry
from tracker.video import Packet, Source, UnreadableVideo, VideoFile


class SegmentedVideo:
    def __init__(
        self, segments: Sequence[tuple[float, Source]], suffix: str, geometry: Geometry
    ) -> None:
        """Each segment comes with the second that it starts at. The first is the first wanted."""
        self._segments, self._geometry = segments, geometry
        self.format = "mpegts" if suffix == ".ts" else "matroska"

    def frames_from(self, seconds: float, _seek_table: bytes | None) -> Iterator[Frame]:
        for start, video in self._videos():
            for frame in video.frames_from(seconds - start, None):
                yield replace(frame, seconds=start + frame.seconds, geometry=self._geometry)

    def packets_from(
        self, seconds: float, _seek_table: bytes | None
    ) -> Generator[tuple[float, Packet]]:
        for start, video in self._videos():
            with closing(video.packets_from(seconds - start, None)) as packets:
                yield from ((start + reached, packet) for reached, packet in packets)

    def _videos(self) -> Iterator[tuple[float, VideoFile]]:
        for start, source in self._segments:
            with suppress(UnreadableVideo):  # The newest may not hold a whole picture yet.
                yield start, VideoFile(source)
