"""Which encoder a store uses, and which sightings still carry another one's vectors."""

from collections.abc import Iterable
from dataclasses import dataclass

from sqlalchemy import Select, func, select, update
from sqlalchemy.orm import Session

from storage.errors import StoreError
from storage.schema import Crop, Encoder, Sighting


class EncoderReplaced(StoreError):
    """Another process has moved the store to another encoder."""


@dataclass(frozen=True)
class Backlog:
    """Sightings that searches leave out."""

    waiting: int
    stranded: int
    """Their turn came, and none of their crops could be read."""


def current(session: Session) -> Encoder | None:
    return session.scalar(select(Encoder).filter_by(is_current=True))


def adopt(session: Session, name: str, sha256: str) -> Encoder:
    """Make an encoder the store's. Every other one's sightings now wait to be re-embedded."""
    encoder = session.scalar(select(Encoder).filter_by(sha256=sha256))
    if not (encoder and encoder.is_current):
        session.execute(update(Encoder).values(is_current=False))
        session.add(encoder := encoder or Encoder(name=name, sha256=sha256))
        encoder.is_current = True
        start_over(session, encoder)
    return encoder


def start_over(session: Session, encoder: Encoder) -> None:
    """Put the bookmark back, so that stranded sightings wait again."""
    encoder.turn = (session.scalar(select(func.max(Encoder.turn))) or 0) + 1
    encoder.reembedded_through = 0


def stranded_crop_keys(session: Session, encoder: Encoder) -> Iterable[str]:
    passed = Sighting.encoder_id.in_(_others(encoder)), Sighting.id <= encoder.reembedded_through
    return session.scalars(select(Crop.media_key).join(Sighting).where(*passed))


def require(session: Session, sha256: str) -> Encoder:
    """Call this in each transaction that stores or compares vectors."""
    encoder = current(session)
    if encoder is None or encoder.sha256 != sha256:
        raise EncoderReplaced(
            "Another Crosscam process has changed this store's encoder"
            f"{f' to {encoder.name}' if encoder else ''}. Restart with the same settings in each."
        )
    return encoder


def _others(encoder: Encoder) -> Select[int]:
    """Queries name the other encoders, because `!=` could not use the index."""
    return select(Encoder.id).where(Encoder.id != encoder.id)


def next_waiting(session: Session, encoder: Encoder, count: int) -> list[int]:
    """Return the ids of the sightings to re-embed next, in order."""
    ahead = select(Sighting.id).where(Sighting.id > encoder.reembedded_through)
    ids: list[int] = []
    for other in session.scalars(_others(encoder)).all():
        ids += session.scalars(ahead.filter_by(encoder_id=other).order_by(Sighting.id).limit(count))
    return sorted(ids)[:count]


def backlog(session: Session) -> Backlog:
    if (encoder := current(session)) is None:
        return Backlog(0, 0)
    is_ahead = Sighting.id > encoder.reembedded_through
    counts = select(func.count().filter(is_ahead), func.count().filter(~is_ahead))
    return Backlog(*session.execute(counts.where(Sighting.encoder_id.in_(_others(encoder)))).one())
