class StoreError(Exception):
    """The store cannot be used as asked. The message is written for the user."""
