"""The Footage page: add recordings, and watch them being indexed."""

from dataclasses import replace
from datetime import datetime
from pathlib import Path
from zoneinfo import ZoneInfo

import pandas as pd
import streamlit as st

from app.errors import UserError
from app.pages.widgets import ACTOR, notice
from app.services import importing
from app.services.footage import count_of, coverage, duration, recent_jobs
from app.services.importing import START_SOURCES, Plan, PlannedFile
from app.services.site import Site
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


def show_footage(site: Site) -> None:
    st.header("Footage")
    with st.container():
        try:
            _show_import(site)
        except UserError as error:
            notice("error", str(error))
    st.fragment(_show_progress, run_every=2)(site)


def _show_import(site: Site) -> None:
    # New widget keys empty the form after each import.
    batch, zone = st.session_state.setdefault("batch", 0), site.settings.time_zone
    way = st.radio("Add recordings", ["By upload", "From a folder on the server"], horizontal=True)
    if way == "By upload":
        uploads = st.file_uploader("Video files", accept_multiple_files=True, key=f"uploads{batch}")
        source = " ".join(upload.file_id for upload in uploads)
    else:
        typed = st.text_input(
            "Folder or file",
            key=f"folder{batch}",
            help="Files are read where they are, so keep them there for their clips to play.",
        )
        source = typed.strip().strip("\"'")  # File managers copy paths with quotes.
    if not source:
        return
    if st.session_state.get("plan_source") != (batch, source):
        with st.spinner("Reading the files"):
            if way == "By upload":
                plan = importing.plan_uploads([(u.name, u) for u in uploads], zone)
            else:
                plan = importing.plan_path(Path(source), zone)
        st.session_state.update(plan_source=(batch, source), plan=plan)
    _show_plan(site, st.session_state["plan"], f"plan{batch}{source}")


def _show_plan(site: Site, plan: Plan, key: str) -> None:
    zone = site.settings.time_zone
    if problems := [f"{f.name} cannot be read: {f.problem}." for f in plan.files if f.problem]:
        notice("error", "\n".join(problems))
    if plan.skipped:
        with st.expander(f"Skipped {count_of(len(plan.skipped), 'file')}: not video"):
            st.text("\n".join(plan.skipped))
    files = [planned for planned in plan.files if not planned.problem]
    if not files:
        if not problems:
            notice("warning", "This folder holds no video files.")
        return

    st.caption(
        "Check each camera and start time, and double-click a cell to change it. Files with the "
        "same camera name belong to one camera. Leave a start empty if you do not know it."
    )
    table = pd.DataFrame(
        {
            "Index": True,
            "File": [planned.name for planned in files],
            "Camera": [planned.camera for planned in files],
            "Start": pd.to_datetime(pd.Series([_local(planned.start, zone) for planned in files])),
            "Suggested start from": [START_SOURCES[planned.start_source] for planned in files],
            "Length": [_length(planned.seconds) for planned in files],
        }
    )
    edited = st.data_editor(
        table,
        key=key,
        hide_index=True,
        placeholder="",
        disabled=["File", "Suggested start from", "Length"],
        column_config={
            "Camera": st.column_config.TextColumn(required=True),
            "Start": st.column_config.DatetimeColumn(f"Start ({zone})", format=TIME_FORMAT, step=1),
        },
    )
    rows = zip(files, edited["Index"], edited["Camera"], edited["Start"], strict=True)
    chosen = [
        _edited(planned, camera, start, zone) for planned, wanted, camera, start in rows if wanted
    ]
    cameras = count_of(len({planned.camera.strip() for planned in chosen}), "camera")
    label = f"Index {count_of(len(chosen), 'file')} from {cameras}"
    if st.button(label, type="primary", disabled=not chosen):
        importing.enqueue(site, chosen, ACTOR)
        st.session_state["batch"] += 1
        del st.session_state["plan"]
        st.rerun()


def _edited(
    planned: PlannedFile, camera: object, start: pd.Timestamp, zone: ZoneInfo
) -> PlannedFile:
    planned = replace(planned, camera=camera if isinstance(camera, str) else "")
    typed = None if pd.isna(start) else start.to_pydatetime()
    return planned if typed == _local(planned.start, zone) else planned.starting(typed, zone)


def _show_progress(site: Site) -> None:
    jobs, held, zone = recent_jobs(site), coverage(site), site.settings.time_zone
    if not jobs:
        notice("info", "There is no footage yet. Add recordings above, then search them by photo.")
        return
    st.subheader("Recordings")
    if waiting := held.describe_waiting():
        notice("info", f"{waiting} You can close this tab, or start searching already.")
    else:
        notice(
            "info",
            f"Ready to search: {duration(held.indexed_seconds)} of footage from "
            f"{count_of(len(held.cameras), 'camera')}, "
            f"with {count_of(held.sightings, 'sighting')}.",
        )
    table = pd.DataFrame(
        {
            "File": job.file_name,
            "Camera": job.camera_name,
            "Start": f"{job.started_at.astimezone(zone):%F %T %Z}" if job.started_at else "unknown",
            "Length": _length(job.footage_seconds),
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


def _share_done(job: Job) -> int | None:
    if job.status in (JobStatus.duplicate, JobStatus.refused) or not job.footage_seconds:
        return None
    return min(100, round(100 * job.done_seconds / job.footage_seconds))


def _length(seconds: float | None) -> str:
    return "unknown" if seconds is None else duration(seconds)


def _local(moment: datetime | None, zone: ZoneInfo) -> datetime | None:
    return moment and moment.astimezone(zone).replace(tzinfo=None, microsecond=0)
