"""What footage there is, and how much of it is still waiting."""

from dataclasses import dataclass

from sqlalchemy import func, select

from app.services.site import Site
from app.services.wording import count_of, duration
from storage import encoders, jobs
from storage.schema import Camera, Job, JobStatus, Recording, Sighting

JOBS_FOR_SPEED = 10
JOBS_LISTED = 1000


@dataclass(frozen=True)
class Coverage:
    cameras: list[str]
    indexed_seconds: float
    waiting_files: int
    waiting_seconds: float
    seconds_left: float | None
    backlog: encoders.Backlog

    def describe_waiting(self) -> str | None:
        """Say what a search would leave out."""
        gaps = []
        if self.waiting_files:
            amount, files = duration(self.waiting_seconds), count_of(self.waiting_files, "file")
            gaps.append(f"Still waiting to be indexed: {amount} of footage in {files}.")
            if self.seconds_left is not None:
                gaps.append(f"About {duration(self.seconds_left)} left.")
        if self.backlog.waiting:
            gaps.append(
                f"The encoder has changed. Still waiting to be re-embedded: "
                f"{count_of(self.backlog.waiting, 'sighting')}."
            )
        if self.backlog.stranded:
            gaps.append(
                f"Left out since the encoder changed, for want of readable crops: "
                f"{count_of(self.backlog.stranded, 'sighting')}."
            )
        return " ".join(gaps) or None


def coverage(site: Site) -> Coverage:
    with site.store.database.read() as session:
        waiting = jobs.unfinished(session)
        timed = select(Job.done_seconds, Job.work_seconds).where(Job.done_seconds > 0)
        recent = session.execute(timed.order_by(Job.id.desc()).limit(JOBS_FOR_SPEED)).all()
        waiting_seconds = sum(max(0, j.footage_seconds - j.done_seconds) for j in waiting)
        done, worked = sum(row[0] for row in recent), sum(row[1] for row in recent)
        return Coverage(
            cameras=list(session.scalars(select(Camera.name).order_by(Camera.name))),
            indexed_seconds=session.scalar(
                select(func.sum(Recording.seconds * Recording.time_scale))
            )
            or 0,
            waiting_files=len(waiting),
            waiting_seconds=waiting_seconds,
            seconds_left=waiting_seconds * worked / done if done else None,
            backlog=encoders.backlog(session),
        )


def sighting_count(site: Site) -> int:
    with site.store.database.read() as session:
        return session.scalar(select(func.count(Sighting.id))) or 0


def recent_jobs(site: Site) -> list[Job]:
    """List what is running, and then the newest first."""
    ordered = select(Job).order_by(Job.status != JobStatus.running, Job.id.desc())
    with site.store.database.read() as session:
        return list(session.scalars(ordered.limit(JOBS_LISTED)))
