class ModelError(Exception):
    """A model cannot be found, read or trained. The message is written for the user."""


class UnreadablePhoto(Exception):
    """The message names the file and the cause."""
