"""Indexing a file or running a camera on a node, with the same code as on one machine."""

import logging
import os
import pickle
import socket
import sys
import threading
from dataclasses import replace
from functools import cache

import ray

from app.errors import UserError
from app.services.indexing import run_claimed
from app.services.site import Site
from app.settings import load_settings
from app.worker.cameras import CHECK_SECONDS, STOP_SECONDS, Cameras
from app.worker.cluster.entry import Order, without_database
from app.worker.threads import Complaints, log, switch_threads_often
from reid.errors import ModelError
from storage import jobs
from storage.errors import MediaUnavailable
from storage.schema import JobStatus

FILE_NICENESS = 10

_site_by_key: dict[str, Site] = {}


class Unfit(UserError):
    """This node cannot work for the site until someone puts it right."""


UNFIT = Unfit, ModelError


class _Discreet(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return without_database(super().format(record))


def index_file(order: Order, job_id: int, is_file_there: bool) -> str:
    _give_way_to_cameras()
    site = _site_for(order)
    with site.store.database.write() as session:
        # Ray gives a task the same id when it runs it again, after its node is lost.
        job = jobs.claim_next(session, job_id, ray.get_runtime_context().get_task_id() or "")
        if job is None:
            return ""
        if is_file_there and site.store.media.stamp(job.media_key) is None:
            message = (
                f"{job.file_name} is not on the node {socket.gethostname()}. "
                "Upload it, or put it in a folder that has the same path on every node."
            )
            jobs.release(job, JobStatus.refused, message)
            return message
    ended = run_claimed(site, job)
    return ended.message or f"{ended.file_name}: {ended.status}"


def run_camera(order: Order, camera_id: int, stopping: threading.Event) -> str:
    """Return when the camera is paused, removed or taken by another."""
    switch_threads_often()
    cameras, complaints = Cameras(_site_for(order), camera_id), Complaints()
    cameras.follow()
    while cameras.claims() and not stopping.wait(CHECK_SECONDS):
        with complaints.about("Following a camera failed"):
            cameras.follow()
    cameras.stop(STOP_SECONDS)
    return ""


def _site_for(order: Order) -> Site:
    """Keep the models between calls. Ray never lends a process to another dispatcher."""
    _start_logging()
    given = ray.get_runtime_context().get_assigned_resources()  # type: ignore[no-untyped-call]
    cores, device = int(given.get("CPU", 1)), "cuda" if given.get("GPU") else "cpu"
    if (key := f"{cores} {device}") not in _site_by_key:
        _site_by_key.clear()
        _site_by_key[key] = open_site(order, cores, device)
    return _site_by_key[key]


def open_site(order: Order, cores: int, device: str) -> Site:
    if order.sqlite_host not in (None, socket.gethostname()):
        raise Unfit("SQLite serves one machine only. Set database_url to a PostgreSQL server.")
    if order.mark and not os.access(order.mark, os.R_OK):
        raise Unfit("It does not see the site's media. Set media_url to what all nodes share.")
    settings = load_settings().model_copy(update=pickle.loads(order.settings) | {"device": device})
    site = Site(settings, log.info)
    site.options = replace(site.options, cores=cores)
    if site.encoder_file.sha256 != order.encoder_sha256:
        raise Unfit(f"Its encoder {site.encoder_file.name} is not the same file as the site's.")
    if (shared := site.store.media.shared) and shared.folder:
        try:
            shared.check()
        except MediaUnavailable as error:
            raise Unfit(str(error)) from error
    site.encoder()
    site.detector()
    return site


@cache
def _give_way_to_cameras() -> None:
    """Cameras reserve no cores, so it is the system that lets them go first."""
    if sys.platform != "win32":
        os.nice(FILE_NICENESS)


@cache
def _start_logging() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Discreet())
    logging.basicConfig(handlers=[handler])
    log.setLevel(logging.INFO)
