"""What an operator should know on any page: faults of the live cameras, the disk and delivery."""

from app.services import feed_states, notifying, retention
from app.services.site import Site
from app.services.wording import count_of
from storage.errors import MediaUnavailable

NAMES_LISTED = 4
CHECK_SECONDS = 5


def warnings(site: Site) -> list[str]:
    feeds = [feed for feed in feed_states.states(site) if feed.state != "paused"]
    found = []
    # The disk is looked at here, since a worker cannot write word of a full one.
    if feeds and not retention.has_room_to_record(site):
        found.append("The disk is full, so live video is not being recorded.")
    elif unrecorded := [f.name for f in feeds if f.state == "live" and f.recording_problem]:
        found.append(f"Not being recorded: {_names(unrecorded)}.")
    try:
        if _is_nearly_full(site) and feeds and not found:
            found.append("The disk is nearly full, so the oldest live data is deleted early.")
    except MediaUnavailable as error:
        found.append(f"{error} Cameras record to their own machines meanwhile.")
    if down := [feed.name for feed in feeds if feed.state == "down"]:
        found.append(f"Down: {_names(down)}.")
    if overdue := notifying.overdue_count(site):
        found.append(f"Not delivered yet, and being tried again: {count_of(overdue, 'alert')}.")
    return found


def _is_nearly_full(site: Site) -> bool:
    """Alerts come with these warnings, so shared media's last answer has to do."""
    shared = site.store.media.shared

    def look() -> bool:
        if shared:
            shared.check()
        return retention.media_free_bytes(site) < 1.2 * retention.headroom_bytes(site)

    if not shared:
        return look()
    return bool(site.errands.run("check media", look, patience=0.2, every=CHECK_SECONDS))


def _names(names: list[str]) -> str:
    more = len(names) - NAMES_LISTED
    return ", ".join(names[:NAMES_LISTED]) + (f" and {more} more" if more > 0 else "")
