"""The Footage page: add recordings, and watch them being indexed."""

import uuid
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from zoneinfo import ZoneInfo

import pandas as pd
import streamlit as st

from app.errors import UserError
from app.pages.widgets import actor, notice, video_uploader
from app.services import importing, intake, server_files, uploads
from app.services.footage import coverage, recent_jobs, sighting_count
from app.services.importing import Plan, PlannedFile
from app.services.site import Site
from app.services.start_times import describe_source
from app.services.wording import count_of, duration
from storage.schema import Job, JobStatus

TIME_FORMAT = "YYYY-MM-DD HH:mm:ss"
MESSAGES_SHOWN = 5
STATUSES = {
    JobStatus.queued: "Waiting",
    JobStatus.running: "Indexing",
    JobStatus.indexed: "Indexed",
    JobStatus.partial: "Indexed in part",
    JobStatus.duplicate: "Duplicate",
    JobStatus.refused: "Refused",
}


Edits = dict[Path, tuple[bool, PlannedFile]]
"""For each file, whether it is ticked, and the file with the operator's camera and start."""


@dataclass
class _Draft:
    """An import being checked. Edits carry over when files are added or read again."""

    source: str
    plan: Plan
    earlier_edits: Edits
    edits: Edits = field(default_factory=dict)
    table_key: str = field(default_factory=lambda: uuid.uuid4().hex)


def show_footage(site: Site) -> None:
    st.header("Footage")
    with st.container():
        try:
            _show_import(site)
        except UserError as error:
            notice("error", str(error))
    st.fragment(_show_progress, run_every=2)(site)


def _show_import(site: Site) -> None:
    st.session_state.setdefault("imports", 0)
    # The batch is in the address, so that a reload does not strand what has been uploaded.
    if not uploads.is_batch(batch := st.query_params.get("batch", "")):
        batch = st.session_state.setdefault("batch", uploads.new_batch())
    st.query_params["batch"] = st.session_state["batch"] = batch
    zone = site.settings.time_zone
    way = st.radio("Add recordings", ["By upload", "From a folder on the server"], horizontal=True)
    staged = []
    if way == "By upload":
        video_uploader(batch)
        staged = uploads.staged(site, batch)
        source = " ".join(file.name for _, file in staged)
    else:
        typed = st.text_input(
            "Folder or file",
            key=f"folder{st.session_state['imports']}",
            help="Files are read where they are, so keep them there for their clips to play.",
        )
        source = typed.strip().strip("\"'")  # File managers copy paths with quotes.
    if not source:
        st.session_state.pop("draft", None)
        return
    draft: _Draft | None = st.session_state.get("draft")
    if staged and st.button("Clear the uploads"):
        _start_afresh(staged)
    read_again = not staged and st.button("Read the folder again")
    if draft is None or draft.source != source or read_again:
        with st.spinner("Reading the files"):
            plan = (
                importing.plan_uploads(staged, zone)
                if staged
                else intake.plan_on_server(site, source)
            )
        draft = st.session_state["draft"] = _Draft(source, plan, dict(draft.edits if draft else {}))
        draft.edits.update(draft.earlier_edits)
    if chosen := _check_plan(draft, zone):
        for planned in () if staged else chosen:
            server_files.check(site, planned.file)  # A link may have been changed meanwhile.
        with st.spinner("Storing the files"):
            importing.enqueue(site, chosen, actor())
        _start_afresh(staged)


def _start_afresh(staged: list[tuple[str, Path]]) -> None:
    uploads.forget(staged)
    st.session_state["imports"] += 1  # A new key empties the form.
    st.rerun()


