"""The pictures that wait to be analysed. Under overload some are dropped, so that none is old."""

import math
import threading
import time
from collections import deque
from collections.abc import Generator
from contextlib import suppress
from fractions import Fraction
from itertools import takewhile

import av
from av.stream import Stream
from av.video.frame import PictureType

from tracker.frames import Frame, Geometry, slot_of
from tracker.live.connection import CodedPicture, Coding
from tracker.live.turns import Turns
from tracker.video import MAX_PIXELS

SLACK_SECONDS = 0.5
"""A camera that is further behind than this skips to its newest picture."""
CATCH_UP_SECONDS, GIVE_UP_SECONDS = 1.5, 5.0
"""Further behind, it decodes only from a keyframe: one that has come, or at worst the next."""
TICKS_PER_SECOND = 90_000
TIME_BASE = Fraction(1, TICKS_PER_SECOND)


class Backlog:
    """One thread puts pictures in, and another takes frames out."""

    def __init__(self, coding: Coding, frames_per_second: float) -> None:
        self._coding, self._rate = coding, frames_per_second
        self._waiting: deque[tuple[float, CodedPicture]] = deque()
        self._changed = threading.Condition()
        self._is_closed = self._needs_key = False
        self._whole_keys = 0.0
        self._offered_slot = self._taken_slot = -1
        self._passed = self._keys_waiting = 0
        self._untallied: set[int] = set()
        self.slots_offered = 0
        """How many frames there would have been, with time to analyse them all."""

    def put(self, picture: CodedPicture) -> None:
        with self._changed:
            self._waiting.append((time.monotonic(), picture))
            self._keys_waiting += picture.is_key
            self._drop_the_old()
            if (slot := slot_of(picture.seconds, self._rate)) > self._offered_slot:
                self._offered_slot, self.slots_offered = slot, self.slots_offered + 1
            if slot > self._taken_slot:  # B-frames bring slots out of order.
                self._untallied.add(slot)
            if self._has_work():
                self._changed.notify()

    def tally(self) -> tuple[int, int]:
        """After each frame, return how many were dropped just before it, and how many wait."""
        with self._changed:
            passed = {slot for slot in self._untallied if slot <= self._taken_slot}
            self._untallied -= passed
            return len(passed - {self._taken_slot}), len(self._untallied)

    def close(self) -> None:
        with self._changed:
            self._is_closed = True
            self._changed.notify()

    def wait_until_closed(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self._is_closed)

    def frames(self, turns: Turns) -> Generator[Frame]:
        """Each frame is yielded within a turn, which lasts until the next is asked for."""
        decoder, geometry = decoder_for(self._coding), self._coding.geometry
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._has_work() or self._is_closed)
                if not self._has_work():
                    return
            with turns.take():
                if picture := self._next_due(decoder):
                    geometry = geometry or Geometry.of(picture, decoder.sample_aspect_ratio)
                    yield Frame(self._passed, _seconds(picture), picture, geometry)

    def _has_work(self) -> bool:
        return bool(self._waiting) and self._offered_slot > self._taken_slot

    def _lateness(self) -> float:
        return time.monotonic() - self._waiting[0][0] if self._waiting else 0

    def _pop(self) -> CodedPicture:
        _, picture = self._waiting.popleft()
        self._passed, self._keys_waiting = self._passed + 1, self._keys_waiting - picture.is_key
        return picture

    def _drop_the_old(self) -> None:
        while self._waiting:
            is_key = self._waiting[0][1].is_key
            patience = CATCH_UP_SECONDS if self._keys_waiting > is_key else GIVE_UP_SECONDS
            self._needs_key = self._lateness() > patience or (self._needs_key and not is_key)
            if not self._needs_key:
                break
            self._pop()

    def _skip_to_key(self, is_behind: bool) -> None:
        """Pictures just before a keyframe need no decoding, unless one of them is due."""
        # A stream's first keyframe is whole even if the rest are not.
        if self._keys_waiting and self._whole_keys > 1:
            before = list(takewhile(lambda waiting: not waiting[1].is_key, self._waiting))
            if is_behind or all(
                slot_of(p.seconds, self._rate) <= self._taken_slot for _, p in before
            ):
                for _ in before:
                    self._pop()

    def _next_due(self, decoder: av.VideoCodecContext) -> av.VideoFrame | None:
        with self._changed:
            is_behind = self._lateness() > SLACK_SECONDS
            self._skip_to_key(is_behind)
            count = len(self._waiting)
        due, taken = None, self._taken_slot
        while count and (due is None or is_behind):
            with self._changed:
                if not self._waiting:
                    break
                coded, count = self._pop(), count - 1
            with suppress(av.FFmpegError):
                pictures = decoder.decode(packet := as_packet(coded))
                if coded.is_key:  # Never skip where pictures are reordered or refreshed bit by bit.
                    shown = [(picture.pts, picture.pict_type) for picture in pictures]
                    self._whole_keys += 1 if shown == [(packet.pts, PictureType.I)] else -math.inf
                for picture in pictures:
                    if picture.pts is not None and slot_of(_seconds(picture), self._rate) > taken:
                        due, taken = picture, slot_of(_seconds(picture), self._rate)
        self._taken_slot = taken
        return due


def decoder_for(coding: Coding) -> av.VideoCodecContext:
    decoder = av.CodecContext.create(coding.codec, "r")
    assert isinstance(decoder, av.VideoCodecContext)
    # Each further thread would hold a picture back.
    decoder.extradata, decoder.thread_count = coding.extradata, 1
    decoder.options = {"max_pixels": str(MAX_PIXELS)}
    return decoder


def as_packet(picture: CodedPicture, shift: float = 0) -> "av.Packet[Stream]":
    packet = av.Packet(len(picture.data))
    packet.update(picture.data)
    packet.pts, packet.time_base = round((picture.seconds + shift) * TICKS_PER_SECOND), TIME_BASE
    packet.is_keyframe = picture.is_key
    return packet


def _seconds(picture: av.VideoFrame) -> float:
    return (picture.pts or 0) / TICKS_PER_SECOND
