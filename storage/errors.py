"""What goes wrong in a store, and how to tell."""

import errno
import sqlite3

_POSTGRES_DISK_FULL = "53100"


class StoreError(Exception):
    """The store cannot be used as asked. The message is written for the user."""


class Unavailable(StoreError):
    """A server is away or busy, so the same work may succeed later."""


class MediaUnavailable(Unavailable):
    """The shared media cannot be used, so nothing is known of any file in it."""


def is_disk_full(error: BaseException) -> bool:
    cause = getattr(error, "orig", error)
    if isinstance(cause, OSError):
        return cause.errno in (errno.ENOSPC, errno.EDQUOT)
    if getattr(cause, "sqlstate", None) == _POSTGRES_DISK_FULL:
        return True
    # A full disk can also keep SQLite's shared-memory file from growing.
    codes = sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR_SHMSIZE, sqlite3.SQLITE_IOERR_WRITE
    return getattr(cause, "sqlite_errorcode", None) in codes