def _check_plan(draft: _Draft, zone: ZoneInfo) -> list[PlannedFile]:
    """Show the editable table. Once the operator confirms it, return the files to index."""
    plan = draft.plan
    if problems := [f"{f.name} cannot be read: {f.problem}." for f in plan.files if f.problem]:
        notice("error", "\n".join(problems))
    if plan.skipped:
        with st.expander(f"Skipped {count_of(len(plan.skipped), 'file')}"):
            st.text("\n".join(plan.skipped))
    files = [planned for planned in plan.files if not planned.problem]
    if not files:
        if not problems:
            notice("warning", "This folder holds no video files.")
        return []
    shown = [draft.earlier_edits.get(planned.file, (True, planned)) for planned in files]

    st.caption(
        "Check each camera and start time, and double-click a cell to change it. Files with the "
        "same camera name belong to one camera. Leave a start empty if you do not know it."
    )
    table = pd.DataFrame(
        {
            "Index": [wanted for wanted, _ in shown],
            "File": [planned.name for planned in files],
            "Camera": [planned.camera for _, planned in shown],
            "Start": pd.to_datetime(
                pd.Series([_local(planned.start, zone) for _, planned in shown])
            ),
            "Suggested start from": [describe_source(f.start_source, f.start) for f in files],
            "Length": [duration(planned.seconds) for planned in files],
        }
    )
    edited = st.data_editor(
        table,
        key=draft.table_key,
        hide_index=True,
        placeholder="",
        disabled=["File", "Suggested start from", "Length"],
        column_config={
            "Camera": st.column_config.TextColumn(required=True),
            "Start": st.column_config.DatetimeColumn(f"Start ({zone})", format=TIME_FORMAT, step=1),
        },
    )
    rows = zip(files, edited["Index"], edited["Camera"], edited["Start"], strict=True)
    for planned, wanted, camera, start in rows:
        draft.edits[planned.file] = wanted, _edited(planned, camera, start, zone)
    chosen = [planned for wanted, planned in (draft.edits[f.file] for f in files) if wanted]
    cameras = count_of(len({planned.camera.strip() for planned in chosen}), "camera")
    label = f"Index {count_of(len(chosen), 'file')} from {cameras}"
    return chosen if st.button(label, type="primary", disabled=not chosen) else []


def _edited(
    planned: PlannedFile, camera: object, start: pd.Timestamp, zone: ZoneInfo
) -> PlannedFile:
    if camera != planned.camera:
        planned = planned.on_camera(camera if isinstance(camera, str) else "")
    typed = None if pd.isna(start) else start.to_pydatetime()
    return planned if typed == _local(planned.start, zone) else planned.starting(typed, zone)


def _show_progress(site: Site) -> None:
    jobs, held, zone = recent_jobs(site), coverage(site), site.settings.time_zone
    if not jobs:
        if "draft" not in st.session_state:
            notice("info", "There is no footage yet. Add recordings above, then search by photo.")
        return
    st.subheader("Recordings")
    if waiting := held.describe_waiting():
        if held.waiting_files or held.backlog.waiting:
            notice("info", f"{waiting} You can close this tab, or start searching already.")
        else:
            notice("warning", waiting)
    else:
        notice(
            "info",
            f"Ready to search: {duration(held.indexed_seconds)} of footage from "
            f"{count_of(len(held.cameras), 'camera')}, "
            f"with {count_of(sighting_count(site), 'sighting')}.",
        )
    table = pd.DataFrame(
        {
            "File": job.file_name,
            "Camera": job.camera_name,
            "Start by its clock": f"{job.started_at.astimezone(zone):%F %T %Z}"
            if job.started_at
            else "unknown",
            "Length": duration(job.footage_seconds),
            "Status": STATUSES[job.status],
            "Progress": _share_done(job),
            "Sightings": job.sighting_count,
            "Note": job.message,
        }
        for job in jobs
    )
    progress = st.column_config.ProgressColumn(format="%d%%", min_value=0, max_value=100)
    st.dataframe(table, hide_index=True, placeholder="", column_config={"Progress": progress})
    failed = [job.message for job in jobs if job.status in (JobStatus.partial, JobStatus.refused)]
    if failed:
        notice("warning", "\n".join(failed[:MESSAGES_SHOWN]))
    if any(job.status == JobStatus.refused for job in jobs):
        st.button("Try refused files again", on_click=importing.retry_refused, args=(site, actor()))


def _share_done(job: Job) -> int | None:
    if job.status in (JobStatus.duplicate, JobStatus.refused) or not job.footage_seconds:
        return None
    return min(100, round(100 * job.done_seconds / job.footage_seconds))


def _local(moment: datetime | None, zone: ZoneInfo) -> datetime | None:
    return moment and moment.astimezone(zone).replace(tzinfo=None, microsecond=0)
