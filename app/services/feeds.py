"""Setting up live cameras: adding, testing, masking, pausing and removing them."""

from collections.abc import Sequence
from pathlib import Path

from sqlalchemy import delete, exists, select
from sqlalchemy.orm import Session

from app.errors import UserError
from app.services import outages
from app.services.cameras import named
from app.services.importing import MAX_CAMERA_NAME
from app.services.site import Site
from app.services.wording import checked_text
from app.settings import MASK_RULE, MOST_MASKS, CameraSettings, is_area
from storage.columns import now
from storage.schema import Camera, Event, Feed, Recording
from tracker.frames import Frame
from tracker.live.address import BadAddress, Url, parse
from tracker.live.connection import CameraDown, replayable
from tracker.live.trial import first_frame
from tracker.video import UnreadableVideo

CONFIG_ACTOR = "config.toml"


def read_address(typed: str, user: str = "", password: str = "") -> Url | Path:
    if not typed.strip():
        raise UserError("Give the camera's address.")
    try:
        return parse(typed, user, password)
    except BadAddress as error:
        raise UserError(str(error)) from None


def add(site: Site, name: str, address: Url | Path, actor: str) -> bool:
    """Give a camera a stream, and say whether it had one before. It need not answer yet."""
    _check_file(address)
    with site.store.database.write() as session:
        earlier = session.scalar(select(Feed).join(Camera).where(Camera.name == name.strip()))
        if earlier:
            _refuse_if_from_config(earlier)
        _set_up(site, session, name, address, actor)
    return earlier is not None


def try_out(address: Url | Path) -> tuple[Frame, str]:
    """Return a picture, and its size and codec in words."""
    _check_file(address)
    try:
        frame, codec = first_frame(address)
    except CameraDown as error:
        raise UserError(f"No picture from {address}: {error}.") from None
    return frame, f"{frame.size[1]} x {frame.size[0]}, {codec}"


def address_of(site: Site, name: str) -> Url | Path:
    with site.store.database.read() as session:
        return read_address(_feed(session, name).address)


def pause(site: Site, name: str, is_paused: bool, actor: str) -> None:
    with site.store.database.write() as session:
        _pause(session, _feed(session, name), is_paused, actor)


def set_masks(site: Site, name: str, masks: Sequence[Sequence[float]], actor: str) -> None:
    if len(masks) > MOST_MASKS:
        raise UserError(f"A camera has at most {MOST_MASKS} masks.")
    if not all(map(is_area, masks)):
        raise UserError(f"{MASK_RULE.capitalize()}.")
    with site.store.database.write() as session:
        _mask(session, _feed(session, name), masks, actor)


def remove(site: Site, name: str, actor: str) -> None:
    """What it recorded stays, until retention takes it."""
    with site.store.database.write() as session:
        _refuse_if_from_config(feed := _feed(session, name))
        _remove(session, feed, actor)


def follow_config(site: Site) -> None:
    """What the settings say of a camera overrules the app. What they leave out stays."""
    wanted = {camera.name.strip(): camera for camera in site.settings.cameras}
    with site.store.database.write() as session:
        for feed in session.scalars(select(Feed).filter_by(is_from_config=True)).all():
            if feed.camera.name not in wanted:
                _remove(session, feed, CONFIG_ACTOR)
        for camera in wanted.values():
            feed = _set_up(site, session, camera.name, _configured(camera), CONFIG_ACTOR)
            feed.is_from_config = True
            if camera.paused is not None:
                _pause(session, feed, camera.paused, CONFIG_ACTOR)
            if camera.masks is not None:
                _mask(session, feed, camera.masks, CONFIG_ACTOR)


def _configured(camera: CameraSettings) -> Url | Path:
    secrets = camera.url.get_secret_value(), camera.user, camera.password.get_secret_value()
    try:
        address = read_address(*secrets)
        if isinstance(address, Path) and {"@", "="} & set(str(address)):
            _check_file(address)  # Any other missing file is merely a camera that is down.
    except UserError as error:
        raise UserError(f"The camera {camera.name} in the settings: {error}") from None
    return address


def _check_file(address: Url | Path) -> None:
    """The message leaves the path out, because it may be an address that lacks its scheme."""
    if isinstance(address, Path):
        try:
            replayable(address)
        except UnreadableVideo as error:
            raise UserError(
                f"This does not start with rtsp:// or http://, and cannot be replayed: {error}."
            ) from None


def _set_up(site: Site, session: Session, name: str, address: Url | Path, actor: str) -> Feed:
    name = checked_text(name, "A camera's name", MAX_CAMERA_NAME, 1)
    camera = session.scalar(select(Camera).filter_by(name=name))
    session.add(camera := camera or Camera(name=name, time_zone=site.settings.time_zone.key))
    session.flush()
    feed = session.get(Feed, camera.id) or Feed(camera=camera, masks=[], is_paused=False)
    stored = str(address) if isinstance(address, Path) else address.to_store()
    if feed.address != stored:
        feed.address, feed.claim = stored, None
        session.add(feed)
        session.flush()
        if not feed.is_paused:
            outages.begin(session, camera.id, now(), outages.NEW)
        _note(session, feed, "camera-add", actor, address=str(address))
    return feed


def _pause(session: Session, feed: Feed, is_paused: bool, actor: str) -> None:
    if feed.is_paused != is_paused:
        feed.is_paused, feed.claim, feed.heartbeat_at = is_paused, None, None
        outages.begin(session, feed.camera_id, now(), outages.PAUSED if is_paused else outages.NEW)
        _note(session, feed, "camera-pause" if is_paused else "camera-resume", actor)


def _mask(session: Session, feed: Feed, masks: Sequence[Sequence[float]], actor: str) -> None:
    if feed.masks != (listed := [list(mask) for mask in masks]):
        feed.masks = listed
        _note(session, feed, "camera-mask", actor, masks=listed)


def _remove(session: Session, feed: Feed, actor: str) -> None:
    _note(session, feed, "camera-remove", actor)
    outages.end(session, feed.camera_id, now())
    session.delete(feed)
    session.flush()
    is_unused = ~exists().where(Recording.camera_id == feed.camera_id)
    session.execute(delete(Camera).where(Camera.id == feed.camera_id, is_unused))


def _feed(session: Session, name: str) -> Feed:
    if (feed := session.get(Feed, named(session, name).id)) is None:
        raise UserError(f"{name} is not a live camera.")
    return feed


def _refuse_if_from_config(feed: Feed) -> None:
    if feed.is_from_config:
        raise UserError(f"{feed.camera.name} is set up in config.toml. Change it there.")


def _note(session: Session, feed: Feed, action: str, actor: str, **details: object) -> None:
    session.add(Event(actor=actor, action=action, details={"camera": feed.camera.name, **details}))
