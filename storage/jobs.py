"""The job queue. Any process may claim a job, and one that goes silent loses it."""

import uuid
from datetime import timedelta

from sqlalchemy import ColumnElement, and_, false, or_, select, true
from sqlalchemy.orm import Session

from storage.columns import now
from storage.schema import Job, JobStatus

LEASE = timedelta(seconds=30)
UNFINISHED = (JobStatus.queued, JobStatus.running)


class ClaimLost(Exception):
    """Another process has taken the job over."""


def _is_claimable() -> ColumnElement[bool]:
    abandoned = and_(Job.status == JobStatus.running, Job.heartbeat_at < now() - LEASE)
    return or_(Job.status == JobStatus.queued, abandoned)


def has_claimable(session: Session) -> bool:
    return session.scalar(select(Job.id).where(_is_claimable()).limit(1)) is not None


def claimable_ids(session: Session) -> list[int]:
    return list(session.scalars(select(Job.id).where(_is_claimable()).order_by(Job.id)))


def claim_next(session: Session, job_id: int | None = None, holder: str = "") -> Job | None:
    """Claim the oldest job that is free, or only the one named.

    A holder that is started again takes its own job back without waiting for the lease.
    """
    is_free = or_(_is_claimable(), Job.claim.startswith(holder) if holder else false())
    free = select(Job).where(is_free, true() if job_id is None else Job.id == job_id)
    job = session.scalar(free.order_by(Job.id).limit(1).with_for_update(skip_locked=True))
    if job:
        job.status, job.heartbeat_at = JobStatus.running, now()
        job.claim = holder + uuid.uuid4().hex
        job.attempts += 1
    return job


def renew(session: Session, claimed: Job) -> Job:
    """Return the job's current row. Call this first in each transaction that stores its results."""
    mine = select(Job).where(Job.id == claimed.id, Job.claim == claimed.claim)
    job = session.scalar(mine.with_for_update())
    if job is None:
        raise ClaimLost
    job.heartbeat_at = now()
    return job


def release(job: Job, status: JobStatus, message: str = "") -> None:
    job.status, job.message, job.claim = status, message, None


def requeue(job: Job) -> None:
    release(job, JobStatus.queued)
    job.attempts = 0


def unfinished(session: Session) -> list[Job]:
    return list(session.scalars(select(Job).where(Job.status.in_(UNFINISHED)).order_by(Job.id)))
