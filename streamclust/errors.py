"""The error that users see."""


class StreamclustError(Exception):
    """A problem that the user can fix. The message is one line naming the cause and the place."""
