"""Joining a cluster without calling anything outside it."""

import logging
import os
import socket
from contextlib import chdir
from pathlib import Path
from urllib.parse import urlsplit

import app
from app.errors import UserError

CONNECT_SECONDS = 10
QUIET = {
    "RAY_USAGE_STATS_ENABLED": "0",
    # Or Ray would turn a loopback address into this machine's, by aiming a socket at 8.8.8.8.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    # Or one camera's news would hide another's.
    "RAY_DEDUP_LOGS": "0",
    "RAY_COLOR_PREFIX": "0",
}


def connect(address: str) -> None:
    os.environ.update(QUIET, RAY_gcs_server_request_timeout_seconds=str(CONNECT_SECONDS))
    try:
        import ray
    except ModuleNotFoundError as error:
        raise UserError(
            "ray_address is set, but Ray is not installed. Install the extra: crosscam[ray]."
        ) from error
    _knock(address)
    try:
        # Nodes import from this working directory first, where any `app` could stand in for ours.
        with chdir(Path(app.__file__).parent.parent):
            ray.init(address, logging_level=logging.ERROR)
    except ray.exceptions.AuthenticationError as error:
        raise UserError(
            f"The Ray cluster at {address} wants its token. Set RAY_AUTH_MODE=token, and "
            "RAY_AUTH_TOKEN_PATH to a copy of the cluster's token."
        ) from error
    except (ConnectionError, RuntimeError) as error:
        raise UserError(
            f"The Ray cluster at {address} cannot be joined: {error.__cause__ or error}\n"
            "This machine must be one of its nodes, with the same Ray and Python. "
            "See docs/cluster.md."
        ) from error


def _knock(address: str) -> None:
    """Ray itself would go on trying for minutes."""
    try:
        place = urlsplit(f"//{address}")
        if not place.hostname or not place.port:
            raise ValueError
        socket.create_connection((place.hostname, place.port), CONNECT_SECONDS).close()
    except ValueError:
        raise UserError("ray_address is the head's host and port, as in 10.0.0.1:6379.") from None
    except OSError as error:
        cause = error.strerror or "it does not answer"
        raise UserError(f"The Ray cluster at {address} cannot be reached: {cause}.") from error
