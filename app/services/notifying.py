"""Sending alerts on through Apprise, from a queue in the database.

An alert is marked as sent only afterwards, so a crash can repeat one but never lose it.
"""

import hashlib
import logging
import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from typing import TYPE_CHECKING

from sqlalchemy import exists, func, or_, select, update

from app.errors import UserError
from app.services import alerts, evidence
from app.services.errands import in_background
from app.services.site import Site
from app.services.wording import full_time
from storage.columns import now
from storage.errors import MediaUnavailable
from storage.schema import Alert, Delivery

if TYPE_CHECKING:
    from apprise import NotifyBase

SENDING = timedelta(seconds=10)
"""If nothing is heard of an attempt for this long, another worker may make the next."""
LONGEST_WAIT_SECONDS, PICTURE_SECONDS = 120, 3
PLAIN_SERVICES = "JSON", "XML", "Form", "E-Mail", "MQTT"
_CHAT_MARKUP = re.compile(r"(?<=[@<])|(?<=\])(?=\()")
"""Where an unseen character keeps a chat from making a mention or a link of a name."""


@dataclass(frozen=True)
class Target:
    key: str
    label: str
    """Names it without its address."""
    service: "NotifyBase"


def targets(site: Site) -> list[Target]:
    urls = list(dict.fromkeys(url.get_secret_value() for url in site.settings.alerts.notify))
    if not urls:
        return []
    import apprise  # This takes most of a second.

    logging.getLogger("apprise").disabled = True  # Its warnings can quote an address.
    found = []
    for number, url in enumerate(urls, 1):
        if (service := apprise.Apprise.instantiate(url)) is None:
            raise UserError(f"Address {number} of alerts.notify is not one that Apprise can use.")
        label = f"address {number} of alerts.notify ({service.service_name})"
        found.append(Target(hashlib.sha256(url.encode()).hexdigest(), label, service))
    return found


def send_next(site: Site, target: Target) -> bool | None:
    """Try the oldest alert that is due. Say whether it arrived, or None if there was none."""
    own = Delivery.alert_id == Alert.id, Delivery.target == target.key
    is_not_due = exists().where(*own, or_(Delivery.due_at.is_(None), Delivery.due_at > now()))
    oldest = select(Alert.id).filter_by(is_queued=True).where(~is_not_due).order_by(Alert.id)
    with site.store.database.read() as session:
        if session.scalar(oldest.limit(1)) is None:
            return None
    with site.store.database.write() as session:
        if (alert_id := session.scalar(oldest.limit(1))) is None:
            return None
        key = {"alert_id": alert_id, "target": target.key}
        session.add(delivery := session.get(Delivery, key) or Delivery(attempts=0, **key))
        delivery.attempts, delivery.due_at = delivery.attempts + 1, now() + SENDING
    is_sent = all(_send(site, target, each) for each in alerts.listed(site, Alert.id == alert_id))
    wait = timedelta(seconds=min(2 ** min(delivery.attempts, 10), LONGEST_WAIT_SECONDS))
    with site.store.database.write() as session:
        outcome = update(Delivery).filter_by(**key)
        session.execute(outcome.values(due_at=None if is_sent else now() + wait))
    return is_sent


def clear_sent(site: Site, all_targets: list[Target]) -> None:
    """Take an alert off the queue once each address that is set now has had it."""
    keys = [target.key for target in all_targets]
    sent = select(func.count()).where(Delivery.alert_id == Alert.id, Delivery.due_at.is_(None))
    is_done = sent.where(Delivery.target.in_(keys)).scalar_subquery() == len(keys)
    with site.store.database.read() as session:
        ids = session.scalars(select(Alert.id).filter_by(is_queued=True).where(is_done)).all()
    if ids:
        with site.store.database.write() as session:
            session.execute(update(Alert).where(Alert.id.in_(ids[:1000])).values(is_queued=False))


def overdue_count(site: Site) -> int:
    failed = exists().where(
        Delivery.alert_id == Alert.id, Delivery.due_at.is_not(None), Delivery.attempts > 1
    )
    with site.store.database.read() as session:
        return (
            session.scalar(select(func.count(Alert.id)).filter_by(is_queued=True).where(failed))
            or 0
        )


def _send(site: Site, target: Target, alert: alerts.Raised) -> bool:
    import apprise
    from apprise.attachment.memory import AttachMemory

    seen, picture = alert.seen, None
    if target.service.attachment_support:
        crop = in_background(partial(evidence.best_crop, site, seen.sighting_id))
        with suppress(UserError, MediaUnavailable, TimeoutError):  # The words matter more.
            jpeg = crop.result(PICTURE_SECONDS)
            picture = AttachMemory(jpeg, f"sighting-{seen.sighting_id}.jpg", "image/jpeg")
    lines = (
        f"{alert.watch} may have been seen on {seen.camera} at {full_time(alert.seen_at)}.",
        alert.reason,
        f"Alert {alert.id}, sighting {seen.sighting_id}, score {alert.score:.2f}. "
        "It is a match by appearance: check the clip.",
    )
    body = "\n".join(filter(None, lines))
    title = " ".join(f"Crosscam: {alert.watch} on {seen.camera}".split())
    if not str(target.service.service_name).startswith(PLAIN_SERVICES):
        body, title = (_CHAT_MARKUP.sub("\u2060", text) for text in (body, title))
    kind, form = apprise.NotifyType.WARNING, apprise.NotifyFormat.TEXT
    return bool(apprise.Apprise(target.service).notify(body, title, kind, form, attach=picture))
