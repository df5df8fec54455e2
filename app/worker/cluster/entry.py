"""What Ray calls on a node.

This module is sent along with each call, so that it can answer from a node that has another
Crosscam or none. It imports the node's own only after comparing versions.
"""

import re
import threading
import traceback
from collections.abc import Callable
from dataclasses import dataclass, field
from importlib.metadata import distributions
from types import ModuleType

import ray

DATABASE_URL = re.compile(r"postgres\S*://\S+")


@dataclass(frozen=True)
class Order:
    """What a node must know of the site, and have in common with it."""

    version: str
    settings: bytes = field(repr=False)
    """Those that replace the node's own. Pickled, since only this version can read them."""
    encoder_sha256: str
    mark: str | None
    """A file that only those who share the site's data folder find, if the media is there."""
    sqlite_host: str | None


@dataclass(frozen=True)
class Outcome:
    """Failures are returned, because Ray would log an exception with whatever it quotes."""

    node_id: str
    message: str
    has_failed: bool = False
    is_node_unfit: bool = False


def index_file(order: Order, job_id: int, is_file_there: bool) -> Outcome:
    return _on_node(order, lambda node: node.index_file(order, job_id, is_file_there))


class CameraActor:
    def __init__(self) -> None:
        self._stopping = threading.Event()

    def run(self, order: Order, camera_id: int) -> Outcome:
        return _on_node(order, lambda node: node.run_camera(order, camera_id, self._stopping))

    def stop(self) -> None:
        self._stopping.set()


def without_database(text: str) -> str:
    return DATABASE_URL.sub("***", text)


def _on_node(order: Order, work: Callable[[ModuleType], str]) -> Outcome:
    node_id = ray.get_runtime_context().get_node_id()
    own = next((f"Crosscam {d.version}" for d in distributions(name="crosscam")), "no Crosscam")
    if own != f"Crosscam {order.version}":
        return Outcome(node_id, f"It has {own}, and the site runs {order.version}.", True, True)
    try:
        from app.errors import EXPECTED
        from app.worker.cluster import node
    except ImportError as error:
        return Outcome(node_id, f"Crosscam does not load there: {error}.", True, True)
    try:
        return Outcome(node_id, without_database(work(node)))
    except (*EXPECTED, OSError) as error:
        return Outcome(node_id, without_database(str(error)), True, isinstance(error, node.UNFIT))
    except Exception as error:
        trace = [*traceback.format_tb(error.__traceback__), type(error).__name__]
        return Outcome(node_id, "".join(trace), True)
