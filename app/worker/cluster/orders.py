"""What the dispatcher tells the nodes about the site."""

import pickle
import socket
import uuid
from importlib.metadata import version
from pathlib import Path

from app.services.site import Site
from app.worker.cluster.entry import Order
from storage.media import MediaStore

MARKS = "cluster"
SHARED = (
    "database_url",
    "s3",
    "time_zone",
    "detector",
    "encoder",
    "tracking",
    "linking",
    "retention",
)
"""Cameras are left out, so that their passwords go from the database straight to the node."""


def order_for(site: Site) -> Order:
    settings, store = site.settings, site.store
    shared = {name: getattr(settings, name) for name in SHARED}
    shared["media_url"] = store.media.shared and store.media.place
    if store.database.is_sqlite or not store.media.shared:
        shared["data_dir"] = settings.data_dir
    for name in ("detector", "encoder"):  # A node has another working directory.
        if (file := Path(shared[name].model)).is_file():
            shared[name] = shared[name].model_copy(update={"model": str(file.absolute())})
    return Order(
        version=version("crosscam"),
        settings=pickle.dumps(shared),
        encoder_sha256=site.encoder_file.sha256,
        mark=None if store.media.shared else _mark_in(store.media),
        sqlite_host=socket.gethostname() if store.database.is_sqlite else None,
    )


def _mark_in(media: MediaStore) -> str:
    if not (key := min(media.keys_below(MARKS), default="")):
        media.put(key := f"{MARKS}/{uuid.uuid4().hex}", b"")
    return str(media.path(key))
