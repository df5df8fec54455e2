"""Finding out whether an address gives pictures."""

import threading
import time
from contextlib import suppress
from pathlib import Path

import av

from tracker.frames import Frame, Geometry
from tracker.live.address import Url
from tracker.live.backlog import as_packet, decoder_for
from tracker.live.connection import CameraDown, connect

PATIENCE_SECONDS = 20


def first_frame(address: Url | Path) -> tuple[Frame, str]:
    """Return it with the codec's name."""
    deadline, has_key = time.monotonic() + PATIENCE_SECONDS, False
    with connect(address, threading.Event()) as connection:
        coding, decoder = connection.coding, decoder_for(connection.coding)
        for coded in connection.pictures:
            if has_key := has_key or coded.is_key:
                with suppress(av.FFmpegError):
                    for picture in decoder.decode(as_packet(coded)):
                        own = Geometry.of(picture, decoder.sample_aspect_ratio)
                        return Frame(1, 0, picture, coding.geometry or own), coding.codec
            if time.monotonic() > deadline:
                break
    raise CameraDown(f"nothing that it sent in {PATIENCE_SECONDS} s could be decoded")
