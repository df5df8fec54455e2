"""Failures whose messages are written for the user, and so need no stack trace."""

from reid.errors import ModelError, UnreadablePhoto
from storage.errors import StoreError


class UserError(Exception):
    """Something that the user asked for cannot be done."""


class NotFound(UserError):
    """No row has the id that was given."""


EXPECTED = (UserError, ModelError, StoreError, UnreadablePhoto)
