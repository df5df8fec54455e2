"""Making stored crops' vectors again, after the encoder has changed.

Each batch commits with the store's bookmark, so any process can take the work up at any point.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from sqlalchemy import select
from sqlalchemy.orm import selectinload

from app.services.embedding import embed_files
from app.services.site import Site
from reid.encoder import mean_vector
from storage import encoders
from storage.schema import Crop, Encoder, Sighting

SIGHTINGS_AT_ONCE = 100


def reembed(site: Site) -> Iterator[int]:
    """Work through the waiting sightings, yielding how many each batch held."""
    sha256 = site.claim_encoder().sha256
    while True:
        with site.store.database.read() as session:
            encoder = encoders.require(session, sha256)
            ids = encoders.next_waiting(session, encoder, SIGHTINGS_AT_ONCE)
            keys = session.scalars(select(Crop.media_key).where(Crop.sighting_id.in_(ids))).all()
        if not ids:
            return
        _reembed_batch(site, encoder, ids, keys)
        yield len(ids)


def _reembed_batch(site: Site, begun_with: Encoder, ids: list[int], keys: Sequence[str]) -> None:
    with site.store.media.as_paths(keys) as paths:
        readable, vectors, _ = embed_files(site.encoder(), list(paths.values()), lambda _: None)
    key_of = {path: key for key, path in paths.items()}
    vector_of = {key_of[path]: vector for path, vector in zip(readable, vectors, strict=True)}
    with site.store.database.write() as session:
        encoder = encoders.require(session, begun_with.sha256)
        if encoder.turn != begun_with.turn:
            return
        stale = select(Sighting).where(Sighting.id.in_(ids), Sighting.encoder_id != encoder.id)
        for sighting in session.scalars(stale.options(selectinload(Sighting.crops))):
            fresh = [vector_of.get(crop.media_key) for crop in sighting.crops]
            if found := [vector for vector in fresh if vector is not None]:
                sighting.vector, sighting.encoder_id = mean_vector(np.stack(found)), encoder.id
                for crop, vector in zip(sighting.crops, fresh, strict=True):
                    # An unreadable crop must not keep a vector of the old model.
                    crop.vector = sighting.vector if vector is None else vector
        encoder.reembedded_through = max(encoder.reembedded_through, ids[-1])
