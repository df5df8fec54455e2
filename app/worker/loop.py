"""Take jobs from the database, one after another."""

import logging
import time

from app.errors import EXPECTED
from app.services.indexing import run_claimed
from app.services.linking import link_pending
from app.services.reembedding import reembed
from app.services.site import Site
from app.services.wording import count_of
from storage import jobs
from storage.schema import Recording, Sighting

IDLE_SECONDS = 0.5
RETRY_SECONDS = 30

log = logging.getLogger(__name__)


def work_once(site: Site) -> bool:
    """Run the oldest waiting job, and say whether there was one."""
    # This comes first, so that new sightings can be linked to the old ones.
    if count := sum(reembed(site)):
        log.info(f"Re-embedded {count_of(count, 'sighting')} with {site.encoder_file.name}.")
    with site.store.database.read() as session:
        has_job, is_busy = jobs.has_claimable(session), bool(jobs.unfinished(session))
    # A running job links its own sightings, in batches that do not depend on timing.
    link_pending(site, Sighting.recording.has(Recording.is_complete) if is_busy else None)
    if not has_job:
        return False
    # Without models, files should go on waiting rather than be refused.
    site.encoder()
    site.detector()
    with site.store.database.write() as session:
        job = jobs.claim_next(session)
    if job:
        ended = run_claimed(site, job)
        log.info(ended.message or f"{ended.file_name}: {ended.status}")
    return job is not None


def work_for_ever(site: Site) -> None:
    while True:
        try:
            if not work_once(site):
                time.sleep(IDLE_SECONDS)
        except EXPECTED as error:
            log.error(error)
            time.sleep(RETRY_SECONDS)
