"""Sending live video and crops from this machine's spool to the shared media."""

import logging
import shutil
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from filelock import FileLock, Timeout
from sqlalchemy import func, select

from app.services.live_recordings import Take, crop_folder, discard_unused_crops, found_segment
from app.services.site import Site
from storage.errors import Unavailable
from storage.media import LIVE
from storage.schema import Discard, Recording, Segment, Sighting
from storage.shared_media import SharedMedia
from storage.store import SPOOL
from tracker.clips import MARGIN_SECONDS
from tracker.live.recorder import is_segment

PATIENCE_SECONDS, LAST_PATIENCE_SECONDS = 0.5, 2
LEFTOVER_SECONDS, REMINDER_SECONDS = 5, 60
QUIET_SECONDS = 5
"""A folder that changed more recently may still have a camera, whatever the database says."""
UNKNOWN_SECONDS = 86400
"""A recording without a row may only be waiting for the database."""

log = logging.getLogger(__name__)


def send_soon(site: Site, camera_id: int, takes: Sequence[Take]) -> None:
    """Call this before each commit. Files go before their rows, unless alerts would be late."""
    if not (shared := site.store.media.shared):
        return
    name, patience = f"send {camera_id}", PATIENCE_SECONDS
    if any(take.is_over for take in takes):  # The process may be about to end.
        site.errands.wait_for(name, PATIENCE_SECONDS)
        patience = LAST_PATIENCE_SECONDS
    _run(site, name, partial(_send_takes, site, shared, takes), patience=patience)
    _run(site, "send leftovers", partial(send_leftovers, site), every=LEFTOVER_SECONDS)


def send_leftovers(site: Site) -> None:
    """Empty the spool of recordings that have ended, as after an outage or a crash."""
    media = site.store.media
    if not media.shared:
        return
    with suppress(Timeout), FileLock(media.root / "sending.lock", timeout=0):
        for folder in sorted(media.path(LIVE).glob("*")):
            with site.store.database.read() as session:
                recording = session.scalar(select(Recording).filter_by(sha256=folder.name))
            with suppress(FileNotFoundError):  # It is being written to, or deleted.
                changed_at = max(path.stat().st_mtime for path in (folder, *folder.glob("*")))
                quiet_seconds = time.time() - changed_at
                if recording is None and quiet_seconds > UNKNOWN_SECONDS:
                    media.delete(f"{LIVE}/{folder.name}")
                elif recording and recording.is_complete and quiet_seconds > QUIET_SECONDS:
                    _send_rest(site, media.shared, recording)


def spooled_files(site: Site) -> list[Path]:
    """A cluster's node has a spool even though its own settings name no shared media."""
    return list((site.settings.data_dir / SPOOL / LIVE).glob("*/**/*.*"))


def _run(site: Site, name: str, work: Callable[[], None], **timing: float) -> None:
    try:
        site.errands.run(name, work, **timing)
    except Exception as error:  # Sightings and alerts are stored all the same.
        is_plain = isinstance(error, Unavailable | OSError)
        text = f"Live video and crops wait in {site.store.media.root}: {error}"
        complain = partial(log.warning, text, exc_info=None if is_plain else error)
        site.errands.run("complain of sending", complain, every=REMINDER_SECONDS)


def _send_takes(site: Site, shared: SharedMedia, takes: Sequence[Take]) -> None:
    """The newest go first, and crops before video, since an alert may wait for them."""
    for take in reversed(takes):
        has_crops = _send_crops(site, shared, take.folder)
        for written in take.segments[take.segments_sent :]:
            is_closed, end = written.is_closed, written.end
            if is_closed or has_crops or _has_unsent_sighting(site, take):
                with suppress(FileNotFoundError):  # A full disk kept it from being made.
                    shared.send(written.path, f"{take.folder}/{written.path.name}")
                take.sent_seconds = end
            if not is_closed:
                break
            take.segments_sent += 1
        # A segment's row is made from its file, so that stays until both have gone out.
        done = min(take.segments_sent, take.segments_stored)
        for written in take.segments[take.segments_cleared : done]:
            _clear(shared, written.path, f"{take.folder}/{written.path.name}")
        take.segments_cleared = done


def _clear(shared: SharedMedia, path: Path, key: str) -> None:
    """A server that hung may have stored an earlier, shorter copy after the whole one."""
    with suppress(FileNotFoundError):
        if shared.size(key) != path.stat().st_size:
            shared.send(path, key)
        path.unlink()


def _has_unsent_sighting(site: Site, take: Take) -> bool:
    """The open segment is sent as it grows only while its people's clips need it."""
    latest = select(func.max(Sighting.end_seconds)).filter_by(recording_id=take.recording_id)
    with site.store.database.read() as session:
        seen_until = session.scalar(latest)
    return seen_until is not None and seen_until + MARGIN_SECONDS > take.sent_seconds


def _send_crops(site: Site, shared: SharedMedia, recording_key: str) -> bool:
    folder = crop_folder(recording_key)
    crops = list(site.store.media.path(folder).glob("*.jpg"))
    for crop in crops:
        with suppress(FileNotFoundError):  # A better one has replaced it.
            shared.send(crop, f"{folder}/{crop.name}")
            crop.unlink()
    return bool(crops)


def _send_rest(site: Site, shared: SharedMedia, recording: Recording) -> None:
    """Another machine may have closed the recording, knowing only what had reached it."""
    media, folder = site.store.media, recording.media_key
    _send_crops(site, shared, folder)
    for path in sorted(filter(is_segment, media.path(folder).glob("*"))):
        shared.send(path, key := f"{folder}/{path.name}")
        own = select(Segment.sha256).filter_by(recording_id=recording.id, media_key=key)
        with site.store.database.read() as session:
            stored = session.scalar(own)
        if stored != media.sha256(key):
            _restate(site, recording.id, found_segment(site, key))
        path.unlink()
    # Those that were erased or replaced while they waited have only now arrived.
    crops = media.keys_below(crop_folder(folder))
    with site.store.database.write() as session:
        discard_unused_crops(session, recording, crops)
    shutil.rmtree(media.path(folder))


def _restate(site: Site, recording_id: int, segment: Segment) -> None:
    with site.store.database.write() as session:
        if recording := session.get(Recording, recording_id):
            segment.recording_id = recording_id
            session.merge(segment)
            recording.thinned_seconds = min(recording.thinned_seconds, segment.start_seconds)
        else:
            session.add(Discard(media_key=segment.media_key))
