"""Stores filled with made-up vectors, for tests of what happens after the encoder."""

import uuid
from datetime import UTC, datetime, timedelta

import numpy as np
from sqlalchemy import select

from app.services.linking import link_pending
from app.services.pictures import as_jpeg
from app.services.recordings import add_sightings
from storage import encoders
from storage.schema import Camera, Crop, Link, Recording, Segment, Sighting, StartSource
from tests.media import empty_scene
from tracker.sightings import BOX

NOON = datetime(2026, 1, 31, 12, tzinfo=UTC)
PASS_SECONDS = 10


def look(name, variation=0):
    """Give each name a direction. Variations of one name have a cosine of about 0.9."""
    own, noise = (
        np.random.default_rng([*name.encode(), *more]).normal(size=512)
        for more in ([], [1, variation])
    )
    vector = own + noise / 3
    return (vector / np.linalg.norm(vector)).astype(np.float32)


def add_recording(site, camera, passes, hours=0, seconds=600, **sighting_facts):
    """Each pass is a name or a vector, its first second, and perhaps its box. Return their ids."""
    sha256 = site.claim_encoder().sha256
    with site.store.database.write() as session:
        recording = Recording(
            camera=session.scalar(select(Camera).filter_by(name=camera))
            or Camera(name=camera, time_zone="Europe/Paris"),
            **dict.fromkeys(["file_name", "media_key", "media_stamp", "detector"], f"{camera}.mp4"),
            sha256=uuid.uuid4().hex,
            started_at=None if hours is None else NOON + timedelta(hours=hours),
            start_source=StartSource.unknown if hours is None else StartSource.operator,
            seconds=seconds,
            frame_count=25 * seconds,
            is_complete=True,
        )
        session.add(recording)
        session.flush()
        rows = []
        for who, start, *left in passes:
            box = np.add([0, 0, 40, 100], [*(left or [0]), 0] * 2)
            end, variation = start + PASS_SECONDS, sum(camera.encode()) * 1000 + start
            boxes = np.array([(start, 1, box), (end, 2, box)], BOX).tobytes()
            vector = look(who, variation) if isinstance(who, str) else who
            place = {"start_seconds": start, "end_seconds": end, "boxes": boxes}
            rows.append(Sighting(vector=vector, **place, **sighting_facts))
        add_sightings(session, recording, encoders.require(session, sha256).id, rows)
    link_pending(site)
    return [row.id for row in rows]


def person_ids(site):
    with site.store.database.read() as session:
        return dict(session.execute(select(Link.sighting_id, Link.person_id)).all())


def people(site):
    """List each person's sighting ids."""
    ids = person_ids(site)
    return sorted(sorted(s for s in ids if ids[s] == person) for person in set(ids.values()))


def add_live_recording(site, camera, passes, hours=0, seconds=600, size=1, **sighting_facts):
    """Give it ten-second segments and a crop per sighting, as files that stand in for them."""
    ids = add_recording(site, camera, passes, hours, seconds, **sighting_facts)
    with site.store.database.write() as session:
        recording = session.get(Sighting, ids[0]).recording
        recording.start_source, recording.geometry = StartSource.live, [360, 640, 0]
        recording.media_key = folder = f"live/{recording.sha256}"
        for start in range(0, seconds, 10):
            site.store.media.put(key := f"{folder}/{start}.ts", b"video")
            place = {"start_seconds": start, "end_seconds": start + 10, "media_key": key}
            session.add(Segment(recording_id=recording.id, sha256="0", size=size, **place))
        for row in (session.get(Sighting, id_) for id_ in ids):
            site.store.media.put(key := f"{folder}/crops/{row.id}.jpg", as_jpeg(empty_scene()))
            row.crops.append(
                Crop(seconds=row.start_seconds, quality=1, media_key=key, vector=row.vector)
            )
    return ids
