"""Take jobs from the database, one after another."""

import signal
import time
from collections.abc import Callable
from contextlib import suppress

from sqlalchemy.exc import OperationalError

from app.errors import EXPECTED
from app.services.indexing import run_claimed
from app.services.linking import link_pending
from app.services.reembedding import reembed
from app.services.site import Site
from app.services.wording import count_of
from app.worker.live import Live
from app.worker.threads import log, start_working
from storage import jobs
from storage.schema import IS_LIVE, Recording, Sighting

IDLE_SECONDS = 0.5
RETRY_SECONDS = 30


def work_once(site: Site, give_way: Callable[[], None] = lambda: None) -> bool:
    """Run the oldest waiting job, and say whether there was one."""
    # This comes first, so that new sightings can be linked to the old ones.
    count = 0
    for batch in reembed(site):
        count += batch
        give_way()
    if count:
        log.info(f"Re-embedded {count_of(count, 'sighting')} with {site.encoder_file.name}.")
    with site.store.database.read() as session:
        has_job, is_busy = jobs.has_claimable(session), bool(jobs.unfinished(session))
    # A running job links its own sightings, in batches that do not depend on timing.
    link_pending(site, Sighting.recording.has(~IS_LIVE & (Recording.is_complete | (not is_busy))))
    if not has_job or site.settings.ray_address:
        return False
    # Without models, files should go on waiting rather than be refused.
    site.encoder()
    site.detector()
    with site.store.database.write() as session:
        job = jobs.claim_next(session)
    if job:
        ended = run_claimed(site, job, lambda _: give_way())
        log.info(ended.message or f"{ended.file_name}: {ended.status}")
    return job is not None


def work_for_ever(site: Site) -> None:
    start_working()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), Live(site) as live:
        while True:
            try:
                if not work_once(site, live.cameras.give_way):
                    time.sleep(IDLE_SECONDS)
            except (*EXPECTED, OSError, OperationalError) as error:  # The cameras must go on.
                log.error(getattr(error, "orig", error))
                time.sleep(RETRY_SECONDS)
