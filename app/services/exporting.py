"""A case as one zip that someone else can check."""

import json
import tempfile
import time
import uuid
import zipfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import av
import numpy as np
from sqlalchemy import select

from app.errors import UserError
from app.services import evidence, manifest, report
from app.services.cases import Entry, open_case
from app.services.linking import link_pending
from app.services.manifest import Exhibit
from app.services.pictures import sized
from app.services.sightings import fetch
from app.services.site import Site
from app.services.verifying import SUMS
from reid.crops import Pixels
from storage.media import sha256_of
from storage.schema import CaseEntry, Event, Export, Recording, Segment, Sighting
from tracker.clips import HANDOVER, Clip, box_at, whole_span, write_clip
from tracker.sightings import BOX
from tracker.stream_copy import copy_stream

RECORDING_PATIENCE_SECONDS = 30


def export_case(
    site: Site,
    case_id: int,
    *,
    blur: bool,
    actor: str,
    on_progress: Callable[[int, int], None] = lambda _done, _total: None,
) -> Export:
    """With `blur`, the report's pictures are blurred too, and the originals are left out."""
    saved = select(CaseEntry.sighting_id).filter_by(case_id=case_id)
    link_pending(site, Sighting.id.in_(saved))
    file, media = open_case(site, case_id), site.store.media
    if not file.entries:
        raise UserError(f"The case {file.case.name} has no sightings to export.")
    key = f"exports/{uuid.uuid4().hex}.zip"
    with media.writing(key) as target, tempfile.TemporaryDirectory(dir=target.parent) as scratch:
        folder = Path(scratch)
        (folder / "clips").mkdir()
        exhibits: list[Exhibit] = []
        for entry in file.entries:
            on_progress(len(exhibits), len(file.entries))
            checked = {exhibit.sighting.recording_id for exhibit in exhibits}
            exhibits.append(_exhibit(site, entry, folder, blur, checked))
        facts = manifest.describe(site, file.case, exhibits, blur, actor)
        text = json.dumps(facts, indent=2, ensure_ascii=False, default=manifest.iso)
        (folder / "manifest.json").write_text(text, "utf-8")
        (folder / "report.html").write_text(report.as_html(site, exhibits, facts), "utf-8")
        manifest.write_table(facts, folder / "sightings.csv")
        _pack(folder, target)
        sha256 = sha256_of(target)
    with site.store.database.write() as session:
        export = Export(case_id=case_id, sha256=sha256, media_key=key, is_blurred=blur, actor=actor)
        details = {"case": case_id, "sha256": sha256, "blurred": blur}
        session.add_all([export, Event(actor=actor, action="export", details=details)])
    return export


def export_key(site: Site, export_id: int) -> str:
    with site.store.database.read() as session:
        key = fetch(session, Export, export_id).media_key
    if site.store.media.stamp(key) is None:
        raise UserError(f"Export {export_id} is missing from the media.")
    return key


def _exhibit(site: Site, entry: Entry, folder: Path, blur: bool, checked: set[int]) -> Exhibit:
    id_ = entry.seen.sighting_id
    span = whole_span(entry.seen.start_seconds, entry.seen.end_seconds)
    segments = _finished_segments(site, id_, span)
    with site.store.database.read() as session:
        sighting = session.get_one(Sighting, id_)
        recording, best_view = sighting.recording, min(sighting.crops[0].seconds, span[1] - 1)
        try:
            clip = evidence.clip_of(site, session, recording, span)
        except UserError as error:
            raise UserError(f"Sighting {id_} cannot be exported. {error}") from error
        clip = replace(clip, boxes=np.frombuffer(sighting.boxes, BOX))
        score = sighting.link.score
        if blur:
            if not (recording.is_complete or recording.is_live):
                raise UserError(
                    f"Blurring must wait until all of {recording.file_name} is indexed."
                )
            others = select(Sighting.boxes).filter_by(recording_id=recording.id)
            others = others.where(Sighting.id != id_, Sighting.start_seconds <= span[1])
            packed = session.scalars(others.where(Sighting.end_seconds >= span[0]))
            clip = replace(clip, bystanders=[np.frombuffer(boxes, BOX) for boxes in packed])
    sources: Sequence[Segment | Recording] = segments or [recording] * (recording.id not in checked)
    for source in sources:
        _check_bytes(site, source)
    name = f"clips/{id_}-{'blurred' if blur else 'marked'}.mp4"
    original, begins = None, None
    try:
        with evidence.reading(recording.file_name):
            write_clip(clip, folder / name)
            picture = _picture(replace(clip, span=(best_view, span[1])))
            if not blur:
                stem = folder / f"clips/{id_}-original"
                path, begins = copy_stream(clip.video, clip.seek_table, span, stem)
                original = path.relative_to(folder).as_posix()
    except av.FFmpegError as error:
        cause = f"Sighting {id_} cannot be copied out of {recording.file_name}: {error.strerror}."
        raise UserError(cause) from error
    return Exhibit(entry, sighting, score, picture, name, span[0], original, begins, segments)


def _check_bytes(site: Site, source: Segment | Recording) -> None:
    media = site.store.media
    with suppress(FileNotFoundError):
        if media.sha256(source.media_key) == source.sha256:
            return
    may_be_spooled = bool(media.shared) and isinstance(source, Segment)
    raise UserError(
        f"{media.describe(source.media_key)} no longer has the bytes that were indexed. Restore it "
        f"first{', or wait until the machine that recorded it has sent it' * may_be_spooled}."
    )


def _finished_segments(
    site: Site, sighting_id: int, span: tuple[float, float]
) -> Sequence[Segment]:
    """Wait for a live camera to finish the segment that it is writing, which has no hash yet."""
    deadline = time.monotonic() + RECORDING_PATIENCE_SECONDS
    while time.monotonic() < deadline:
        with site.store.database.read() as session:
            recording = session.get_one(Sighting, sighting_id).recording
            segments = evidence.segments_during(session, recording, span)
        if all(segment.sha256 for segment in segments):
            return segments
        time.sleep(0.5)
    raise UserError(f"The video of sighting {sighting_id} is still being recorded. Try again soon.")


def _picture(clip: Clip) -> Pixels:
    """Cut the person from the clip as it is drawn, so that the picture shows no more than that."""
    frame = next(clip.frames(HANDOVER.rate))
    pixels = clip.draw(frame, HANDOVER.longest_side)
    assert clip.boxes is not None
    box = box_at(clip.boxes, frame.seconds, len(pixels) / frame.size[0])
    return sized(pixels[box[1] : box[3] + 1, box[0] : box[2] + 1] if box else pixels, 256)


def _pack(folder: Path, target: Path) -> None:
    names = sorted(p.relative_to(folder).as_posix() for p in folder.rglob("*") if p.is_file())
    with zipfile.ZipFile(target, "w") as archive:
        for name in names:
            archive.write(folder / name, name)
        archive.writestr(SUMS, "".join(f"{sha256_of(folder / name)}  {name}\n" for name in names))
